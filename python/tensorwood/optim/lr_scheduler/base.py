"""What every schedule shares."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..optimizer import Optimizer

PerGroup = float | Sequence[float]


def per_group(name: str, value: Any, optimizer: Optimizer) -> list[Any]:
    count = len(optimizer.param_groups)
    values = list(value) if isinstance(value, list | tuple) else [value] * count
    if len(values) != count:
        raise ValueError(f"`{name}` has {len(values)} values for {count} parameter groups")
    return values


def require(holds: bool, name: str, value: object, wanted: str) -> None:
    if not holds:
        raise ValueError(f"`{name}` must be {wanted}, not {value!r}")


class LRScheduler:
    """A subclass defines `get_lr`. To resume, give the `last_epoch` that was completed."""

    _get_lr_called_within_step = False  # Users' schedules read it.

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
        self._get_lr_called_within_step = True
        self._set_rates(self.get_lr() if epoch is None else self._get_closed_form_lr())
        self._get_lr_called_within_step = False

    def state_dict(self) -> dict[str, Any]:
        """The settings and progress, without the optimiser."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)
