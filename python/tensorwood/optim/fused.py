"""The optimisers whose steps run in Rust, one call for each group.

`foreach`, `fused` and `capturable` choose among PyTorch's implementations; here there is one.
"""

from collections.abc import Callable
from typing import Any

import tensorwood as tw
from tensorwood import _native

from .optimizer import Optimizer, ParamsT


def _options(arguments: dict[str, Any]) -> dict[str, Any]:
    """A constructor's options, given its `locals()`."""
    return {k: v for k, v in arguments.items() if k not in ("self", "params", "__class__")}


class _Fused(Optimizer):
    _rule: str

    def _check_options(self, group: dict[str, Any]) -> None:
        if group["differentiable"]:
            raise ValueError(f"{type(self).__name__}: fused steps cannot be `differentiable`")
        _native.optimizer_step(self._rule, group | {"params": []}, self.state)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with tw.enable_grad():
                loss = closure()
        for group in self.param_groups:
            _native.optimizer_step(self._rule, group, self.state)
        return loss


class SGD(_Fused):
    """Gradient descent, with optional momentum."""

    _rule = "SGD"

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, _options(locals()))


class Adam(_Fused):
    """Steps by a running mean of the gradient, over its running root mean square."""

    _rule = "Adam"

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(params, _options(locals()))


class AdamW(Adam):
    """Adam, with a weight decay that shrinks the parameters directly."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            maximize=maximize,
            foreach=foreach,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )


class Adadelta(_Fused):
    """Scales the gradient by the ratio of the recent sizes of steps and of gradients."""

    _rule = "Adadelta"

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _options(locals()))


class Adagrad(_Fused):
    """Divides the gradient by the root of the sum of all its squares so far."""

    _rule = "Adagrad"

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, _options(locals()))


class RMSprop(_Fused):
    """Divides the gradient by its running root mean square."""

    _rule = "RMSprop"

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _options(locals()))
