"""Tensors that a module registers when they are assigned to it."""

import copy
from typing import Any, Self

import tensorwood as tw
from tensorwood import Tensor


class Parameter(Tensor):
    """A tensor that its module trains. It shares `data`'s memory, but not its history."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        return Tensor._make_subclass(cls, tw.empty(0) if data is None else data, requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Unlike a tensor's copy, it has no gradient."""
        twin: Self = Tensor._make_subclass(type(self), self.detach().clone(), self.requires_grad)
        memo[id(self)] = twin
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(Tensor):
    """A tensor that its module keeps without training, and saves if it is `persistent`."""

    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        data = tw.empty(0) if data is None else data
        buffer: Self = Tensor._make_subclass(cls, data, data.requires_grad)
        buffer.persistent = persistent
        return buffer
