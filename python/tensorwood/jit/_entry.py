"""What scripted, traced and loaded functions and methods have in common."""

import functools
from collections.abc import Callable
from typing import Any

from .. import _native
from .._errors import ScriptError
from ..nn import Module
from ._callees import Callee
from ._scope import Scope
from ._state import State, Variant


class ScriptFunction(_native.jit.Entry):
    """A function or a method that runs as a graph."""

    name: str
    _is_like_python = False
    """Whether it does all that its function does, so that a trace can record that instead."""
    _variants: list[Variant]

    def __init__(
        self,
        function: Callable[..., Any] | None,
        name: str | None = None,
        root: Module | None = None,
        names: dict[Any, str] | None = None,
    ) -> None:
        if function is not None:
            functools.update_wrapper(self, function, updated=())
        self.name = self.__name__ = name or getattr(function, "__name__", "forward").strip("<>")
        self._function, self._root = function, root
        self._names = {} if names is None else names

    def _state(self) -> State:
        return State(self._root, self._names)

    def _miss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Makes a call that none of `_variants` suits."""
        raise ScriptError(
            f"an attribute that `{self.name}` reads is gone, or has another type than it was saved "
            "with; put it back"
        )

    def _current(self) -> Variant:
        """The variant that stands for it now."""
        return self._variants[0]

    def _as_callee(self, scope: Scope) -> Callee:
        """What calling it means in another script."""
        return scope.adopt(self._current())

    @property
    def graph(self) -> Any:
        """The graph as it was written until the first call, and as it runs from then on."""
        variant = self._current()
        return variant.graph(variant.has_run)

    @property
    def inlined_graph(self) -> Any:
        """The graph before any optimisation."""
        return self._current().graph(False)

    def graph_for(self, *args: Any, **kwargs: Any) -> Any:
        """Makes a call, and returns the optimised graph that it ran."""
        self(*args, **kwargs)
        return self._current().graph(True)

    @property
    def code(self) -> str:
        """The graph, written like Python."""
        return self._current().code

    @property
    def schema(self) -> str:
        """Its name, its parameters and its result's type."""
        return self._current().schema

    def save(self, f: Any, _extra_files: dict[str, Any] | None = None) -> None:
        """As `jit.save`."""
        from ._files import save

        save(self, f, _extra_files)

    def __repr__(self) -> str:
        return f"<ScriptFunction {self.name}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> "ScriptFunction":
        return self

    def __reduce__(self) -> Any:
        from ._files import function_from_bytes, program_of

        return function_from_bytes, (program_of(self).to_bytes(),)
