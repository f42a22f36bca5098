"""The libraries that PyTorch may compute with. None of them is used here."""

from . import cudnn, mps

__all__ = ["cudnn", "mps"]
