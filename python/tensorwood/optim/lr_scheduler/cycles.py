"""Schedules that fall and rise."""

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

from ..optimizer import Optimizer
from .base import LRScheduler, PerGroup, per_group, require


def _half_cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


class CosineAnnealingLR(LRScheduler):
    """Falls to `eta_min` along half a cosine in `T_max` epochs, and then rises again."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        require(T_max > 0, "T_max", T_max, "positive")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _get_closed_form_lr(self) -> list[float]:
        progress = self.last_epoch / self.T_max
        return [_half_cosine(base, self.eta_min, progress) for base in self.base_lrs]

    def get_lr(self) -> list[float]:
        if self._step_count == 1:
            return self._rates()
        old, new = (_half_cosine(1, 0, (self.last_epoch - back) / self.T_max) for back in (1, 0))
        if old == 0:
            return self._get_closed_form_lr()
        return [self.eta_min + (rate - self.eta_min) * new / old for rate in self._rates()]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half cosines down to `eta_min`: one of `T_0` epochs, then each `T_mult` times the last."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        require(T_0 >= 1, "T_0", T_0, "at least 1")
        require(T_mult >= 1, "T_mult", T_mult, "at least 1")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        self.T_i = self.T_0
        self.T_cur = self.last_epoch % self.T_0 if self.T_mult == 1 else self.last_epoch
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        return [_half_cosine(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]


class _Cycling(LRScheduler):
    """Lowers the momentum as the rate rises."""

    def _start_momentum(
        self, optimizer: Optimizer, is_cycled: bool, low: PerGroup, high: PerGroup
    ) -> None:
        self.cycle_momentum = is_cycled
        if not is_cycled:
            return
        if not optimizer.defaults.keys() & {"momentum", "betas"}:
            raise ValueError(
                f"{type(optimizer).__name__} has no momentum; set cycle_momentum=False"
            )
        for name, value in (("base_momentum", low), ("max_momentum", high)):
            _give_groups(optimizer, name, per_group(name, value, optimizer))

    def _lower_momentum(self, share: float) -> None:
        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            value = group["max_momentum"] - share * (group["max_momentum"] - group["base_momentum"])
            if "betas" in group:
                group["betas"] = (value, *group["betas"][1:])
            else:
                group["momentum"] = value


def _give_groups(optimizer: Optimizer, name: str, values: Iterable[float]) -> None:
    for group, value in zip(optimizer.param_groups, values, strict=True):
        group[name] = value


class OneCycleLR(_Cycling):
    """Rises to `max_lr` over `pct_start` of all steps, then falls far below the start.

    Step it after every batch. Give `total_steps`, or `epochs` and `steps_per_epoch`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        total = (epochs or 0) * (steps_per_epoch or 0) if total_steps is None else total_steps
        require(total > 0, "total_steps", total, "positive, or given by epochs and steps_per_epoch")
        require(0 <= pct_start <= 1, "pct_start", pct_start, "from 0 to 1")
        require(
            anneal_strategy in ("cos", "linear"),
            "anneal_strategy",
            anneal_strategy,
            "cos or linear",
        )
        self.total_steps, self.anneal_strategy = total, anneal_strategy
        # Each corner has its step, the group's entry for the rate there, and the fall in momentum.
        peak = pct_start * total - 1
        self._corners = [(0.0, "initial_lr", 0), (peak, "max_lr", 1), (total - 1, "min_lr", 0)]
        if three_phase:
            self._corners.insert(2, (2 * peak, "initial_lr", 0))
        if last_epoch == -1:
            peaks = per_group("max_lr", max_lr, optimizer)
            _give_groups(optimizer, "initial_lr", (rate / div_factor for rate in peaks))
            _give_groups(optimizer, "max_lr", peaks)
            _give_groups(optimizer, "min_lr", (r / div_factor / final_div_factor for r in peaks))
        self._start_momentum(optimizer, cycle_momentum, base_momentum, max_momentum)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step = self.last_epoch
        if step > self.total_steps:
            raise ValueError(f"OneCycleLR was made for {self.total_steps} steps, but took {step}")
        phases = list(itertools.pairwise(self._corners))
        phase = next((phase for phase in phases if step <= phase[1][0]), phases[-1])
        (start, old_rate, old_fall), (end, new_rate, new_fall) = phase
        share = (step - start) / (end - start) if end != start else 1.0
        share = _half_cosine(0, 1, share) if self.anneal_strategy == "cos" else share
        self._lower_momentum(old_fall + share * (new_fall - old_fall))
        return [
            g[old_rate] * (1 - share) + g[new_rate] * share for g in self.optimizer.param_groups
        ]


class CyclicLR(_Cycling):
    """Zigzags between `base_lr` and `max_lr`. Step it after every batch.

    Peaks halve each cycle if `mode` is "triangular2", and follow `gamma ** step` if "exp_range".
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: PerGroup,
        max_lr: PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.8,
        max_momentum: PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        modes = ("triangular", "triangular2", "exp_range")
        require(mode in modes or scale_fn is not None, "mode", mode, f"one of {modes}")
        self.total_size = step_size_up + (
            step_size_up if step_size_down is None else step_size_down
        )
        self.step_size_up, self.mode, self.gamma = step_size_up, mode, gamma
        self.scale_fn, self.scale_mode = scale_fn, scale_mode
        self.max_lrs = per_group("max_lr", max_lr, optimizer)
        if last_epoch == -1:
            _give_groups(optimizer, "lr", per_group("base_lr", base_lr, optimizer))
        self._start_momentum(optimizer, cycle_momentum, base_momentum, max_momentum)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        cycles, step = divmod(self.last_epoch, self.total_size)
        up, total = self.step_size_up, self.total_size
        share = step / up if step < up else (total - step) / (total - up)
        if self.scale_fn is not None:
            share *= self.scale_fn(cycles + 1 if self.scale_mode == "cycle" else self.last_epoch)
        elif self.mode != "triangular":
            share *= 0.5**cycles if self.mode == "triangular2" else self.gamma**self.last_epoch
        self._lower_momentum(share)
        return [a + (b - a) * share for a, b in zip(self.base_lrs, self.max_lrs, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        return {name: value for name, value in super().state_dict().items() if name != "scale_fn"}
