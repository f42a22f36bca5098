"""Answers to the checker's questions about Python's objects."""

import abc
import builtins
import collections.abc
import enum
import functools
import inspect
import operator
import sys
import typing
from collections.abc import Callable, Mapping
from types import FunctionType, MethodType
from typing import Any

from .. import _native, _typed
from .._errors import ScriptError
from ..nn import Module, ModuleDict, ParameterDict, ParameterList
from . import _callees, types
from ._annotations import Annotations, is_named_tuple
from ._callees import describe, is_container_code, is_ours
from ._source import definition
from ._state import State, Variant, class_member
from .types import Type

Member = tuple[str, Any] | None

_MISSING: Any = object()
_CALL_HOOKS = ("forward_pre", "forward", "backward_pre", "backward")


def call_hooks(module: Module) -> list[Any]:
    """The hooks that calling `module` runs or attaches."""
    hooks = module._hooks
    return [hook for event in _CALL_HOOKS for hook in hooks[event]] if hooks is not None else []


class Scope:
    """What one graph is made from. `outer` has more names for annotations that are text."""

    def __init__(self, state: State, outer: Mapping[str, Any] = {}, is_exact: bool = False) -> None:
        self.state, self.is_exact, self._outer = state, is_exact, outer
        self.annotations = Annotations(self._type_of_class)
        self.classes = self.annotations.classes
        self.callee = functools.partial(_callees.callee, self)
        self._annotated: dict[tuple[FunctionType, str], Type | None] = {}

    # Names and types

    def lookup(self, function: FunctionType, name: str) -> Any:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        owner, key = (
            (cells[name], "cell_contents") if name in cells else (function.__globals__, name)
        )
        try:
            value = cells[name].cell_contents if name in cells else owner[name]  # type: ignore[index]
        except (KeyError, ValueError):
            if name in cells or not hasattr(builtins, name):
                known = [*function.__globals__, *function.__code__.co_varnames]
                hint = _native.suggestion(name, known)
                raise ScriptError(f"`{name}` is not defined{hint}") from None
            return getattr(builtins, name)
        is_fixed = function.__globals__.get("__name__", "").startswith("tensorwood.")
        return value if is_fixed or name == "__class__" else self.state.read(owner, key, value)

    def annotation(self, function: FunctionType, text: str) -> Type | None:
        if (function, text) not in self._annotated:
            # Python has evaluated those of the signature, among names that may be gone by now.
            written = definition(function).annotations
            live = {written.get(name): value for name, value in function.__annotations__.items()}
            found = self.annotations.convert(live.get(text, text), self._names(function))
            self._annotated[function, text] = found
        return self._annotated[function, text]

    def _names(self, function: FunctionType) -> Mapping[str, Any]:
        closure = {}
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            try:
                closure[name] = cell.cell_contents
            except ValueError:
                continue
        return collections.ChainMap(closure, function.__globals__, dict(self._outer))

    def as_type(self, annotation: Any) -> Type | None:
        return self.annotations.convert(annotation)

    def result_type(self, function: FunctionType) -> Type:
        annotation = function.__annotations__.get("return", _native.Tensor)
        what = f"the result of `{function.__name__}`"
        return self.annotations.require(annotation, what, self._names(function))

    def parameters(self, function: Callable[..., Any]) -> list[tuple[str, Type, Any, bool]]:
        """The parameters of a graph for a function or a bound method."""
        inner = inspect.unwrap(getattr(function, "__func__", function))
        if not isinstance(inner, FunctionType):
            raise ScriptError(f"{describe(function)} has no source; wrap it in a function")
        written, found = definition(inner).annotations, []
        for name, param in inspect.signature(function).parameters.items():
            place = f'\n  File "{inner.__code__.co_filename}", line {inner.__code__.co_firstlineno}'
            if param.kind in (param.VAR_POSITIONAL, param.VAR_KEYWORD):
                raise ScriptError(
                    f"a script cannot take `{param}`, as its arguments need types; take a List or "
                    f"a Dict, or use `jit.trace`{place}"
                )
            text, has_default = written.get(name), param.default is not param.empty
            if text is None or (text == "Any" and is_ours(inner)):
                is_telling = has_default and param.default is not None
                ty = (Type._of(param.default) if is_telling else None) or types.TensorType.get()
            else:
                what = f"the argument `{name}` of {inner.__qualname__}()"
                ty = self.annotation(inner, text) or self.annotations.require(
                    text, what, self._names(inner)
                )
            if param.default is None:
                ty = types.OptionalType(ty)
            found.append(
                (
                    name,
                    ty,
                    (param.default,) if has_default else None,
                    param.kind is param.KEYWORD_ONLY,
                )
            )
        return found

    def _type_of_class(self, cls: Any) -> Type | None:
        if not _callees.is_plain_class(cls) or is_ours(cls):
            return None
        has_init = isinstance(cls.__init__, FunctionType)
        try:
            parameters = self.parameters(MethodType(cls.__init__, cls)) if has_init else []
            graph = _native.jit.compile(self, cls, parameters, None, False)
        except ScriptError:
            return None
        return next(graph.outputs()).type()

    # Attributes

    def attribute(self, owner: Any, name: str) -> Member:
        if inspect.ismodule(owner) or isinstance(owner, type):
            return self._static_attribute(owner, name)
        cls, own = type(owner), getattr(owner, "__dict__", {})
        if isinstance(owner, Module) and name in getattr(owner, "_methods", ()):
            return "plain", getattr(owner, name)
        inherited = class_member(cls, name, _MISSING)
        if isinstance(inherited, property) and not is_ours(inherited.fget):
            return self.inherited(cls, name, None)
        if name in own and not isinstance(inherited, property):
            if name == "training" and isinstance(owner, Module):
                self.state.slot(own, name)
            return "plain", self.state.read(own, name, own[name])
        if isinstance(owner, enum.Enum) or (is_named_tuple(cls) and name in owner._fields):
            return self._static_attribute(owner, name)
        if inspect.ismemberdescriptor(inherited) and hasattr(owner, name):
            return "plain", self.state.read(owner, name, getattr(owner, name))
        if isinstance(inherited, FunctionType):
            if is_container_code(inherited) or inherited.__module__ == Module.__module__:
                return "plain", getattr(owner, name)
            self.state.assume_method(owner, name)
        elif type(own) is dict:
            self.state.assume(own, name)
        if inherited is _MISSING and isinstance(
            original := getattr(owner, "_original", None), Module
        ):
            return self.attribute(original, name)
        return self.inherited(cls, name, None)

    def _static_attribute(self, owner: Any, name: str) -> Member:
        value = getattr(owner, name, _MISSING)
        home = getattr(owner, "__name__", "").partition(".")[0]
        is_fixed = is_ours(owner) or home in sys.stdlib_module_names - {"__main__"}
        # A bound method is another object each time that it is read.
        is_bound = inspect.isroutine(value) and not isinstance(value, FunctionType)
        if is_fixed or is_bound or isinstance(owner, tuple | enum.Enum):
            self.state.assume_contents(value)
        else:
            value = self.state.read(owner, name, value)
        return None if value is _MISSING else ("plain", value)

    def inherited(self, cls: type, name: str, after: type | None) -> Member:
        bases = cls.__mro__[cls.__mro__.index(after) + 1 :] if after in cls.__mro__ else cls.__mro__
        found = next((vars(base)[name] for base in bases if name in vars(base)), _MISSING)
        if found is vars(object)["__init__"]:
            return "method", _callees._no_fields
        if isinstance(found, FunctionType):
            is_source = found.__code__.co_filename != "<string>" and not is_container_code(found)
            is_library = found.__module__.partition(".")[0] in sys.stdlib_module_names - {
                "__main__"
            }
            is_display = name == "__repr__" and is_ours(found)
            if not is_source or is_library or is_display:
                return None
            if not is_ours(found):
                self._assume_member(bases, name)
            return "method", found
        if isinstance(found, property | staticmethod | classmethod):
            self._assume_member(bases, name)
        if isinstance(found, property):
            return "property", found.fget
        if isinstance(found, staticmethod | classmethod):
            return "plain", found.__get__(None, cls)
        if found is _MISSING or hasattr(found, "__get__"):
            return None
        return self._static_attribute(cls, name)

    def _assume_member(self, bases: tuple[type, ...], name: str) -> None:
        holder = next(base for base in bases if name in vars(base))
        if not is_ours(holder):
            self.state.assume_member(holder, name)
            self.state.assume_member(bases[0], name)

    def variable(self, owner: Any, name: str) -> tuple[Any, bool]:
        own = getattr(owner, "__dict__", None)
        if type(own) is not dict or name not in own or inspect.ismodule(owner):
            raise ScriptError(
                f"a script cannot add the attribute `{name}` to {describe(owner)}; set it in "
                "`__init__` first"
            )
        if isinstance(owner, Module) and name in owner._parameter_names | owner._child_names:
            raise ScriptError(f"a script cannot replace `{name}`; change it in place, with `copy_`")
        was_constant = (id(own), name) not in self.state.slots
        if was_constant:
            self.state.forget_assumptions()
        return self.state.slot(own, name, self._declared(type(owner), name)).state, was_constant

    def _declared(self, cls: type, name: str) -> Type | None:
        for base in cls.__mro__:
            if (annotation := inspect.get_annotations(base).get(name)) is not None:
                if typing.Final in (annotation, typing.get_origin(annotation)):
                    raise ScriptError(f"`{name}` is Final, so it cannot be assigned to")
                return self.annotations.convert(annotation, vars(sys.modules[base.__module__]))
        return None

    # Modules

    def assume_no_hooks(self, module: Module) -> None:
        if call_hooks(module):
            raise ScriptError(
                f"{describe(module)} has hooks, which a script would not run; remove them, or put "
                "their work in `forward`"
            )
        if module._hooks is not None:
            self.state.watch.test(lambda: not call_hooks(module))

    def assume_members(self, module: Module, is_deep: bool = False) -> None:
        for each in module.modules() if is_deep else [module]:
            self.state.assume_contents(each._child_names)
            if is_deep or isinstance(each, ParameterList | ParameterDict):
                self.state.assume_contents(each._parameter_names)
                self.state.assume_contents(each._buffer_names)
                for name in each._parameter_names | each._buffer_names:
                    self.state.note_home(vars(each), name, vars(each)[name])
            for name in each._child_names:
                self.state.assume(vars(each), name)

    def adopt(self, variant: Variant) -> _callees.Callee:
        """What calling a finished graph means."""
        self.classes.update(variant.classes)
        return "graph", variant.graph(False), self.state.adopt(variant)

    def state_of(self, value: Any) -> Any:
        return self.state.slot_of(value).state

    # Running Python

    def foreign(self, function: Any, fixed: list[Any], keywords: list[str]) -> tuple[Any, ...]:
        def call(*given: Any) -> Any:
            rest = iter(given)
            args = [next(rest) if boxed is None else boxed[0] for boxed in fixed]
            count = len(args) - len(keywords)
            return function(*args[:count], **dict(zip(keywords, args[count:], strict=True)))

        if isinstance(function, MethodType):
            return function.__self__.__name__, call, self.classes, None  # type: ignore[attr-defined]
        return function.__qualname__, call, self.classes, self.result_type(function)

    def evaluate(self, operation: str, operands: list[Any]) -> Any:
        first = operands[0]
        if operation in _QUERIES:
            return _QUERIES[operation](*operands)
        if operation == "call":
            made = _made(first(*operands[1], **operands[2]))
            if isinstance(first, type) and isinstance(made, Module) and made.state_dict():
                raise ScriptError(f"{describe(made)} has weights, so make it in `__init__`")
            return made
        if isinstance(first, Module):
            self.assume_members(first)
        elif not all(map(_is_unchanging, operands)) and operation not in ("eq", "ne", "truth"):
            what = " and ".join(map(describe, operands))
            raise ScriptError(
                f"a script cannot apply `{operation}` to {what}; use a tensor or a list"
            )
        if operation == "contents":
            return (
                dict(first.items())
                if isinstance(first, ModuleDict | ParameterDict)
                else list(first)
            )
        functions = vars(builtins) if operation in ("len", "tuple") else vars(operator)
        return _made((functions.get(operation) or functions[operation + "_"])(*operands))


