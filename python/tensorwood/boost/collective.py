"""Training one model in several processes, each of which has some of the rows.

A thread that has joined a job trains and evaluates together with the job's other workers, so all
must make the same calls in the same order. `dask` sees to all of this.
"""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from .._errors import Error
from .._native import Group

__all__ = [
    "CommunicatorContext",
    "Config",
    "Op",
    "allgather",
    "allreduce",
    "broadcast",
    "communicator_print",
    "finalize",
    "get_bytes_sent",
    "get_processor_name",
    "get_rank",
    "get_world_size",
    "init",
    "is_distributed",
    "signal_error",
]

T = TypeVar("T")
Arguments = dict[str, Any]

# XGBoost numbers the types in this order.
_TYPES = ["f2", "f4", "f8", "f16", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


@dataclass
class Config:
    """How the workers of a job find and wait for each other.

    Args:
        retry: How many more times a worker tries to reach the tracker; by default 3.
        timeout: The seconds that a worker waits for another; by default 1800.
        tracker_host_ip, tracker_port: Where the tracker listens; by default at any port of the
            address of Dask's scheduler.
        tracker_timeout: The seconds that the workers have to join; by default `timeout`.
        worker_port: Where each worker listens, or a function that says so on the worker.
    """

    retry: int | None = None
    timeout: int | None = None
    tracker_host_ip: str | None = None
    tracker_port: int | None = None
    tracker_timeout: int | None = None
    worker_port: Callable[[], int] | int | None = None

    def get_comm_config(self, args: Arguments) -> Arguments:
        """Adds what all workers share to the arguments of `init`."""
        given = {"dmlc_retry": self.retry, "dmlc_timeout": self.timeout}
        args.update({name: value for name, value in given.items() if value is not None})
        return args

    def update_worker_args(self, args: Arguments) -> Arguments:
        """Adds this worker's port to the arguments of `init`."""
        if (port := self.worker_port) is not None:
            args["dmlc_worker_port"] = port() if callable(port) else port
        return args


class Op(IntEnum):
    """How `allreduce` combines numbers."""

    MAX = 0
    MIN = 1
    SUM = 2
    BITWISE_AND = 3
    BITWISE_OR = 4
    BITWISE_XOR = 5


def init(**args: str | int | None) -> None:
    """Makes this thread a worker, and returns once all have come.

    It takes a tracker's `worker_args`, and perhaps `dmlc_task_id`, `dmlc_timeout`, `dmlc_retry`,
    `dmlc_worker_host` and `dmlc_worker_port`. Without a tracker, the thread works alone.
    """
    Group.enter([(name, str(value)) for name, value in args.items() if value is not None])


def finalize() -> None:
    """Leaves the job."""
    Group.exit()


def signal_error() -> None:
    """Ends the job, because this worker cannot go on."""
    Group().abort("it signalled an error")


class CommunicatorContext:
    """Calls `init` and `finalize` around a `with` block. An exception in it ends the job."""

    def __init__(self, **args: str | int | None) -> None:
        self.args = args

    def __enter__(self) -> Arguments:
        init(**self.args)
        return self.args

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            Group().abort(f"{type(error).__name__}: {error}")
        finalize()


def get_rank() -> int:
    """This worker's number, counted from 0."""
    return Group().rank


def get_world_size() -> int:
    """The number of workers; 1 outside a job."""
    return Group().size


def is_distributed() -> bool:
    """Whether this thread is in a job."""
    return Group().has_joined


def get_bytes_sent() -> int:
    """The bytes that this worker has sent to the others in this job."""
    return Group().bytes_sent


def get_processor_name() -> str:
    """This machine's name."""
    return Group.machine_name()


def communicator_print(msg: object) -> None:
    """Has the tracker print a line, or outside a job prints it."""
    if not Group().print(line := str(msg).strip()):
        print(line, flush=True)


def allgather(data: T) -> list[T]:
    """Every worker's object, in the order of their ranks."""
    return [pickle.loads(part) for part in Group().gather(pickle.dumps(data, protocol=-1))]


def broadcast(data: T, root: int) -> T:
    """The object of the worker `root`."""
    if not 0 <= root < (size := get_world_size()):
        raise Error(f"there is no worker {root} to broadcast from; the last is {size - 1}")
    return cast(T, allgather(data if get_rank() == root else None)[root])


def allreduce(data: NDArray[Any], op: Op) -> NDArray[Any]:
    """A new array, in which each number is combined with its twins on the other workers."""
    if not isinstance(data, np.ndarray) or data.dtype.str[1:] not in _TYPES:
        raise TypeError("`allreduce` takes a NumPy array of integers or floats")
    dtype = data.dtype.newbyteorder("=")
    reduced = Group().reduce(data.astype(dtype).tobytes(), _TYPES.index(dtype.str[1:]), op)
    return np.frombuffer(reduced, dtype).reshape(data.shape).copy()
