"""What calling each kind of Python object means in a script."""

import builtins
import enum
import functools
import inspect
import math
import sys
import typing
import warnings
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType
from typing import TYPE_CHECKING, Any

import tensorwood as tw

from .. import _native, _typed
from .._errors import ScriptError
from ..autograd import Function, grad_mode
from ..nn import Module
from . import _marks
from ._annotations import field_defaults, has_plain_fields, is_named_tuple
from ._source import definition
from ._state import class_member
from ._symbols import BUILTINS

if TYPE_CHECKING:
    from ._scope import Scope

Callee = tuple[Any, ...]

_BUILTINS = (
    "abs all any bool callable chr complex dict divmod enumerate float getattr hasattr int "
    "isinstance len list map max min ord pow print range repr reversed round slice sorted str sum "
    "super tuple type zip"
)
_PACKAGE = (
    "Size as_tensor device enable_grad get_default_dtype is_grad_enabled is_tensor no_grad numel "
    "set_grad_enabled tensor"
)
_NUMPY = ("ceil", "cos", "exp", "floor", "log", "log1p", "log2", "log10", "sin", "sqrt", "tanh")
_MODULE_QUERIES = ("children", "named_children", "modules", "parameters", "buffers")


@dataclass(frozen=True)
class Operation:
    """A tensor operation, by its name in the registry."""

    name: str


@functools.cache
def _intrinsics() -> dict[int, str]:
    sources = [
        (builtins, _BUILTINS),
        (tw, _PACKAGE),
        (_marks, "annotate is_scripting is_tracing isinstance"),
        (typing, "cast"),
        (warnings, "warn"),
    ]
    found = {id(getattr(home, name)): name for home, names in sources for name in names.split()}
    return found | {id(stand_in): name for name, stand_in in BUILTINS.items()}


def is_ours(thing: object) -> bool:
    """Whether a module, a class or a function is part of the package."""
    name = thing.__name__ if inspect.ismodule(thing) else getattr(thing, "__module__", None)
    return isinstance(name, str) and name.partition(".")[0] in ("tensorwood", "torch")


def is_container_code(function: object) -> bool:
    """Whether it only finds a module's members, so that it can run while the script is checked."""
    name = getattr(function, "__name__", "")
    home = getattr(function, "__module__", None)
    return (home == "tensorwood.nn.modules.container" and name != "forward") or (
        home == Module.__module__ and name in _MODULE_QUERIES
    )


def describe(thing: object) -> str:
    if inspect.ismodule(thing) or isinstance(thing, type) or inspect.isroutine(thing):
        return f"`{getattr(thing, '__name__', thing)}`"
    return f"a {type(thing).__name__}"


def callee(scope: "Scope", thing: Any) -> Callee:
    """The kind of call, and what the checker needs to know of it."""
    if id(thing) in _intrinsics():
        return "intrinsic", _intrinsics()[id(thing)]
    if isinstance(thing, Operation):
        return "operation", thing.name
    if isinstance(thing, _native.jit.Entry):
        return thing._as_callee(scope)
    if isinstance(thing, Module):
        return _module(scope, thing)
    if isinstance(thing, FunctionType):
        return _function(scope, thing)
    if isinstance(thing, MethodType):
        return _method(scope, thing)
    if isinstance(thing, type):
        return _class(scope, thing)
    if isinstance(thing, MethodDescriptorType) and thing.__objclass__ is tw.Tensor:
        return "intrinsic", f"Tensor.{thing.__name__}"
    name = getattr(thing, "__name__", "")
    if isinstance(thing, BuiltinFunctionType):
        full = f"{thing.__module__}.{name}".removeprefix("tensorwood.")
        if is_ours(thing) and _native.jit.is_operation(full):
            return "operation", full
        if thing.__self__ is math:
            return "intrinsic", full
    if name in _NUMPY and thing is getattr(sys.modules.get("numpy"), name, None):
        return "intrinsic", f"numpy.{name}"
    if isinstance(call := class_member(type(thing), "__call__"), FunctionType):
        return "method", call, thing
    raise _unsupported(thing)


def _unsupported(thing: object) -> ScriptError:
    return ScriptError(
        f"a script cannot call {describe(thing)}; use tensor operations, call it before scripting, "
        "or call it from a function marked `jit.ignore`"
    )


