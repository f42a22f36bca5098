"""Small helpers that other libraries import from XGBoost, and the estimators' base classes.

scikit-learn provides those classes. Where it is not installed, the ones here stand in.
"""

import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import Error

__all__ = [
    "SKLEARN_INSTALLED",
    "NotFittedError",
    "XGBClassifierBase",
    "XGBModelBase",
    "XGBRegressorBase",
    "concat",
    "is_dataframe",
    "lazy_isinstance",
]

SKLEARN_INSTALLED = find_spec("sklearn") is not None

if TYPE_CHECKING or SKLEARN_INSTALLED:
    from sklearn.base import BaseEstimator as XGBModelBase
    from sklearn.base import ClassifierMixin as XGBClassifierBase
    from sklearn.base import RegressorMixin as XGBRegressorBase
    from sklearn.exceptions import NotFittedError
else:

    class NotFittedError(Error, AttributeError):
        """An estimator was used before it had a model."""

    class XGBModelBase:
        """Adds nothing: the estimators list and set their own parameters."""

    class XGBClassifierBase:
        """Scores a classifier."""

        def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
            """The share of rows that are predicted right."""
            predicted = self.predict(X)
            right = (predicted == np.reshape(y, predicted.shape)).reshape(len(predicted), -1)
            return float(np.average(right.all(axis=1), weights=sample_weight))

    class XGBRegressorBase:
        """Scores a regressor."""

        def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
            """R², averaged over the targets."""
            predicted = self.predict(X)
            y = np.reshape(y, predicted.shape)
            error = np.average((y - predicted) ** 2, 0, sample_weight)
            spread = np.average((y - np.average(y, 0, sample_weight)) ** 2, 0, sample_weight)
            return float(np.mean(1 - error / spread))


def lazy_isinstance(instance: object, module: str, name: str) -> bool:
    """Whether `instance` is of exactly the class `module.name`, which is not imported."""
    return (type(instance).__module__, type(instance).__name__) == (module, name)


def _library_of(data: object) -> str:
    return type(data).__module__.partition(".")[0]


def is_dataframe(data: object) -> bool:
    """Whether this is a frame or a series of pandas or polars, or an Arrow table."""
    is_table = type(data).__name__ in ("DataFrame", "LazyFrame", "Series", "Table")
    return is_table and _library_of(data) in ("pandas", "polars", "pyarrow")


def concat(value: Sequence[Any]) -> Any:
    """Stacks the rows of arrays, sparse matrices or frames of one kind."""
    library = _library_of(value[0])
    if library in ("numpy", "cupy"):
        return sys.modules[library].concatenate(value)
    if library in ("pandas", "polars"):
        return sys.modules[library].concat(value)
    if library == "scipy":
        return sys.modules["scipy.sparse"].vstack(
            value, "csc" if value[0].format == "csc" else "csr"
        )
    raise TypeError(f"cannot stack the rows of {type(value[0]).__name__}")
