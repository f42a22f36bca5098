"""Drawing batches from a data set."""

import copy
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, Generic

import numpy as np

import tensorwood as tw
from tensorwood import Generator

from ._workers import FINISHED, WorkerInfo, prefetch
from .collate import default_collate, default_convert
from .dataset import IterableDataset, Subset, T_co, TensorDataset
from .sampler import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    batched,
    count_batches,
    require_count,
)


class DataLoader(Generic[T_co]):
    """Batches of `batch_size` samples, or single samples if that is None.

    `num_workers` threads each prepare `prefetch_factor` batches ahead, and batches come in order.
    The options about pinned memory and about processes' lives have nothing to act on.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        is_stream, has_order = isinstance(dataset, IterableDataset), shuffle or sampler is not None
        if num_workers < 0 or timeout < 0:
            raise ValueError("DataLoader: `num_workers` and `timeout` cannot be negative")
        if is_stream and (has_order or batch_sampler is not None):
            raise ValueError("DataLoader: an IterableDataset takes no sampler and no `shuffle`")
        if shuffle and sampler is not None:
            raise ValueError("DataLoader: give `sampler` or `shuffle`, not both")
        if batch_sampler is not None and (has_order or batch_size != 1 or drop_last):
            raise ValueError(
                "DataLoader: `batch_sampler` replaces batch_size, shuffle, sampler and drop_last"
            )
        if batch_size is None and drop_last:
            raise ValueError("DataLoader: `drop_last` needs a `batch_size`")
        if prefetch_factor is not None:
            require_count("prefetch_factor", prefetch_factor)

        if sampler is None:
            sampler = (
                RandomSampler(dataset, generator=generator)
                if shuffle
                else SequentialSampler(dataset)
            )
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.sampler, self.batch_sampler, self.generator = sampler, batch_sampler, generator
        self.collate_fn: Callable[[Any], Any] = collate_fn or (
            default_convert if batch_sampler is None else default_collate
        )
        self.num_workers, self.prefetch_factor = num_workers, prefetch_factor or 2
        self.timeout, self.worker_init_fn, self.pin_memory = timeout, worker_init_fn, pin_memory

    def _keys(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        if isinstance(self.dataset, IterableDataset):
            return count_batches(len(self.sampler), self.batch_size or 1, self.drop_last)
        return len(self._keys())

    def __iter__(self) -> Iterator[Any]:
        if self.num_workers:
            return self._in_workers()
        if isinstance(self.dataset, IterableDataset):
            return self._stream(self.dataset)
        return (self._fetch(self.dataset, key) for key in self._keys())

    def _stream(self, dataset: Any) -> Iterator[Any]:
        size = self.batch_size
        yield from map(self.collate_fn, batched(dataset, size, self.drop_last) if size else dataset)

    def _fetch(self, dataset: Any, key: Any) -> Any:
        if self.batch_sampler is None:
            return self.collate_fn(dataset[key])
        while _reads_like(dataset, Subset):
            dataset, key = dataset.dataset, list(map(dataset.indices.__getitem__, key))
        if _reads_like(dataset, TensorDataset) and self.collate_fn is default_collate:
            return list(
                dataset[tw.from_numpy(np.fromiter(map(operator.index, key), np.int64, len(key)))]
            )
        if hasattr(dataset, "__getitems__"):
            return self.collate_fn(dataset.__getitems__(key))
        return self.collate_fn([dataset[index] for index in key])

    def _in_workers(self) -> Iterator[Any]:
        count, is_stream = self.num_workers, isinstance(self.dataset, IterableDataset)
        seed = int(tw.randint(2**62, (), generator=self.generator))
        # Each worker may set attributes on its own copy, as it could in a process of its own.
        infos = [WorkerInfo(i, count, seed + i, copy.copy(self.dataset)) for i in range(count)]
        streams = [self._stream(info.dataset) for info in infos]
        keys = iter(() if is_stream else self._keys())

        def next_job(worker: int) -> Callable[[], Any] | None:
            if is_stream:
                return functools.partial(next, streams[worker], FINISHED)
            key = next(keys, FINISHED)
            return None if key is FINISHED else lambda: self._fetch(infos[worker].dataset, key)

        return prefetch(
            infos, self.worker_init_fn, next_job, self.prefetch_factor, self.timeout or None
        )


def _reads_like(dataset: Any, kind: Any) -> bool:
    """Whether `dataset` is of a kind, and has not changed how that kind reads samples."""
    reader = getattr(type(dataset), "__getitem__", None)
    return reader is kind.__getitem__ and not hasattr(dataset, "__getitems__")
