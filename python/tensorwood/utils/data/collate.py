"""Turning samples into tensors."""

import copy
from collections.abc import Mapping, MutableMapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

import tensorwood as tw
from tensorwood import Tensor


def _like(model: Any, contents: Any) -> Any:
    """`contents` in the container that stands for `model`'s. A plain tuple becomes a list."""
    if isinstance(model, MutableMapping):
        twin = copy.copy(model)
        twin.update(contents)
        return twin
    return model._make(contents) if hasattr(model, "_make") else contents


def default_collate(batch: Sequence[Any]) -> Any:
    """Stacks samples along a new first dimension, inside whatever containers they have."""
    first = batch[0]
    if isinstance(first, Tensor):
        return tw.stack(list(batch))
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, np.ndarray | np.generic | int | float):
        return tw.from_numpy(np.array(batch))
    if isinstance(first, Mapping):
        return _like(first, {key: default_collate([s[key] for s in batch]) for key in first})
    if isinstance(first, Sequence):
        if len(lengths := set(map(len, batch))) > 1:
            raise RuntimeError(
                f"samples of lengths {sorted(lengths)} need a `collate_fn` to pad them"
            )
        columns = (list(map(itemgetter(i), batch)) for i in range(len(first)))
        return _like(first, list(map(default_collate, columns)))
    raise TypeError(
        f"cannot collate {type(first).__name__}: samples must hold tensors, arrays, numbers, "
        "strings, lists or dicts, or the loader needs a `collate_fn`"
    )


def default_convert(data: Any) -> Any:
    """Turns the numeric NumPy arrays inside one sample into tensors."""
    if isinstance(data, np.ndarray | np.generic) and data.dtype.kind in "biuf":
        return tw.as_tensor(data)
    if isinstance(data, Mapping):
        return _like(data, {key: default_convert(value) for key, value in data.items()})
    if isinstance(data, list | tuple):
        return _like(data, list(map(default_convert, data)))
    return data