def _module(scope: "Scope", module: Module) -> Callee:
    scope.state.assume(vars(module), "_hooks")
    scope.state.assume_method(
        module._original if isinstance(module, _native.jit.Shortcut) else module, "forward"
    )
    scope.assume_no_hooks(module)
    forward = vars(module).get("forward") or class_member(type(module), "forward")
    if isinstance(forward, FunctionType):
        call = class_member(type(module), "__call__")
        if call is not Module.__call__:
            return "method", call, module
        if "forward" not in vars(module):
            return "method", forward, module
    return "delegate", module.forward


def _function(scope: "Scope", function: FunctionType) -> Callee:
    mark = _marks.mark_of(function)
    if mark in ("ignore", "unused") and scope.is_exact:
        raise _unsupported(function)
    if mark == "unused":
        return "unused", f"`{function.__name__}` is marked `jit.unused`, so a script cannot run it"
    if mark == "ignore":
        return "foreign", function, scope.result_type(function)
    if function is Module.__call__:
        return "delegate", _call_forward
    if function.__globals__ is vars(grad_mode) and hasattr(function, "__wrapped__"):
        within = inspect.getclosurevars(function).nonlocals["within"]
        mode = inspect.getclosurevars(within).nonlocals["self"]
        if isinstance(mode, grad_mode.inference_mode):
            raise ScriptError("scripts do not support `inference_mode`; use `no_grad`")
        is_on = getattr(mode, "mode", isinstance(mode, grad_mode.enable_grad))
        return "mode", function.__wrapped__, is_on
    home = function.__globals__.get("__name__", "").partition(".")[0]
    if home in sys.stdlib_module_names or home == "numpy":
        raise _unsupported(function)
    code = function.__code__
    names = code.co_varnames[: code.co_argcount]
    defaults = dict(zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False))
    defaults |= function.__kwdefaults__ or {}
    scope.state.assume_contents(tuple(defaults.values()))
    return "source", definition(function).syntax, defaults


def _call_forward(module, *args, **kwargs):  # type: ignore[no-untyped-def]
    """What `super().__call__` does for a module without hooks."""
    return module.forward(*args, **kwargs)


def _method(scope: "Scope", method: MethodType) -> Callee:
    owner: Any = method.__self__
    if method.__func__ is Function.apply.__func__:  # type: ignore[attr-defined]
        return (
            "custom",
            owner.__name__,
            owner.forward,
            owner.setup_context is Function.setup_context,
        )
    if is_container_code(method) and method.__name__ in (
        "keys",
        "values",
        "items",
        "get",
        *_MODULE_QUERIES,
    ):
        scope.assume_members(owner, is_deep=method.__name__ in _MODULE_QUERIES)
        return "pure", method.__name__ != "get"
    if isinstance(owner, Module) and method.__module__ == Module.__module__:
        raise _unsupported(method)
    return "method", method.__func__, owner


def _class(scope: "Scope", cls: Any) -> Callee:
    if issubclass(cls, BaseException):
        return "exception", scope.classes.add(cls)
    if isinstance(cls, _typed._TypedTensor):
        return "intrinsic", f"typed.{str(cls.dtype).removeprefix('torch.')}"
    if issubclass(cls, _native.Object):
        return "operation", f"{cls.__name__}.__new__"
    if issubclass(cls, enum.Enum) or (issubclass(cls, Module) and is_ours(cls)):
        return "pure", False
    if has_plain_fields(cls):
        types, defaults = scope.annotations.fields(cls), field_defaults(cls)
        fields = [(name, types[name], default) for name, default in defaults.items()]
        return "fields", scope.classes.add(cls), is_named_tuple(cls), fields
    if issubclass(cls, Module):
        raise ScriptError(f"a script cannot make a {cls.__name__}; make it in `__init__`")
    if not is_plain_class(cls):
        raise _unsupported(cls)
    init = cls.__init__ if isinstance(cls.__init__, FunctionType) else _no_fields
    return "class", scope.classes.add(cls), init


def _no_fields(self):  # type: ignore[no-untyped-def]
    """The `__init__` of a class that has none."""


def is_plain_class(cls: type) -> bool:
    """Whether its instances are only what its `__init__` sets."""
    hooks = ("__new__", "__setattr__", "__getattribute__")
    return (
        cls.__module__.partition(".")[0] not in sys.stdlib_module_names - {"__main__"}
        and not issubclass(cls, Module)
        and all(getattr(cls, hook) is getattr(object, hook) for hook in hooks)
    )
