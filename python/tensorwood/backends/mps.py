"""Apple's GPUs, which tensors do not use."""

from ..cuda import is_available

__all__ = ["is_available", "is_built"]

is_built = is_available
