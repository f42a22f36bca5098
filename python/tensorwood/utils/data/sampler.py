"""Orders in which to visit a data set. Random ones differ at each pass."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic

import tensorwood as tw
from tensorwood import Generator

from .dataset import T_co


def require_count(name: str, value: object) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < 1:
        raise ValueError(f"`{name}` must be a positive integer, not {value!r}")


def batched(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    items = iter(items)
    while len(batch := list(itertools.islice(items, size))) == size:
        yield batch
    if batch and not drop_last:
        yield batch


def count_batches(items: int, size: int, drop_last: bool) -> int:
    return items // size if drop_last else -(-items // size)


class Sampler(Generic[T_co]):
    """A subclass defines `__iter__`, and `__len__` if it can."""

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} needs an `__iter__` method")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Shuffled indices: each once, unless `replacement` or `num_samples` says otherwise."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source, self.replacement = data_source, replacement
        self._num_samples, self.generator = num_samples, generator
        require_count("num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        size, wanted = len(self.data_source), len(self)

        def draw() -> Any:
            if self.replacement:
                return tw.randint(size, (min(wanted, 1 << 16),), generator=self.generator).tolist()
            return tw.randperm(size, generator=self.generator).tolist()

        return itertools.islice(itertools.chain.from_iterable(iter(draw, [])), wanted)

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, shuffled."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        order = tw.randperm(len(self), generator=self.generator)
        return map(self.indices.__getitem__, order.tolist())

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Indices drawn in proportion to `weights`."""

    def __init__(
        self,
        weights: Any,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        require_count("num_samples", num_samples)
        self.weights = tw.as_tensor(weights, dtype=tw.float64)
        if self.weights.ndim != 1:
            raise ValueError(f"`weights` must be a vector, not of shape {list(self.weights.shape)}")
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        drawn = self.weights.multinomial(len(self), self.replacement, generator=self.generator)
        positions: list[int] = drawn.tolist()
        return iter(positions)

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices, in lists of `batch_size`."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        require_count("batch_size", batch_size)
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return batched(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return count_batches(len(self.sampler), self.batch_size, self.drop_last)
