"""The estimators, for Dask's collections. Each worker fits the ordinary one on its rows."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from .. import collective
from .._signatures import allow_positional
from ..booster import Booster
from ..config import get_config
from ..sklearn import (
    XGBClassifier,
    XGBModel,
    XGBRanker,
    XGBRegressor,
    XGBRFClassifier,
    XGBRFRegressor,
)
from ..sklearn._labels import as_labels
from ..sklearn.model import Rows
from ._cluster import Client, Collection, get_client
from .job import Job
from .matrix import DaskDMatrix
from .parts import Part
from .prediction import map_rows
from .training import threads_of


class DaskScikitLearnBase(XGBModel):
    """What these estimators add: a `client`, by default the current one, and `coll_cfg`."""

    _client: Client | None = None

    def __init__(self, *, coll_cfg: collective.Config | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.coll_cfg = coll_cfg

    @property
    def client(self) -> Client:
        """The client that `fit` and `predict` use."""
        return get_client(self._client)

    @client.setter
    def client(self, client: Client | None) -> None:
        self._client = client

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_client"}

    def __await__(self) -> Any:
        async def itself() -> Self:
            return self

        return itself().__await__()

    def _fit(
        self,
        rows: Rows,
        evals: list[Rows],
        verbose: bool | int | None,
        start: Any,
        feature_weights: Any,
    ) -> Any:
        keys = [tuple(id(given[name]) for name in rows) for given in [rows, *evals]]
        distinct = dict(zip(keys, [rows, *evals], strict=True))
        matrices = [DaskDMatrix(self.client, **given) for given in distinct.values()]
        if start is not None:  # A file need not be where the workers can read it.
            start = Booster(
                model_file=start.get_booster() if isinstance(start, XGBModel) else start
            )
        model = copy.copy(self)
        model.__dict__.pop("_Booster", None)
        if hasattr(feature_weights, "dask"):
            # An asynchronous client cannot be waited for here, and a weight a column is little.
            scheduler = "synchronous" if self.client.asynchronous else self.client
            feature_weights = feature_weights.compute(scheduler=scheduler)
        places = [list(distinct).index(key) for key in keys]
        work = partial(_fit, model, list(rows), places, (verbose, start, feature_weights))
        threads = threads_of({"n_jobs": self.n_jobs} | vars(self).get("kwargs", {}))
        threads = threads or get_config()["nthread"]

        def finish(fitted: Self) -> Self:
            fitted.get_booster().set_param("nthread", threads)
            self._adopt(fitted.get_booster())
            self.__dict__.pop("evals_result_", None)
            if hasattr(fitted, "evals_result_"):
                self.evals_result_ = fitted.evals_result_
            return self

        return Job(self.client, matrices, work, self.coll_cfg).run(finish)

    @allow_positional
    def predict(
        self,
        X: Collection,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Collection | None = None,
        iteration_range: tuple[int, int] | None = None,
    ) -> Any:
        """Lazy predictions: a series for a frame if each row has one, and otherwise an array."""
        options = {"validate_features": validate_features, "iteration_range": iteration_range}
        return self._map("predict", X, base_margin, output_margin=output_margin, **options)

    def apply(self, X: Collection, iteration_range: tuple[int, int] | None = None) -> Any:
        """The leaf that each row reaches in each tree, as a lazy array."""
        return self._map("apply", X, None, iteration_range=iteration_range)

    def _map(self, name: str, X: Collection, base_margin: Collection, **options: Any) -> Any:
        self.get_booster()
        client, method = self.client, partial(_call_locally, name, options)
        return client.sync(map_rows, client, copy.copy(self), method, X, base_margin, 1)


def _fit(model: Any, names: list[str], places: list[int], rest: Any, parts: list[Part]) -> Any:
    rows, *evals = (dict.fromkeys(names) | parts[place] for place in places)
    return super(DaskScikitLearnBase, model)._fit(rows, evals, *rest)


def _call_locally(name: str, options: dict[str, Any], model: Any, table: Any, margin: Any) -> Any:
    given = {} if margin is None else {"base_margin": margin}
    return getattr(super(DaskScikitLearnBase, model), name)(table, **options, **given)


class DaskXGBRegressor(DaskScikitLearnBase, XGBRegressor):
    """`XGBRegressor` on a cluster."""


class DaskXGBClassifier(DaskScikitLearnBase, XGBClassifier):
    """`XGBClassifier` on a cluster."""

    def predict_proba(
        self,
        X: Collection,
        validate_features: bool = True,
        base_margin: Collection | None = None,
        iteration_range: tuple[int, int] | None = None,
    ) -> Any:
        """The probability of each of `classes_`, as a lazy array."""
        options = {"validate_features": validate_features, "iteration_range": iteration_range}
        return self._map("predict_proba", X, base_margin, **options)

    def _plan_labels(
        self, y: Any, params: dict[str, Any], booster: Booster
    ) -> Callable[[Any], Any]:
        """It plans for the classes of all the workers."""
        if y is None:
            return XGBModel._plan_labels(self, y, params, booster)
        labels = as_labels(y)
        own = labels[:1]
        if labels.ndim == 1:
            # Labels with many values must still look continuous, and others must not.
            classes, counts = np.unique(labels, return_counts=True)
            own = np.repeat(classes, counts.clip(max=2))
        shares = [share for share in collective.allgather(own) if len(share)]
        encode = super()._plan_labels(np.concatenate(shares or [own]), params, booster)
        return lambda given: encode(given) if len(given) else np.empty(0, np.float32)


class DaskXGBRanker(DaskScikitLearnBase, XGBRanker):
    """`XGBRanker` on a cluster. It takes `qid`, in any order, and a weight for each row.

    A query's rows always go to one worker, so `allow_group_split` has nothing to allow.
    """

    @allow_positional
    def __init__(
        self,
        *,
        objective: str = "rank:ndcg",
        allow_group_split: bool = False,
        coll_cfg: collective.Config | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(objective=objective, coll_cfg=coll_cfg, **kwargs)
        self.allow_group_split = allow_group_split

    def score(self, X: Collection, y: Collection) -> float:
        """As `XGBRanker.score`, which brings the rows to this process."""
        return super().score(*self.client.compute([X, y], sync=True))


class DaskXGBRFRegressor(DaskXGBRegressor, XGBRFRegressor):
    """`XGBRFRegressor` on a cluster."""


class DaskXGBRFClassifier(DaskXGBClassifier, XGBRFClassifier):
    """`XGBRFClassifier` on a cluster."""
