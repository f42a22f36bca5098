"""Functions of tensors of strings, under TensorFlow's names."""

from ._native import functions as _functions

globals().update(_functions("strings", __name__))
