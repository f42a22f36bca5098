"""Code that runs between the rounds of `train` and `cv`."""

import os
import pickle
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

from .. import _native
from .._errors import Error
from . import collective
from ._signatures import allow_positional
from ._whole_metric import WholeMetric
from .booster import Booster, Metric
from .dmatrix import DMatrix, FilePath

__all__ = [
    "CallbackContainer",
    "EarlyStopping",
    "EvaluationMonitor",
    "LearningRateScheduler",
    "TrainingCallback",
    "TrainingCheckPoint",
]

Model = TypeVar("Model")
Evals = Sequence[tuple[DMatrix, str]] | None
EvalsLog = dict[str, dict[str, list[Any]]]
"""Each round's score, by the name of the evaluation set and then of the metric.

In `cv`, a score is a pair: its mean over the folds, and its standard deviation.
"""


class TrainingCallback:
    """The base of callbacks. Override any of its methods."""

    EvalsLog: TypeAlias = EvalsLog

    def before_training(self, model: Booster) -> Booster:
        """Returns the model to train."""
        return model

    def after_training(self, model: Booster) -> Booster:
        """Returns the model that `train` gives back."""
        return model

    def before_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        """Returns whether to stop before round `epoch`."""
        return False

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        """Returns whether to stop after round `epoch`."""
        return False


class EarlyStopping(TrainingCallback):
    """Stops once a score has gone `rounds` rounds without improving by more than `min_delta`.

    It watches the last metric of the last evaluation set unless others are named, and records
    `best_iteration` and `best_score` in the model. Later rounds are kept, unless `save_best` is
    set or they have dropout, which rescales the earlier ones.
    """

    @allow_positional
    def __init__(
        self,
        *,
        rounds: int,
        metric_name: str | None = None,
        data_name: str | None = None,
        maximize: bool | None = None,
        save_best: bool | None = False,
        min_delta: float = 0.0,
    ) -> None:
        if rounds < 0 or not min_delta >= 0:
            raise Error("early stopping needs `rounds` and `min_delta` of 0 or more")
        self.rounds = rounds
        self.metric_name = metric_name
        self.data = data_name
        self.maximize = maximize
        self.save_best = save_best
        self.min_delta = min_delta
        self.stopping_history: EvalsLog = {}
        self.best_scores: EvalsLog = {}
        self._rule: _native.EarlyStopping | None = None

    def before_training(self, model: Booster) -> Booster:
        if self.save_best and not isinstance(model, Booster):
            raise Error("`save_best` does not apply to `cv`, which returns no model")
        if self.save_best and model._is_linear():
            raise Error("`save_best` does not apply to gblinear, which keeps only its last weights")
        self.stopping_history, self.best_scores, self._rule = {}, {}, None
        return model

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        if not evals_log:
            raise Error("early stopping needs an evaluation set; pass `evals` or `eval_set`")
        data = _choose(self.data, list(evals_log), "evaluation set")
        metrics = evals_log[data]
        metric = _choose(self.metric_name, list(metrics), "metric")
        if self._rule is None:
            self._rule = _native.EarlyStopping(self.rounds, metric, self.maximize, self.min_delta)
        score = metrics[metric][-1]
        self.stopping_history.setdefault(data, {}).setdefault(metric, []).append(score)
        first, *others = model._boosters()
        should_stop = self._rule.observe(first, score[0] if isinstance(score, tuple) else score)
        if first.best_iteration == first.num_boosted_rounds() - 1:
            self.best_scores.setdefault(data, {}).setdefault(metric, []).append(score)
        for other in others:
            other.set_attr(**{name: first.attr(name) for name in ("best_iteration", "best_score")})
        return should_stop

    def after_training(self, model: Booster) -> Booster:
        if self._rule is not None and isinstance(model, Booster):
            model._keep_best_round(always=bool(self.save_best))
        return model

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_rule": None}


def _choose(name: str | None, names: list[str], what: str) -> str:
    if name and name not in names:
        raise Error(f"early stopping cannot watch the {what} `{name}`; choose among {names}")
    return name or names[-1]


class EvaluationMonitor(TrainingCallback):
    """Prints the scores of every `period`-th round, and of the last. Among workers, the one of
    this `rank` has the tracker print them.
    """

    def __init__(
        self,
        rank: int = 0,
        period: int = 1,
        show_stdv: bool = False,
        logger: Callable[[str], None] = collective.communicator_print,
    ) -> None:
        if period < 1:
            raise Error(f"scores are printed every 1 or more rounds, not every {period}")
        self.period = period
        self.show_stdv = show_stdv
        self.printer_rank = rank
        self._logger = logger
        self._unprinted = ""

    def before_training(self, model: Booster) -> Booster:
        if not 0 <= self.printer_rank < (workers := collective.get_world_size()):
            raise Error(f"`rank` is from 0 to {workers - 1} here, not {self.printer_rank}")
        return model

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        if evals_log:
            scores = "".join(
                f"\t{data}-{metric}:{self._format(history[-1])}"
                for data, metrics in evals_log.items()
                for metric, history in metrics.items()
            )
            self._unprinted = f"[{epoch}]{scores}\n"
            if epoch % self.period == 0:
                self._print()
        return False

    def after_training(self, model: Booster) -> Booster:
        self._print()
        return model

    def _format(self, score: float | tuple[float, float]) -> str:
        if not isinstance(score, tuple):
            return f"{score:.5f}"
        return f"{score[0]:.5f}+{score[1]:.5f}" if self.show_stdv else f"{score[0]:.5f}"

    def _print(self) -> None:
        if self._unprinted and collective.get_rank() == self.printer_rank:
            self._logger(self._unprinted)
        self._unprinted = ""


