"""Decorators and functions that mean something else to the checker than to Python."""

import builtins
from collections.abc import Callable
from typing import Any, TypeVar

from .. import _native
from ._annotations import Annotations

T = TypeVar("T")

_MARK = "_jit_mark"


def mark_of(function: object) -> str | None:
    return getattr(function, _MARK, None)


def _marked(function: T, mark: str) -> T:
    inner = getattr(function, "fget", None) or getattr(function, "__func__", function)
    setattr(inner, _MARK, mark)
    return function


def export(method: T) -> T:
    """Marks a module's method to be compiled and saved beside `forward`."""
    return _marked(method, "export")


def unused(function: T) -> T:
    """Marks a function that a script does not compile. Calling it there raises an error."""
    return _marked(function, "unused")


def ignore(function: Any = None, *, drop: bool = False) -> Any:
    """Marks a function that a script calls in Python. Such a script cannot be saved.

    Its result is a tensor unless it is annotated. With `drop`, this is `unused`.
    """
    decorate: Callable[[Any], Any] = unused if drop else lambda inner: _marked(inner, "ignore")
    return decorate if function is None else decorate(function)


def annotate(the_type: Any, the_value: T) -> T:
    """Gives a value a type in a script, as in `annotate(list[int], [])`."""
    return the_value


def isinstance(obj: object, target_type: Any) -> bool:
    """As Python's, but it also takes types such as `list[int]`, and looks at their items."""
    if builtins.isinstance(target_type, tuple):
        return any(isinstance(obj, option) for option in target_type)
    if builtins.isinstance(target_type, type):
        return builtins.isinstance(obj, target_type)
    annotations = Annotations()
    return annotations.require(target_type, "the type")._admits(obj, annotations.classes)


def is_scripting() -> bool:
    """False in Python, and True in a script, where the other branch is not compiled."""
    return False


def is_tracing() -> bool:
    """Whether this thread is recording a trace."""
    return _native.jit.recording() is not None
