"""The members of `Tensor` and `Generator` that are no registered operations, as a tracer sees them.

They stand in the classes only while some thread traces, so they cost nothing at other times.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from .. import _native
from .._native import Tensor
from ..autograd import grad_mode
from ._captures import Uses
from ._symbols import BUILTINS, Symbol, SymbolicSize, plain
from ._tracer import Tracer

Handler = Callable[..., Any]
"""It takes the tracer, the member as a function, and the member's arguments."""

_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_READERS = "item tolist numpy __array__ __float__ __int__ __index__ __dlpack__ __reduce_ex__"


def _operator(name: str, is_reflected: bool = False, changes: bool = False) -> Handler:
    def handle(tracer: Tracer, member: Any, *operands: Any) -> Any:
        if not all(
            isinstance(x, Tensor | int | float) or hasattr(x, "__array__") for x in operands[1:2]
        ):
            return NotImplemented
        operands = operands[:2]
        if is_reflected:
            return tracer.step(name, lambda other, own: member(own, other), operands[::-1], {})
        return tracer.step(name, member, operands, {}, changes)

    return handle


def _recorded(name: str) -> Handler:
    return lambda tracer, member, *args, **kwargs: tracer.step(name, member, args, kwargs)


def _pinned(name: str, what: str) -> Handler:
    def handle(tracer: Tracer, member: Any, tensor: Tensor, *args: Any) -> Any:
        with tracer.aside():
            value = member(tensor, *args)
            tracer.pin(tracer.fact(tensor, name), tensor.dtype if name == ".dtype" else value, what)
            return value

    return handle


def _size(tracer: Tracer, member: Any, tensor: Tensor, dim: Any = None) -> Any:
    with tracer.aside():
        if dim is not None:
            return Symbol(tracer, tensor.size(plain(dim)), tracer.fact(tensor, "size()", dim))
        tracer.pin(tracer.fact(tensor, "dim()"), tensor.ndim, "a number of dimensions")
        return SymbolicSize(_size(tracer, member, tensor, at) for at in range(tensor.ndim))


def _numel(tracer: Tracer, member: Any, tensor: Tensor) -> Any:
    with tracer.aside():
        return Symbol(tracer, member(tensor), tracer.fact(tensor, "numel()"))


def _len(tracer: Tracer, member: Any, tensor: Tensor) -> Any:
    with tracer.aside():
        return tracer.pin(tracer.fact(tensor, "size()", 0), member(tensor), "`len` of a tensor")


def _bool(tracer: Tracer, member: Any, tensor: Tensor) -> Any:
    with tracer.aside():
        return tracer.pin(tracer.record("bool", tensor), member(tensor), "a condition on a tensor")


