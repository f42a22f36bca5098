"""`train` and `cv`."""

from collections.abc import Iterable

from .._errors import Error
from ._params import Params
from ._signatures import allow_positional
from .booster import Booster, CustomObjective, Metric, ModelSource
from .callback import CallbackContainer, EvalsLog, TrainingCallback, with_usual_callbacks
from .dmatrix import DMatrix
from .folds import CVPack, cv

__all__ = ["CVPack", "cv", "train"]


@allow_positional
def train(
    params: Params,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    *,
    evals: Iterable[tuple[DMatrix, str]] | None = None,
    obj: CustomObjective | None = None,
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
        obj: An `Objective`, or a function from margins and `dtrain` to gradients and Hessians.
        custom_metric: From predictions (margins, with `obj`) and their data to a name and a score.
        early_stopping_rounds: See `EarlyStopping`, which also takes `maximize`.
    """
    evals = list(evals or ())
    booster = Booster(params, [dtrain, *(data for data, _ in evals)], xgb_model)
    _check_evals(evals, dtrain)
    period = verbose_eval if evals else None
    callbacks = with_usual_callbacks(callbacks, period, early_stopping_rounds, maximize)
    container = CallbackContainer(callbacks, custom_metric, output_margin=obj is not None)

    if num_boost_round:
        booster._forget_best_round()
    booster = container.before_training(booster)
    booster._prepare(dtrain, custom_objective=obj is not None)
    container.run(booster, num_boost_round, lambda i: booster.update(dtrain, i, obj), dtrain, evals)
    booster = container.after_training(booster)
    if evals_result is not None:
        evals_result.update(container.history)
    return booster.reset()


def _check_evals(evals: list[tuple[DMatrix, str]], dtrain: DMatrix) -> None:
    names = [name for _, name in evals]
    if len(set(names)) < len(names):
        raise Error(f"each evaluation set needs a name of its own, unlike {names}")
    for data, name in evals:
        if data._has_own_bins and data is not dtrain:
            raise Error(
                f"the evaluation set `{name}` has bins of its own; the training data should be "
                "used as a reference, with `ref=`"
            )
