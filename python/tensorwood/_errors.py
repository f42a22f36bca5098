"""The exceptions that Rust's errors become, and the way to warn."""

import sys
import warnings
from contextvars import ContextVar
from pathlib import Path

_PACKAGE = str(Path(__file__).parent)

is_quiet = ContextVar("is_quiet", default=False)
"""Silences every warning but those of deprecation."""


class Error(ValueError):
    """Data, a parameter or a model cannot be used. The message names the cause and the fix."""

    __module__ = "tensorwood"


class UnknownNameError(Error, KeyError):
    """Nothing has the given name."""

    # KeyError would quote the whole message.
    __str__ = Exception.__str__


class WrongTypeError(Error, TypeError):
    """Data or a setting is of a type that cannot be used."""


# OSError is first, since only its `__new__` can make one, and Dask calls that to unpickle it.
class FileError(OSError, Error):
    """Reading or writing a file failed."""


class MissingFileError(FileError, FileNotFoundError):
    """A file or its folder does not exist."""


class TensorError(Error, RuntimeError):
    """An operation cannot be done on these tensors. Code for PyTorch expects a `RuntimeError`."""


class TensorIndexError(TensorError, IndexError):
    """A position or a dimension is out of range."""


class TensorTypeError(TensorError, TypeError):
    """An operation on tensors was given arguments of the wrong types or names."""


class ScriptError(TensorError):
    """Code cannot be scripted or traced. The message shows the line, the types and the fix."""


class GuardError(TensorError):
    """A saved trace was called with inputs for which it would be wrong."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warns at the user's line, however deep in the package the cause was found."""
    if category is UserWarning and is_quiet.get():
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
