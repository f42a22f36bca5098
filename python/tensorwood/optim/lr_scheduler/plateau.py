"""A schedule that follows a metric."""

import itertools
import math
from typing import Any

from ..optimizer import Optimizer
from .base import LRScheduler, PerGroup, per_group, require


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
        require(factor < 1, "factor", factor, "below 1")
        require(mode in ("min", "max"), "mode", mode, "min or max")
        require(threshold_mode in ("rel", "abs"), "threshold_mode", threshold_mode, "rel or abs")
        self.optimizer, self.mode, self.factor, self.patience = optimizer, mode, factor, patience
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.cooldown, self.eps = cooldown, eps
        self.min_lrs = per_group("min_lr", min_lr, optimizer)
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
