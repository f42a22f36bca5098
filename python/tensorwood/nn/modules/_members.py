"""The mappings that PyTorch code expects at `_parameters`, `_buffers` and `_modules`."""

from collections.abc import Iterator, MutableMapping
from typing import Any


class Members(MutableMapping[str, Any]):
    """A live view of one kind of a module's members, which are its ordinary attributes."""

    def __init__(self, attributes: dict[str, Any], names: dict[str, bool]) -> None:
        self._values, self._names = attributes, names

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        return self._values[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._names.setdefault(name, True)
        self._values[name] = value

    def __delitem__(self, name: str) -> None:
        del self._names[name], self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
