"""The state of the default generator of random numbers."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import SupportsInt

from ._native import Generator, Tensor, require_cpu

__all__ = [
    "default_generator",
    "fork_rng",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
]

default_generator = Generator._default()


def manual_seed(seed: SupportsInt) -> Generator:
    """Starts the default generator again from `seed`, and returns it."""
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    """Starts the default generator again from an unpredictable seed, and returns that."""
    return default_generator.seed()


def initial_seed() -> int:
    """The default generator's last seed."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The default generator's state, as a tensor of bytes."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Takes the default generator back to a state from `get_rng_state`."""
    default_generator.set_state(new_state)


@contextlib.contextmanager
def fork_rng(
    devices: Iterable[object] | None = None, enabled: bool = True, device_type: str = "cuda"
) -> Iterator[None]:
    """Restores the default generator at the end of a `with` block.

    `devices` and `device_type` name other generators to restore, and there are none.
    """
    for device in devices or ():
        require_cpu(device)
    state = get_rng_state()
    try:
        yield
    finally:
        if enabled:
            set_rng_state(state)