def _reader(tracer: Tracer, member: Any, tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    with tracer.aside():
        tracer.pin_values(tensor)
        return member(tensor, *args, **kwargs)


def _shown(tracer: Tracer, member: Any, tensor: Tensor) -> Any:
    _pinned(".requires_grad", "`requires_grad`")(tracer, lambda it: it.requires_grad, tensor)
    return _reader(tracer, member, tensor)


def _refused(tracer: Tracer, member: Any, *args: Any) -> Any:
    with tracer.aside():
        tracer.refuse_address()
        return member(*args)


def _seeding(tracer: Tracer, member: Any, *args: Any, **kwargs: Any) -> Any:
    with tracer.aside():
        tracer.refuse("a trace cannot seed a generator or set its state; do that before the call")
        return member(*args, **kwargs)


def _new_tensor(tracer: Tracer, member: Any, tensor: Tensor, data: Any, **options: Any) -> Any:
    options["dtype"] = options.get("dtype") or tensor.dtype
    return _native.tensor(data, **options)


def _handlers() -> dict[str, Handler]:
    handlers: dict[str, Handler] = {
        "__bool__": _bool,
        "__contains__": lambda tracer, member, tensor, item: bool((tensor == item).any()),
        "__getitem__": _recorded("getitem"),
        "__iter__": lambda tracer, member, tensor: iter(tensor.unbind()),
        "__len__": _len,
        "__repr__": _shown,
        "__reversed__": lambda tracer, member, tensor: tensor.flip(0),
        "__setitem__": _recorded("setitem"),
        "dtype": _pinned(".dtype", "a dtype"),
        "is_contiguous": _pinned("is_contiguous()", "`is_contiguous()`"),
        "new": lambda tracer, member, tensor, *args, device=None: _native.construct_as(
            tensor.dtype, args
        ),
        "new_tensor": _new_tensor,
        "requires_grad": _pinned(".requires_grad", "`requires_grad`"),
        "shape": _size,
        "size": _size,
        "stride": _recorded("stride()"),
        "to": _recorded("to()"),
    }
    for name in _ARITHMETIC.split():
        handlers[f"__{name}__"] = _operator(name)
        handlers[f"__r{name}__"] = _operator(name, is_reflected=True)
        handlers[f"__i{name}__"] = _operator(f"i{name}", changes=True)
    groups: list[tuple[str, Callable[[str], Handler]]] = [
        ("__eq__ __ne__ __lt__ __le__ __gt__ __ge__", lambda name: _operator(name.strip("_"))),
        ("__neg__ __pos__ __abs__ __invert__", lambda name: _recorded(name.strip("_"))),
        ("T mT data", lambda name: _recorded(f".{name}")),
        ("dim ndim ndimension", lambda _: _pinned("dim()", "a number of dimensions")),
        ("itemsize element_size", lambda _: _pinned(".dtype", "a dtype")),
        ("numel nelement", lambda _: _numel),
    ]
    handlers |= dict.fromkeys(f"{_READERS} __format__ nbytes".split(), _reader)
    handlers |= dict.fromkeys(("__hash__", "data_ptr", "storage_offset", "is_inference"), _refused)
    for names, handler in groups:
        handlers |= {name: handler(name) for name in names.split()}
    return {name: handler for name, handler in handlers.items() if name in vars(Tensor)}


def _stand_in(member: Any, handler: Handler) -> Any:
    is_attribute = hasattr(member, "__set__")
    original = member.__get__ if is_attribute else member

    def call(*args: Any, **kwargs: Any) -> Any:
        tracer = _native.jit.recording()
        return (
            original(*args, **kwargs)
            if tracer is None
            else handler(tracer, original, *args, **kwargs)
        )

    return property(call, member.__set__) if is_attribute else call


def _swap_grad_mode(mode: bool) -> Any:
    tracer = _native.jit.recording()
    return _native.swap_grad_mode(bool(mode)) if tracer is None else tracer.swap_grad_mode(mode)


_HANDLERS: dict[tuple[type, str], Handler] = {
    **{(Tensor, name): handler for name, handler in _handlers().items()},
    **{(_native.Generator, name): _seeding for name in ("manual_seed", "seed", "set_state")},
}
_ORIGINALS = {(cls, name): vars(cls)[name] for cls, name in _HANDLERS}
_STAND_INS = {key: _stand_in(_ORIGINALS[key], handler) for key, handler in _HANDLERS.items()}

_lock = threading.Lock()
_traces: list[Uses] = []


def _update(ended: Uses) -> None:
    for (cls, name), member in (_STAND_INS if _traces else _ORIGINALS).items():
        setattr(cls, name, member)
    vars(grad_mode)["swap_grad_mode"] = _swap_grad_mode if _traces else _native.swap_grad_mode
    needed = {key: names for trace in _traces for key, names in trace.items()}
    for (owner, name), names in ended.items():
        if (owner, name) not in needed and names.get(name) is BUILTINS[name]:
            del names[name]
    for (_, name), names in needed.items():
        names.setdefault(name, BUILTINS[name])


@contextlib.contextmanager
def intercepting(uses: Uses) -> Iterator[None]:
    """Puts the stand-ins in place, with those for the built-ins that the code `uses`."""
    with _lock:
        _traces.append(uses)
        _update({})
    try:
        yield
    finally:
        with _lock:
            _traces[:] = [trace for trace in _traces if trace is not uses]
            _update(uses)
