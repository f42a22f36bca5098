"""A user's metric, on rows that are spread over workers."""

from typing import Any

import numpy as np

from . import collective
from .booster import Metric
from .dmatrix import DMatrix, Floats

_FIELDS = ("label", "weight", "base_margin", "label_lower_bound", "label_upper_bound")


class WholeMetric:
    """Gives `metric` the predictions and labels of all workers' rows, but not their columns.

    A mean of the workers' own scores would be wrong for most metrics.
    """

    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self._wholes: dict[DMatrix, DMatrix] = {}

    def __call__(self, predictions: Floats, data: DMatrix) -> Any:
        if data not in self._wholes:
            self._wholes[data] = _gather_fields(data)
        return self._metric(_joined(collective.allgather(predictions)), self._wholes[data])


def _gather_fields(data: DMatrix) -> DMatrix:
    own: dict[str, Any] = {name: data.get_float_info(name) for name in _FIELDS}
    own["group"] = data.get_group()
    rows, shares = zip(*collective.allgather((data.num_row(), own)), strict=True)
    for count, share in zip(rows, shares, strict=True):
        if not share["weight"].size and any(other["weight"].size for other in shares):
            share["weight"] = np.ones(share["group"].size or count, np.float32)
    fields = {name: _joined([share[name] for share in shares]) for name in own}
    return DMatrix(np.empty((sum(rows), 0)), **{n: v for n, v in fields.items() if v.size})


def _joined(parts: list[Any]) -> Any:
    return np.concatenate([part for part in parts if part.size] or parts)
