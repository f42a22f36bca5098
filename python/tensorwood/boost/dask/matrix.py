"""Data to train on, which stays on the cluster."""

from collections.abc import Generator, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..._errors import Error
from .._signatures import allow_positional
from ..dmatrix import DMatrix
from ..quantile import QuantileDMatrix
from ._cluster import Client, Collection, by_rows, get_client, is_frame, without
from .parts import Part, count_queries, count_rows, make_part, take_queries


class DaskDMatrix:
    """A Dask array or frame with its labels and the like, computed and kept on the workers.

    The arguments are those of `DMatrix`, as Dask collections, which may be partitioned in any way.
    `qid` need not be sorted, and `weight` is then the query's, repeated for each of its rows.
    """

    @allow_positional
    def __init__(
        self,
        client: Client | None,
        data: Collection,
        label: Collection | None = None,
        *,
        weight: Collection | None = None,
        base_margin: Collection | None = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Sequence[str] | None = None,
        feature_types: Sequence[str] | None = None,
        group: Collection | None = None,
        qid: Collection | None = None,
        label_lower_bound: Collection | None = None,
        label_upper_bound: Collection | None = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
    ) -> None:
        if group is not None:
            raise Error("on Dask, give each row its query with `qid`, in place of `group`")
        client = get_client(client)
        fields = {
            "label": label,
            "weight": weight,
            "base_margin": base_margin,
            "qid": qid,
            "label_lower_bound": label_lower_bound,
            "label_upper_bound": label_upper_bound,
        }
        given = {"data": by_rows(data, "data", (2,))}
        given |= {name: by_rows(v, name) for name, v in fields.items() if v is not None}
        self._columns = len(data.columns) if hasattr(data, "columns") else int(data.shape[1])
        self._recipe = Recipe(
            missing=missing,
            feature_names=feature_names,
            feature_types=feature_types,
            feature_weights=feature_weights,
            enable_categorical=enable_categorical,
        )
        self._placing = client.sync(self._place, client, given)

    def __await__(self) -> Generator[Any, None, Self]:
        if self._placing is not None:
            placing, self._placing = self._placing, None
            yield from placing.__await__()
        return self

    def num_col(self) -> int:
        """The number of columns."""
        return self._columns

    async def _place(self, client: Client, given: dict[str, Collection]) -> None:
        blocks = await _persist(client, given)
        holders = await client.scheduler.who_has(
            keys=[b.key for own in blocks.values() for b in own]
        )

        def beside(block: Any, function: Any, *arguments: Any) -> Any:
            """Left to itself, Dask would copy partitions to workers that are less busy."""
            place = {"workers": holders[block.key] or None, "pure": False}
            return client.submit(
                function, block, *arguments, allow_other_workers=bool(place["workers"]), **place
            )

        sizes = await client.gather(
            {n: [beside(b, count_rows) for b in own] for n, own in blocks.items()}
        )
        ends = {name: np.cumsum([0, *own]) for name, own in sizes.items()}
        for name, own in ends.items():
            if own[-1] != ends["data"][-1]:
                raise Error(f"the data has {ends['data'][-1]} rows, but `{name}` has {own[-1]}")

        def part(table: Any, start: int, stop: int) -> Any:
            cuts, sources = [], []
            for name in list(given)[1:]:
                for index, first, last in _overlaps(ends[name], start, stop):
                    cuts.append((name, first, last))
                    sources.append(blocks[name][index])
            return beside(table, make_part, cuts, *sources)

        spans = zip(blocks["data"], pairwise(ends["data"].tolist()), strict=True)
        self._parts = [part(table, *span) for table, span in spans]
        self._rows: list[int] = sizes["data"]
        self._queries = None
        if "qid" in given:
            holders |= {
                p.key: holders[b.key] for p, b in zip(self._parts, blocks["data"], strict=True)
            }
            self._queries = await client.gather([beside(p, count_queries) for p in self._parts])
        if hasattr(weights := self._recipe.options["feature_weights"], "dask"):
            self._recipe.options["feature_weights"] = await client.compute(weights)

    def _divide(self, workers: int) -> list[list["Share"]]:
        """The rows in their order, or in that of their queries, as about equal runs."""
        if self._queries is None:
            return [[Share(index) for index in run] for run in _even_runs(self._rows, workers)]
        ids, places = np.unique(np.concatenate([q[0] for q in self._queries]), return_inverse=True)
        sizes = np.bincount(places, np.concatenate([q[1] for q in self._queries]))
        runs: list[list[Share]] = []
        for run in _even_runs(sizes, workers):
            runs.append([])
            for index, (own, _) in enumerate(self._queries if run else ()):
                first, last = int(ids[run[0]]), int(ids[run[-1]])
                if (inside := (first <= own) & (own <= last)).any():
                    runs[-1].append(Share(index, None if inside.all() else (first, last)))
        return runs

    def _submit(self, client: Client, share: "Share") -> Any:
        part = self._parts[share.index]
        return part if share.queries is None else client.submit(take_queries, part, *share.queries)


