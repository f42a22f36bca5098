"""Parameters as the text that Rust parses."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .._errors import Error

Params = Mapping[str, Any] | Iterable[tuple[str, Any]]
ColumnNames = Callable[[], list[str] | None]


def as_text(params: Params, column_names: ColumnNames) -> Iterator[tuple[str, str]]:
    """Leaves out those that are None. Constraints may name their columns."""
    for name, value in params.items() if isinstance(params, Mapping) else params:
        if value is None:
            continue
        if isinstance(value, str):
            yield name, value
        elif name == "eval_metric" and isinstance(value, Iterable):
            yield from ((name, str(metric)) for metric in value)
        elif name == "monotone_constraints" and isinstance(value, Mapping):
            names = column_names() or []
            signs = [0] * len(names)
            for column, sign in value.items():
                signs[_position(name, column, names)] = sign
            yield name, _text(signs)
        elif name == "interaction_constraints" and isinstance(value, Iterable):
            yield name, _text(_by_position(value, column_names() or []))
        else:
            yield name, _text(value)


def _by_position(columns: Any, names: list[str]) -> Any:
    if isinstance(columns, str):
        return _position("interaction_constraints", columns, names)
    if isinstance(columns, Iterable):
        return [_by_position(column, names) for column in columns]
    return columns


def _position(parameter: str, column: object, names: list[str]) -> int:
    if str(column) not in names:
        raise Error(
            "Constrained features are not a subset of training data feature names: "
            f"`{parameter}` has {column!r}, which is not the name of a column"
        )
    return names.index(str(column))


def _text(value: Any) -> str:
    if getattr(value, "ndim", 0):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return f"[{', '.join(map(_text, value))}]"
    return str(value)