class LearningRateScheduler(TrainingCallback):
    """After round `epoch`, sets the learning rate to entry `epoch` of a list, or to a function's
    value for it. As in XGBoost, the first round keeps the rate in the parameters.
    """

    def __init__(self, learning_rates: Callable[[int], float] | Sequence[float]) -> None:
        if not callable(learning_rates) and not hasattr(learning_rates, "__len__"):
            raise TypeError("`learning_rates` is a list, or a function of the round's number")
        self.learning_rates = learning_rates

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        rates = self.learning_rates
        if not callable(rates) and epoch >= len(rates):
            raise Error(f"there are only {len(rates)} learning rates; give one for each round")
        model.set_param("learning_rate", rates(epoch) if callable(rates) else rates[epoch])
        return False


class TrainingCheckPoint(TrainingCallback):
    """Saves the model after rounds `interval`, twice that and so on, counted from 0.

    The files are `directory/name_ROUND.ubj`, or `.pkl`. ROUND counts any earlier training too.
    Among workers, the first writes them.
    """

    default_format = "ubj"

    def __init__(
        self, directory: FilePath, name: str = "model", as_pickle: bool = False, interval: int = 100
    ) -> None:
        if interval < 1:
            raise Error(f"a model is saved every 1 or more rounds, not every {interval}")
        self._stem = os.path.join(os.path.expanduser(directory), name)
        self._as_pickle = as_pickle
        self._interval = interval

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        if epoch > 0 and epoch % self._interval == 0 and collective.get_rank() == 0:
            path = f"{self._stem}_{model.num_boosted_rounds() - 1}"
            if self._as_pickle:
                _native.replace_file(f"{path}.pkl", pickle.dumps(model))
            else:
                model.save_model(f"{path}.{self.default_format}")
        return False


class CallbackContainer:
    """Scores a model after each round into `history`, and runs callbacks in their order.

    Args:
        metric: A custom metric, which gets margins if `output_margin`.
        is_cv: Whether the model is the one that `cv` gives to callbacks.
    """

    def __init__(
        self,
        callbacks: Iterable[TrainingCallback],
        metric: Metric | None = None,
        output_margin: bool = True,
        is_cv: bool = False,
    ) -> None:
        self.callbacks: list[Any] = list(callbacks)
        if not all(isinstance(callback, TrainingCallback) for callback in self.callbacks):
            raise TypeError("each callback must be an instance of `TrainingCallback`")
        if not (metric is None or callable(metric)):
            raise TypeError("`custom_metric` is a function; name a built-in one in `eval_metric`")
        self.metric = WholeMetric(metric) if metric and collective.get_world_size() > 1 else metric
        self.is_cv = is_cv
        self.history: EvalsLog = {}
        self._output_margin = output_margin

    def before_training(self, model: Model) -> Model:
        """Returns the model to train."""
        for callback in self.callbacks:
            model = _same_kind(model, callback.before_training(model))
        return model

    def after_training(self, model: Model) -> Model:
        """Returns the model to keep."""
        for callback in self.callbacks:
            model = _same_kind(model, callback.after_training(model))
        return model

    def before_iteration(self, model: Any, epoch: int, dtrain: DMatrix, evals: Evals) -> bool:
        """Returns whether any callback asks to stop. Each sees the round all the same."""
        answers = [c.before_iteration(model, epoch, self.history) for c in self.callbacks]
        return _on_any_worker(any(answers))

    def after_iteration(self, model: Any, epoch: int, dtrain: DMatrix, evals: Evals) -> bool:
        """Scores the model, and then does as `before_iteration`."""
        for data, metric, score in model._score_all(evals, self.metric, self._output_margin):
            self.history.setdefault(data, {}).setdefault(metric, []).append(score)
        answers = [c.after_iteration(model, epoch, self.history) for c in self.callbacks]
        return _on_any_worker(any(answers))

    def run(
        self, model: Any, rounds: int, update: Callable[[int], None], dtrain: DMatrix, evals: Evals
    ) -> bool:
        """Calls `update` with the number of each round. Returns whether a callback stopped that."""
        if rounds < 0:
            raise Error(f"`num_boost_round` must be 0 or more, not {rounds}")
        for epoch in range(rounds):
            if self.before_iteration(model, epoch, dtrain, evals):
                return True
            update(epoch)
            if self.after_iteration(model, epoch, dtrain, evals):
                return True
        return False


def _on_any_worker(stops: bool) -> bool:
    """A callback may look at the clock, but workers must stop in the same round."""
    return any(collective.allgather(stops)) if collective.is_distributed() else stops


def _same_kind(model: Model, returned: object) -> Model:
    if not isinstance(returned, type(model)):
        raise TypeError("a callback's `before_training` and `after_training` must return the model")
    return returned


def with_usual_callbacks(
    given: Iterable[TrainingCallback] | None,
    period: int | None,
    patience: int | None,
    maximize: bool | None,
    show_stdv: bool = False,
) -> list[TrainingCallback]:
    """Adds those that `verbose_eval` and `early_stopping_rounds` stand for."""
    callbacks = list(given or ())
    if period:
        callbacks.append(EvaluationMonitor(period=int(period), show_stdv=show_stdv))
    if patience:
        callbacks.append(EarlyStopping(rounds=patience, maximize=maximize))
    return callbacks
