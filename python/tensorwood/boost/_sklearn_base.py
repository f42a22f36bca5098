"""scikit-learn's base classes, or what stands in for them where it is not installed."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import Error

__all__ = ["BaseEstimator", "ClassifierMixin", "NotFittedError", "RegressorMixin"]

if TYPE_CHECKING or find_spec("sklearn"):
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.exceptions import NotFittedError
else:

    class NotFittedError(Error, AttributeError):
        """An estimator was used before it had a model."""

    class BaseEstimator:
        """Adds nothing: the estimators list and set their own parameters."""

    class ClassifierMixin:
        """Scores a classifier."""

        def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
            """The share of rows that are predicted right."""
            predicted = self.predict(X)
            right = (predicted == np.reshape(y, predicted.shape)).reshape(len(predicted), -1)
            return float(np.average(right.all(axis=1), weights=sample_weight))

    class RegressorMixin:
        """Scores a regressor."""

        def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
            """R², averaged over the targets."""
            predicted = self.predict(X)
            y = np.reshape(y, predicted.shape)
            error = np.average((y - predicted) ** 2, 0, sample_weight)
            spread = np.average((y - np.average(y, 0, sample_weight)) ** 2, 0, sample_weight)
            return float(np.mean(1 - error / spread))
