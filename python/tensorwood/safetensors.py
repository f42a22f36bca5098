"""Weights in the safetensors format, which PyTorch reads and writes too."""

import os
from collections.abc import Mapping
from typing import Any

from tensorwood import Tensor, _native

__all__ = ["load", "load_file", "save", "save_file"]


def save_file(
    tensors: Mapping[str, Tensor],
    filename: str | os.PathLike[str],
    metadata: dict[str, str] | None = None,
) -> None:
    """Writes a file, all at once or not at all. Tied weights are written under each name."""
    _native.save_tensors(list(tensors.items()), metadata or {}, filename)


def save(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """The bytes that `save_file` would write."""
    return _native.tensors_to_bytes(list(tensors.items()), metadata or {})


def load_file(filename: str | os.PathLike[str], device: Any = "cpu") -> dict[str, Tensor]:
    """A file's tensors by name."""
    _native.require_cpu(device)
    return dict(_native.load_tensors(filename)[0])


def load(data: bytes) -> dict[str, Tensor]:
    """The tensors in a file's bytes."""
    return dict(_native.tensors_from_bytes(data)[0])
