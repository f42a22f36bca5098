"""Tables that look up each element of a tensor. Many threads may read one at once.

Arguments that are not tensors go through `as_tensor`, so lists and columns will do.
"""

from typing import Any, Self

from ._native import Tensor, as_tensor, float64, functions, string, uint64
from ._objects import Native

__all__ = ["Table", "Vocabulary"]

_TABLE, _VOCABULARY = functions("Table", __name__), functions("Vocabulary", __name__)


def _exactly(data: Any) -> Tensor:
    """`data` as a tensor, with Python's floats unrounded."""
    tensor = as_tensor(data)
    is_plain = isinstance(data, list | tuple | float)
    return as_tensor(data, float64) if is_plain and tensor.is_floating_point() else tensor


def _is_blank(data: Any) -> bool:
    """An empty list says nothing of its type."""
    return isinstance(data, list | tuple) and not data


def _first_keys(keys: Any) -> Tensor:
    return as_tensor(keys, string) if _is_blank(keys) else _exactly(keys)


def _keys(methods: dict[str, Any], table: Native, keys: Any) -> Tensor:
    """Python's own numbers have no width, so they are read in the table's."""
    if isinstance(keys, Tensor):
        return keys
    own = methods["key_dtype"](table)
    if isinstance(keys, list | tuple | float | int) and (own.is_floating_point or own == uint64):
        return as_tensor(keys, own)
    is_empty = 0 in getattr(keys, "shape", ())
    return as_tensor(keys, string if is_empty and own == string else None)


class Table(Native):
    """Values for keys that are strings, integers (by value) or floats (by their bits).

    `values` has the shape of `keys` and then that of one value, to which `default` is broadcast.
    They are copied, and no gradient flows through them.
    """

    def __new__(cls, keys: Any, values: Any, default: Any) -> Self:
        keys = _first_keys(keys)
        values = as_tensor(default)[None][:0] if _is_blank(values) else as_tensor(values)
        return super().__new__(cls, _TABLE["__new__"](keys, values, _exactly(default)))

    def lookup(self, keys: Any) -> Tensor:
        """The value of each element of `keys`, or the default."""
        values: Tensor = _TABLE["lookup"](self, _keys(_TABLE, self, keys))
        return values

    __getitem__ = __call__ = lookup
    __iter__ = None

    def contains(self, keys: Any) -> Tensor:
        """Whether each element of `keys` has a value."""
        found: Tensor = _TABLE["contains"](self, _keys(_TABLE, self, keys))
        return found

    def __contains__(self, key: Any) -> bool:
        return bool(self.contains(key))

    def insert(self, keys: Any, values: Any) -> None:
        """Sets the value of each element of `keys`. Of several for one key, the last stays."""
        _TABLE["insert"](self, _keys(_TABLE, self, keys), _exactly(values))

    def remove(self, keys: Any) -> None:
        """Removes those elements of `keys` that it has. Later keys take their room."""
        _TABLE["remove"](self, _keys(_TABLE, self, keys))

    def export(self) -> tuple[Tensor, Tensor]:
        """Copies of all the keys, as a vector, and of their values."""
        pair: tuple[Tensor, Tensor] = _TABLE["export"](self)
        return pair

    def size(self) -> int:
        """The number of keys."""
        return int(_TABLE["size"](self))

    __len__ = size

    def capacity(self) -> int:
        """The keys that its values have room for."""
        return int(_TABLE["capacity"](self))

    def __repr__(self) -> str:
        return f"<Table of {len(self)} keys>"


class Vocabulary(Native):
    """Gives each of `words`, strings or integers, its position as an id.

    Any other word gets one of `buckets` further ids, as in TensorFlow, or without those, -1.
    """

    def __new__(cls, words: Any, buckets: int = 0) -> Self:
        return super().__new__(cls, _VOCABULARY["__new__"](_first_keys(words), buckets))

    def lookup(self, words: Any) -> Tensor:
        """The id of each element of `words`, as int64."""
        ids: Tensor = _VOCABULARY["lookup"](self, _keys(_VOCABULARY, self, words))
        return ids

    __getitem__ = __call__ = lookup
    __iter__ = None

    def __contains__(self, word: Any) -> bool:
        known = len(self) - _VOCABULARY["buckets"](self)
        return bool(0 <= self.lookup(word) < known)

    def words(self) -> Tensor:
        """The known words, in order."""
        words: Tensor = _VOCABULARY["words"](self)
        return words

    def size(self) -> int:
        """The number of ids, buckets included: the rows that an `Embedding` needs."""
        return int(_VOCABULARY["size"](self))

    __len__ = size

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self)} ids>"
