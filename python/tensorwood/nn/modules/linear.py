"""Linear maps, and layers that only reshape."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import tensorwood as tw
from tensorwood import Tensor

from .. import functional as F
from .. import init
from ..parameter import Parameter
from .module import Module


def new_parameter(shape: Sequence[int], device: Any, dtype: Any, is_wanted: bool = True) -> Any:
    """A parameter for `reset_parameters` to fill, or None."""
    return Parameter(tw.empty(shape, device=device, dtype=dtype)) if is_wanted else None


def reset_by_fan_in(fan_in: int, weight: Tensor, bias: Tensor | None) -> None:
    bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
    init.uniform_(weight, -bound, bound)
    if bias is not None:
        init.uniform_(bias, -bound, bound)


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Tensor) -> Tensor:
        return input


class Linear(Module):
    """`input @ weight.T + bias`."""

    __constants__: ClassVar = ["in_features", "out_features"]

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.weight = new_parameter((out_features, in_features), device, dtype)
        self.register_parameter("bias", new_parameter((out_features,), device, dtype, bias))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_by_fan_in(self.weight.shape[1], self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{self._settings('in_features', 'out_features')}, bias={self.bias is not None}"


class Bilinear(Module):
    """`input1 @ weight[k] @ input2 + bias[k]` for each output `k`."""

    __constants__: ClassVar = ["in1_features", "in2_features", "out_features"]

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.in1_features, self.in2_features = in1_features, in2_features
        self.out_features = out_features
        self.weight = new_parameter((out_features, in1_features, in2_features), device, dtype)
        self.register_parameter("bias", new_parameter((out_features,), device, dtype, bias))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_by_fan_in(self.in1_features, self.weight, self.bias)

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        pairs = input1.unsqueeze(-1) * input2.unsqueeze(-2)
        return F.linear(pairs.flatten(-2), self.weight.flatten(1), self.bias)

    def extra_repr(self) -> str:
        return f"{self._settings(*self.__constants__)}, bias={self.bias is not None}"


class Flatten(Module):
    """Merges the dimensions from `start_dim` to `end_dim`."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_dim, self.end_dim)

    def extra_repr(self) -> str:
        return self._settings("start_dim", "end_dim")


class Unflatten(Module):
    """Splits one dimension into several."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.dim, self.unflattened_size)

    def extra_repr(self) -> str:
        return self._settings("dim", "unflattened_size")
