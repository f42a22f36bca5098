"""Dtypes, devices and layouts under all their names, and `FloatTensor` with its kin."""

import builtins as _builtins
import typing as _typing

from . import _errors, _native
from ._native import bfloat16 as bfloat16
from ._native import channels_last as channels_last
from ._native import contiguous_format as contiguous_format
from ._native import device as device
from ._native import dtype as dtype
from ._native import float16 as float16
from ._native import float32 as float32
from ._native import float64 as float64
from ._native import int8 as int8
from ._native import int16 as int16
from ._native import int32 as int32
from ._native import int64 as int64
from ._native import layout as layout
from ._native import memory_format as memory_format
from ._native import preserve_format as preserve_format
from ._native import sparse_coo as sparse_coo
from ._native import strided as strided
from ._native import string as string
from ._native import uint8 as uint8
from ._native import uint16 as uint16
from ._native import uint32 as uint32
from ._native import uint64 as uint64

bool = _native.bool_
short = int16
int = int32
long = int64
half = float16
float = float32
double = float64


class _TypedTensor(type):
    """Makes a class stand for the tensors of one dtype: it builds them, and tests for them."""

    dtype: _native.dtype

    def __call__(cls, *args: object, device: object = None) -> _native.Tensor:
        _native.require_cpu(device)
        return _native.construct_as(cls.dtype, args)

    def __instancecheck__(cls, instance: object) -> _builtins.bool:
        return isinstance(instance, _native.Tensor) and instance.dtype is cls.dtype


_CLASSES: dict[str, _TypedTensor] = {}


def _typed(name: str, of: dtype) -> _typing.Any:
    doc = f"Builds tensors of {of} from data or sizes, and tests for them in `isinstance`."
    members = {"dtype": of, "is_cuda": False, "__doc__": doc, "__module__": "tensorwood"}
    return _CLASSES.setdefault(f"torch.{name}", _TypedTensor(name, (), members))


BoolTensor = _typed("BoolTensor", bool)
ByteTensor = _typed("ByteTensor", uint8)
CharTensor = _typed("CharTensor", int8)
ShortTensor = _typed("ShortTensor", int16)
IntTensor = _typed("IntTensor", int32)
LongTensor = _typed("LongTensor", int64)
HalfTensor = _typed("HalfTensor", float16)
BFloat16Tensor = _typed("BFloat16Tensor", bfloat16)
FloatTensor = _typed("FloatTensor", float32)
DoubleTensor = _typed("DoubleTensor", float64)


def _type(tensor: _native.Tensor, to: _typing.Any) -> _native.Tensor | str:
    """`Tensor.type`."""
    if to is None:
        names = (name for name, typed in _CLASSES.items() if typed.dtype is tensor.dtype)
        return next(names, f"torch.UInt{8 * tensor.itemsize}Tensor")
    if to is _native.Tensor:
        return tensor.to(_native.get_default_dtype())
    if isinstance(to, str):
        if to not in _CLASSES:
            raise _errors.TensorError(f"{to!r} is not one of the tensor types {list(_CLASSES)}")
        to = _CLASSES[to]
    return tensor.to(dtype=to.dtype if isinstance(to, _TypedTensor) else to)
