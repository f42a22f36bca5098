"""Python's class for each kind of object that lives in Rust."""

from importlib import import_module
from typing import Any

from ._native import Object, Tensor

_HOMES = {
    "Booster": "boost.booster",
    "Table": "lookup",
    "TensorKey": "_maps",
    "TensorMap": "_maps",
    "Vocabulary": "lookup",
}


def class_named(name: str) -> type:
    """The class whose methods are the operations `name.*`."""
    found: type = getattr(import_module(f"{__package__}.{_HOMES[name]}"), name)
    return found


class Native(Object):
    """The base of those classes. A subclass and its attributes survive pickling."""

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuild_object, (type(self), *self._state()), vars(self)


def rebuild_object(kind: type[Native], name: str, tensors: list[Tensor]) -> Native:
    """What unpickling calls. Pickles name it, so its name and parameters must stay."""
    return Object.__new__(kind, Object._restore(name, tensors))
