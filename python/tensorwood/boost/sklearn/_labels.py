"""A classifier's labels, and the numbers 0, 1, ... that stand for them in training."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._errors import Error
from ..._tables import to_array, to_cell

Labels = NDArray[Any]


def as_labels(y: Any) -> Labels:
    """Labels as an array of one plain type, with a second axis only for several targets."""
    labels = to_array(y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim not in (1, 2):
        raise Error(f"Invalid classes: y should be a 1d array of labels, not {labels.shape}")
    if labels.dtype.kind in "OT" or np.ma.isMaskedArray(labels):
        items = labels.ravel().tolist()
        distinct = set(items)
        if any(to_cell(item) is None for item in distinct):
            _refuse_missing(np.reshape([to_cell(item) is None for item in items], labels.shape))
        if len({isinstance(item, str) for item in distinct}) > 1:
            raise Error("the labels mix strings with other values; convert them to one type")
        labels = np.array(items).reshape(labels.shape)
    if labels.dtype.kind == "f":
        _refuse_missing(~np.isfinite(labels))
    if labels.dtype.kind not in "biufU":
        raise Error(f"Unknown label type {labels.dtype}: labels are numbers, booleans or strings")
    return labels


def split_columns(y: Any, names: list[str]) -> tuple[Any, list[NDArray[np.float64]]]:
    """The labels in `y`, and the columns of numbers that follow them for a `Loss`."""
    if not names:
        return y, []
    if hasattr(y, "iloc") and y.ndim == 2:  # A frame's columns keep their own types.
        columns = [y.iloc[:, at] for at in range(y.shape[1])]
    else:
        columns = list(np.atleast_2d(to_array(y).T))
    if len(columns) <= len(names):
        raise Error(f"the loss takes {names} after the label; give them as the last columns of y")
    labels, others = columns[: -len(names)], columns[-len(names) :]
    own = labels[0] if len(labels) == 1 else np.column_stack(labels)
    return own, [np.asarray(column, dtype=np.float64) for column in others]


def _refuse_missing(missing: NDArray[np.bool_]) -> None:
    if missing.any():
        row = np.argwhere(missing)[0, 0]
        raise Error(f"the label of row {row} is missing, NaN or infinite; drop or label that row")


def find_classes(labels: Labels) -> Labels:
    """The distinct labels, ascending."""
    classes = np.unique(labels)
    if labels.dtype.kind == "f" and len(classes) > max(2, len(labels) / 2) and np.any(classes % 1):
        raise Error(
            f"the labels look continuous, with {len(classes)} values in {len(labels)} rows; "
            "use XGBRegressor"
        )
    return classes


def encode(labels: Labels, classes: Labels) -> NDArray[np.intp]:
    """The position of each label in `classes`."""
    order = np.argsort(classes)
    codes = order[np.searchsorted(classes, labels, sorter=order).clip(max=len(classes) - 1)]
    if len(unknown := np.flatnonzero(classes[codes] != labels)):
        row = unknown[0]
        raise Error(
            f"row {row} has the label {labels[row].item()!r}, which is not among the model's "
            f"classes, {np.array2string(classes, separator=', ', threshold=20)}"
        )
    return codes
