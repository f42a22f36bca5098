"""Threads that prepare batches ahead of their use."""

import random
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

import tensorwood as tw

FINISHED = object()
"""What a worker's job returns when that worker has no more to give."""

_thread = threading.local()


class WorkerInfo(NamedTuple):
    id: int
    num_workers: int
    seed: int
    dataset: Any


def get_worker_info() -> WorkerInfo | None:
    """Which of a loader's workers this thread is, if any."""
    return getattr(_thread, "info", None)


@contextmanager
def _generators_kept() -> Iterator[None]:
    """Seeding is meant for a worker's own process. Here it would make every epoch the same."""
    ours, numpys, pythons = tw.get_rng_state(), np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        tw.set_rng_state(ours)
        np.random.set_state(numpys)
        random.setstate(pythons)


def prefetch(
    infos: list[WorkerInfo],
    start: Callable[[int], object] | None,
    next_job: Callable[[int], Callable[[], Any] | None],
    depth: int,
    timeout: float | None,
) -> Iterator[Any]:
    """The results of the jobs that `next_job(worker)` hands out, with workers taking turns."""
    workers = [ThreadPoolExecutor(1, "tensorwood-loader") for _ in infos]
    pending: deque[tuple[int, Future[Any]]] = deque()

    def enter(info: WorkerInfo) -> None:
        _thread.info = info
        if start is not None:
            with _generators_kept():
                start(info.id)

    def feed(worker: int) -> None:
        if (job := next_job(worker)) is not None:
            pending.append((worker, workers[worker].submit(job)))

    try:
        for info in infos:
            workers[info.id].submit(enter, info).result(timeout)
        for turn in range(depth * len(workers)):
            feed(turn % len(workers))
        while pending:
            worker, future = pending.popleft()
            if (batch := future.result(timeout)) is not FINISHED:
                feed(worker)
                yield batch
    finally:
        for executor in workers:
            executor.shutdown(wait=False, cancel_futures=True)
