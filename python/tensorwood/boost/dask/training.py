"""`train`, on a cluster."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from ..._errors import Error
from .. import collective, training
from .._params import Params
from .._signatures import allow_positional
from ..booster import Booster, CustomObjective, Metric, ModelSource
from ..callback import EvalsLog, TrainingCallback
from ..config import config_context, get_config
from ._cluster import Client, get_client
from .job import Job
from .matrix import DaskDMatrix, DaskQuantileDMatrix, Recipe
from .parts import Part


@allow_positional
def train(
    client: Client | None,
    params: Params,
    dtrain: DaskDMatrix,
    num_boost_round: int = 10,
    *,
    evals: Iterable[tuple[DaskDMatrix, str]] | None = None,
    obj: CustomObjective | None = None,
    early_stopping_rounds: int | None = None,
    xgb_model: ModelSource | None = None,
    verbose_eval: bool | int | None = True,
    callbacks: Iterable[TrainingCallback] | None = None,
    custom_metric: Metric | None = None,
    coll_cfg: collective.Config | None = None,
) -> Any:
    """As `boost.train`, on the workers that hold the data. Returns a dict of the "booster" and of
    the "history" of its scores.

    Each worker has a copy of the callbacks, and gives `obj` its own rows. `custom_metric` gets the
    predictions and the labels of all the rows.
    """
    evals = list(evals or ())
    matrices = list(dict.fromkeys([dtrain, *(data for data, _ in evals)]))
    for data in matrices:
        if not isinstance(data, DaskDMatrix):
            raise TypeError(f"expected a DaskDMatrix, not {type(data).__name__}; wrap it in one")
        if isinstance(data, DaskQuantileDMatrix) and dtrain not in (data, data._ref):
            raise Error("the training data should be used as a reference, with `ref=`")
    work = partial(
        _train,
        [data._recipe for data in matrices],
        [(matrices.index(data), name) for data, name in evals],
        params=params,
        num_boost_round=num_boost_round,
        obj=obj,
        early_stopping_rounds=early_stopping_rounds,
        # A file need not be where the workers can read it.
        xgb_model=None if xgb_model is None else Booster(model_file=xgb_model),
        verbose_eval=verbose_eval,
        callbacks=list(callbacks or ()),
        custom_metric=custom_metric,
    )
    threads = threads_of(params) or get_config()["nthread"]

    def finish(result: dict[str, Any]) -> dict[str, Any]:
        result["booster"].set_param("nthread", threads)
        return result

    return Job(get_client(client), matrices, work, coll_cfg).run(finish)


def threads_of(params: Params) -> int:
    """Those that the parameters ask for, or 0."""
    given = dict(params)
    return max(int(given.get("nthread") or given.get("n_jobs") or 0), 0)


def _train(
    recipes: list[Recipe], evals: list[tuple[int, str]], rows: list[Part], **arguments: Any
) -> dict[str, Any]:
    with config_context(nthread=threads_of(arguments["params"]) or None):
        matrices = [dtrain := recipes[0].make(rows[0])]
        matrices += [r.make(own, dtrain) for r, own in zip(recipes[1:], rows[1:], strict=True)]
    history: EvalsLog = {}
    scored = [(matrices[index], name) for index, name in evals]
    booster = training.train(dtrain=dtrain, evals=scored, evals_result=history, **arguments)
    return {"booster": booster, "history": history}
