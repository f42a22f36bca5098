"""Cross-validation."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from .._errors import Error
from ._params import Params
from .booster import Booster, Metric, Objective
from .callback import TrainingCallback
from .dmatrix import DMatrix
from .training import Score, boost_and_score, run_rounds, with_usual_callbacks

Preprocess = Callable[[DMatrix, DMatrix, dict[str, Any]], tuple[DMatrix, DMatrix, dict[str, Any]]]


@dataclass
class Fold:
    """One fold's model and data, under XGBoost's names."""

    bst: Booster
    dtrain: DMatrix
    dtest: DMatrix


class Folds:
    """What callbacks get in place of a model. It reads the first fold's, and changes them all."""

    def __init__(self, cvfolds: list[Fold]) -> None:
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


def cv(
    params: Params,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    *,
    nfold: int = 3,
    stratified: bool = False,
    folds: Any = None,
    metrics: str | Sequence[str] = (),
    obj: Objective | None = None,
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

    def make_fold(train_rows: Any, test_rows: Any) -> Fold:
        made = dtrain.slice(train_rows), dtrain.slice(test_rows), dict(settings)
        train, test, own = fpreproc(*made) if fpreproc else made
        return Fold(Booster(own, [train, test]), train, test)

    def step(model: Folds, epoch: int) -> Iterator[Score]:
        scores = [
            boost_and_score(
                f.bst, f.dtrain, epoch, [(f.dtrain, "train"), (f.dtest, "test")], obj, custom_metric
            )
            for f in model.cvfolds
        ]
        values = np.array([[value for *_, value in fold] for fold in scores])
        for (data, metric, _), mean, std in zip(
            scores[0], values.mean(0), values.std(0), strict=True
        ):
            yield data, metric, (float(mean), float(std))

    splits = _splits(dtrain, nfold, stratified, folds, seed, shuffle)
    model = Folds([make_fold(*split) for split in splits])
    if not model.cvfolds:
        raise Error("`folds` is empty; give a pair of training and test rows for each fold")
    callbacks = with_usual_callbacks(
        callbacks, verbose_eval, early_stopping_rounds, maximize, show_stdv
    )
    model, log, has_stopped = run_rounds(model, num_boost_round, callbacks, step)

    kept = model.best_iteration + 1 if has_stopped and model.attr("best_iteration") else None
    results = {
        f"{data}-{metric}-{statistic}": [pair[index] for pair in history[:kept]]
        for data, histories in log.items()
        for metric, history in histories.items()
        for index, statistic in enumerate(("mean", "std"))
    }
    if as_pandas and find_spec("pandas"):
        import pandas

        return pandas.DataFrame(results)
    return results


def _splits(
    data: DMatrix, count: int, stratified: bool, folds: Any, seed: int, shuffle: bool
) -> Iterable[tuple[Any, Any]]:
    rows = data.num_row()
    if folds is None and not 2 <= count <= rows:
        raise Error(f"`nfold` must be from 2 to the number of rows, {rows}, not {count}")
    if folds is None and stratified:
        from sklearn.model_selection import StratifiedKFold

        folds = StratifiedKFold(count, shuffle=shuffle, random_state=seed if shuffle else None)
    if folds is None:
        order = np.random.RandomState(seed).permutation(rows) if shuffle else np.arange(rows)
        parts = np.array_split(order, count)
        return ((np.concatenate(parts[:k] + parts[k + 1 :]), parts[k]) for k in range(count))
    return list(folds.split(np.empty(rows), data.get_label()) if hasattr(folds, "split") else folds)
