"""The Python values that a program reads when it runs, and those that it has assumed."""

import functools
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from .. import _native
from .._errors import ScriptError
from .._native import Tensor
from ..nn import Module
from ._annotations import Classes
from .types import Type

CAPTURED = "_captured."
"""The start of the name of any state that is no attribute of the module or its children."""

_LIVE = (Tensor, _native.Object, _native.Learner, _native.Generator)


def _get(owner: Any, key: Any) -> Any:
    return owner[key] if type(owner) is dict else getattr(owner, key)


def class_member(cls: type, name: str, default: Any = None) -> Any:
    """What the class or one of its bases holds under `name`, before any descriptor runs."""
    for base in cls.__mro__:
        if name in (members := vars(base)):
            return members[name]
    return default


def _are_tied(first: tuple[Any, Any], second: tuple[Any, Any]) -> bool:
    return _get(*first) is _get(*second)


@dataclass(frozen=True)
class Slot:
    """One attribute of a program: a key of a dict, or an attribute of something else."""

    name: str
    type: Type
    role: str
    owner: Any
    key: Any

    @functools.cached_property
    def state(self) -> Any:
        return _native.jit.State(self.name, self.type)

    def get(self) -> Any:
        return _get(self.owner, self.key)

    def row(self) -> tuple[str, Type, str, Any]:
        return self.name, self.type, self.role, self.get()


class Variant(_native.jit.Variant):
    """A graph with the state that it runs over."""

    slots: list[Slot]
    classes: Classes
    watch: Any

    @classmethod
    def of(
        cls,
        program: Any,
        name: str,
        slots: list[Slot],
        watch: Any,
        classes: Classes,
        is_special: bool,
    ) -> "Variant":
        places = [(slot.owner, slot.key) for slot in slots]
        variant = cls(program, name, places, watch, classes, is_special)
        variant.slots, variant.classes, variant.watch = slots, classes, watch
        return variant


class State:
    """The slots and the assumptions of one graph, as they are found.

    `names` is shared by a module's methods, so that they agree on what they capture.
    """

    def __init__(self, root: Module | None, names: dict[Any, str]) -> None:
        self.watch = _native.jit.Watch()
        self.slots: dict[tuple[int, Any], Slot] = {}
        self._names = names
        self._watched: dict[Any, Any] = {}
        self._modules: dict[int, tuple[str, Module]] = {}
        self._homes: dict[int, list[tuple[Any, Any]]] = {}
        for path, module in root.named_modules() if root is not None else ():
            self._modules[id(vars(module))] = path and path + ".", module
            for key, value in vars(module).items():
                self.note_home(vars(module), key, value)

    def note_home(self, owner: Any, key: Any, value: Any) -> None:
        """Remembers where a tensor is kept, for when it is met without its place."""
        if isinstance(value, _LIVE):
            homes = self._homes.setdefault(id(value), [])
            if not any(owner is known and key == name for known, name in homes):
                homes.append((owner, key))
            self._watched[id(value)] = value

    def homes(self) -> dict[int, tuple[Any, Any]]:
        """By the `id` of each tensor whose place is known, that place."""
        return {known: homes[0] for known, homes in self._homes.items()}

    def tensors(self) -> list[Tensor]:
        """The tensors whose places are known."""
        return [it for known in self._homes if isinstance(it := self._watched[known], Tensor)]

    def expect_homes(self, homes: dict[int, tuple[Any, Any]]) -> None:
        """Makes the graph out of date at once if the code has put another tensor in any of them."""
        for known, (owner, key) in homes.items():
            now = owner.get(key) if type(owner) is dict else getattr(owner, key, None)
            if id(now) != known:
                self.watch.test(lambda: False)

    def slot(self, owner: Any, key: Any, ty: Type | None = None) -> Slot:
        place = id(owner), key
        if place not in self.slots:
            ty = ty or Type._of(_get(owner, key))
            if ty is None:
                raise ScriptError(f"the type of `{key}` cannot be told; annotate it in its class")
            role = "plain"
            if id(owner) in self._modules:
                path, module = self._modules[id(owner)]
                name = path + key
                if key in module._parameter_names or module._buffer_names.get(key):
                    role = "parameter" if key in module._parameter_names else "buffer"
            else:
                name = self._names.setdefault(place, f"{CAPTURED}{len(self._names)}")
            self.slots[place] = Slot(name, ty, role, owner, key)
        return self.slots[place]

    def slot_of(self, value: Any) -> Slot:
        """The slot of a tensor, or of another object that may change."""
        if id(value) not in self._homes:
            self.note_home({"value": value}, "value", value)
        first, *others = self._homes[id(value)]
        # The code may have read it from any of them, so they must stay the same.
        for owner, key in others:
            if self._is_new((id(owner), key, "tied"), owner):
                self.watch.test(functools.partial(_are_tied, first, (owner, key)))
        return self.slot(*first)

    def read(self, owner: Any, key: Any, value: Any) -> Any:
        """What stands for `value`, which is at this place now."""
        if isinstance(value, _LIVE) or (id(owner), key) in self.slots:
            return self.slot(owner, key).state
        self.assume(owner, key)
        self.assume_contents(value)
        return value

    def assume(self, owner: Any, key: Any) -> None:
        if self._is_new((id(owner), key), owner):
            self.watch.place(owner, key)

    def assume_method(self, owner: Any, name: str) -> None:
        """Assumes that neither `owner` nor its class gets another method of this name."""
        if type(own := getattr(owner, "__dict__", None)) is dict:
            self.assume(own, name)
        if isinstance(class_member(type(owner), name), FunctionType):
            self.assume(type(owner), name)

    def assume_member(self, cls: type, name: str) -> None:
        """Assumes that `name` goes on finding the same in `cls` and its bases."""
        found = class_member(cls, name)
        if isinstance(found, FunctionType | property | staticmethod):
            self.assume(cls, name)
        elif self._is_new((id(cls), name, "member"), cls):
            # Reading it may give another object each time.
            self.watch.test(lambda: class_member(cls, name) is found)

    def assume_contents(self, value: Any) -> None:
        if isinstance(value, list | tuple | dict) and self._is_new(id(value), value):
            if not isinstance(value, tuple):
                self.watch.contents(value)
            for item in value.values() if isinstance(value, dict) else value:
                self.assume_contents(item)

    def forget_assumptions(self) -> None:
        self.watch, self._watched = _native.jit.Watch(), {}

    def _is_new(self, key: Any, keep: Any) -> bool:
        is_new = key not in self._watched
        self._watched[key] = keep
        return is_new

    def adopt(self, variant: Variant) -> dict[str, Any]:
        """Takes on another graph's state and assumptions, and gives its slots' new names."""
        self.watch.test(variant.watch.holds)
        return {
            slot.name: self.slot(slot.owner, slot.key, slot.type).state for slot in variant.slots
        }

    def variant(self, name: str, graph: Any, classes: Classes, is_special: bool) -> Variant:
        slots = list(self.slots.values())
        program = _native.jit.Program([(name, graph)], [slot.row() for slot in slots], classes)
        return Variant.of(program, name, slots, self.watch, classes, is_special)
