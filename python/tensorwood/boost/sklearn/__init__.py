"""Estimators for scikit-learn, which also work without it."""

from .classifier import XGBClassifier
from .forest import XGBRFClassifier, XGBRFRegressor
from .model import XGBModel
from .ranker import XGBRanker
from .regressor import XGBRegressor

__all__ = [
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
]
