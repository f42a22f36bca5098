"""Random forests, which XGBoost has deprecated: one round of `n_estimators` parallel trees."""

from typing import Any

from ..._errors import warn
from .._signatures import allow_positional
from .classifier import XGBClassifier
from .model import XGBModel
from .regressor import XGBRegressor


class _Forest(XGBModel):
    @allow_positional
    def __init__(
        self,
        *,
        learning_rate: float = 1.0,
        subsample: float = 0.8,
        colsample_bynode: float = 0.8,
        reg_lambda: float = 1e-5,
        **kwargs: Any,
    ) -> None:
        warn(
            f"{type(self).__name__} is deprecated; give a boosting estimator `n_estimators=1` and "
            "`num_parallel_tree`",
            FutureWarning,
        )
        super().__init__(
            learning_rate=learning_rate,
            subsample=subsample,
            colsample_bynode=colsample_bynode,
            reg_lambda=reg_lambda,
            **kwargs,
        )

    def get_xgb_params(self) -> dict[str, Any]:
        return super().get_xgb_params() | {"num_parallel_tree": super().get_num_boosting_rounds()}

    def get_num_boosting_rounds(self) -> int:
        if self.early_stopping_rounds is not None or self.callbacks is not None:
            raise NotImplementedError(
                "a forest is one round, so leave out `early_stopping_rounds` and `callbacks`"
            )
        return 1


class XGBRFClassifier(_Forest, XGBClassifier):
    """A random forest that predicts a class. See `XGBClassifier`."""


class XGBRFRegressor(_Forest, XGBRegressor):
    """A random forest that predicts a number, or several. See `XGBRegressor`."""
