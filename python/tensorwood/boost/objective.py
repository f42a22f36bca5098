"""Custom objectives that know the round, or that choose splits by gradients of their own."""

from abc import ABC, abstractmethod
from typing import Any

from .dmatrix import DMatrix, Floats

__all__ = ["Objective", "TreeObjective"]


class Objective(ABC):
    """A custom objective for `train`, `cv` and the estimators."""

    @abstractmethod
    def __call__(self, iteration: int, y_pred: Floats, dtrain: DMatrix) -> tuple[Any, Any]:
        """The gradients and Hessians at the margins `y_pred`, in their shape."""


class TreeObjective(Objective):
    """An objective for `multi_strategy="multi_output_tree"` that may search for splits with fewer
    columns of gradients than the leaves have values.
    """

    def split_grad(self, iteration: int, grad: Any, hess: Any) -> tuple[Any, Any] | None:
        """The gradients and Hessians that choose the splits, or None to use all of them."""
        return None
