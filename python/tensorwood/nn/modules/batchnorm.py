"""Normalising each channel by the statistics of a batch."""

from typing import Any, ClassVar

import tensorwood as tw
from tensorwood import Tensor

from .. import functional as F
from .linear import new_parameter
from .module import Module
from .normalization import reset_affine


class _BatchNorm(Module):
    """Training uses the batch's mean and variance, and evaluation their running averages.

    `momentum` is the newest batch's share in those; with None, all batches count equally.
    """

    __constants__: ClassVar = ["track_running_stats", "momentum", "eps", "num_features", "affine"]
    _ranks: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        shape = (num_features,)
        self.register_parameter("weight", new_parameter(shape, device, dtype, affine))
        self.register_parameter("bias", new_parameter(shape, device, dtype, affine and bias))
        statistics = {
            "running_mean": tw.empty(shape, device=device, dtype=dtype),
            "running_var": tw.empty(shape, device=device, dtype=dtype),
            "num_batches_tracked": tw.empty((), dtype=tw.int64),
        }
        for name, statistic in statistics.items():
            self.register_buffer(name, statistic if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        reset_affine(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        if input.dim() not in self._ranks:
            raise ValueError(
                f"batch norm: this layer takes a number of dimensions in {self._ranks}, "
                f"but the input has shape {input.shape}"
            )
        mean, var, momentum = self.running_mean, self.running_var, self.momentum
        if self.training and not self.track_running_stats:
            mean, var = None, None
        elif self.training and self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
            if momentum is None:
                momentum = 1.0 / float(self.num_batches_tracked)
        uses_batch = self.training or mean is None
        share = 0.0 if momentum is None else momentum
        return F.batch_norm(input, mean, var, self.weight, self.bias, uses_batch, share, self.eps)

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, {self._settings('eps', 'momentum', 'affine')}, "
            f"bias={self.bias is not None}, {self._settings('track_running_stats')}"
        )


class BatchNorm1d(_BatchNorm):
    """Normalises each channel of `(batch, channels[, length])`."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalises each channel of `(batch, channels, height, width)`."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Normalises each channel of `(batch, channels, depth, height, width)`."""

    _ranks = (5,)
