"""Finds the arrays inside users' containers, so that Rust can read them where they lie.

Nothing here imports pandas, polars, pyarrow or SciPy: an object of theirs brings its module along.
"""

import datetime
import math
import sys
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._cuda import to_device_table
from ._errors import Error
from ._native import Categories, DeviceTable, Table

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)

# The times that Rust reads as they are. Weeks, months and the like are converted.
_TIME_UNITS = {("D", 1), ("h", 1), ("m", 1), ("s", 1), ("ms", 1), ("us", 1), ("ns", 1)}


def to_table(data: Any) -> Table | DeviceTable:
    """Any container as a table. Rust takes plain arrays of numbers without asking here."""
    if isinstance(data, Table | DeviceTable):
        return data
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame | pandas.Series):
        return _from_pandas(data.to_frame() if data.ndim == 1 else data, named=data.ndim == 2)
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(data):
        return _from_scipy(data)
    if (polars := sys.modules.get("polars")) and isinstance(data, polars.LazyFrame):
        data = data.collect()
    if polars and isinstance(data, polars.DataFrame):
        # polars exports these types in ways that Arrow's specification does not allow.
        odd = {
            kind
            for kind in map(type, data.dtypes)
            if kind.__name__ in ("Null", "Int128", "UInt128")
        }
        return Table.from_arrow(data.cast(dict.fromkeys(odd, polars.Float64)) if odd else data)
    if on_device := to_device_table(data):
        return on_device
    if hasattr(data, "__arrow_c_stream__") and not _is_column(type(data)):
        return Table.from_arrow(data)
    if isinstance(data, Mapping):
        return _from_named(data.items())
    array = to_array(data)
    if array.dtype.names and array.ndim == 1:
        return _from_named((name, array[name]) for name in array.dtype.names)
    if array.ndim == 0:
        raise TypeError(
            f"cannot read {type(data).__name__} as a table; pass an array, a list of rows, a data "
            "frame, an Arrow table or a SciPy sparse matrix"
        )
    if array.ndim > 2:
        raise Error(f"a table has 1 or 2 dimensions, but this has the shape {array.shape}")
    if array.dtype.kind in "biuf" and not hasattr(array, "mask"):
        return Table.from_array(_readable(array))
    columns = [array] if array.ndim == 1 else array.T
    return Table.from_columns([_column(column) for column in columns], None)


def to_numbers(data: Any) -> NDArray[Any] | DeviceTable:
    """Labels, weights, margins or gradients, as something that `to_table` takes."""
    return to_device_table(data) or to_array(data)


def to_whole(data: Any, what: str) -> NDArray[np.uint64]:
    """Counts, ids or row numbers. `what` names them in messages."""
    array = to_array(data)
    if array.dtype.kind == "O":
        array = np.array(array.tolist())
    if array.dtype.kind == "b":
        raise TypeError(f"`{what}` takes numbers, not a mask; pass `np.flatnonzero(mask)`")
    if array.dtype.kind not in "iuf" or array.squeeze().ndim > 1 or np.ma.is_masked(array):
        raise Error(f"`{what}` must be one column of whole numbers, with none missing")
    with np.errstate(invalid="ignore"):
        whole = np.asarray(array, dtype=np.uint64).ravel()
    is_wrong = array.ravel() < 0 if array.dtype.kind in "iu" else array.ravel() != whole
    if is_wrong.any():
        raise Error(f"`{what}` holds whole numbers from 0, unlike {array.ravel()[is_wrong][0]}")
    return whole


def to_array(data: Any) -> NDArray[Any]:
    """A plain or masked array."""
    if isinstance(data, np.ndarray):
        return data if np.ma.isMaskedArray(data) else np.asarray(data)
    if on_device := to_device_table(data):
        return on_device.to_numpy()
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise Error("the rows of the data must all have the same length") from error
    # NumPy turns the numbers in a list into strings if a string is beside them.
    return np.array(data, dtype=object) if array.dtype.kind in "SU" else array


