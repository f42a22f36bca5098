"""Tensors as keys."""

from collections.abc import (
    ItemsView,
    Iterable,
    Iterator,
    KeysView,
    Mapping,
    MutableMapping,
    ValuesView,
)
from typing import Any, Self
from weakref import WeakValueDictionary

from ._native import Tensor, as_tensor, functions
from ._objects import Native, rebuild_object

_KEY, _MAP = functions("TensorKey", __name__), functions("TensorMap", __name__)
_lookup = _MAP["lookup"]


class TensorKey(Native):
    """A copy of a tensor's value that can be hashed.

    Keys are equal when dtype, shape and elements are: strings by their bytes, and numbers by their
    bits, so a NaN equals itself and -0.0 is not 0.0. The hash is seeded in each process.
    """

    __module__ = "tensorwood"

    def __new__(cls, tensor: Any) -> Self:
        return super().__new__(cls, _KEY["__new__"](_key(tensor)))

    def to_tensor(self) -> Tensor:
        """A new tensor with this value."""
        tensor: Tensor = _KEY["to_tensor"](self)
        return tensor

    def __hash__(self) -> int:
        return int(_KEY["__hash__"](self))

    def __eq__(self, other: object) -> bool:
        return bool(_KEY["__eq__"](self, other)) if isinstance(other, TensorKey) else NotImplemented

    def __repr__(self) -> str:
        return f"TensorKey({self.to_tensor()!r})"


_KEY_TYPES = (Tensor, TensorKey)


def _key(key: Any) -> Any:
    return key if isinstance(key, _KEY_TYPES) else as_tensor(key)


class TensorMap(Native, MutableMapping[Any, Tensor]):
    """A mapping from tensors, compared as `TensorKey`s, to tensors, in the order of insertion.

    It keeps the values that it is given, not copies, so gradients flow through them. Keys and
    values that are not tensors go through `as_tensor`. Any thread may use it.
    """

    __module__ = "tensorwood"

    _leaves: WeakValueDictionary[int, Tensor] | None = None
    """The objects of the tracked leaves among the values, by address. They come back as themselves,
    so that a copy of a model and its map keeps them tied."""

    def __new__(cls, *_items: Any, **_options: Any) -> Self:
        return super().__new__(cls, _MAP["__new__"]())

    def __init__(self, items: Mapping[Any, Any] | Iterable[tuple[Any, Any]] = ()) -> None:
        self.update(items)

    def insert(self, key: Any, value: Any) -> None:
        """Maps `key` to `value`. A known key keeps its place."""
        value = value if isinstance(value, Tensor) else as_tensor(value)
        _MAP["insert"](self, _key(key), value)
        if value.requires_grad and value.is_leaf:
            self._leaves = self._leaves or WeakValueDictionary()
            self._leaves[value.data_ptr()] = value

    def _original(self, value: Tensor) -> Tensor:
        leaf = self._leaves.get(value.data_ptr()) if self._leaves else None
        is_tracked_leaf = value.requires_grad and value.is_leaf
        return leaf if leaf is not None and is_tracked_leaf and leaf.shape == value.shape else value

    def lookup(self, key: Any) -> Tensor:
        """The value of `key`. A missing key raises `KeyError`."""
        value: Tensor = _lookup(self, key if type(key) is Tensor else _key(key))
        return value if self._leaves is None else self._original(value)

    def erase(self, key: Any) -> None:
        """Removes `key`. A missing key raises `KeyError`."""
        _MAP["erase"](self, _key(key))

    def has_key(self, key: Any) -> bool:
        """Whether `key` has a value."""
        return bool(_MAP["has_key"](self, _key(key)))

    def size(self) -> int:
        """The number of keys."""
        return int(_MAP["size"](self))

    __setitem__, __getitem__, __delitem__ = insert, lookup, erase
    __contains__, __len__ = has_key, size

    def stack_keys(self) -> Tensor:
        """The keys, which must be alike in dtype and shape, along a new first dimension."""
        keys: Tensor = _MAP["stack_keys"](self)
        return keys

    def copy(self) -> "TensorMap":
        """Another map of the same tensors. It costs nothing until either map is changed."""
        copy: TensorMap = _MAP["copy"](self)
        copy._leaves = self._leaves
        return copy

    __copy__ = copy

    def popitem(self) -> tuple[Tensor, Tensor]:
        """Removes the newest entry, and returns it."""
        item: tuple[Tensor, Tensor] = _MAP["popitem"](self)
        return item

    def clear(self) -> None:
        """Removes every entry."""
        _MAP["clear"](self)

    def _keys(self) -> tuple[Tensor, ...]:
        return tuple(_MAP["keys"](self))

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._keys())

    def __reversed__(self) -> Iterator[Tensor]:
        return reversed(self._keys())

    def keys(self) -> KeysView[Tensor]:
        return _Keys(self)

    def values(self) -> ValuesView[Tensor]:
        return _Values(self)

    def items(self) -> ItemsView[Tensor, Tensor]:
        return _Items(self)

    def __reduce__(self) -> tuple[Any, ...]:
        attributes = {name: value for name, value in vars(self).items() if name != "_leaves"}
        return rebuild_object, (type(self), "TensorMap", []), attributes, None, iter(self.items())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorMap):
            return NotImplemented
        return len(self) == len(other) and all(item in other.items() for item in self.items())

    def __repr__(self) -> str:
        return f"TensorMap({{{', '.join(f'{key!r}: {value!r}' for key, value in self.items())}}})"


class _Keys(KeysView[Tensor]):
    """Its unions and differences go by value, which Python's sets of tensors would not."""

    @classmethod
    def _from_iterable(cls, keys: Iterable[Any], /) -> Any:
        return TensorMap((key, 0) for key in keys).keys()


class _Values(ValuesView[Tensor]):
    """Values compare as keys do, since `==` of tensors is no truth value."""

    _mapping: TensorMap

    def __iter__(self) -> Iterator[Tensor]:
        values: tuple[Tensor, ...] = _MAP["values"](self._mapping)
        return map(self._mapping._original, values)

    def __contains__(self, value: object) -> bool:
        return TensorKey(value) in map(TensorKey, self)


class _Items(ItemsView[Tensor, Tensor]):
    _mapping: TensorMap

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        frozen = self._mapping.copy()
        return zip(frozen, frozen.values(), strict=True)

    def __contains__(self, item: Any) -> bool:
        key, value = item
        return key in self._mapping and TensorKey(self._mapping[key]) == TensorKey(value)
