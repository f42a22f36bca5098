"""Schedules that are made of others."""

from collections.abc import Sequence
from typing import Any

from ..optimizer import Optimizer
from .base import LRScheduler, require
from .plateau import ReduceLROnPlateau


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
        require(bool(schedulers), "schedulers", schedulers, "one or more")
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
        require(is_one_fewer, "milestones", milestones, "one fewer than the schedules")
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
