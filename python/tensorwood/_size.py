"""The shape of a tensor."""

import math
import operator
from collections.abc import Iterable
from typing import Self, SupportsIndex

from ._native import SliceKeepsClass


class Size(SliceKeepsClass):
    """The size of each dimension: a tuple whose slices, sums and multiples are sizes too."""

    __slots__ = ()
    __module__ = "tensorwood"

    def __new__(cls, sizes: Iterable[SupportsIndex] = (), /) -> Self:
        return super().__new__(cls, map(operator.index, sizes))

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)

    def __add__(self, other: tuple[int, ...]) -> "Size":  # type: ignore[override]
        return Size((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: tuple[int, ...]) -> "Size":
        # A tuple of other things stays a tuple.
        are_sizes = isinstance(other, tuple) and all(type(item) is int for item in other)
        return Size((*other, *self)) if are_sizes else NotImplemented

    def __mul__(self, times: SupportsIndex) -> "Size":
        return Size(tuple(self) * times)

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"
