"""Python's annotations as types, and the classes that those name."""

import builtins
import collections
import collections.abc
import dataclasses
import functools
import numbers
import sys
import types as python_types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import _errors, _native, return_types
from .._errors import ScriptError
from .._size import Size
from . import types
from .types import Type

_SIMPLE = {
    Any: "Any",
    None: "None",
    type(None): "None",
    bool: "bool",
    int: "int",
    float: "float",
    complex: "complex",
    numbers.Number: "Number",
    str: "str",
    Size: "List[int]",
    _native.Tensor: "Tensor",
    _native.Generator: "Generator",
    _native.device: "str",
    _native.dtype: "dtype",
}


class Classes(dict[str, type]):
    """By name, the classes that a program's types and exceptions came from.

    A loaded program has none, so its values get classes that are made for them.
    """

    def add(self, cls: type) -> str:
        name = cls.__name__
        while self.setdefault(name, cls) is not cls:
            name += "_"
        return name

    def exception(self, name: str, message: str) -> BaseException:
        known = self.get(name) or getattr(builtins, name, None) or getattr(_errors, name, None)
        if isinstance(known, type) and issubclass(known, Exception):
            try:
                return known(message)
            except TypeError:
                pass
        return RuntimeError(f"{name}: {message}")

    def is_instance(self, value: object, name: str) -> bool:
        return type(value) is self[name] if name in self else type(value).__name__ == name

    def tuple(self, name: str, fields: Sequence[str], items: Sequence[Any]) -> Any:
        cls: Any = self.get(name) or getattr(return_types, name, None)
        if getattr(cls, "_fields", None) != (*fields,):
            cls = _named_tuple(name, *fields)
        return cls._make(items)

    def instance(self, name: str, fields: Sequence[str], items: Sequence[Any]) -> Any:
        if name not in self:
            self[name] = type(name, (), {})
        return self.fill(object.__new__(self[name]), fields, items)

    def fill(self, instance: object, fields: Sequence[str], items: Sequence[Any]) -> Any:
        for field, item in zip(fields, items, strict=True):
            object.__setattr__(instance, field, item)
        return instance


@functools.cache
def _named_tuple(name: str, *fields: str) -> Any:
    return collections.namedtuple(name if name.isidentifier() else "Tuple", fields, rename=True)


def is_named_tuple(cls: object) -> bool:
    return isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_fields")


def field_defaults(cls: Any) -> dict[str, tuple[Any] | None]:
    """The fields of a `NamedTuple` or a dataclass, each with its default in a tuple."""
    if is_named_tuple(cls):
        known = cls._field_defaults
        return {name: (known[name],) if name in known else None for name in cls._fields}
    fields = dataclasses.fields(cls)
    return {f.name: None if f.default is dataclasses.MISSING else (f.default,) for f in fields}


def has_plain_fields(cls: Any) -> bool:
    """Whether making one only stores its arguments."""
    return is_named_tuple(cls) or (
        dataclasses.is_dataclass(cls)
        and cls.__dataclass_params__.init  # type: ignore[union-attr]
        and not hasattr(cls, "__post_init__")
        and all(field.init for field in dataclasses.fields(cls))
    )


class Annotations:
    """Turns annotations into types. `type_of_class` compiles any other class's `__init__`."""

    def __init__(self, type_of_class: Callable[[type], Type | None] = lambda cls: None) -> None:
        self.classes = Classes()
        self._type_of_class = type_of_class
        self._known: dict[type, Type | None] = {}

    def require(self, annotation: Any, what: str, names: Mapping[str, Any] = {}) -> Type:
        found = self.convert(annotation, names)
        if found is None:
            shown = annotation if isinstance(annotation, str) else repr(annotation)
            raise ScriptError(
                f"{what} is {shown}, which scripts do not have; use Tensor, a number, str, "
                "Optional, Union, a class, or a List, Dict or Tuple with its items' types"
            )
        return found

    def convert(self, annotation: Any, names: Mapping[str, Any] = {}) -> Type | None:
        """The type, or None if scripts have no such thing. Text is evaluated among `names`."""
        if isinstance(annotation, typing.ForwardRef):
            annotation = annotation.__forward_arg__
        if isinstance(annotation, str):
            try:
                value = eval(annotation, {}, collections.ChainMap({}, names, _fallback_names()))  # type: ignore[arg-type]
            except Exception:
                return None
            return None if value == annotation else self.convert(value, names)
        if isinstance(annotation, collections.abc.Hashable) and annotation in _SIMPLE:
            return Type.parse(_SIMPLE[annotation])
        origin, args = typing.get_origin(annotation), typing.get_args(annotation)
        if origin in (typing.Final, typing.Annotated, typing.ClassVar):
            return self.convert(args[0], names)
        if origin is typing.Literal:
            args, origin = tuple(map(type, args)), typing.Union
        if origin is None:
            return self._of_class(annotation) if isinstance(annotation, type) else None
        if origin is tuple and args[1:] == (...,):
            args, origin = args[:1], list
        converted = [self.convert(arg, names) for arg in args]
        parts = [part for part in converted if part is not None]
        if len(parts) < len(args) or not hasattr(annotation, "__args__"):
            return None
        if origin in (typing.Union, python_types.UnionType):
            return Type._make("UnionType", parts)
        if origin in (list, collections.abc.Sequence):
            return Type._make("ListType", parts)
        if origin in (dict, collections.OrderedDict, collections.abc.Mapping):
            return Type._make("DictType", parts)
        return types.TupleType(parts) if origin is tuple else None

    def fields(self, cls: type) -> dict[str, Type | None]:
        """The annotated types of the fields of a `NamedTuple` or a dataclass."""
        names = vars(sys.modules.get(cls.__module__, builtins))
        given = collections.ChainMap(
            *(getattr(base, "__annotations__", {}) for base in cls.__mro__)
        )
        return {
            name: self.convert(given[name], names) if name in given else None
            for name in field_defaults(cls)
        }

    def _of_class(self, cls: type) -> Type | None:
        if issubclass(cls, _native.Object):
            return Type._make("OpaqueType", [], [cls.__name__])
        if issubclass(cls, _native.Learner):
            return Type._make("OpaqueType", [], ["Booster"])
        if cls not in self._known:
            # A class that mentions itself has no type.
            self._known[cls] = None
            self._known[cls] = (
                self._of_fields(cls) if has_plain_fields(cls) else self._type_of_class(cls)
            )
        return self._known[cls]

    def _of_fields(self, cls: type) -> Type:
        fields = {name: ty or types.TensorType.get() for name, ty in self.fields(cls).items()}
        kind = "TupleType" if is_named_tuple(cls) else "ClassType"
        return Type._make(kind, list(fields.values()), [self.classes.add(cls), *fields])


@functools.cache
def _fallback_names() -> dict[str, Any]:
    """What annotations may name without importing it, as type comments often do."""
    package = sys.modules["tensorwood"]
    generic = {name: getattr(typing, name) for name in typing.__all__}
    return generic | {"Tensor": _native.Tensor, "torch": package, "Number": numbers.Number}
