"""Layers, activations and losses, as functions."""

from .._native import functions as _functions

globals().update(_functions("nn.functional", __name__))
