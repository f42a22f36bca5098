# Written by tests/tensors/write_stubs.py.
# mypy: disable-error-code="overload-overlap, overload-cannot-match"

from builtins import bool as _bool, float as _float, int as _int
from collections.abc import Sequence as _Sequence
from typing import Any as _Any, Self as _Self, overload as _overload

from tensorwood import return_types as _return_types
from tensorwood._native import Generator as _Generator, Tensor as _Tensor, device as _device
from tensorwood._native import dtype as _dtype, layout as _layout, memory_format as _memory_format

def matmul(input: _Tensor, other: _Tensor) -> _Tensor: ...
@_overload
def matrix_norm(input: _Tensor, ord: str = ..., dim: _int | _Sequence[_int] = ..., keepdim: _bool = ..., *, dtype: _dtype | None = ...) -> _Tensor: ...
@_overload
def matrix_norm(input: _Tensor, ord: _float, dim: _int | _Sequence[_int] = ..., keepdim: _bool = ..., *, dtype: _dtype | None = ...) -> _Tensor: ...
@_overload
def norm(input: _Tensor, ord: _float | None = ..., dim: _int | _Sequence[_int] | None = ..., keepdim: _bool = ..., *, dtype: _dtype | None = ...) -> _Tensor: ...
@_overload
def norm(input: _Tensor, ord: str, dim: _int | _Sequence[_int] | None = ..., keepdim: _bool = ..., *, dtype: _dtype | None = ...) -> _Tensor: ...
def vector_norm(x: _Tensor, ord: _float = ..., dim: _int | _Sequence[_int] | None = ..., keepdim: _bool = ..., *, dtype: _dtype | None = ...) -> _Tensor: ...
