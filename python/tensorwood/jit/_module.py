"""A module whose methods run as graphs."""

from collections.abc import Callable, Iterator
from typing import Any, Self

from .. import _native
from ..nn import Module
from ._entry import ScriptFunction
from ._state import State

Recipe = tuple[Callable[..., dict[str, ScriptFunction]], tuple[Any, ...]]
"""A function that gives a module's compiled methods, and its arguments after the module."""


class ScriptModule(_native.jit.Shortcut, Module):
    """Another face of a module, with which it shares parameters, children, mode and all attributes.

    Methods that were not compiled are the module's own.
    """

    __slots__ = ("_compiled", "_original", "_recipe", "_sources")

    _compiled: dict[str, Any]
    _original: Module
    _recipe: Recipe
    _sources: Any
    """Whether the module still has the methods that were compiled."""

    def __init__(self, original: Module, recipe: Recipe) -> None:
        self.__setstate__((original, recipe))

    def __setstate__(self, state: Any) -> None:
        original, recipe = state
        self._keep(__dict__=vars(original), _original=original, _recipe=recipe)
        self._make()

    def _keep(self, **values: Any) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _make(self) -> None:
        (make, args), sources = self._recipe, State(None, {})
        methods = make(self._original, *args)
        for name in ("forward", *methods):
            sources.assume_method(self._original, name)
        self._keep(_compiled=methods, _sources=sources.watch)
        direct = State(None, {})
        direct.assume_method(self._original, "forward")
        direct.assume(vars(self), "_hooks")
        self._lead_to(methods.get("forward") if self._hooks is None else None, direct.watch)

    _call_in_python = Module.__call__

    @property
    def _methods(self) -> dict[str, ScriptFunction]:
        if not self._sources.holds():
            self._make()
        return self._compiled

    @property
    def forward(self) -> Any:  # type: ignore[override]
        return self._methods.get("forward") or self._original.forward

    def __getstate__(self) -> tuple[Module, Recipe]:
        return self._original, self._recipe

    def __getattr__(self, name: str) -> Any:
        if name in (*ScriptModule.__slots__, "_methods") or name.startswith("__"):
            raise AttributeError(name)
        return self._methods[name] if name in self._methods else getattr(self._original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._original, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._original, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self._original), *self._methods})

    # What a subclass may have changed

    def train(self, mode: bool = True) -> Self:
        self._original.train(mode)
        return self

    def _apply(self, fn: Any) -> Self:
        self._original._apply(fn)
        return self

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return self._original.state_dict(*args, **kwargs)

    def _load_from_state_dict(self, *args: Any) -> None:
        self._original._load_from_state_dict(*args)

    def __repr__(self) -> str:
        return f"ScriptModule({self._original!r})"

    # Containers

    def __getitem__(self, key: Any) -> Any:
        return self._original[key]  # type: ignore[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._original)  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return len(self._original)

    def __bool__(self) -> bool:
        return bool(self._original)

    # Those of `forward`

    @property
    def graph(self) -> Any:
        return self.forward.graph

    @property
    def inlined_graph(self) -> Any:
        return self.forward.inlined_graph

    @property
    def code(self) -> Any:
        return self.forward.code

    def graph_for(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward.graph_for(*args, **kwargs)

    @property
    def original_name(self) -> str:
        """The name of the class that it was made from."""
        return self._original._get_name()

    def save(self, f: Any, _extra_files: dict[str, Any] | None = None) -> None:
        """As `jit.save`."""
        from ._files import save

        save(self, f, _extra_files)
