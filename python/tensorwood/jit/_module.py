"""A module whose methods run as graphs."""

from collections.abc import Callable, Iterator
from typing import Any, Self

from ..nn import Module
from ._entry import ScriptFunction

Recipe = tuple[Callable[..., dict[str, ScriptFunction]], tuple[Any, ...]]
"""A function that gives a module's compiled methods, and its arguments after the module."""


class ScriptModule(Module):
    """Another face of a module, with which it shares parameters, children, mode and all attributes.

    Methods that were not compiled are the module's own.
    """

    __slots__ = ("_methods", "_original", "_recipe", "forward")

    _methods: dict[str, ScriptFunction]
    _original: Module
    _recipe: Recipe

    def __init__(self, original: Module, recipe: Recipe) -> None:
        self.__setstate__((original, recipe))

    def __setstate__(self, state: Any) -> None:
        original, (make, args) = state
        methods = make(original, *args)
        forward = methods.get("forward", original.forward)
        own = {"__dict__": vars(original), "_methods": methods, "forward": forward}
        for name, value in (own | {"_original": original, "_recipe": state[1]}).items():
            object.__setattr__(self, name, value)

    def __getstate__(self) -> tuple[Module, Recipe]:
        return self._original, self._recipe

    def __getattr__(self, name: str) -> Any:
        if name in ScriptModule.__slots__ or name.startswith("__"):
            raise AttributeError(name)
        return self._methods[name] if name in self._methods else getattr(self._original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._original, name, value)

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
        return self.forward.graph  # type: ignore[attr-defined]

    @property
    def inlined_graph(self) -> Any:
        return self.forward.inlined_graph  # type: ignore[attr-defined]

    @property
    def code(self) -> Any:
        return self.forward.code  # type: ignore[attr-defined]

    def graph_for(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward.graph_for(*args, **kwargs)  # type: ignore[attr-defined]

    @property
    def original_name(self) -> str:
        """The name of the class that it was made from."""
        return self._original._get_name()

    def save(self, f: Any, _extra_files: dict[str, Any] | None = None) -> None:
        """As `jit.save`."""
        from ._files import save

        save(self, f, _extra_files)
