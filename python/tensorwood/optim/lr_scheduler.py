"""Schedules for an optimiser's learning rates. Call `step` after the optimiser's own."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any

from .optimizer import Optimizer

PerGroup = float | Sequence[float]


def _per_group(name: str, value: Any, optimizer: Optimizer) -> list[Any]:
    count = len(optimizer.param_groups)
    values = list(value) if isinstance(value, list | tuple) else [value] * count
    if len(values) != count:
        raise ValueError(f"`{name}` has {len(values)} values for {count} parameter groups")
    return values


def _require(holds: bool, name: str, value: object, wanted: str) -> None:
    if not holds:
        raise ValueError(f"`{name}` must be {wanted}, not {value!r}")


def _half_cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


class LRScheduler:
    """A subclass defines `get_lr`. To resume, give the `last_epoch` that was completed."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a schedule needs an Optimizer, not {type(optimizer).__name__}")
        for group in optimizer.param_groups:
            if last_epoch != -1 and "initial_lr" not in group:
                raise KeyError("to resume, load the optimiser's state first; it lacks `initial_lr`")
            group.setdefault("initial_lr", float(group["lr"]))
        self.optimizer, self.last_epoch = optimizer, last_epoch
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count = 0
        self.step()

    def _rates(self) -> list[float]:
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Iterable[float]) -> None:
        self._last_lr = list(rates)
        for group, rate in zip(self.optimizer.param_groups, self._last_lr, strict=False):
            group["lr"] = rate

    def get_lr(self) -> list[float]:
        """Each group's rate for `last_epoch`, while `step` runs. Users want `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} needs a `get_lr` method")

    def _get_closed_form_lr(self) -> list[float]:
        """As `get_lr`, but whatever the present rates are."""
        return self.get_lr()

    def get_last_lr(self) -> list[float]:
        """The rates that the last step set."""
        return self._last_lr

    def step(self, epoch: Any = None) -> None:
        """Moves on by one epoch, or jumps to the given one."""
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rates(self.get_lr() if epoch is None else self._get_closed_form_lr())

    def state_dict(self) -> dict[str, Any]:
        """The settings and progress, without the optimiser."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)


_LRScheduler = LRScheduler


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
        _require(step_size > 0, "step_size", step_size, "positive")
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
        _require(0 < factor <= 1, "factor", factor, "above 0 and at most 1")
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
        _require(0 < start_factor <= 1, "start_factor", start_factor, "above 0 and at most 1")
        _require(0 <= end_factor <= 1, "end_factor", end_factor, "from 0 to 1")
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
        self.lr_lambdas = _per_group("lr_lambda", lr_lambda, optimizer)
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


class CosineAnnealingLR(LRScheduler):
    """Falls to `eta_min` along half a cosine in `T_max` epochs, and then rises again."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        _require(T_max > 0, "T_max", T_max, "positive")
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
        _require(T_0 >= 1, "T_0", T_0, "at least 1")
        _require(T_mult >= 1, "T_mult", T_mult, "at least 1")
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
            _give_groups(optimizer, name, _per_group(name, value, optimizer))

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
        _require(
            total > 0, "total_steps", total, "positive, or given by epochs and steps_per_epoch"
        )
        _require(0 <= pct_start <= 1, "pct_start", pct_start, "from 0 to 1")
        _require(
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
            peaks = _per_group("max_lr", max_lr, optimizer)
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
        _require(mode in modes or scale_fn is not None, "mode", mode, f"one of {modes}")
        self.total_size = step_size_up + (
            step_size_up if step_size_down is None else step_size_down
        )
        self.step_size_up, self.mode, self.gamma = step_size_up, mode, gamma
        self.scale_fn, self.scale_mode = scale_fn, scale_mode
        self.max_lrs = _per_group("max_lr", max_lr, optimizer)
        if last_epoch == -1:
            _give_groups(optimizer, "lr", _per_group("base_lr", base_lr, optimizer))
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


class _Combined(LRScheduler):
    def __init__(self, optimizer: Optimizer, schedulers: Sequence[LRScheduler]) -> None:
        if any(
            s.optimizer is not optimizer or isinstance(s, ReduceLROnPlateau) for s in schedulers
        ):
            raise ValueError("combined schedules must share one optimiser, and need no metric")
        self.optimizer, self._schedulers = optimizer, list(schedulers)
        self._last_lr = self._rates()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [s.state_dict() for s in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})


class ChainedScheduler(_Combined):
    """Steps several schedules together."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        _require(bool(schedulers), "schedulers", schedulers, "one or more")
        super().__init__(optimizer or schedulers[0].optimizer, schedulers)

    def step(self, epoch: Any = None) -> None:
        for scheduler in self._schedulers:
            scheduler.step() if epoch is None else scheduler.step(epoch)
        self._last_lr = self._rates()


class SequentialLR(_Combined):
    """Hands over to the next schedule at each of the `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        is_one_fewer = len(milestones) == len(schedulers) - 1
        _require(is_one_fewer, "milestones", milestones, "one fewer than the schedules")
        super().__init__(optimizer, schedulers)
        self._milestones = list(milestones)
        self.step(last_epoch + 1)

    def step(self, epoch: Any = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        starts = [0, *(start for start in self._milestones if start <= self.last_epoch)]
        current, since = self._schedulers[len(starts) - 1], self.last_epoch - starts[-1]
        if since and epoch is None:
            current.step()
        else:
            # The other schedules have left their marks on the rates.
            self._set_rates(group["initial_lr"] for group in self.optimizer.param_groups)
            current.step(since)
        self._last_lr = self._rates()


class ReduceLROnPlateau(LRScheduler):
    """Multiplies by `factor` once a metric has not improved for more than `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: PerGroup = 0,
        eps: float = 1e-8,
    ) -> None:
        _require(factor < 1, "factor", factor, "below 1")
        _require(mode in ("min", "max"), "mode", mode, "min or max")
        _require(threshold_mode in ("rel", "abs"), "threshold_mode", threshold_mode, "rel or abs")
        self.optimizer, self.mode, self.factor, self.patience = optimizer, mode, factor, patience
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.cooldown, self.eps = cooldown, eps
        self.min_lrs = _per_group("min_lr", min_lr, optimizer)
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = self._rates()

    @property
    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def is_better(self, a: float, best: float) -> bool:
        """Whether `a` beats `best` by more than the threshold."""
        gain = best - a if self.mode == "min" else a - best
        is_relative = self.threshold_mode == "rel" and math.isfinite(best)
        return gain > self.threshold * (abs(best) if is_relative else 1)

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Takes this epoch's metric."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if self.is_better(float(metrics), self.best):
            self.best, self.num_bad_epochs = float(metrics), 0
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        rates = self._rates()
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            # A group that was added later has the last group's floor.
            floors = itertools.chain(self.min_lrs, itertools.repeat(self.min_lrs[-1]))
            lowered = [
                max(rate * self.factor, floor) for rate, floor in zip(rates, floors, strict=False)
            ]
            rates = [b if a - b > self.eps else a for a, b in zip(rates, lowered, strict=True)]
        self._set_rates(rates)
