"""Whether operations are recorded. Each thread has its own mode, and starts out recording."""

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from .._native import swap_grad_mode, swap_inference_mode

F = TypeVar("F", bound=Callable[..., Any])


class _Mode:
    """A context manager that also decorates functions and generators, with or without `()`."""

    def __new__(cls, mode: object = None) -> Any:
        return cls()(mode) if callable(mode) else super().__new__(cls)

    def __init__(self) -> None:
        self._outer: list[Any] = []

    def _enter(self) -> Any:
        """Sets the mode, and returns what `_restore` needs."""
        raise NotImplementedError

    def _restore(self, outer: Any) -> None:
        swap_grad_mode(outer)

    def __enter__(self) -> None:
        self._outer.append(self._enter())

    def __exit__(self, *_exception: object) -> None:
        self._restore(self._outer.pop())

    def __call__(self, function: F) -> F:
        def within(work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            outer = self._enter()
            try:
                return work(*args, **kwargs)
            finally:
                self._restore(outer)

        def call(*args: Any, **kwargs: Any) -> Any:
            return within(function, *args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            # The mode holds while the generator runs, and not while its consumer does.
            steps = function(*args, **kwargs)
            resume, sent = steps.send, None
            while True:
                try:
                    item = within(resume, sent)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, sent = steps.send, (yield item)
                except BaseException as thrown:
                    resume, sent = steps.throw, thrown

        wrapper = generate if inspect.isgeneratorfunction(function) else call
        return cast(F, functools.wraps(function)(wrapper))


class no_grad(_Mode):
    """Stops recording."""

    def _enter(self) -> bool:
        return swap_grad_mode(False)


class enable_grad(_Mode):
    """Resumes recording."""

    def _enter(self) -> bool:
        return swap_grad_mode(True)


class set_grad_enabled(_Mode):
    """Sets the mode from the call on. As a context or a decorator, it sets it within that alone."""

    def __init__(self, mode: bool) -> None:
        self.mode = bool(mode)
        self._outer = [self._enter()]

    def _enter(self) -> bool:
        return swap_grad_mode(self.mode)

    def __enter__(self) -> None:
        outer = self._enter()
        self._outer = self._outer or [outer]

    def __call__(self, function: F) -> F:
        self.__exit__()
        return super().__call__(function)


class inference_mode(_Mode):
    """As `no_grad`, and tensors that are made within it can never be saved for backward."""

    def __init__(self, mode: bool = True) -> None:
        super().__init__()
        self.mode = bool(mode)

    def _enter(self) -> tuple[bool, bool]:
        return swap_grad_mode(not self.mode), swap_inference_mode(self.mode)

    def _restore(self, outer: tuple[bool, bool]) -> None:
        swap_grad_mode(outer[0])
        swap_inference_mode(outer[1])
