# Written by tests/tensors/write_stubs.py.

from typing import NamedTuple

from ._native import Tensor

class aminmax(NamedTuple):
    min: Tensor
    max: Tensor

class max(NamedTuple):
    values: Tensor
    indices: Tensor

class min(NamedTuple):
    values: Tensor
    indices: Tensor

class sort(NamedTuple):
    values: Tensor
    indices: Tensor

class topk(NamedTuple):
    values: Tensor
    indices: Tensor
