"""The ranges and precisions of dtypes."""

import dataclasses
import math

from . import _native
from ._errors import TensorTypeError

_FRACTION_BITS = {
    _native.float16: 10,
    _native.bfloat16: 7,
    _native.float32: 23,
    _native.float64: 52,
}


@dataclasses.dataclass(init=False)
class finfo:
    """The limits of a floating-point dtype, which is the default one if none is given."""

    resolution: float
    min: float
    max: float
    eps: float
    smallest_normal: float
    tiny: float
    bits: int
    dtype: str

    def __init__(self, type: _native.dtype | None = None) -> None:
        type = type or _native.get_default_dtype()
        if type not in _FRACTION_BITS:
            raise TensorTypeError(f"finfo takes a floating-point dtype, not {type}; see `iinfo`")
        self.bits, self.dtype = 8 * type.itemsize, str(type).removeprefix("torch.")
        bias = 2 ** (self.bits - _FRACTION_BITS[type] - 2) - 1
        self.eps = 2.0 ** -_FRACTION_BITS[type]
        self.resolution = 10.0 ** math.ceil(math.log10(self.eps))
        self.max = math.ldexp(2 - self.eps, bias)
        self.min = -self.max
        self.tiny = self.smallest_normal = math.ldexp(1, 1 - bias)


@dataclasses.dataclass(init=False)
class iinfo:
    """The limits of an integer dtype."""

    min: int
    max: int
    bits: int
    dtype: str

    def __init__(self, type: _native.dtype) -> None:
        if not isinstance(type, _native.dtype) or type.is_floating_point or type is _native.bool_:
            raise TensorTypeError(f"iinfo takes an integer dtype, not {type}; see `finfo`")
        self.bits, self.dtype = 8 * type.itemsize, str(type).removeprefix("torch.")
        self.min = -(2 ** (self.bits - 1)) if type.is_signed else 0
        self.max = self.min + 2**self.bits - 1
