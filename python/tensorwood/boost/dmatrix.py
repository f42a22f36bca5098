"""Data to train on."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._errors import Error
from ._signatures import allow_positional
from .batches import DataIter, Pieces, read_batches
from .categories import Categories
from .config import get_config

Floats = NDArray[np.float32]
FeatureTypes = Sequence[str] | Categories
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
    """A copy of a table, with its labels, weights and the like.

    Args:
        data: An array, a list of rows, a data frame, an Arrow table, a SciPy sparse matrix, a
            `DataIter` or the path of a file.
        label: A value for each row. For a file it may name a column, and so may `weight`.
        missing: A value that means missing, as NaN, None and nulls always do.
        feature_types: "c" for each column of category codes, and "q" for each of numbers; or
            the `Categories` whose codes a frame's are to have.
        group: The sizes of the query groups. Weights are then one for each group.
        qid: In place of `group`, a sorted id for each row.
        label_lower_bound, label_upper_bound: The interval in which each row's event happened.
        feature_weights: How likely sampling is to pick each column.
        enable_categorical: If false, categorical and string columns are refused.
        silent: Changes nothing, since nothing is printed.
    """

    # Set before `__init__` to keep bins alone: `max_bin`, and the data whose bins to share.
    _binning: "tuple[str | None, DMatrix | None]"
    _has_own_bins = False
    # Whether batches go to disk; if None, their `cache_prefix` decides.
    _is_paged: bool | None = None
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
        feature_types: FeatureTypes | None = None,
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
        binning = self.__dict__.pop("_binning", None)
        info = {
            "label": label,
            "weight": weight,
            "base_margin": base_margin,
            "group": group,
            "qid": qid,
            "label_lower_bound": label_lower_bound,
            "label_upper_bound": label_upper_bound,
            "feature_names": feature_names,
            "feature_types": feature_types,
            "feature_weights": feature_weights,
        }
        path = os.path.expanduser(data) if isinstance(data, str | os.PathLike) else None
        if path is not None and _native.is_saved_matrix(path):
            if binning or not (missing is None or np.isnan(missing)):
                raise Error(f"{path} is a saved DMatrix; open it as one, and without `missing`")
            self._load(path)
            self._set_all(info)
        else:
            if path is not None:
                data, info = _read_file(path, info, threads)
            elif isinstance(data, DataIter):
                data, info = self._read_all(data, info, missing, threads), {}
            elif isinstance(data, Pieces):
                data, info = _read_pieces(data, info, missing, threads)
            self._build(data, _given(info), missing, threads, binning)
        if not enable_categorical and "c" in (self.feature_types or ()):
            raise Error("the data has categorical columns; set `enable_categorical` to True")

    def _read_all(
        self, source: DataIter, info: dict[str, Any], missing: float | None, threads: int
    ) -> _native.Batches:
        if beside := list(_given(info)):
            raise Error(f"with a DataIter, {beside} must be specified as batch arguments instead")
        # A subclass may not have called `DataIter.__init__`.
        prefix, size = (getattr(source, n, None) for n in ("cache_prefix", "min_cache_page_bytes"))
        cache = None
        if prefix if self._is_paged is None else self._is_paged:
            cache = (
                prefix and os.path.expanduser(prefix),
                None if size is None or size < 0 else size,
            )
        batches = _native.Batches(missing, threads, cache)
        try:
            read_batches(source, lambda *, data, **info: batches.push(data, _given(info)))
        except BaseException:
            batches.discard()  # A traceback may be kept for long, but its files must not be.
            raise
        return batches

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
        self._set_all({name: value for name, value in locals().items() if name != "self"})

    def _set_all(self, info: dict[str, Any]) -> None:
        for name, values in _given(info).items():
            if name in ("feature_names", "feature_types"):
                setattr(self, name, values)
            else:
                self._set_info(name, values)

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

    def get_data(self) -> Any:
        """The values that are not missing, as a SciPy CSR matrix. Categories are their codes, and
        a `QuantileDMatrix` gives the lowest value of each bin.
        """
        from scipy.sparse import csr_matrix

        return csr_matrix(self._compressed_rows()[::-1], (self.num_row(), self.num_col()))

    def save_binary(self, fname: FilePath, silent: bool = True) -> None:
        """Replaces a file atomically with one that `DMatrix(fname)` opens, but XGBoost does not."""
        self._save(os.path.expanduser(fname))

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
        values, schema, missing, max_bin = self._export()
        return values, self.num_col(), schema.categories(), missing, max_bin, self._lossy_cuts, info

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        values, width, categories, missing, max_bin, lossy_cuts, info = state
        if max_bin is not None:
            self._binning = (str(max_bin), None)
        if isinstance(values, tuple):
            values = _native.Table.from_sparse("csr", (len(values[0]) - 1, width), *values)
        elif any(names is not None for names in categories):
            columns = [
                column if names is None else (column, _native.Categories(names))
                for column, names in zip(values.T, categories, strict=True)
            ]
            values = _native.Table.from_columns(columns, None)
        DMatrix.__init__(self, values, missing=missing, **info)
        self._restore_cuts(lossy_cuts)


def _given(info: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `set_info` that are not None, as Rust takes them."""
    given = {name: values for name, values in info.items() if values is not None}
    if "group" in given and "qid" in given:
        raise Error("`group` and `qid` say the same thing; give only one of them")
    for name in given.keys() & {"feature_names", "feature_types"}:
        words = given[name]
        given[name] = words._schema if isinstance(words, Categories) else list(words)
    return given


def _read_pieces(
    pieces: Pieces, info: dict[str, Any], missing: float | None, threads: int
) -> tuple[_native.Batches, dict[str, Any]]:
    """The tables, and what is left of `info` once their columns are described."""
    batches, info = _native.Batches(missing, threads, None), dict(info)
    columns = _given({name: info.pop(name) for name in ("feature_names", "feature_types")})
    for table in pieces:
        batches.push(table, columns)
    return batches, info if pieces else {}


def _read_file(uri: str, info: dict[str, Any], threads: int) -> tuple[Any, dict[str, Any]]:
    """A file's table, and `info` with what the file has for the rest."""
    columns = {name: info[name] for name in ("label", "weight") if isinstance(info[name], str)}
    table, own = _native.read_file(uri, columns.get("label"), columns.get("weight"), threads)
    if info["group"] is not None:
        del own["qid"]
    return table, info | {name: own[name] for name in own if info[name] is None or name in columns}
