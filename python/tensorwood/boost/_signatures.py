"""Keeps old calls to XGBoost working."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .._errors import warn

Function = TypeVar("Function", bound=Callable[..., Any])


def allow_positional(function: Function) -> Function:
    """Lets keyword-only arguments come by position, with a `FutureWarning`, as XGBoost does."""
    code = function.__code__
    usual = code.co_argcount
    keywords = code.co_varnames[usual : usual + code.co_kwonlyargcount]

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not usual < len(args) <= usual + len(keywords):
            return function(*args, **kwargs)
        named = dict(zip(keywords, args[usual:], strict=False))
        warn(f"pass `{'`, `'.join(named)}` by keyword", FutureWarning)
        return function(*args[:usual], **named, **kwargs)

    return cast(Function, call)
