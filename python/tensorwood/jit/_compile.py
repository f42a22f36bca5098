"""`tensorwood.compile`, which scripts a function for the arguments that it is called with."""

from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from .. import _native
from .._errors import ScriptError
from ..nn import Module
from ._callees import Callee
from ._entry import ScriptFunction
from ._module import ScriptModule
from ._scope import Scope
from ._state import Variant
from .types import Type

_MAX_COMPILATIONS = 16


class Compiled(ScriptFunction):
    """It runs as Python once a call cannot be scripted, or too many have needed a new graph."""

    _function: Callable[..., Any]
    _is_like_python = True
    _is_strict = False
    _compilations_left = _MAX_COMPILATIONS

    def _miss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._compilations_left or self._is_strict:
            self._compilations_left = max(self._compilations_left - 1, 0)
            try:
                variant = self._compile(args, kwargs)
            except ScriptError:
                if self._is_strict:
                    raise
                self._compilations_left = 0
            else:
                self._variants[:] = [variant, *self._variants[:_MAX_COMPILATIONS]]
                if (result := variant.run(args, kwargs)) is not NotImplemented:
                    return result
        return self._function(*args, **kwargs)

    def _compile(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Variant:
        given = [(f"arg{at}", value, False) for at, value in enumerate(args)]
        parameters = []
        for name, value, is_keyword in given + [(*item, True) for item in kwargs.items()]:
            if (ty := Type._of(value)) is None:
                raise ScriptError(f"a script cannot take a {type(value).__name__}")
            parameters.append((name, ty, None, is_keyword))
        scope = Scope(self._state(), is_exact=True)
        graph = _native.jit.compile(scope, self._function, parameters, None, True)
        return scope.state.variant(self.name, graph, scope.classes, True)

    def _current(self) -> Variant:
        if not self._variants:
            raise ScriptError(f"`{self.name}` has no graph: it has not run, or it runs as Python")
        return self._variants[0]

    def _as_callee(self, scope: Scope) -> Callee:
        return "delegate", self._function

    def __get__(self, owner: object, cls: type | None = None) -> Any:
        return self if owner is None else MethodType(self, owner)

    def __reduce__(self) -> Any:
        return compiled, (self._function, self._is_strict)


def compiled(model: Any, is_strict: bool) -> Any:
    if isinstance(model, Module) and type(model).__call__ is Module.__call__:
        return (
            model
            if isinstance(model, ScriptModule)
            else ScriptModule(model, (_methods, (is_strict,)))
        )
    if not isinstance(model, FunctionType | MethodType):
        return model
    function = Compiled(model)
    function._is_strict = is_strict
    return function


def _methods(module: Module, is_strict: bool) -> dict[str, ScriptFunction]:
    forward = Compiled(module.forward, "forward", module)
    forward._is_strict = is_strict
    return {"forward": forward}
