"""A small, thread-safe machine-learning runtime for people who model tables."""

from . import boost, knobs
from ._errors import Error
from ._install import install_as
from ._native import __version__

__all__ = ["Error", "__version__", "boost", "install_as", "knobs"]
