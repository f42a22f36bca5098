"""Data to train on."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._errors import Error
from ._signatures import allow_positional
from .categories import Categories
from .config import get_config

Floats = NDArray[np.float32]
FilePath = str | os.PathLike[str]

_FIELDS = (
    "label",
    "weight",
    "base_margin",
    "label_lower_bound",
    "label_upper_bound",
    "feature_weights",
)


class DMatrix(_native.Dataset):
    """A copy of a table, with its labels, weights and base margins.

    Args:
        data: An array, a list of rows, a data frame, an Arrow table, a SciPy sparse matrix or the
            path of a file.
        label: A value for each row. For a file it may name a column, and so may `weight`.
        missing: A value that means missing, as NaN, None and nulls always do.
        feature_types: "c" for each column of category codes, and "q" for each of numbers.
        enable_categorical: If false, categorical and string columns are refused.
        silent: Changes nothing, since nothing is printed.
    """

    # Set before `__init__` to keep bins alone: `max_bin`, and the data whose bins to share.
    _binning: "tuple[str | None, DMatrix | None]"
    _has_own_bins = False
    _was_predicted = False

    @allow_positional
    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Sequence[str] | None = None,
        feature_types: Sequence[str] | None = None,
        nthread: int | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        data_split_mode: int = 0,
    ) -> None:
        if data_split_mode:
            raise Error("Column-wise data split has been removed; leave out `data_split_mode`")
        threads = max(nthread or 0, 0) or get_config()["nthread"]
        if isinstance(data, str | os.PathLike):
            data, label, weight = _read_file(os.path.expanduser(data), label, weight, threads)
        self._build(
            data,
            _info(
                label=label,
                weight=weight,
                base_margin=base_margin,
                group=group,
                qid=qid,
                label_lower_bound=label_lower_bound,
                label_upper_bound=label_upper_bound,
                feature_weights=feature_weights,
            ),
            missing=missing,
            names=None if feature_names is None else list(feature_names),
            types=None if feature_types is None else list(feature_types),
            threads=threads,
            binning=self.__dict__.pop("_binning", None),
        )
        if not enable_categorical and "c" in (self.feature_types or ()):
            raise Error("the data has categorical columns; set `enable_categorical` to True")

    @allow_positional
    def set_info(
        self,
        *,
        label: Any = None,
        weight: Any = None,
        base_margin: Any = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_names: Sequence[str] | None = None,
        feature_types: Sequence[str] | None = None,
        feature_weights: Any = None,
    ) -> None:
        """Replaces whatever is given."""
        info = _info(
            label=label,
            weight=weight,
            base_margin=base_margin,
            group=group,
            qid=qid,
            label_lower_bound=label_lower_bound,
            label_upper_bound=label_upper_bound,
            feature_weights=feature_weights,
        )
        for field, values in info.items():
            self._set_info(field, values)
        if feature_names is not None:
            self.feature_names = list(feature_names)
        if feature_types is not None:
            self.feature_types = list(feature_types)

    def set_float_info(self, field: str, data: Any) -> None:
        """Replaces a field, named as in `set_info`. An empty list removes it."""
        self._set_info(field, () if data is None else data)

    set_uint_info = set_float_info_npy2d = set_float_info

    def set_group(self, group: Any) -> None:
        """Divides the rows into query groups of these sizes. Weights are then one for each."""
        self.set_uint_info("group", group)

    def get_group(self) -> NDArray[np.uint32]:
        """The sizes of the query groups, empty if there are none."""
        return np.diff(self.get_uint_info("group_ptr"))

    def set_label(self, label: Any) -> None:
        """Replaces the labels: one for each row, or a column for each target."""
        self.set_float_info("label", label)

    def set_weight(self, weight: Any) -> None:
        """Replaces the rows' weights."""
        self.set_float_info("weight", weight)

    def set_base_margin(self, margin: Any) -> None:
        """Replaces the margins that stand in for the model's intercept."""
        self.set_float_info("base_margin", margin)

    def get_label(self) -> Floats:
        """A copy of the labels, empty if there are none."""
        return self.get_float_info("label")

    def get_weight(self) -> Floats:
        """A copy of the weights, empty if there are none."""
        return self.get_float_info("weight")

    def get_base_margin(self) -> Floats:
        """A copy of the base margins, empty if there are none."""
        return self.get_float_info("base_margin")

    def get_categories(self, export_to_arrow: bool = False) -> Categories:
        """The categories of the columns."""
        return Categories(self._schema(), export_to_arrow)

    def slice(
        self, rindex: Sequence[int] | NDArray[np.integer], allow_groups: bool = False
    ) -> Self:
        """The rows with the given numbers, in that order.

        Data with query groups needs `allow_groups`. Neighbours that shared a group then still do.
        """
        part = type(self).__new__(type(self))
        part._assign_rows(self, rindex, allow_groups)
        return part

    def __getstate__(self) -> tuple[Any, ...]:
        info: dict[str, Any] = {field: self.get_float_info(field) for field in _FIELDS}
        info["group"] = self.get_group()
        info = {field: values for field, values in info.items() if values.size}
        info |= {"feature_names": self.feature_names, "feature_types": self.feature_types}
        return *self._export(), self._lossy_cuts, info

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        values, categories, missing, max_bin, lossy_cuts, info = state
        if max_bin is not None:
            self._binning = (str(max_bin), None)
        if isinstance(values, tuple):
            values = _native.Table.from_sparse("csr", values[0], *values[1])
        elif categories:
            columns = [
                column if names is None else (column, _native.Categories(names))
                for column, names in zip(values.T, categories, strict=True)
            ]
            values = _native.Table.from_columns(columns, None)
        DMatrix.__init__(self, values, missing=missing, **info)
        self._restore_cuts(lossy_cuts)


def _info(**given: Any) -> dict[str, Any]:
    info = {name: values for name, values in given.items() if values is not None}
    if "group" in info and "qid" in info:
        raise Error("`group` and `qid` say the same thing; give only one of them")
    return info


def _read_file(path: str, label: Any, weight: Any, threads: int) -> tuple[Any, Any, Any]:
    """Reads a path, which may end in XGBoost's options, as in `?format=csv&label_column=0`."""
    label_column = None
    if "?" in path and not os.path.exists(path):
        path, _, query = path.rpartition("?")
        for option in query.split("&"):
            name, _, value = option.partition("=")
            if name == "label_column" and value.isdecimal() and label is None:
                label_column = int(value)
            elif name != "format" or value not in ("csv", "libsvm"):  # The contents tell which.
                raise Error(f"cannot use the option `{option}` in the path of {path}; leave it out")
    label_name, weight_name = (v if isinstance(v, str) else None for v in (label, weight))
    table, labels, weights = _native.read_file(path, label_name, weight_name, label_column, threads)
    return (
        table,
        labels if label is None or label_name else label,
        weights if weight is None or weight_name else weight,
    )
