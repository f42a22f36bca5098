"""Schedules that multiply the rates by a factor."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any

from ..optimizer import Optimizer
from .base import LRScheduler, per_group, require


class _Scaling(LRScheduler):
    """Multiplies the present rates at each epoch, so that several schedules can act together."""

    def _factor(self, epoch: int) -> float:
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        return [rate * self._factor(self.last_epoch) for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        product = math.prod(map(self._factor, range(int(self.last_epoch) + 1)))
        return [rate * product for rate in self.base_lrs]


class StepLR(_Scaling):
    """Multiplies by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        require(step_size > 0, "step_size", step_size, "positive")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma if epoch and epoch % self.step_size == 0 else 1.0


class MultiStepLR(_Scaling):
    """Multiplies by `gamma` at each of the `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** self.milestones[epoch]


class ExponentialLR(_Scaling):
    """Multiplies by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma if epoch and self._step_count > 1 else 1.0


class ConstantLR(_Scaling):
    """Keeps the rates at `factor` times their values for the first `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        require(0 < factor <= 1, "factor", factor, "above 0 and at most 1")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.factor ** ((epoch == 0) - (epoch == self.total_iters))


class LinearLR(_Scaling):
    """Moves a factor evenly from `start_factor` to `end_factor` over `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        require(0 < start_factor <= 1, "start_factor", start_factor, "above 0 and at most 1")
        require(0 <= end_factor <= 1, "end_factor", end_factor, "from 0 to 1")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        if epoch == 0:
            return self.start_factor
        if epoch > self.total_iters or self._step_count == 1:
            return 1.0
        rise = self.end_factor - self.start_factor
        return 1 + rise / (self.total_iters * self.start_factor + (epoch - 1) * rise)


class PolynomialLR(_Scaling):
    """Falls to zero as `(1 - epoch / total_iters) ** power`."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        left = self.total_iters - epoch
        return (
            math.pow(left / (left + 1), self.power)
            if left >= 0 and self._step_count > 1 and epoch
            else 1.0
        )


class _ByFunction(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = per_group("lr_lambda", lr_lambda, optimizer)
        super().__init__(optimizer, last_epoch)

    def _scaled(self, rates: list[float]) -> list[float]:
        return [r * f(self.last_epoch) for r, f in zip(rates, self.lr_lambdas, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        """Functions are left out, but the attributes of callable objects are kept."""
        states = [None if isinstance(f, FunctionType) else dict(vars(f)) for f in self.lr_lambdas]
        return super().state_dict() | {"lr_lambdas": states}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for function, state in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            vars(function).update(state or {})
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})


class LambdaLR(_ByFunction):
    """The first rate times `lr_lambda(epoch)`."""

    def get_lr(self) -> list[float]:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_ByFunction):
    """Multiplies by `lr_lambda(epoch)` every epoch."""

    def get_lr(self) -> list[float]:
        return self._scaled(self._rates()) if self._step_count > 1 else self._rates()
