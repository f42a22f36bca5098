"""Gradient-boosted trees, under XGBoost's names: `import tensorwood.boost as xgb`."""

from importlib import import_module
from typing import TYPE_CHECKING

from .. import _native
from . import callback, collective, interpret
from . import config as config
from . import core as core
from . import objective as objective
from . import plotting as plotting
from . import tracker as tracker
from . import training as training
from .callback import EarlyStopping, EvaluationMonitor, TrainingCallback
from .config import build_info, config_context, get_config, set_config
from .core import (
    Booster,
    DataIter,
    DMatrix,
    ExtMemQuantileDMatrix,
    QuantileDMatrix,
    XGBoostError,
)
from .loss import Loss
from .plotting import plot_importance, plot_tree, to_graphviz
from .tracker import RabitTracker
from .training import cv, train

__version__ = _native.XGBOOST_VERSION
"""That of the XGBoost whose API this is, since libraries choose their calls by it."""

__all__ = [
    "Booster",
    "DMatrix",
    "DataIter",
    "EarlyStopping",
    "EvaluationMonitor",
    "ExtMemQuantileDMatrix",
    "Loss",
    "QuantileDMatrix",
    "RabitTracker",
    "TrainingCallback",
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
    "XGBoostError",
    "build_info",
    "callback",
    "collective",
    "config_context",
    "cv",
    "get_config",
    "interpret",
    "plot_importance",
    "plot_tree",
    "set_config",
    "to_graphviz",
    "train",
]

if TYPE_CHECKING:
    from . import compat as compat
    from . import dask as dask
    from . import sklearn as sklearn
    from .sklearn import (
        XGBClassifier,
        XGBModel,
        XGBRanker,
        XGBRegressor,
        XGBRFClassifier,
        XGBRFRegressor,
    )
else:

    def __getattr__(name: str) -> object:
        # The estimators import scikit-learn, which takes a second, so they wait until asked for.
        if name in ("compat", "dask", "sklearn"):
            return import_module(f".{name}", __name__)
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(".sklearn", __name__), name)

    def __dir__() -> list[str]:
        return __all__
