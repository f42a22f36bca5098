"""Predictions as Dask collections, a partition at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..._errors import Error
from .._signatures import allow_positional
from ..booster import Booster
from ..dmatrix import DMatrix
from ._cluster import Client, Collection, by_rows, get_client, is_frame, partitions, without
from .matrix import DaskDMatrix
from .parts import Part

Method = Callable[[Any, Any, Any], Any]
"""From a model, a table and its base margins to the predictions."""


@allow_positional
def predict(
    client: Client | None,
    model: Any,
    data: DaskDMatrix | Collection,
    *,
    output_margin: bool = False,
    missing: float = np.nan,
    pred_leaf: bool = False,
    pred_contribs: bool = False,
    approx_contribs: bool = False,
    pred_interactions: bool = False,
    validate_features: bool = True,
    iteration_range: tuple[int, int] = (0, 0),
    strict_shape: bool = False,
) -> Any:
    """As `Booster.predict`. `model` is a `Booster`, a future of one, or what `train` returned.

    A frame gives a series or a frame, if that can hold the result. All else gives an array.
    """
    options = without(locals(), "client", "model", "data", "missing")
    reading: dict[str, Any] = {"missing": missing}
    if isinstance(data, DaskDMatrix):
        reading = data._recipe.options | {"feature_weights": None}
    client, method = get_client(client), partial(_predict, reading, options)
    return client.sync(map_rows, client, _booster(model), method, data, None)


@allow_positional
def inplace_predict(
    client: Client | None,
    model: Any,
    data: Collection,
    *,
    iteration_range: tuple[int, int] = (0, 0),
    predict_type: str = "value",
    missing: float = np.nan,
    validate_features: bool = True,
    base_margin: Collection | None = None,
    strict_shape: bool = False,
) -> Any:
    """As `Booster.inplace_predict`, with the models and the results of `predict`."""
    options = without(locals(), "client", "model", "data", "base_margin")
    client, method = get_client(client), partial(_inplace_predict, options)
    return client.sync(
        map_rows, client, _booster(model), method, by_rows(data, "data"), base_margin
    )


def _booster(model: Any) -> Any:
    model = model["booster"] if isinstance(model, dict) else model
    if not isinstance(model, Booster) and not hasattr(model, "key"):
        kind = type(model).__name__
        raise TypeError(
            f"`model` is a Booster, a future of one or the result of `train`, not {kind}"
        )
    return model


def _predict(reading: dict[str, Any], options: Any, model: Booster, table: Any, margin: Any) -> Any:
    return model.predict(DMatrix(table, base_margin=margin, **reading), **options)


def _inplace_predict(options: dict[str, Any], model: Booster, table: Any, margin: Any) -> Any:
    return model.inplace_predict(table, base_margin=margin, **options)


async def map_rows(
    client: Client,
    model: Any,
    method: Method,
    data: DaskDMatrix | Collection,
    base_margin: Collection | None,
    most_frame_dimensions: int = 2,
) -> Collection:
    """What `method` makes of each partition, as one lazy collection."""
    import dask
    import dask.array as da

    if not hasattr(model, "key"):
        (model,) = await client.scatter([model], hash=False)
    sample = await client.submit(_probe, method, model, pure=False)
    rows: list[Any]
    if isinstance(data, DaskDMatrix):
        await data
        rows, blocks = data._rows, [dask.delayed(_on_part)(method, model, p) for p in data._parts]
    else:
        data = by_rows(data, "data", (2,))
        margins = None if base_margin is None else by_rows(base_margin, "base_margin")
        if is_frame(data):
            return _map_frame(
                method, model, data, margins, sample, sample.ndim <= most_frame_dimensions
            )
        rows = list(data.chunks[0])
        pairs = zip(partitions(data), _beside(margins, rows), strict=True)
        blocks = [dask.delayed(method)(model, *pair) for pair in pairs]
    shapes = [(count, *sample.shape[1:]) for count in rows]
    arrays = [da.from_delayed(*pair, meta=sample[:0]) for pair in zip(blocks, shapes, strict=True)]
    return da.concatenate(arrays, allow_unknown_chunksizes=True)


def _probe(method: Method, model: Any) -> Any:
    """A prediction that shows the shape and the type of all."""
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    return method(model, np.full((1, booster.num_features()), np.nan, np.float32), None)


def _on_part(method: Method, model: Any, part: Part) -> Any:
    return method(model, part["data"], part.get("base_margin"))


def _beside(margins: Collection | None, rows: list[Any]) -> list[Any]:
    """The base margins of each partition."""
    if margins is None:
        return [None] * len(rows)
    if not is_frame(margins) and not np.isnan([*rows, *margins.chunks[0]]).any():
        margins = margins.rechunk({0: tuple(rows)})
    if len(blocks := partitions(margins)) != len(rows):
        raise Error(f"the data has {len(rows)} partitions, but `base_margin` has {len(blocks)}")
    return blocks


def _map_frame(
    method: Method, model: Any, data: Any, margins: Any, sample: Any, keeps_index: bool
) -> Collection:
    import dask.dataframe as dd

    if margins is not None and margins.npartitions != data.npartitions:
        raise Error(
            f"the data has {data.npartitions} partitions, but `base_margin` has "
            f"{margins.npartitions}; partition them alike, or give both to a `DaskDMatrix`"
        )
    if margins is not None and not is_frame(margins):
        margins = margins.to_dask_dataframe(index=data.index)
    meta = _as_frame(sample[:0], data._meta.index) if keeps_index else sample[:0]
    return dd.map_partitions(_on_frame, data, method, model, margins, keeps_index, meta=meta)


def _on_frame(table: Any, method: Method, model: Any, margins: Any, keeps_index: bool) -> Any:
    values = method(model, table, margins)
    return _as_frame(values, table.index) if keeps_index else values


def _as_frame(values: Any, index: Any) -> Any:
    import pandas as pd

    return pd.Series(values, index, name=0) if values.ndim == 1 else pd.DataFrame(values, index)
