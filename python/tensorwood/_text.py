"""Strings between tensors and lists, NumPy, pandas and Arrow."""

from typing import Any

import numpy as np

from . import _native
from ._errors import TensorError
from ._native import Tensor, from_numpy


def read(data: Any, is_wanted: bool) -> Tensor | None:
    """`data` as a tensor of strings, or None if it holds something else and `is_wanted` is not."""
    library = type(data).__module__.partition(".")[0]
    if library == "pandas" and _kind(data) in "biuf":
        if not is_wanted:
            return None
    elif (found := _from_arrow(data, library)) is not None:
        return found
    # Python's own containers come here only if they begin with a string.
    is_plain = isinstance(data, list | tuple | str | bytes)
    array = np.array(data, object) if is_plain else np.asarray(data)
    kind = array.dtype.kind
    has_text = kind in "STU" or (
        kind == "O" and any(isinstance(x, str | bytes) for x in array.flat)
    )
    if not (is_wanted or is_plain or has_text):
        return None
    return _native.strings_from_list(array.ravel().tolist(), array.shape)


def _kind(data: Any) -> str:
    return str(getattr(data.dtype, "kind", "O")) if hasattr(type(data), "dtype") else "O"


def _from_arrow(data: Any, library: str) -> Tensor | None:
    """Strings that are held in Arrow's layout, without copying them if they are in one piece."""
    if library == "pandas":
        # A frame's attributes may be its columns.
        if getattr(data, "ndim", 0) != 1:
            return None
        data = data.array if hasattr(type(data), "array") else data
        if hasattr(data, "categories"):
            words = read(data.categories, False)
            return None if words is None else _decode(words, data.codes, (data.codes < 0).sum())
        if getattr(getattr(data, "dtype", None), "storage", None) != "pyarrow":
            return None
    elif library != "pyarrow" or not hasattr(data, "type"):
        return None
    import pyarrow as pa

    array = pa.array(data) if library == "pandas" else data
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        words = _from_arrow(array.dictionary, "pyarrow")
        codes = array.indices.fill_null(0).to_numpy()
        return None if words is None else _decode(words, codes, array.null_count)
    if array.type in (pa.string_view(), pa.binary_view()):
        array = array.cast(pa.large_binary())
    is_large = array.type in (pa.large_string(), pa.large_binary())
    if not is_large and array.type not in (pa.string(), pa.binary()):
        return None
    _refuse_missing(array.null_count)
    if not len(array):
        return _native.strings_from_list([], [0])
    _, offsets, contents = array.buffers()
    bounds = np.frombuffer(
        offsets, np.int64 if is_large else np.int32, array.offset + len(array) + 1
    )
    return _native.strings_from_offsets(
        _native.as_tensor(bounds[array.offset :]),
        from_numpy(np.frombuffer(contents or b"", np.uint8)),
    )


def _decode(words: Tensor, codes: Any, missing: int) -> Tensor:
    _refuse_missing(missing)
    return words[_native.as_tensor(codes).long()]


def _refuse_missing(count: int) -> None:
    if count:
        raise TensorError(
            f'{count} of the strings are missing; fill them in first, as with `fillna("")`'
        )


def to_arrow(tensor: Tensor) -> Any:
    """A vector as a pyarrow array."""
    import pyarrow as pa

    if tensor.ndim != 1:
        raise TensorError(f"Arrow takes a vector, not shape {tuple(tensor.shape)}; `flatten` it")
    if tensor.dtype != _native.string:
        return pa.array(tensor.numpy())
    buffers = []
    for part in _native.strings_to_offsets(tensor):
        shared = part.numpy()
        shared.flags.writeable = False
        buffers.append(pa.py_buffer(shared))
    array = pa.Array.from_buffers(pa.large_binary(), len(tensor), [None, *buffers])
    try:
        return array.cast(pa.large_string())
    except pa.ArrowInvalid:
        return array
