# Written by tests/tensors/write_stubs.py.

from typing import NamedTuple

from ._native import Tensor

class aminmax(NamedTuple):
    min: Tensor
    max: Tensor

class kthvalue(NamedTuple):
    values: Tensor
    indices: Tensor

class slogdet(NamedTuple):
    sign: Tensor
    logabsdet: Tensor

class max(NamedTuple):
    values: Tensor
    indices: Tensor

class median(NamedTuple):
    values: Tensor
    indices: Tensor

class min(NamedTuple):
    values: Tensor
    indices: Tensor

class nanmedian(NamedTuple):
    values: Tensor
    indices: Tensor

class sort(NamedTuple):
    values: Tensor
    indices: Tensor

class topk(NamedTuple):
    values: Tensor
    indices: Tensor
