"""Numbers that a trace computes, such as sizes."""

import math
import operator
from collections.abc import Callable, Iterable
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Self

from .. import _native
from .._size import Size

if TYPE_CHECKING:
    from ._tracer import Node, Tracer

_COMPOUND = (tuple, list, dict, slice)
_UFUNCS = {"ceil": math.ceil, "floor": math.floor}


class Symbol:
    """A number, with the node that computes it. Arithmetic is recorded.

    It is no subclass of `int`, whose value C code would read unseen. Whatever takes its value makes
    the trace guard that. Once the trace has ended, it is only a number.
    """

    __slots__ = ("node", "tracer", "value")

    def __init__(self, tracer: "Tracer", value: Any, node: "Node") -> None:
        self.tracer, self.value, self.node = tracer, value, node

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def pinned(self) -> Any:
        if self.tracer.is_recording():
            self.tracer.pin(self.node, self.value, "a size")
        return self.value

    def _step(self, name: str, function: Callable[..., Any], *operands: Any) -> Any:
        if not all(isinstance(operand, int | float) for operand in operands):
            return NotImplemented
        values = [operand.value if type(operand) is Symbol else operand for operand in operands]
        if not self.tracer.is_recording():
            return function(*values)
        if name == "pow" and (type(operands[1]) is Symbol or values[1] < 0):
            # The type of a power depends on its exponent.
            return function(*(each.pinned() if type(each) is Symbol else each for each in operands))
        result = Symbol(self.tracer, function(*values), self.tracer.record(name, *operands))
        return result.pinned() if type(result.value) is bool else result

    def __bool__(self) -> bool:
        return bool(self._step("ne", operator.ne, self, 0))

    def __index__(self) -> int:
        return operator.index(self.pinned())

    def __int__(self) -> int:
        return int(math.trunc(self).pinned() if self.tracer.is_recording() else self.value)

    def __float__(self) -> float:
        return float(self.pinned())

    def __hash__(self) -> int:
        return hash(self.pinned())

    def __repr__(self) -> str:
        return repr(self.pinned())

    def __format__(self, spec: str) -> str:
        return format(self.pinned(), spec)

    def __reduce__(self) -> Any:
        return type(self.value), (self.pinned(),)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.pinned(), name)

    def __divmod__(self, other: Any) -> Any:
        return operator.floordiv(self, other), operator.mod(self, other)

    def __round__(self, digits: int | None = None) -> Any:
        return self._step("round", round, self) if digits is None else round(self.pinned(), digits)

    def __trunc__(self) -> Any:
        return self._step("math.trunc", math.trunc, self)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if (
            method == "__call__"
            and not options
            and isinstance(self.value, float)
            and name in _UFUNCS
        ):
            return _UFUNCS[name](self) * 1.0
        inputs = tuple(each.pinned() if type(each) is Symbol else each for each in inputs)
        return getattr(ufunc, method)(*inputs, **options)


def _define(name: str, step: str, function: Callable[..., Any], is_reflected: bool = False) -> None:
    def method(self: Symbol, *others: Any) -> Any:
        return self._step(step, function, *((*others, self) if is_reflected else (self, *others)))

    setattr(Symbol, name, method)


for _name in (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
):
    _define(f"__{_name}__", _name, getattr(operator, f"__{_name}__"))
    _define(f"__r{_name}__", _name, getattr(operator, f"__{_name}__"), is_reflected=True)
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert"):
    _define(f"__{_name}__", _name, getattr(operator, _name))
for _name in ("ceil", "floor"):
    _define(f"__{_name}__", f"math.{_name}", getattr(math, _name))


class SymbolicSize(Size):
    """A shape whose sizes are symbols."""

    __slots__ = ()

    def __new__(cls, sizes: Iterable[Any] = (), /) -> Self:
        return tuple.__new__(cls, sizes)

    def __add__(self, other: tuple[int, ...]) -> "SymbolicSize":  # type: ignore[override]
        return SymbolicSize((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: tuple[int, ...]) -> "SymbolicSize":
        return SymbolicSize((*other, *self)) if isinstance(other, tuple) else NotImplemented


def _len(sized: Any) -> int:
    """Python's own can only give an int."""
    is_traced = isinstance(sized, _native.Tensor) and _native.jit.recording() is not None
    return sized.size(0) if is_traced else len(sized)


def _id(thing: Any) -> int:
    if isinstance(thing, _native.Tensor) and (tracer := _native.jit.recording()) is not None:
        tracer.refuse_address()
    return id(thing.pinned() if type(thing) is Symbol else thing)


class _LikeType(type):
    def __call__(cls, *args: Any, **options: Any) -> Any:
        if cls is not BUILTINS["type"]:
            return super().__call__(*args, **options)
        found = type(*args, **options)
        if found is Symbol:
            return args[0].__class__
        return Size if found is SymbolicSize else cls if found is type else found

    def __getitem__(cls, item: Any) -> Any:
        return GenericAlias(type, item)

    def __instancecheck__(cls, thing: Any) -> bool:
        return isinstance(thing, type)

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, type)


BUILTINS: dict[str, Any] = {"len": _len, "id": _id, "type": _LikeType("type", (type,), {})}
"""What traced code gets in the place of the built-ins that no special method can answer."""


def replace(value: Any, change: Callable[[Any], Any]) -> Any:
    """`value`, with `change` applied to whatever is in it that is no tuple, list, dict or slice."""
    if not isinstance(value, _COMPOUND):
        return change(value)
    if isinstance(value, slice):
        return slice(*replace((value.start, value.stop, value.step), change))
    if isinstance(value, dict):
        return {key: replace(item, change) for key, item in value.items()}
    if type(value) is not tuple and hasattr(value, "_fields"):
        return change(value)
    items = [replace(it, change) if isinstance(it, _COMPOUND) else change(it) for it in value]
    if isinstance(value, list):
        return items
    is_size = isinstance(value, Size) and all(type(n) is int for n in items)
    return Size(items) if is_size else tuple(items)


def plain(value: Any) -> Any:
    """`value`, with the number of each symbol in it, unguarded."""

    def number(item: Any) -> Any:
        if isinstance(item, tuple):
            return type(item)(*map(plain, item))
        return item.value if type(item) is Symbol else item

    return replace(value, number)
