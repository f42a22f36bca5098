"""Comparing tensors in tests."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _native
from ._errors import Error
from ._native import Tensor

__all__ = ["assert_close"]

# Relative and absolute tolerances. Integers and bools must be equal.
_TOLERANCES = {
    _native.float16: (1e-3, 1e-5),
    _native.bfloat16: (1.6e-2, 1e-5),
    _native.float32: (1.3e-6, 1e-5),
    _native.float64: (1e-7, 1e-7),
}


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raises `AssertionError` unless `|actual - expected| <= atol + rtol * |expected|` throughout.

    Both may be tensors, arrays, numbers, or sequences or mappings of them. The tolerances follow
    the dtype unless both are given. Devices and layouts always match. `msg` replaces the message,
    or is called to change it.
    """
    __tracebackhide__ = True
    if (rtol is None) != (atol is None):
        raise Error("give both `rtol` and `atol`, or neither")

    def compare(a: Any, b: Any) -> str | None:
        for kind, keys in ((Mapping, set), (Sequence, lambda items: range(len(items)))):
            if isinstance(a, kind) and isinstance(b, kind) and not isinstance(a, str):
                if keys(a) != keys(b):
                    return f"The keys or lengths differ: {keys(a)} and {keys(b)}."
                faults = ((key, compare(a[key], b[key])) for key in keys(a))
                return next((f"At [{key!r}]: {fault}" for key, fault in faults if fault), None)
        if a is None and b is None:
            return None
        x, y = _as_tensors(a, b, allow_subclasses)
        if x.shape != y.shape:
            return f"The shapes differ: {tuple(x.shape)} and {tuple(y.shape)}."
        if check_dtype and x.dtype != y.dtype:
            return f"The dtypes differ: {x.dtype} and {y.dtype}."
        if check_stride and x.stride() != y.stride():
            return f"The strides differ: {x.stride()} and {y.stride()}."
        usual = max(_TOLERANCES.get(tensor.dtype, (0.0, 0.0)) for tensor in (x, y))
        return _mismatch(x, y, usual if rtol is None or atol is None else (rtol, atol), equal_nan)

    if fault := compare(actual, expected):
        raise AssertionError(msg(fault) if callable(msg) else msg or fault)


def _as_tensors(a: Any, b: Any, allow_subclasses: bool) -> tuple[Tensor, Tensor]:
    if isinstance(a, int | float | np.number) and isinstance(b, int | float | np.number):
        return _native.tensor(np.asarray(a)), _native.tensor(np.asarray(b))
    are_related = isinstance(a, type(b)) or isinstance(b, type(a))
    if not (are_related if allow_subclasses else type(a) is type(b)):
        raise TypeError(f"cannot compare {type(a).__name__} with {type(b).__name__}")
    return _native.as_tensor(a).detach(), _native.as_tensor(b).detach()


def _mismatch(x: Tensor, y: Tensor, tolerances: tuple[float, float], equal_nan: bool) -> str | None:
    rtol, atol = tolerances
    a, b = (t.to(float).numpy() if t.dtype.is_floating_point else t.numpy() for t in (x, y))
    if rtol == atol == 0 and "f" not in (a.dtype.kind, b.dtype.kind):
        is_wrong = a != b  # Large integers would be rounded on their way to floats.
    else:
        is_wrong = ~np.isclose(a, b, rtol, atol, equal_nan)
    if not is_wrong.any():
        return None
    with np.errstate(invalid="ignore"):
        gaps = np.where(is_wrong, np.abs(a.astype(float) - b.astype(float)), -1)
    worst = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
    return (
        f"{is_wrong.sum()} of {is_wrong.size} elements are not close, with rtol={rtol} and "
        f"atol={atol}. The furthest, at {worst}, is {a[worst]} for {b[worst]}."
    )
