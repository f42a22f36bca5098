"""Data that is kept as bins."""

import weakref
from collections.abc import Sequence
from typing import Any

from ._signatures import allow_positional
from .batches import DataIter
from .dmatrix import DMatrix, FeatureTypes


class QuantileDMatrix(DMatrix):
    """A `DMatrix` that keeps only the bin of each value, which takes about a quarter the memory.

    Args:
        max_bin: The most bins for a column. It must equal the training parameter of that name.
        ref: The training data, if this is an evaluation set: its bins are used.
        max_quantile_batches: Changes nothing, since all batches are binned together.
    """

    ref: "weakref.ref[DMatrix] | None" = None
    _is_paged = False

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
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        max_quantile_batches: int | None = None,
        data_split_mode: int = 0,
    ) -> None:
        if not isinstance(ref, DMatrix | None):
            raise TypeError(f"`ref` is the DMatrix of the training data, not {type(ref).__name__}")
        self._binning = (None if max_bin is None else str(max_bin), ref)
        self._has_own_bins = ref is None
        self.ref = None if ref is None else weakref.ref(ref)
        super().__init__(
            data,
            label,
            weight=weight,
            base_margin=base_margin,
            missing=missing,
            feature_names=feature_names,
            feature_types=feature_types,
            nthread=nthread,
            group=group,
            qid=qid,
            label_lower_bound=label_lower_bound,
            label_upper_bound=label_upper_bound,
            feature_weights=feature_weights,
            enable_categorical=enable_categorical,
            data_split_mode=data_split_mode,
        )


class ExtMemQuantileDMatrix(QuantileDMatrix):
    """A `QuantileDMatrix` of the batches of a `DataIter`, whose bins are in pages on disk.

    The iterator's `cache_prefix` says on which. The files have no names, and go when this does.
    `cache_host_ratio` changes nothing, since pages train on the CPU.
    """

    _is_paged = True

    @allow_positional
    def __init__(
        self,
        data: DataIter,
        *,
        missing: float | None = None,
        nthread: int | None = None,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        enable_categorical: bool = True,
        max_quantile_batches: int | None = None,
        cache_host_ratio: float | None = None,
    ) -> None:
        if not isinstance(data, DataIter):
            raise TypeError(f"pages are made from a DataIter, not {type(data).__name__}")
        super().__init__(
            data,
            missing=missing,
            nthread=nthread,
            max_bin=max_bin,
            ref=ref,
            enable_categorical=enable_categorical,
        )
