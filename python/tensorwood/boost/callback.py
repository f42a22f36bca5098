"""Code that runs between the rounds of `train` and `cv`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from .. import _native
from .._errors import Error, refuse
from .booster import Booster

__all__ = ["EarlyStopping", "EvaluationMonitor", "LearningRateScheduler", "TrainingCallback"]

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
    `best_iteration` and `best_score` in the model. Later rounds are kept unless `save_best`.
    """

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
        self._rule: _native.EarlyStopping | None = None

    def before_training(self, model: Booster) -> Booster:
        self._rule = None
        return model

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        if not evals_log:
            raise Error("early stopping needs an evaluation set; pass `evals` or `eval_set`")
        metrics = evals_log[_choose(self.data, list(evals_log), "evaluation set")]
        metric = _choose(self.metric_name, list(metrics), "metric")
        if self._rule is None:
            self._rule = _native.EarlyStopping(self.rounds, metric, self.maximize, self.min_delta)
        score = metrics[metric][-1]
        first, *others = model._boosters()
        should_stop = self._rule.observe(first, score[0] if isinstance(score, tuple) else score)
        for other in others:
            other.set_attr(**{name: first.attr(name) for name in ("best_iteration", "best_score")})
        return should_stop

    def after_training(self, model: Booster) -> Booster:
        if self.save_best and self._rule is not None:
            for booster in model._boosters():
                booster._truncate(booster.best_iteration + 1)
        return model

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_rule": None}


def _choose(name: str | None, names: list[str], what: str) -> str:
    if name and name not in names:
        raise Error(f"early stopping cannot watch the {what} `{name}`; choose among {names}")
    return name or names[-1]


class EvaluationMonitor(TrainingCallback):
    """Prints the scores of every `period`-th round, and of the last."""

    def __init__(
        self,
        rank: int = 0,
        period: int = 1,
        show_stdv: bool = False,
        logger: Callable[[str], None] = partial(print, end="", flush=True),  # noqa: B008
    ) -> None:
        refuse(rank=rank or None)
        if period < 1:
            raise Error(f"scores are printed every 1 or more rounds, not every {period}")
        self.period = period
        self.show_stdv = show_stdv
        self._logger = logger
        self._unprinted = ""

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
        if self._unprinted:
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