def to_cell(item: Any) -> float | str | None:
    """What an object in a column stands for: a number, a string, or None if it is missing."""
    pandas = sys.modules.get("pandas")
    if (
        item is None
        or item is np.ma.masked
        or (pandas and (item is pandas.NA or item is pandas.NaT))
    ):
        return None
    if isinstance(item, str | bytes):
        return item.decode() if isinstance(item, bytes) else item
    if isinstance(item, datetime.datetime) and item.tzinfo:
        item -= _EPOCH
    elif isinstance(item, datetime.date | np.datetime64):
        item = np.datetime64(item, "us") - np.datetime64(0, "us")
    if isinstance(item, datetime.timedelta | np.timedelta64):
        item = np.timedelta64(item, "us") / np.timedelta64(1, "s")
    if isinstance(item, complex) or not hasattr(item, "__float__"):
        raise TypeError(
            f"{type(item).__name__} is not a number, a time or a string; convert or drop it"
        )
    return None if math.isnan(item) else float(item)


def _is_column(container: type) -> bool:
    return hasattr(container, "dtype") or hasattr(container, "type")


def _names(labels: Iterable[Any]) -> list[str]:
    return [" ".join(map(str, name)) if type(name) is tuple else str(name) for name in labels]


def _from_named(items: Iterable[tuple[Any, Any]]) -> Table:
    columns = {
        name: _pandas_column(v.array) if hasattr(v, "iloc") else _column(to_array(v))
        for name, v in items
    }
    return Table.from_columns(list(columns.values()), _names(columns))


def _readable(array: NDArray[Any]) -> NDArray[Any]:
    kind = array.dtype.kind
    if kind == "f" and array.itemsize > 8:
        return array.astype(np.float64)
    if kind in "mM" and np.datetime_data(array.dtype) not in _TIME_UNITS:
        return array.astype(f"{kind}8[us]")
    return array


def _column(array: NDArray[Any]) -> Any:
    """An array of numbers, a pair of numbers and their mask, or a list of objects."""
    if array.ndim != 1:
        raise Error(f"a column has 1 dimension, but this has the shape {array.shape}")
    if array.dtype.kind in "OSTU":
        return array.tolist()
    if hasattr(array, "mask"):
        return _readable(np.asarray(array)), np.ma.getmaskarray(array)
    return _readable(array)


def _from_scipy(matrix: Any) -> Table:
    if matrix.ndim != 2:
        raise Error(f"a sparse table has 2 dimensions, but this has the shape {matrix.shape}")
    if matrix.format == "bsr":
        matrix = matrix.tocoo(copy=True)
        matrix.eliminate_zeros()  # Those that pad its blocks are not entries.
    elif matrix.format not in ("csr", "csc", "coo"):
        matrix = matrix.tocoo()
    places = (matrix.row, matrix.col) if matrix.format == "coo" else (matrix.indptr, matrix.indices)
    return Table.from_sparse(matrix.format, matrix.shape, *places, _readable(matrix.data))


def _from_pandas(frame: Any, named: bool) -> Table:
    # The public ways make a Series of each column, which takes ten times as long as predicting.
    columns = [
        array if type(array) is np.ndarray and array.dtype.char in "fdil" else _pandas_column(array)
        for array in frame._iter_column_arrays()
    ]
    return Table.from_columns(columns, _names(frame.columns.tolist()) if named else None)


def _pandas_column(array: Any) -> Any:
    pandas = sys.modules["pandas"]
    if isinstance(array, pandas.Categorical):
        return array.codes, _remembered_categories(array.categories)
    if isinstance(array, pandas.arrays.ArrowExtensionArray):
        return array.__arrow_array__()
    if hasattr(array, "_mask"):
        return array._data, array._mask
    if isinstance(array.dtype, pandas.DatetimeTZDtype):
        array = array.tz_convert(None)
    return _column(np.asarray(array))


def _categories(index: Any) -> Categories:
    values = np.asarray(index)
    if values.dtype.kind == "O" and not any(isinstance(value, str) for value in values):
        values = np.array(values.tolist())
    if values.dtype.kind in "biufmM" and values.ndim == 1:
        return Categories(_readable(values))
    return Categories([str(value) for value in index.tolist()])


_memory: dict[int, Categories] = {}


def _remembered_categories(index: Any) -> Categories:
    """Converts once in the life of a pandas index, which never changes."""
    key = id(index)
    if (converted := _memory.get(key)) is None:
        converted = _memory[key] = _categories(index)
        weakref.finalize(index, _memory.pop, key, None)
    return converted
