"""Data loading, checkpointing and hooks."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["checkpoint", "data", "hooks"]

if TYPE_CHECKING:
    from . import checkpoint, data, hooks
else:
    # `nn` needs only `hooks`, and `data` is slow to import.
    def __getattr__(name):
        if name in __all__:
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
