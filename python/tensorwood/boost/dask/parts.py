"""What the workers do with partitions.

A part is one partition of a table with its rows' labels and the like, as arguments of `DMatrix`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._errors import Error
from ..._tables import to_array, to_whole
from ..batches import Pieces

Part = dict[str, Any]


def count_rows(partition: Any) -> int:
    return int(partition.shape[0])


def make_part(table: Any, cuts: list[tuple[str, int, int]], *partitions: Any) -> Part:
    """`table`, with the rows of each of `partitions` that its entry in `cuts` gives for a field."""
    pieces: dict[str, list[Any]] = {}
    for (name, start, stop), partition in zip(cuts, partitions, strict=True):
        values = _take(partition, slice(start, stop))
        pieces.setdefault(name, []).append(
            to_whole(values, name) if name == "qid" else to_array(values)
        )
    return {"data": table} | {name: _concatenate(values) for name, values in pieces.items()}


def count_queries(part: Part) -> tuple[NDArray[np.uint64], NDArray[np.intp]]:
    return np.unique(part["qid"], return_counts=True)


def take_queries(part: Part, first: int, last: int) -> Part:
    rows = np.flatnonzero((first <= part["qid"]) & (part["qid"] <= last))
    return {name: _take(values, rows) for name, values in part.items()}


def join_parts(parts: list[Part]) -> Part:
    """One worker's rows, of which there may be none. Those of a query come together."""
    if not parts:
        return {"data": Pieces(), "label": np.empty(0, np.float32)}
    fields = {name: _concatenate([p[name] for p in parts]) for name in parts[0] if name != "data"}
    tables = Pieces(part["data"] for part in parts)
    if (qid := fields.get("qid")) is None:
        return fields | {"data": tables}
    if np.any(qid[1:] < qid[:-1]):
        order = np.argsort(qid, kind="stable")
        fields = {name: values[order] for name, values in fields.items()}
        tables = Pieces([_take(_join_tables(tables), order)])
    if "weight" in fields:
        fields["weight"] = _weights_of_queries(fields["weight"], fields["qid"])
    return fields | {"data": tables}


def _weights_of_queries(weights: NDArray[Any], qid: NDArray[np.uint64]) -> NDArray[Any]:
    _, firsts, sizes = np.unique(qid, return_index=True, return_counts=True)
    if len(odd := np.flatnonzero(np.repeat(weights[firsts], sizes) != weights)):
        raise Error(f"the rows of query {qid[odd[0]]} differ in weight; a query is weighed whole")
    return weights[firsts]


def _take(values: Any, rows: Any) -> Any:
    return getattr(values, "iloc", values)[rows]


def _concatenate(arrays: list[Any]) -> Any:
    """An empty partition may lack the others' type."""
    filled = [array for array in arrays if len(array)] or arrays[:1]
    if len(filled) == 1:
        return filled[0]
    return (np.ma if any(map(np.ma.isMaskedArray, filled)) else np).concatenate(filled)


def _join_tables(tables: list[Any]) -> Any:
    if hasattr(tables[0], "iloc"):
        from dask.dataframe.dispatch import concat

        return concat(list(tables))
    from dask.array.core import concatenate3

    return concatenate3([[table] for table in tables])
