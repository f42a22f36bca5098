"""The estimator that ranks rows within groups."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from ..._errors import Error
from ..._native import Task
from .._signatures import allow_positional
from ..booster import Booster, ModelSource
from ..dmatrix import DMatrix, Floats
from ..loss import Loss
from ._adapters import split_metrics
from .model import Rows, XGBModel, zip_evals


class XGBRanker(XGBModel):
    """Boosted trees that order the rows of each query. See `XGBModel` for the parameters.

    The queries are given by `group` (their sizes), by `qid` (a sorted number for each row), or by a
    column "qid" in a frame, which then works in scikit-learn's searches. Weights are per query.
    """

    _estimator_type = "ranker"
    _default_objective = "rank:ndcg"

    @allow_positional
    def __init__(self, *, objective: str | Loss = "rank:ndcg", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    @allow_positional
    def fit(
        self,
        X: Any,
        y: Any,
        *,
        group: Any = None,
        qid: Any = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        eval_group: Sequence[Any] | None = None,
        eval_qid: Sequence[Any] | None = None,
        verbose: bool | int | None = True,
        xgb_model: ModelSource | XGBModel | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        feature_weights: Any = None,
    ) -> Self:
        """As `XGBModel.fit`, with the queries of the training data and of each evaluation set."""
        rows = {"data": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        rows = _with_queries(rows | {"group": group, "qid": qid})
        evals = zip_evals(
            eval_set,
            weight=sample_weight_eval_set,
            base_margin=base_margin_eval_set,
            group=eval_group,
            qid=eval_qid,
        )
        evals = [_with_queries(given) for given in evals]
        return self._fit(rows, evals, verbose, xgb_model, feature_weights)

    def _plan_labels(
        self, y: Any, params: dict[str, Any], booster: Booster
    ) -> Callable[[Any], Any]:
        is_ranking = isinstance(self.objective, str) and Task.of(self.objective) == Task.Ranks
        if not (is_ranking or isinstance(self.objective, Loss)):
            raise Error(
                "a ranker's `objective` is `rank:ndcg`, `rank:map` or `rank:pairwise`, or a `Loss`"
            )
        return super()._plan_labels(y, params, booster)

    def _predict(
        self, X: Any, margin: bool, by_name: bool, base_margin: Any, rounds: tuple[int, int] | None
    ) -> Floats:
        return super()._predict(_split_qid(X)[0], margin, by_name, base_margin, rounds)

    def apply(self, X: Any, iteration_range: tuple[int, int] | None = None) -> Floats:
        return super().apply(_split_qid(X)[0], iteration_range)

    def score(self, X: Any, y: Any) -> float:
        """The last of `eval_metric`, for a frame with a column "qid"."""
        X, qid = _split_qid(X)
        if qid is None:
            raise Error('`score` needs the queries; pass a frame with a column "qid"')
        booster = self.get_booster()
        # Like `predict`, this stops at the best round. The copy keeps `booster` free of caches.
        best = booster[:rounds] if (rounds := booster._best_rounds()) else booster.copy()
        _, metric = split_metrics(self.eval_metric)
        data = DMatrix(X, y, qid=qid, **self._reading())
        return float(best._score_all([(data, "")], metric, margin=False)[-1][-1])


def _split_qid(X: Any) -> tuple[Any, Any]:
    """A frame without its column "qid", and that column if there was one."""
    if "qid" not in (getattr(X, "column_names", None) or getattr(X, "columns", ())):
        return X, None
    return X.drop(columns="qid") if hasattr(X, "iloc") else X.drop(["qid"]), X["qid"]


def _with_queries(rows: Rows) -> Rows:
    data, qid = _split_qid(rows["data"])
    if sum(given is not None for given in (qid, rows["qid"], rows["group"])) != 1:
        raise Error(
            "Either `group` or `qid` is required for each set of rows to rank, or else a column "
            '"qid"; give exactly one'
        )
    return rows if qid is None else rows | {"data": data, "qid": qid}
