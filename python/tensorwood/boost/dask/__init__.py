"""Training and prediction on a Dask cluster, under the names of `xgboost.dask`.

The model is the one that all the rows would give in one process, whatever the workers.
"""

# Dask itself is imported at first use, since `install_as` imports this package without it.
from .estimators import (
    DaskScikitLearnBase,
    DaskXGBClassifier,
    DaskXGBRanker,
    DaskXGBRegressor,
    DaskXGBRFClassifier,
    DaskXGBRFRegressor,
)
from .job import CommunicatorContext
from .matrix import DaskDMatrix, DaskQuantileDMatrix
from .prediction import inplace_predict, predict
from .training import train

__all__ = [
    "CommunicatorContext",
    "DaskDMatrix",
    "DaskQuantileDMatrix",
    "DaskScikitLearnBase",
    "DaskXGBClassifier",
    "DaskXGBRFClassifier",
    "DaskXGBRFRegressor",
    "DaskXGBRanker",
    "DaskXGBRegressor",
    "inplace_predict",
    "predict",
    "train",
]
