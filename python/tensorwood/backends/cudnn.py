"""NVIDIA's network library, which tensors do not use. Programs set its switches all the same."""

from ..cuda import is_available

__all__ = ["benchmark", "deterministic", "enabled", "is_available"]

enabled = False
benchmark = False
deterministic = True
