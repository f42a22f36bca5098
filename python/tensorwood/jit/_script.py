"""Compiling functions and modules from their source."""

import inspect
import itertools
import linecache
import math
import sys
import textwrap
from collections.abc import Callable, Mapping
from types import FunctionType, MethodType
from typing import Any

import tensorwood as tw

from .. import _native
from .._errors import ScriptError
from ..nn import Module
from ._annotations import _fallback_names
from ._callees import Callee, describe
from ._entry import ScriptFunction as ScriptFunction
from ._marks import mark_of
from ._module import ScriptModule
from ._scope import Scope
from ._source import definition
from ._state import Variant, class_member


class Scripted(ScriptFunction):
    """It is compiled again whenever a Python value that it was compiled from has changed."""

    _function: Callable[..., Any]
    _outer: Mapping[str, Any] = {}

    def _compile(self) -> Variant:
        scope = Scope(self._state(), self._outer)
        parameters = scope.parameters(self._function)
        inner = inspect.unwrap(getattr(self._function, "__func__", self._function))
        text = definition(inner).annotations["return"]
        result = None if text in (None, "Any") else scope.annotation(inner, text)
        graph = _native.jit.compile(scope, self._function, parameters, result, False)
        variant = scope.state.variant(self.name, graph, scope.classes, False)
        self._variants[:] = [variant]
        return variant

    def _current(self) -> Variant:
        return (
            next((known for known in self._variants if known.is_current()), None) or self._compile()
        )

    def _miss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = self._compile().run(args, kwargs)
        return super()._miss(args, kwargs) if result is NotImplemented else result

    def _as_callee(self, scope: Scope) -> Callee:
        return "delegate", self._function


def script(obj: Any) -> Any:
    """Compiles a function, or a module's `forward` and the methods that are marked `export`.

    Whatever they call is compiled with them. Arguments are tensors unless they are annotated or
    have a default. A class is returned as it is, since it is compiled where a script uses it.
    """
    if isinstance(obj, ScriptFunction | ScriptModule):
        return obj
    if isinstance(obj, Module):
        return ScriptModule(obj, (_methods, ()))
    if isinstance(obj, type):
        if issubclass(obj, Module):
            raise ScriptError(f"script an instance of {obj.__name__}, not the class")
        return obj
    if not isinstance(obj, FunctionType | MethodType):
        raise ScriptError(f"script takes a function, a module or a class, not {describe(obj)}")
    owner = getattr(obj, "__self__", None)
    scripted = Scripted(obj, root=owner if isinstance(owner, Module) else None)
    # Annotations that are text may name the caller's own classes.
    local = sys._getframe(1).f_locals
    scripted._outer = {name: value for name, value in local.items() if isinstance(value, type)}
    scripted._compile()
    return scripted


def _methods(module: Module) -> dict[str, ScriptFunction]:
    cls = type(module)
    names: dict[Any, str] = {}
    chosen = [name for name in dir(cls) if mark_of(class_member(cls, name)) == "export"]
    if cls.__call__ is not Module.__call__:
        raise ScriptError(f"{cls.__name__} overrides `__call__`; put that code in `forward`")
    has_forward = getattr(module.forward, "__func__", None) is not Module.forward
    if has_forward and mark_of(module.forward) not in ("ignore", "unused"):
        chosen.insert(0, "forward")
    methods = {name: getattr(module, name) for name in chosen}
    for name, method in methods.items():
        if not isinstance(method, ScriptFunction):
            methods[name] = Scripted(method, name, module, names)
            methods[name]._compile()
    return methods


class CompilationUnit:
    """Functions compiled from text, which are its attributes.

    The text may use `torch`, `tensorwood`, `Tensor`, `F`, `math` and the names of `typing`.
    """

    _numbers = itertools.count()

    def __init__(self, lang: str | None = None) -> None:
        known = {"tensorwood": tw, "math": math, "F": tw.nn.functional, "__name__": "__script__"}
        self._globals = _fallback_names() | known
        self._functions: dict[str, ScriptFunction] = {}
        if lang is not None:
            self.define(lang)

    def define(self, lang: str) -> None:
        """Adds the functions that `lang` defines. It is run as Python, so it must be trusted."""
        source, file = textwrap.dedent(lang), f"<script {next(self._numbers)}>"
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        exec(compile(source, file, "exec", dont_inherit=True), self._globals)
        for name, value in list(self._globals.items()):
            if isinstance(value, FunctionType) and value.__code__.co_filename == file:
                self._functions[name] = script(value)

    def find_function(self, name: str) -> ScriptFunction | None:
        return self._functions.get(name)

    def get_functions(self) -> list[ScriptFunction]:
        return list(self._functions.values())

    def __getattr__(self, name: str) -> ScriptFunction:
        if name not in vars(self).get("_functions", ()):
            raise AttributeError(f"this CompilationUnit has no function `{name}`")
        return self._functions[name]
