"""Names for annotations."""

from typing import TypeAlias

from ._native import device

__all__ = ["Device", "Number"]

Device: TypeAlias = device | str | int | None
Number: TypeAlias = int | float | bool
