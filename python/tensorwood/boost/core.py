"""The names that other libraries import from `xgboost.core`."""

from .._errors import Error as XGBoostError
from .batches import DataIter
from .booster import Booster, Metric
from .categories import Categories
from .config import build_info
from .dmatrix import DMatrix
from .objective import Objective, TreeObjective
from .quantile import ExtMemQuantileDMatrix, QuantileDMatrix

__all__ = [
    "Booster",
    "Categories",
    "DMatrix",
    "DataIter",
    "ExtMemQuantileDMatrix",
    "Metric",
    "Objective",
    "QuantileDMatrix",
    "TreeObjective",
    "XGBoostError",
    "build_info",
]
