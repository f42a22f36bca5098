"""The model."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import EllipsisType
from typing import Any, Self

from .. import _native
from .._cuda import load_compiler
from .._errors import Error
from ._inspection import Inspection
from ._params import Params, as_text
from ._signatures import allow_positional
from .config import get_config
from .dmatrix import DMatrix, FilePath, Floats
from .loss import Loss
from .objective import Objective, TreeObjective

CustomObjective = Callable[[Floats, DMatrix], tuple[Any, Any]] | Objective | Loss
Metric = Callable[[Floats, DMatrix], tuple[str, float] | list[tuple[str, float]]]
ModelFile = FilePath | bytes | bytearray | memoryview
ModelSource = ModelFile | _native.Learner
Score = tuple[str, str, Any]
"""The name of the data, the name of the metric, and the score."""

_OPERATIONS = _native.functions("Booster", __name__)
_TRANSIENT = ("_first_data", "_is_training")


class Booster(Inspection):
    """A model, with the parameters that train it further. Any number of threads may share one.

    Args:
        params: XGBoost's parameters. They outrank those that `model_file` remembers.
        cache: The training data, first of all, for a model that must predict before it trains.
        model_file: A path, a model's bytes, or a `Booster` to copy.
    """

    _first_data: DMatrix | None = None
    _is_training = False
    _given: tuple[tuple[str, str], ...] = ()

    def __init__(
        self,
        params: Params | None = None,
        cache: Sequence[DMatrix] | None = None,
        model_file: ModelSource | None = None,
    ) -> None:
        for data in cache or ():
            if not isinstance(data, DMatrix):
                raise TypeError(f"expected a DMatrix, not {type(data).__name__}; wrap it in one")
        if isinstance(model_file, _native.Learner):
            self._assign(model_file)
        elif model_file is not None:
            self.load_model(model_file)
        if cache and not self.num_features():
            self._first_data = cache[0]
        if threads := get_config()["nthread"]:
            self.set_param("nthread", threads)
        self.set_param(params or {})

    def set_param(self, params: Params | str, value: Any = None) -> None:
        """Sets one parameter by name, or many. If one is refused, none changes."""
        if isinstance(params, str):
            params = {params: value}
        pairs = list(as_text(params, self._column_names))
        if any(name == "device" and text != "cpu" for name, text in pairs):
            load_compiler()
        self._set_params(pairs)
        names = {name for name, _ in pairs}
        self._given = (*(pair for pair in self._given if pair[0] not in names), *pairs)

    def _column_names(self) -> list[str] | None:
        return (self._first_data or self).feature_names

    def update(self, dtrain: DMatrix, iteration: int, fobj: CustomObjective | None = None) -> None:
        """Adds one round. The model counts its own rounds, whatever `iteration` is."""
        if isinstance(fobj, Loss) and str(fobj) != self._loss():
            self.set_param("objective", fobj)
        if fobj is None or isinstance(fobj, Loss):
            self._update(dtrain)
            self._is_training = True
        else:
            self.boost(dtrain, iteration, fobj=fobj)

    def boost(
        self,
        dtrain: DMatrix,
        iteration: int,
        grad: Any = None,
        hess: Any = None,
        *,
        fobj: CustomObjective | None = None,
    ) -> None:
        """Adds one round from the given gradients and Hessians, or from those of `fobj`."""
        if (grad is None, hess is None) != (fobj is not None,) * 2:
            raise Error("`boost` takes either `grad` and `hess`, or `fobj`")
        if isinstance(fobj, Loss):
            return self.update(dtrain, iteration, fobj)
        self._prepare(dtrain, custom_objective=True)
        for_splits = None
        if isinstance(fobj, Objective):
            grad, hess = fobj(iteration, self._training_margins(dtrain), dtrain)
            if isinstance(fobj, TreeObjective):
                for_splits = fobj.split_grad(iteration, grad, hess)
        elif fobj is not None:
            grad, hess = fobj(self._training_margins(dtrain), dtrain)
        self._boost(dtrain, (grad, hess), for_splits)
        self._is_training = True

    def _training_margins(self, data: DMatrix) -> Floats:
        if self._leaves_trees_out():
            return self.predict(data, output_margin=True, training=True)
        return self._cached_predict(data, True)

    def eval_set(
        self,
        evals: Iterable[tuple[DMatrix, str]],
        iteration: int = 0,
        feval: Metric | None = None,
        output_margin: bool = True,
    ) -> str:
        """Scores named data, as `[iteration]` and then tab-separated `name-metric:score`."""
        self._prepare_from_cache()
        scores = self._score_all(evals, feval, output_margin)
        return f"[{iteration}]" + "".join(f"\t{n}-{m}:{score:.17f}" for n, m, score in scores)

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        """`eval_set` for one `DMatrix`."""
        return self.eval_set([(data, name)], iteration)

    def _score_all(
        self, evals: Iterable[tuple[DMatrix, str]] | None, custom: Metric | None, margin: bool
    ) -> list[Score]:
        all_scores = []
        for data, name in evals or ():
            scores = dict(self._evaluate(data))
            if custom is not None:  # It replaces a built-in metric of the same name.
                more = custom(self._cached_predict(data, margin), data)
                scores |= {n: float(s) for n, s in (more if isinstance(more, list) else [more])}
            all_scores += [(name, metric, score) for metric, score in scores.items()]
        return all_scores

    @allow_positional
    def predict(
        self,
        data: DMatrix,
        *,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        approx_contribs: bool = False,
        pred_interactions: bool = False,
        validate_features: bool = True,
        training: bool = False,
        iteration_range: tuple[int, int] = (0, 0),
        strict_shape: bool = False,
    ) -> Floats:
        """Predicts with every round, even after early stopping, unless given a range.

        Args:
            pred_leaf: Gives the number of the node where each row ends in each tree.
            pred_contribs: Gives SHAP values: one for each feature and then the bias, which add up
                to the margin.
            pred_interactions: Gives a square of values whose rows add up to those.
            approx_contribs: Makes either of them approximate, by following only each row's path.
            training: Leaves out the trees that the next round's dropout will.
            strict_shape: Keeps the axis of outputs, which follows the rows', even for one output.
        """
        if not isinstance(data, DMatrix):
            kind = type(data).__name__
            raise TypeError(f"`predict` takes a DMatrix, not {kind}; use `inplace_predict`")
        if sum(map(bool, (output_margin, pred_leaf, pred_contribs, pred_interactions))) > 1:
            raise Error("`predict` gives one kind of prediction at a time; ask for only one")
        if pred_contribs or pred_interactions:
            output = "contributions" if pred_contribs else "interactions"
            output = f"approximate {output}" if approx_contribs else output
        else:
            output = "leaves" if pred_leaf else "margin" if output_margin else "value"
        self._prepare_from_cache()
        if self._is_training and output in ("value", "margin"):
            # Data that comes back between rounds keeps its margins, and takes only the new trees.
            is_plain = validate_features and not (training or strict_shape or any(iteration_range))
            if is_plain and data._was_predicted:
                return self._cached_predict(data, output == "margin")
            data._was_predicted = True
        return self._predict(
            data,
            output,
            iteration_range,
            bool(validate_features),
            bool(training),
            bool(strict_shape),
        )

    def __call__(
        self,
        data: _native.Tensor | Sequence[_native.Tensor],
        *,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        iteration_range: tuple[int, int] | None = None,
    ) -> _native.Tensor:
        """`predict` for tensors, which also works in scripts, traces and saved programs.

        `data` has the model's columns in its last dimension, or is a list with a tensor for each,
        which may hold strings. Leaves are int64. No gradient flows through trees.
        """
        result: _native.Tensor = _OPERATIONS["__call__"](
            self,
            data,
            output_margin=output_margin,
            pred_leaf=pred_leaf,
            pred_contribs=pred_contribs,
            iteration_range=iteration_range,
        )
        return result

    @property
    def loss(self) -> Loss | None:
        """The objective, if it is a `Loss`."""
        return None if (text := self._loss()) is None else Loss.from_text(text)

    def _rounds_or_best(self, given: tuple[int, int] | None) -> tuple[int, int]:
        """An estimator's `iteration_range`, which by default ends with the best round."""
        start, end = given or (0, 0)
        return start, end or self._best_rounds()

    def _prepare_from_cache(self) -> None:
        # A model that predicts before it trains may be about to be given gradients.
        if (data := self._first_data) is not None:
            self._prepare(data, custom_objective=True)
            self._first_data = None

    def reset(self) -> Self:
        """Ends a run of training, and frees what it keeps between rounds."""
        self._first_data, self._is_training = None, False
        self._finish()
        return self

    def save_model(self, fname: FilePath) -> None:
        """Replaces a file atomically: with JSON if its name ends in `.json`, or else UBJSON."""
        self._save(os.path.expanduser(fname))

    def load_model(self, fname: ModelFile) -> None:
        """Loads a file or the bytes of `save_raw`. If that fails, the old model stays.

        Parameters that were set outrank those that the file remembers, but for the objective.
        """
        if isinstance(fname, bytes | bytearray | memoryview):
            self._load_bytes(bytes(fname), self._given)
        else:
            self._load(os.path.expanduser(fname), self._given)

    def copy(self) -> Self:
        """An independent copy."""
        twin = type(self).__new__(type(self))
        twin._assign(self)
        vars(twin).update(vars(self), _is_training=False)
        return twin

    __copy__ = copy

    def __getitem__(self, rounds: int | slice | EllipsisType) -> "Booster":
        """A new model of one round or of a slice of them, with the same intercept."""
        part = Booster()
        part._assign_rounds(self, _start_stop_step(rounds, self.num_boosted_rounds()))
        return part

    def __iter__(self) -> Iterator["Booster"]:
        return (self[index] for index in range(self.num_boosted_rounds()))

    def _boosters(self) -> list["Booster"]:
        """What a callback's model holds, which in `cv` is one for each fold."""
        return [self]

    def __getstate__(self) -> tuple[Any, ...]:
        # A model file holds neither the number of threads nor an untrained model's settings.
        model = None if self.num_features() == 0 else self._to_bytes()
        own = {name: value for name, value in vars(self).items() if name not in _TRANSIENT}
        return model, self._params(), self.attributes(), own

    def __setstate__(self, state: tuple[Any, ...] | dict[str, Any]) -> None:
        if isinstance(state, dict):  # XGBoost pickled it, and `install_as` has sent it here.
            self._load_snapshot(bytes(state["handle"]))
            return
        model, params, attributes, own = state
        if model is not None:
            self.load_model(model)
        self.set_param(params)
        self.set_attr(**attributes)
        vars(self).update(own)

    def attr(self, key: str) -> str | None:
        """One of the strings that are saved with the model."""
        return self.attributes().get(key)

    def set_attr(self, **kwargs: object) -> None:
        """Stores values, as strings, to be saved with the model. `None` deletes one."""
        self._set_attributes({k: None if v is None else str(v) for k, v in kwargs.items()})

    @property
    def best_iteration(self) -> int:
        """The round, counted from 0, that early stopping found best."""
        return int(self._early_stopping_attr("best_iteration"))

    @best_iteration.setter
    def best_iteration(self, iteration: int) -> None:
        self.set_attr(best_iteration=iteration)

    @property
    def best_score(self) -> float:
        """The score at `best_iteration`."""
        return float(self._early_stopping_attr("best_score"))

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=score)

    def _early_stopping_attr(self, name: str) -> str:
        if (value := self.attr(name)) is None:
            raise AttributeError(f"`{name}` exists only if early stopping is used in training")
        return value


def _start_stop_step(index: Any, count: int) -> tuple[int, int, int]:
    """As in `iteration_range`, a stop of 0 stands for the end."""
    if isinstance(index, tuple):
        raise Error("a model has one dimension to slice, its rounds")
    if index is ...:
        return 0, 0, 1
    if not isinstance(index, slice):
        if not -count <= operator.index(index) < count:
            raise IndexError(f"the model has rounds 0 to {count - 1}, unlike {index}")
        return index % count, index % count + 1, 1
    start, stop = (0 if end in (None, ...) else end for end in (index.start, index.stop))
    if index.stop not in (None, ...) and stop < start:
        raise Error(f"Invalid {index}: it ends before it starts")
    return start, stop, 1 if index.step is None else index.step


def booster_of(model: Any) -> Booster:
    """The `Booster` that `model` is, or that it holds as an estimator."""
    if callable(getattr(model, "get_booster", None)):
        model = model.get_booster()
    if not isinstance(model, Booster):
        kind = type(model).__name__
        raise TypeError(f"expected a Booster or an estimator with `get_booster`, not {kind}")
    return model
