"""What a `Booster` tells of its trees."""

import os
from importlib.util import find_spec
from typing import Any, TextIO

import numpy as np

from .. import _native
from .._errors import Error
from .categories import Categories
from .dmatrix import FilePath

_NODE_COLUMNS = {
    "Tree": "Int64",
    "Target": "Int64",
    "Node": "Int64",
    "ID": "string",
    "Feature": "string",
    "Split": "Float64",
    "Yes": "string",
    "No": "string",
    "Missing": "string",
    "Gain": "Float64",
    "Cover": "Float64",
    "Category": "object",
}


class Inspection(_native.Learner):
    """The methods of `Booster` that describe a model.

    `fmap` is always the path of a file with a line `INDEX NAME TYPE` for each column. It replaces
    the model's own names and types.
    """

    def get_dump(
        self, fmap: FilePath = "", with_stats: bool = False, dump_format: str = "text"
    ) -> list[str]:
        """Each tree as "text", "json" or "dot". `with_stats` adds gains and covers."""
        return _native.dump(self, _path(fmap), bool(with_stats), dump_format)

    def dump_model(
        self,
        fout: FilePath | TextIO,
        fmap: FilePath = "",
        with_stats: bool = False,
        dump_format: str = "text",
    ) -> None:
        """Writes all of `get_dump` to a path or an open file. A dump cannot be loaded."""
        trees = self.get_dump(fmap, with_stats, dump_format)
        if dump_format == "json":
            text = "[\n" + ",\n".join(trees) + "\n]"
        else:
            text = "".join(f"booster[{index}]:\n{tree}" for index, tree in enumerate(trees))
        if isinstance(fout, str | os.PathLike):
            _native.replace_file(os.path.expanduser(fout), text.encode())
        else:
            fout.write(text)

    def get_score(self, fmap: FilePath = "", importance_type: str = "weight") -> dict[str, Any]:
        """The importance of each feature that is used.

        The types are `weight` (the number of splits), `gain` and `cover` (their means over those
        splits), `total_gain` and `total_cover`. A linear model gives its weights, which for several
        outputs are lists.
        """
        names, scores = _native.feature_scores(self, _path(fmap), importance_type)
        return dict(zip(names, scores.tolist(), strict=True))

    def get_fscore(self, fmap: FilePath = "") -> dict[str, Any]:
        """The number of splits on each feature that is used."""
        return self.get_score(fmap)

    def trees_to_dataframe(self, fmap: FilePath = "") -> Any:
        """A pandas frame with a row for each node. A leaf's value is under "Gain"."""
        import pandas

        columns = zip(_NODE_COLUMNS.items(), _native.node_table(self, _path(fmap)), strict=True)
        return pandas.DataFrame(
            {name: pandas.Series(values, dtype=dtype) for (name, dtype), values in columns}
        )

    def get_split_value_histogram(
        self, feature: str, fmap: FilePath = "", bins: int | None = None, as_pandas: bool = True
    ) -> Any:
        """The upper edge and the count of each bin that holds thresholds of `feature`.

        There are as many bins as distinct thresholds, or `bins` if that is fewer.
        """
        nodes = dict(zip(_NODE_COLUMNS, _native.node_table(self, _path(fmap)), strict=True))
        splits = [row for row, name in enumerate(nodes["Feature"]) if name == feature]
        if any(nodes["Category"][row] is not None for row in splits):
            raise Error(f"`{feature}` is categorical, so it doesn't have thresholds to count")
        thresholds = np.array([nodes["Split"][row] for row in splits], dtype=float)
        thresholds = thresholds[np.isfinite(thresholds)]
        distinct = len(np.unique(thresholds))
        counts, edges = np.histogram(
            thresholds, max(min(distinct, distinct if bins is None else bins), 1)
        )
        histogram = np.column_stack((edges[1:], counts))[counts > 0]
        if as_pandas and find_spec("pandas"):
            import pandas

            return pandas.DataFrame(histogram, columns=["SplitValue", "Count"])
        return histogram

    def get_categories(self, export_to_arrow: bool = False) -> Categories:
        """The categories that the model knows."""
        return Categories(self._schema(), export_to_arrow)


def _path(fmap: FilePath) -> str | None:
    return os.path.expanduser(fmap) if fmap else None
