"""The training loop."""

from collections.abc import Iterable

from .._errors import Error
from .booster import Booster, Metric, ModelSource, Objective, Params
from .callback import EarlyStopping, EvalsLog, EvaluationMonitor, TrainingCallback
from .dmatrix import DMatrix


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
    if num_boost_round < 0:
        raise Error(f"`num_boost_round` must be 0 or more, not {num_boost_round}")
    evals = list(evals or ())
    names = [name for _, name in evals]
    if len(set(names)) < len(names):
        raise Error(f"each evaluation set needs a name of its own, unlike {names}")
    callbacks = list(callbacks or ())
    if not all(isinstance(callback, TrainingCallback) for callback in callbacks):
        raise TypeError("each callback must be an instance of `TrainingCallback`")
    if verbose_eval and evals:
        callbacks.append(EvaluationMonitor(period=int(verbose_eval)))
    if early_stopping_rounds:
        callbacks.append(EarlyStopping(rounds=early_stopping_rounds, maximize=maximize))

    booster = Booster(params, [dtrain, *(data for data, _ in evals)], xgb_model)
    if num_boost_round:
        # An earlier run's best round would hide the new rounds from whoever predicts with it.
        booster.set_attr(best_iteration=None, best_score=None)
    for callback in callbacks:
        booster = _returned_model(callback.before_training(booster))
    booster._prepare(dtrain, custom_objective=obj is not None)

    log: EvalsLog = {}
    for epoch in range(num_boost_round):
        # Lists, so that every callback sees the round, even after one has asked to stop.
        if callbacks and any([c.before_iteration(booster, epoch, log) for c in callbacks]):  # noqa: C419
            break
        booster.update(dtrain, epoch, obj)
        for data, name in evals:
            for metric, score in booster._scores(data, custom_metric, obj is not None):
                log.setdefault(name, {}).setdefault(metric, []).append(score)
        if callbacks and any([c.after_iteration(booster, epoch, log) for c in callbacks]):  # noqa: C419
            break

    for callback in callbacks:
        booster = _returned_model(callback.after_training(booster))
    if evals_result is not None:
        evals_result.update(log)
    return booster.reset()


def _returned_model(model: object) -> Booster:
    if not isinstance(model, Booster):
        raise TypeError("a callback's `before_training` and `after_training` must return the model")
    return model
