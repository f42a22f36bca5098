"""From scikit-learn's objectives and metrics, which take labels first, to those of `train`."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ..booster import CustomObjective, Metric
from ..dmatrix import DMatrix, Floats
from ..loss import Loss
from ..objective import Objective

LabelsFirstObjective = Callable[..., tuple[Any, Any]] | Objective | Loss
LabelsFirstMetric = Callable[..., float]


def adapt_objective(objective: LabelsFirstObjective) -> CustomObjective:
    if isinstance(objective, Objective | Loss):
        return objective
    return lambda margins, data: objective(data.get_label(), margins, **_weights_of(data))


def split_metrics(given: Any) -> tuple[list[str], Metric | None]:
    """The names of the built-in metrics in `eval_metric`, and one metric for all its functions."""
    is_list = isinstance(given, Sequence) and not isinstance(given, str)
    metrics = given if is_list else [] if given is None else [given]
    if odd := [metric for metric in metrics if not (isinstance(metric, str) or callable(metric))]:
        raise TypeError(f"Invalid type for the `eval_metric` {odd[0]!r}; give a name or a function")
    custom = [(getattr(m, "__name__", type(m).__name__), m) for m in metrics if callable(m)]

    def evaluate(predictions: Floats, data: DMatrix) -> list[tuple[str, float]]:
        score = _score_groups if data.get_group().size else _score_rows
        return [(name, score(metric, predictions, data)) for name, metric in custom]

    return [metric for metric in metrics if isinstance(metric, str)], evaluate if custom else None


def _score_rows(metric: LabelsFirstMetric, predictions: Floats, data: DMatrix) -> float:
    return metric(data.get_label(), predictions, **_weights_of(data))


def _score_groups(metric: LabelsFirstMetric, predictions: Floats, data: DMatrix) -> float:
    """As in XGBoost, larger groups count for more, and a group of one row scores 1."""
    labels, starts = data.get_label(), data.get_uint_info("group_ptr").tolist()
    scores = [
        1.0 if end - start == 1 else metric(labels[start:end], predictions[start:end])
        for start, end in pairwise(starts)
    ]
    weights = data.get_weight()
    return float(np.average(scores, weights=np.diff(starts) * (weights if weights.size else 1)))


def _weights_of(data: DMatrix) -> dict[str, Floats]:
    weights = data.get_weight()
    return {"sample_weight": weights} if weights.size else {}
