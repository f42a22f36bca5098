"""Convolutions."""

import math
from collections.abc import Sequence
from typing import Any

from tensorwood import Tensor

from .. import functional as F
from .linear import new_parameter, reset_by_fan_in
from .module import Module
from .normalization import as_tuple

Sizes = int | Sequence[int]
_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Module):
    _rank: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{name}: `groups`, {groups}, must divide both {in_channels} input channels "
                f"and {out_channels} output channels"
            )
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"{name}: `padding_mode` {padding_mode!r} is not in {_PADDING_MODES}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = as_tuple(kernel_size, self._rank)
        self.stride, self.dilation = as_tuple(stride, self._rank), as_tuple(dilation, self._rank)
        self.padding = padding if isinstance(padding, str) else as_tuple(padding, self._rank)
        self.padding_mode, self._margins = padding_mode, self._measure_margins()
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight = new_parameter(shape, device, dtype)
        self.register_parameter("bias", new_parameter((out_channels,), device, dtype, bias))
        self.reset_parameters()

    def _measure_margins(self) -> list[int]:
        """The padding in the form that `F.pad` takes."""
        if not isinstance(self.padding, str):
            totals = [2 * size for size in self.padding]
        elif self.padding == "valid":
            totals = [0] * self._rank
        elif self.padding == "same" and set(self.stride) == {1}:
            totals = [d * (k - 1) for d, k in zip(self.dilation, self.kernel_size, strict=True)]
        else:
            raise ValueError(
                f'{type(self).__name__}: `padding` must be sizes, "valid", or "same" at stride 1, '
                f"not {self.padding!r} with stride {self.stride}"
            )
        return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]

    def reset_parameters(self) -> None:
        reset_by_fan_in(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def extra_repr(self) -> str:
        usual = {"padding": (0,) * self._rank, "dilation": (1,) * self._rank, "groups": 1}
        usual |= {"padding_mode": "zeros"}
        changed = [name for name, value in usual.items() if getattr(self, name) != value]
        settings = self._settings("kernel_size", "stride", *changed)
        return f"{self.in_channels}, {self.out_channels}, {settings}" + ", bias=False" * (
            self.bias is None
        )


class Conv1d(_ConvNd):
    """Slides learnt filters along `([batch,] channels, length)`."""

    _rank = 1

    def forward(self, input: Tensor) -> Tensor:
        if self.padding_mode == "zeros":
            return F.conv1d(
                input, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
            )
        padded = F.pad(input, self._margins, self.padding_mode)
        return F.conv1d(padded, self.weight, self.bias, self.stride, 0, self.dilation, self.groups)


class Conv2d(_ConvNd):
    """Slides learnt filters over `([batch,] channels, height, width)`."""

    _rank = 2

    def forward(self, input: Tensor) -> Tensor:
        if self.padding_mode == "zeros":
            return F.conv2d(
                input, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
            )
        padded = F.pad(input, self._margins, self.padding_mode)
        return F.conv2d(padded, self.weight, self.bias, self.stride, 0, self.dilation, self.groups)
