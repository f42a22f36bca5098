"""Data that comes a batch at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from .._errors import Error


class DataIter(ABC):
    """A source of batches of rows, which any kind of `DMatrix` takes in place of a table.

    It is read once, and the batches are copied, so each may be freed or overwritten as soon as
    `input_data` returns.

    Args:
        cache_prefix: A folder, or the start of a file's name in one. An `ExtMemQuantileDMatrix` or
            a `DMatrix` keeps its rows on that disk; the first uses the temporary folder otherwise.
        min_cache_page_bytes: About how many bytes of bins a page has; by default 32 MiB.
        release_data, on_host: Change nothing, since no batch is held, and pages are not for GPUs.
    """

    def __init__(
        self,
        cache_prefix: str | None = None,
        release_data: bool = True,
        *,
        on_host: bool = True,
        min_cache_page_bytes: int | None = None,
    ) -> None:
        self.cache_prefix = cache_prefix
        self.on_host = on_host
        self.min_cache_page_bytes = min_cache_page_bytes

    @abstractmethod
    def reset(self) -> None:
        """Goes back to the first batch."""

    @abstractmethod
    def next(self, input_data: Callable[..., None]) -> bool:
        """Passes the next batch to `input_data` and returns true, or returns false at the end.

        `input_data` takes `data` and the arguments of `DMatrix.set_info`, all by keyword.
        """


class Pieces(list[Any]):
    """Tables that a `DMatrix` joins end to end. Labels and the like are given for the whole."""


def read_batches(source: DataIter, take: Callable[..., None]) -> None:
    """Gives `take` every batch, and leaves `source` at its start."""
    given = 0

    def input_data(*positional: object, **batch: object) -> None:
        nonlocal given
        if positional or "data" not in batch:
            raise TypeError("Keyword arguments are required, as in `input_data(data=x, label=y)`")
        take(**batch)
        given += 1

    source.reset()
    try:
        expected = 0
        while source.next(input_data):
            expected += 1
            if given < expected:  # It might otherwise never end.
                raise Error("`DataIter.next` returned true without calling `input_data`")
    finally:
        source.reset()
