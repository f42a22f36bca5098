"""The operations that stand at the top of the package."""

from ._native import functions as _functions

globals().update(_functions("", "tensorwood"))
