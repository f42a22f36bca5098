"""Modules that hold other modules, or parameters."""

import itertools
import operator
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from tensorwood import Tensor

from ..parameter import Parameter
from .module import Module


class _List(Module):
    """A list whose items are members named by their positions."""

    def __len__(self) -> int:
        return len(self._child_names)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__dict__.__getitem__, self._child_names)

    def _names(self) -> list[str]:
        return list(self._child_names)

    def _put(self, name: str, item: Any) -> None:
        self.add_module(name, item)

    def _of(self, items: dict[str, Any]) -> Self:
        return type(self)().extend(items.values())

    def _name_at(self, index: int) -> str:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} items")
        return self._names()[index]

    def _renumber(self, items: list[Any]) -> None:
        for name in self._names():
            delattr(self, name)
        self.extend(items)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._of({name: getattr(self, name) for name in self._names()[index]})
        return getattr(self, self._name_at(index))

    def __setitem__(self, index: int, item: Any) -> None:
        self._put(self._name_at(index), item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._renumber(items)

    def __add__(self, other: Iterable[Any]) -> Self:
        return self._of({str(i): item for i, item in enumerate([*self, *other])})

    def __iadd__(self, other: Iterable[Any]) -> Self:
        return self.extend(other)

    def append(self, item: Any) -> Self:
        # A slice of a `Sequential` keeps its names, so the next number may be taken.
        names = map(str, itertools.count(len(self)))
        self._put(next(name for name in names if name not in vars(self)), item)
        return self

    def extend(self, items: Iterable[Any]) -> Self:
        for item in list(items):
            self.append(item)
        return self

    def insert(self, index: int, item: Any) -> Self:
        *items, item = self.append(item)
        items.insert(index, item)
        self._renumber(items)
        return self

    def pop(self, key: int | slice) -> Any:
        item = self[key]
        del self[key]
        return item


class Sequential(_List):
    """Passes its input through modules in turn. Give it the modules, or a dict that names them."""

    def __init__(self, *modules: Any) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            self.extend(modules)

    def _of(self, items: dict[str, Any]) -> Self:
        return type(self)(items)

    def __mul__(self, times: int) -> "Sequential":
        return Sequential(*list(self) * times)

    __rmul__ = __mul__

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_List):
    """A list of modules."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def _child_lines(self) -> list[str]:
        lines, start = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            span = f"({start}-{start + count - 1}): {count} x" if count > 1 else f"({start}):"
            lines.append(f"{span} {text}")
            start += count
        return lines


class _Dict(Module):
    """A dictionary whose items are members named by their keys."""

    def _items(self) -> Mapping[str, Any]:
        return self._modules

    def __setitem__(self, key: str, item: Any) -> None:
        self.add_module(key, item)

    def __getitem__(self, key: str) -> Any:
        return self._items()[key]

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __len__(self) -> int:
        return len(self._items())

    def __iter__(self) -> Iterator[str]:
        return iter(self._items())

    def __contains__(self, key: str) -> bool:
        return key in self._items()

    def keys(self) -> KeysView[str]:
        return self._items().keys()

    def values(self) -> ValuesView[Any]:
        return self._items().values()

    def items(self) -> ItemsView[str, Any]:
        return self._items().items()

    def pop(self, key: str) -> Any:
        item = self[key]
        delattr(self, key)
        return item

    def clear(self) -> None:
        for key in list(self):
            del self[key]

    def update(self, items: Any) -> None:
        for key, item in dict(items).items():
            self[key] = item


class ModuleDict(_Dict):
    """A dictionary of modules."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        self.update(modules or {})


def _as_parameter(item: Any) -> Any:
    is_plain = isinstance(item, Tensor) and not isinstance(item, Parameter)
    return Parameter(item) if is_plain else item


def _parameter_lines(module: Module) -> list[str]:
    return [
        f"({name}): Parameter containing: [{p.dtype} of size {'x'.join(map(str, p.shape))}]"
        for name, p in module.named_parameters(recurse=False, remove_duplicate=False)
    ]


class ParameterList(_List):
    """A list of parameters. Plain tensors become parameters."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)

    def __len__(self) -> int:
        return len(self._parameter_names)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parameters.values())

    def _names(self) -> list[str]:
        return list(self._parameter_names)

    def _put(self, name: str, item: Any) -> None:
        self.register_parameter(name, _as_parameter(item))

    _child_lines = _parameter_lines


class ParameterDict(_Dict):
    """A dictionary of parameters. Plain tensors become parameters."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(parameters or {})

    def _items(self) -> Mapping[str, Any]:
        return self._parameters

    def __setitem__(self, key: str, item: Any) -> None:
        self.register_parameter(key, _as_parameter(item))

    def update(self, items: Any) -> None:
        # PyTorch sorts a plain dict, and optimisers' saved states depend on the order.
        super().update(sorted(items.items()) if type(items) is dict else items)

    def get(self, key: str, default: Any = None) -> Any:
        return self._items().get(key, default)

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    _child_lines = _parameter_lines
