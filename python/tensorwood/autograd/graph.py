"""The recorded graph, and what its nodes save."""

from .._native import HookHandle, Node, saved_tensors_hooks

__all__ = ["HookHandle", "Node", "saved_tensors_hooks"]
