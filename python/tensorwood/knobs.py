"""Named, documented, typed settings that hold for the whole process.

A knob's first value comes from the environment variable `TENSORWOOD_<NAME>`, if that is set.

    with tensorwood.knobs.patch("threads", 1):
        ...
"""

from collections.abc import Sequence
from typing import NamedTuple

from . import _native
from ._native import Guard

__all__ = ["Guard", "Knob", "describe", "get", "patch", "register"]

Value = bool | int | str


class Knob(NamedTuple):
    """What `describe` tells of one knob."""

    value: Value
    default: Value
    accepts: str
    doc: str


def get(name: str) -> Value:
    """The value of the newest live patch, or else the knob's first value."""
    return _native.get_knob(name)


def patch(name: str, value: Value) -> Guard:
    """Sets a knob for every thread, from now until the guard is restored or collected.

    An unknown name raises KeyError, a wrong type TypeError, and a value out of range ValueError.
    Nothing changes then.
    """
    return _native.patch_knob(name, value)


def register(name: str, default: Value, doc: str, *, choices: Sequence[str] = ()) -> None:
    """Adds a knob of the type of `default`. A string knob takes one of `choices`."""
    _native.register_knob(name, default, doc, choices)


def describe() -> dict[str, Knob]:
    """Every knob, by name."""
    return {name: Knob(*facts) for name, facts in _native.describe_knobs()}
