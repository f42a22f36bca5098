"""Dask's clients and collections."""

from typing import Any

Client = Any
Collection = Any
"""A Dask array, frame or series."""


def get_client(client: Client | None) -> Client:
    """`client`, or the current one."""
    try:
        import distributed
    except ImportError as error:
        raise ImportError("this needs Dask; run `pip install 'tensorwood[dask]'`") from error
    if not isinstance(client, distributed.Client | None):
        raise TypeError(f"`client` is a `distributed.Client` or None, not {type(client).__name__}")
    return distributed.get_client() if client is None else client


def is_frame(collection: Collection) -> bool:
    """Whether it is a frame or a series, rather than an array."""
    return hasattr(collection, "divisions")


def by_rows(collection: Collection, name: str, dimensions: tuple[int, ...] = (1, 2)) -> Collection:
    """The collection, with whole rows in each partition."""
    if not (is_frame(collection) or hasattr(collection, "numblocks")):
        kind = type(collection).__name__
        raise TypeError(f"`{name}` is a Dask array, frame or series, not {kind}; convert it to one")
    if collection.ndim not in dimensions:
        raise TypeError(f"`{name}` cannot have {collection.ndim} dimensions")
    if not is_frame(collection) and collection.numblocks[1:] not in ((), (1,)):
        return collection.rechunk({1: -1})
    return collection


def partitions(collection: Collection) -> list[Any]:
    """A delayed object for each partition, in the order of their rows."""
    delayed = collection.to_delayed()
    return list(delayed if is_frame(collection) else delayed.ravel())


def without(arguments: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in names}
