"""Tables that look up each element of a tensor. Many threads may read one at once.

Arguments that are not tensors go through `as_tensor`, so lists and columns will do.
"""

from typing import Any, Self

from ._native import Object, Tensor, as_tensor, functions, string

__all__ = ["Table", "Vocabulary"]

_TABLE, _VOCABULARY = functions("Table", __name__), functions("Vocabulary", __name__)


def _keys(keys: Any) -> Tensor:
    """An empty list says nothing of its type, and is taken for strings."""
    is_blank = isinstance(keys, list | tuple) and not keys
    return as_tensor(keys, string if is_blank else None)


class Table(Object):
    """Values for keys that are strings, integers (by value) or floats (by their bits).

    `values` has the shape of `keys` and then that of one value, to which `default` is broadcast.
    They are copied, and no gradient flows through them.
    """

    def __new__(cls, keys: Any, values: Any, default: Any) -> Self:
        default = default if isinstance(default, float) else as_tensor(default)
        return super().__new__(cls, _TABLE["__new__"](_keys(keys), as_tensor(values), default))

    def lookup(self, keys: Any) -> Tensor:
        """The value of each element of `keys`, or the default."""
        values: Tensor = _TABLE["lookup"](self, as_tensor(keys))
        return values

    __getitem__ = __call__ = lookup
    __iter__ = None

    def contains(self, keys: Any) -> Tensor:
        """Whether each element of `keys` has a value."""
        found: Tensor = _TABLE["contains"](self, as_tensor(keys))
        return found

    def insert(self, keys: Any, values: Any) -> None:
        """Sets the value of each element of `keys`. Of several for one key, the last stays."""
        _TABLE["insert"](self, as_tensor(keys), _exactly(values))

    def remove(self, keys: Any) -> None:
        """Removes those elements of `keys` that it has. Later keys take their room."""
        _TABLE["remove"](self, as_tensor(keys))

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


def _exactly(values: Any) -> Tensor:
    """Python's floats are not rounded on the way to a table of float64."""
    tensor = as_tensor(values)
    return (
        as_tensor(values, float) if tensor is not values and tensor.is_floating_point() else tensor
    )


class Vocabulary(Object):
    """Gives each of `words`, strings or integers, its position as an id.

    Any other word gets one of `buckets` further ids, as in TensorFlow, or without those, -1.
    """

    def __new__(cls, words: Any, buckets: int = 0) -> Self:
        return super().__new__(cls, _VOCABULARY["__new__"](_keys(words), buckets))

    def lookup(self, words: Any) -> Tensor:
        """The id of each element of `words`, as int64."""
        ids: Tensor = _VOCABULARY["lookup"](self, as_tensor(words))
        return ids

    __getitem__ = __call__ = lookup
    __iter__ = None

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