class DaskQuantileDMatrix(DaskDMatrix):
    """A `DaskDMatrix` of which training keeps only the bins; see `QuantileDMatrix`."""

    @allow_positional
    def __init__(
        self,
        client: Client | None,
        data: Collection,
        label: Collection | None = None,
        *,
        weight: Collection | None = None,
        base_margin: Collection | None = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Sequence[str] | None = None,
        feature_types: Sequence[str] | None = None,
        max_bin: int | None = None,
        ref: DaskDMatrix | None = None,
        group: Collection | None = None,
        qid: Collection | None = None,
        label_lower_bound: Collection | None = None,
        label_upper_bound: Collection | None = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        max_quantile_batches: int | None = None,
    ) -> None:
        given = without(locals(), "self", "__class__", "max_bin", "ref", "max_quantile_batches")
        super().__init__(**given)
        self._recipe.binning = {"max_bin": max_bin}
        self._ref = ref


class Share:
    """One of a matrix's parts, or its rows from one query to another."""

    def __init__(self, index: int, queries: tuple[int, int] | None = None) -> None:
        self.index, self.queries = index, queries


class Recipe:
    """How a worker makes a matrix of its rows."""

    def __init__(self, **options: Any) -> None:
        self.options = options
        self.binning: dict[str, Any] | None = None

    def make(self, rows: Part, ref: DMatrix | None = None) -> DMatrix:
        if self.binning is None:
            return DMatrix(**rows, **self.options)
        return QuantileDMatrix(**rows, **self.options, **self.binning, ref=ref)


async def _persist(client: Client, given: dict[str, Collection]) -> dict[str, list[Any]]:
    """Computes each collection, and returns the futures of its partitions."""
    import distributed

    # Collections that are computed together share their work, but Dask takes one sort at a time.
    kept = dict(given)
    for sort in {is_frame(collection) for collection in given.values()}:
        names = [name for name in given if is_frame(given[name]) == sort]
        kept |= zip(names, client.persist([given[name] for name in names]), strict=True)
    with client.as_current():
        await distributed.wait(list(kept.values()))
    return {n: sorted(client.futures_of(own), key=lambda f: f.key[1:]) for n, own in kept.items()}


def _overlaps(ends: NDArray[np.intp], start: int, stop: int) -> list[tuple[int, int, int]]:
    """The partitions that have the rows from `start` to `stop`, each with its own of those."""
    first = min(int(np.searchsorted(ends, start, "right")), len(ends) - 1) - 1
    last = max(int(np.searchsorted(ends, stop)), first + 1)
    return [(k, max(start - int(ends[k]), 0), stop - int(ends[k])) for k in range(first, last)]


def _even_runs(sizes: Any, count: int) -> list[range]:
    """Divides things of these sizes into runs, each by where its middle falls."""
    middles = np.cumsum(sizes) - np.asarray(sizes) / 2
    ends = np.searchsorted(middles, np.arange(1, count) * np.sum(sizes) / count).tolist()
    return [range(*pair) for pair in pairwise([0, *ends, len(sizes)])]
