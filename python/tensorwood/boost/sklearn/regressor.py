"""The estimator of numbers."""

from typing import Any

from .._signatures import allow_positional
from ..compat import XGBRegressorBase
from ._adapters import LabelsFirstObjective
from .model import XGBModel


class XGBRegressor(XGBRegressorBase, XGBModel):
    """Boosted trees that predict a number, or several. See `XGBModel` for the parameters."""

    _estimator_type = "regressor"

    @allow_positional
    def __init__(
        self, *, objective: str | LabelsFirstObjective | None = "reg:squarederror", **kwargs: Any
    ) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