def _made(value: Any) -> Any:
    """The result of a call at compile time. An iterator is read now, as it can be only once."""
    is_view = isinstance(value, collections.abc.Iterator | collections.abc.MappingView)
    return tuple(value) if is_view else value


def _is_unchanging(value: Any) -> bool:
    """Whether an operator on it gives the same at every call. Lists and dicts are watched."""
    plain = (type, tuple, list, dict, slice, range, frozenset, enum.Enum, int, float, str)
    is_typing = type(value).__module__ in ("typing", "types")
    return value is None or isinstance(value, plain) or is_typing or is_ours(type(value))


def _fields(template: str) -> tuple[Any, ...]:
    import string

    return tuple(string.Formatter().parse(template))


def _dtype(value: Any) -> Any:
    if isinstance(value, _typed._TypedTensor):
        return value.dtype
    named = {float: _typed.double, int: _typed.long, bool: _typed.bool}
    return named.get(value) if isinstance(value, type) else None


_QUERIES: dict[str, Callable[..., Any]] = {
    "callable": callable,
    "describe": describe,
    "dtype": _dtype,
    "fields": _fields,
    "is_foreign_class": lambda cls: (
        isinstance(cls, type)
        and not issubclass(cls, _native.Tensor | list | tuple | dict)
        and not isinstance(cls, abc.ABCMeta | _typed._TypedTensor)
        and cls is not object
    ),
    "isinstance": isinstance,
    "repr": repr,
    "str": str,
    "suggest": lambda owner, name: _native.suggestion(name, dir(owner)),
    "type": type,
}
