"""Settings of the process, and functions that ask about tensors rather than compute."""

import functools
from collections.abc import Callable
from typing import Any, TypeGuard, TypeVar, overload

from . import _native, knobs
from ._errors import TensorError
from ._native import Tensor

__all__ = [
    "are_deterministic_algorithms_enabled",
    "compile",
    "get_default_device",
    "get_num_threads",
    "is_tensor",
    "numel",
    "set_default_device",
    "set_num_threads",
    "use_deterministic_algorithms",
]

_F = TypeVar("_F", bound=Callable[..., Any])

_threads_patch: knobs.Guard | None = None


def is_tensor(obj: object) -> TypeGuard[Tensor]:
    """Whether `obj` is a tensor."""
    return isinstance(obj, Tensor)


def numel(input: Tensor) -> int:
    """The number of elements."""
    return input.numel()


def get_num_threads() -> int:
    """The most threads that one operation uses."""
    return _native.thread_count()


def set_num_threads(count: int, /) -> None:
    """Patches the `threads` knob until the next call. Results do not depend on it."""
    global _threads_patch
    if count < 1:
        raise TensorError(f"the number of threads must be positive, not {count}")
    _threads_patch = knobs.patch("threads", count)


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Allows or forbids algorithms whose results vary between runs. There are none."""


def are_deterministic_algorithms_enabled() -> bool:
    """True: every operation always gives the same bits."""
    return True


def get_default_device() -> _native.device:
    """The CPU."""
    return _native.device("cpu")


def set_default_device(device: object) -> None:
    """Raises an error for any device but the CPU."""
    _native.require_cpu(device)


@overload
def compile(model: _F, **options: object) -> _F: ...
@overload
def compile(model: None = None, **options: object) -> Callable[[_F], _F]: ...
def compile(model: Any = None, **options: object) -> Any:
    """Returns a function or module that runs as a script where it can, and otherwise as it is.

    Without `model`, returns a decorator. Of the `options`, `disable=True` turns it off and
    `fullgraph=True` raises an error rather than fall back. The others tune PyTorch's compiler.
    """
    if model is None:
        return functools.partial(compile, **options)
    from .jit._compile import compiled

    return model if options.get("disable") else compiled(model, bool(options.get("fullgraph")))
