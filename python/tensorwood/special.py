"""Special functions, under SciPy's names."""

from ._native import functions as _functions

globals().update(_functions("special", __name__))
