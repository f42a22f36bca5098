"""The training loop."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from .._errors import Error
from ._params import Params
from ._signatures import allow_positional
from .booster import Booster, Metric, ModelSource, Objective
from .callback import EarlyStopping, EvalsLog, EvaluationMonitor, TrainingCallback
from .dmatrix import DMatrix

Model = TypeVar("Model")
Score = tuple[str, str, Any]
"""The name of the data, the name of the metric, and the score."""


@allow_positional
def train(
    params: Params,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    *,
    evals: Iterable[tuple[DMatrix, str]] | None = None,
    obj: Objective | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: EvalsLog | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: ModelSource | None = None,
    callbacks: Iterable[TrainingCallback] | None = None,
    custom_metric: Metric | None = None,
) -> Booster:
    """Trains a model for `num_boost_round` rounds, or adds as many to a copy of `xgb_model`.

    Args:
        evals: Pairs of data and its name, scored after each round into `evals_result` and
            printed every `verbose_eval` rounds.
        obj: A custom objective, from margins and `dtrain` to gradients and Hessians.
        custom_metric: From predictions (margins, with `obj`) and their data to a name and a score.
        early_stopping_rounds: See `EarlyStopping`, which also takes `maximize`.
    """
    evals = list(evals or ())
    names = [name for _, name in evals]
    if len(set(names)) < len(names):
        raise Error(f"each evaluation set needs a name of its own, unlike {names}")
    period = verbose_eval if evals else None
    callbacks = with_usual_callbacks(callbacks, period, early_stopping_rounds, maximize)

    booster = Booster(params, [dtrain, *(data for data, _ in evals)], xgb_model)
    if num_boost_round:
        # An earlier run's best round would hide the new rounds from whoever predicts with it.
        booster.set_attr(best_iteration=None, best_score=None)
    booster, log, _ = run_rounds(
        booster,
        num_boost_round,
        callbacks,
        lambda model, epoch: boost_and_score(model, dtrain, epoch, evals, obj, custom_metric),
        prepare=lambda model: model._prepare(dtrain, custom_objective=obj is not None),
    )
    if evals_result is not None:
        evals_result.update(log)
    return booster.reset()


def boost_and_score(
    booster: Booster,
    dtrain: DMatrix,
    epoch: int,
    evals: list[tuple[DMatrix, str]],
    obj: Objective | None,
    custom_metric: Metric | None,
) -> list[Score]:
    booster.update(dtrain, epoch, obj)
    return [
        (name, metric, score)
        for data, name in evals
        for metric, score in booster._scores(data, custom_metric, obj is not None)
    ]


def with_usual_callbacks(
    given: Iterable[TrainingCallback] | None,
    period: int | None,
    patience: int | None,
    maximize: bool | None,
    show_stdv: bool = False,
) -> list[TrainingCallback]:
    callbacks = list(given or ())
    if not all(isinstance(callback, TrainingCallback) for callback in callbacks):
        raise TypeError("each callback must be an instance of `TrainingCallback`")
    if period:
        callbacks.append(EvaluationMonitor(period=int(period), show_stdv=show_stdv))
    if patience:
        callbacks.append(EarlyStopping(rounds=patience, maximize=maximize))
    return callbacks


def run_rounds(
    model: Model,
    rounds: int,
    callbacks: list[Any],
    step: Callable[[Model, int], Iterable[Score]],
    prepare: Callable[[Model], None] = lambda model: None,
) -> tuple[Model, EvalsLog, bool]:
    """Returns the model, its scores, and whether a callback stopped the run."""
    if rounds < 0:
        raise Error(f"`num_boost_round` must be 0 or more, not {rounds}")
    for callback in callbacks:
        model = _same_kind(model, callback.before_training(model))
    prepare(model)

    log: EvalsLog = {}
    has_stopped = True
    for epoch in range(rounds):
        # Lists, so that every callback sees the round, even after one has asked to stop.
        if callbacks and any([c.before_iteration(model, epoch, log) for c in callbacks]):  # noqa: C419
            break
        for data, metric, score in step(model, epoch):
            log.setdefault(data, {}).setdefault(metric, []).append(score)
        if callbacks and any([c.after_iteration(model, epoch, log) for c in callbacks]):  # noqa: C419
            break
    else:
        has_stopped = False

    for callback in callbacks:
        model = _same_kind(model, callback.after_training(model))
    return model, log, has_stopped


def _same_kind(model: Model, returned: object) -> Model:
    if not isinstance(returned, type(model)):
        raise TypeError("a callback's `before_training` and `after_training` must return the model")
    return returned
