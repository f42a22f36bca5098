"""Python's class for each kind of object that lives in Rust."""

from importlib import import_module

_HOMES = {"Table": "lookup", "TensorKey": "_maps", "TensorMap": "_maps", "Vocabulary": "lookup"}


def class_named(name: str) -> type:
    """The class whose methods are the operations `name.*`."""
    found: type = getattr(import_module(f"{__package__}.{_HOMES[name]}"), name)
    return found
