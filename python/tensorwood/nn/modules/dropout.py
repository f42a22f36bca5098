"""Layers that drop values at random while training."""

from tensorwood import Tensor

from .. import functional as F
from .module import Module


class _DropoutNd(Module):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"{type(self).__name__}: `p` must be from 0 to 1, not {p}")
        self.p, self.inplace = p, inplace

    def extra_repr(self) -> str:
        return self._settings("p", "inplace")


class Dropout(_DropoutNd):
    """Zeroes each element with probability `p`, and divides the rest by `1 - p`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace)


class Dropout1d(_DropoutNd):
    """Drops whole channels of `([batch,] channels, length)`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(_DropoutNd):
    """Drops whole channels of `(batch, channels, height, width)`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.inplace)


class AlphaDropout(_DropoutNd):
    """The dropout that keeps the mean and variance of SELU's output."""

    def forward(self, input: Tensor) -> Tensor:
        return F.alpha_dropout(input, self.p, self.training, self.inplace)
