"""Norms and linear algebra."""

from ._native import functions as _functions

globals().update(_functions("linalg", __name__))
