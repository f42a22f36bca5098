"""Gradient-boosted trees, under XGBoost's names: `import tensorwood.boost as xgb`."""

from importlib import import_module
from typing import TYPE_CHECKING

from .._errors import Error as XGBoostError
from . import callback
from .booster import Booster
from .callback import EarlyStopping, EvaluationMonitor, TrainingCallback
from .dmatrix import DMatrix, QuantileDMatrix
from .folds import cv
from .training import train

__all__ = [
    "Booster",
    "DMatrix",
    "EarlyStopping",
    "EvaluationMonitor",
    "QuantileDMatrix",
    "TrainingCallback",
    "XGBClassifier",
    "XGBModel",
    "XGBRegressor",
    "XGBoostError",
    "callback",
    "cv",
    "train",
]

if TYPE_CHECKING:
    from .sklearn import XGBClassifier, XGBModel, XGBRegressor
else:

    def __getattr__(name: str) -> type:
        # The estimators import scikit-learn, which takes a second, so they wait until asked for.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(".sklearn", __name__), name)

    def __dir__() -> list[str]:
        return __all__
