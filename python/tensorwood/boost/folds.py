"""Cross-validation."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from .._errors import Error
from ._params import Params
from ._signatures import allow_positional
from .booster import Booster, CustomObjective, Metric, Score
from .callback import CallbackContainer, TrainingCallback, with_usual_callbacks
from .dmatrix import DMatrix
from .loss import Loss

Preprocess = Callable[[DMatrix, DMatrix, dict[str, Any]], tuple[DMatrix, DMatrix, dict[str, Any]]]


class CVPack:
    """One fold's data and model."""

    def __init__(self, dtrain: DMatrix, dtest: DMatrix, param: Params) -> None:
        self.dtrain = dtrain
        self.dtest = dtest
        self.watchlist = [(dtrain, "train"), (dtest, "test")]
        self.bst = Booster(param, [dtrain, dtest])


class Folds:
    """What callbacks get in place of a model. It reads the first fold's, and changes them all."""

    def __init__(self, cvfolds: list[CVPack]) -> None:
        self.cvfolds = cvfolds

    def __getattr__(self, name: str) -> Any:
        if name not in ("attr", "best_iteration", "best_score", "num_boosted_rounds"):
            raise AttributeError(
                f"in `cv` there is a model for each fold; use `cvfolds[k].bst.{name}`"
            )
        return getattr(self.cvfolds[0].bst, name)

    def set_param(self, params: Params | str, value: Any = None) -> None:
        """As `Booster.set_param`."""
        for fold in self.cvfolds:
            fold.bst.set_param(params, value)

    def set_attr(self, **kwargs: object) -> None:
        """As `Booster.set_attr`."""
        for fold in self.cvfolds:
            fold.bst.set_attr(**kwargs)

    def _boosters(self) -> list[Booster]:
        return [fold.bst for fold in self.cvfolds]

    def _score_all(self, evals: None, custom: Metric | None, margin: bool) -> Iterator[Score]:
        """Each score's mean over the folds, paired with its standard deviation."""
        scores = [fold.bst._score_all(fold.watchlist, custom, margin) for fold in self.cvfolds]
        values = np.array([[value for *_, value in fold] for fold in scores])
        pairs = zip(values.mean(0).tolist(), values.std(0).tolist(), strict=True)
        for (data, metric, _), pair in zip(scores[0], pairs, strict=True):
            yield data, metric, pair


@allow_positional
def cv(
    params: Params,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    *,
    nfold: int = 3,
    stratified: bool = False,
    folds: Any = None,
    metrics: str | Sequence[str] = (),
    obj: CustomObjective | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Preprocess | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    callbacks: Iterable[TrainingCallback] | None = None,
    shuffle: bool = True,
    custom_metric: Metric | None = None,
) -> Any:
    """Trains a model for each fold, and gives each round's scores: `test-rmse-mean` and so on.

    The result is a data frame, or a dict of lists without pandas. If early stopping ends the run,
    its last row is the best round. Other arguments are as in `train`.

    Args:
        nfold: The number of folds. If the data has query groups, each is wholly in one fold.
        stratified: Whether each fold has the same shares of classes. It needs scikit-learn.
        folds: A scikit-learn splitter, or pairs of training and test row numbers.
        metrics: Replaces `eval_metric`.
        fpreproc: From a fold's training data, test data and parameters to those to use.
        seed: Decides the folds, which are the ones that XGBoost makes.
    """
    if not isinstance(dtrain, DMatrix):
        raise TypeError(f"`cv` takes a DMatrix, not {type(dtrain).__name__}; wrap it in one")
    if not isinstance(params, Mapping):
        pairs = list(params)
        params = dict(pairs) | {"eval_metric": [v for name, v in pairs if name == "eval_metric"]}
    settings = dict(params) | ({"eval_metric": metrics} if metrics else {})

    def make_fold(train_rows: Any, test_rows: Any) -> CVPack:
        train, test = (dtrain.slice(rows, allow_groups=True) for rows in (train_rows, test_rows))
        made = train, test, dict(settings)
        return CVPack(*(fpreproc(*made) if fpreproc else made))

    def update(epoch: int) -> None:
        for fold in model.cvfolds:
            fold.bst.update(fold.dtrain, epoch, obj)

    loss, labels = obj or settings.get("objective"), dtrain.get_label()
    if isinstance(loss, Loss) and loss.columns and loss.labels == 1:
        labels = labels[:, 0] if labels.ndim == 2 else labels
    splits = _splits(dtrain, labels, nfold, stratified, folds, seed, shuffle)
    model = Folds([make_fold(*split) for split in splits])
    if not model.cvfolds:
        raise Error("`folds` is empty; give a pair of training and test rows for each fold")
    callbacks = with_usual_callbacks(
        callbacks, verbose_eval, early_stopping_rounds, maximize, show_stdv
    )
    container = CallbackContainer(callbacks, custom_metric, obj is not None, is_cv=True)
    model = container.before_training(model)
    has_stopped = container.run(model, num_boost_round, update, dtrain, None)
    model = container.after_training(model)

    kept = model.best_iteration + 1 if has_stopped and model.attr("best_iteration") else None
    results = {
        f"{data}-{metric}-{statistic}": [pair[index] for pair in history[:kept]]
        for data, histories in container.history.items()
        for metric, history in histories.items()
        for index, statistic in enumerate(("mean", "std"))
    }
    if as_pandas and find_spec("pandas"):
        import pandas

        return pandas.DataFrame(results)
    return results


def _splits(
    data: DMatrix, labels: Any, count: int, stratified: bool, folds: Any, seed: int, shuffle: bool
) -> Iterable[tuple[Any, Any]]:
    rows, sizes = data.num_row(), data.get_group()
    if hasattr(folds, "split"):
        # Splitters that have no use for groups warn if they get them.
        groups = {"groups": np.repeat(np.arange(len(sizes)), sizes)} if len(sizes) else {}
        return list(folds.split(np.empty(rows), labels, **groups))
    if folds is not None:
        return list(folds)
    units, unit = (len(sizes), "query groups") if len(sizes) else (rows, "rows")
    if not 2 <= count <= units:
        raise Error(f"`nfold` must be from 2 to the number of {unit}, {units}, not {count}")
    if stratified and len(sizes):
        raise Error("`stratified` would cut query groups apart; leave it out")
    if stratified:
        from sklearn.model_selection import StratifiedKFold

        folds = StratifiedKFold(count, shuffle=shuffle, random_state=seed if shuffle else None)
        return _splits(data, labels, count, stratified, folds, seed, shuffle)
    order = np.random.RandomState(seed).permutation(units) if shuffle else np.arange(units)
    parts = np.array_split(order, count)
    if len(sizes):
        members = np.split(np.arange(rows), np.cumsum(sizes)[:-1])
        parts = [np.concatenate([members[group] for group in part]) for part in parts]
    return ((np.concatenate(parts[:k] + parts[k + 1 :]), parts[k]) for k in range(count))
