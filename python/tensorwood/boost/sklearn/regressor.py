"""The estimator of numbers."""

from typing import Any

import numpy as np

from ..._errors import warn
from .._signatures import allow_positional
from ..booster import Booster
from ..compat import XGBRegressorBase
from ._adapters import LabelsFirstObjective
from .model import XGBModel


class XGBRegressor(XGBRegressorBase, XGBModel):
    """Boosted trees that predict a number, or several. See `XGBModel` for the parameters."""

    _estimator_type = "regressor"
    _default_objective = "reg:squarederror"

    @allow_positional
    def __init__(
        self, *, objective: str | LabelsFirstObjective | None = "reg:squarederror", **kwargs: Any
    ) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R²."""
        return float(super().score(X, self._own_labels(y), sample_weight))

    def _objective_to_continue(self, booster: Booster) -> Any:
        own = booster.loss or booster._objective()
        if isinstance(own, str) and own != self._default_objective:
            warn(f"training goes on with the model's objective, `{own}`; `train` can change it")
        return own

    def _predict(
        self, X: Any, margin: bool, by_name: bool, base_margin: Any, rounds: tuple[int, int] | None
    ) -> Any:
        values = super()._predict(X, margin, by_name, base_margin, rounds)
        # scikit-learn requires float64 of a regressor with several outputs.
        is_wide = isinstance(values, np.ndarray) and values.ndim == 2
        return values.astype(np.float64) if is_wide else values
