"""Running one function on the workers that hold some data, as one job."""

import contextlib
import pickle
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from ... import _native
from ..._errors import Error
from .. import collective
from ..config import config_context, get_config
from ..tracker import worker_args
from ._cluster import Client
from .matrix import DaskDMatrix, Share
from .parts import Part, join_parts

# The seconds between looks at whether the job has failed.
_POLL = 0.25

_trackers: dict[str, _native.Tracker] = {}
"""Those of the running jobs, in the scheduler's process."""


class CommunicatorContext(collective.CommunicatorContext):
    """The context for a Dask task. It is named after its worker, and listens at its address."""

    def __init__(self, **args: str | int | None) -> None:
        import distributed

        address = distributed.get_worker().address
        super().__init__(**{"dmlc_task_id": address, "dmlc_worker_host": _host(address)} | args)


class Job:
    """Gives `work` each worker's rows of every matrix. The result is the first worker's."""

    def __init__(
        self,
        client: Client,
        matrices: Sequence[DaskDMatrix],
        work: Callable[[list[Part]], Any],
        config: collective.Config | None,
    ) -> None:
        import cloudpickle

        self._client, self._matrices = client, matrices
        self._config = config or collective.Config()
        self._name = f"tensorwood-{uuid.uuid4().hex}"
        # Each worker gets a copy of its own, even in one process.
        self._orders = cloudpickle.dumps((work, self._config, get_config()))
        self._is_cancelled = False

    def run(self, finish: Callable[[Any], Any]) -> Any:
        """What `finish` makes of the result; with an asynchronous client, something to await."""

        async def run() -> Any:
            with self._client.as_current():
                return finish(await self._run())

        try:
            return self._client.sync(run)
        except KeyboardInterrupt:
            self._is_cancelled = True
            raise

    async def _run(self) -> Any:
        import distributed

        client, config = self._client, self._config
        for matrix in self._matrices:
            await matrix
        workers, shares = await self._assign()
        own = list(zip(self._matrices, shares, strict=True))
        parts = [
            [[m._submit(client, s) for s in runs[r]] for m, runs in own]
            for r in range(len(workers))
        ]
        # A worker that waits for the others has no thread left to compute their parts.
        await _computed(client, [part for rank in parts for run in rank for part in run])
        address = (config.tracker_host_ip, config.tracker_port or 0)
        seconds = config.tracker_timeout or config.timeout or 0
        # Two jobs that each got some of the workers would wait for each other.
        async with distributed.MultiLock(names=sorted(workers), client=client):
            args = await client.run_on_scheduler(_start, self._name, workers, address, seconds)
            tasks = []
            try:
                for rank, worker in enumerate(workers):
                    task = (_work, self._orders, config.get_comm_config(args), parts[rank])
                    tasks.append(client.submit(*task, key=f"{self._name}-{rank}", workers=[worker]))
                await self._watch(tasks, workers)
                return await tasks[0]
            finally:
                await client.run_on_scheduler(_stop, self._name)
                await client.cancel(tasks)

    async def _assign(self) -> tuple[list[str], list[list[list[Share]]]]:
        """The workers by rank, and each one's share of every matrix. Ranks follow the order of the
        rows, and each goes to the worker that already has most of its own."""
        client, first = self._client, self._matrices[0]
        parts = [part for matrix in self._matrices for part in matrix._parts]
        await _computed(client, parts)
        holders = await client.scheduler.who_has(keys=[part.key for part in parts])
        free = sorted({worker for own in holders.values() for worker in own})
        shares = [matrix._divide(len(free)) for matrix in self._matrices]
        workers = []
        for run in shares[0]:
            held = dict.fromkeys(free, 0)
            for share in run:
                for worker in held.keys() & set(holders[first._parts[share.index].key]):
                    held[worker] += first._rows[share.index]
            workers.append(max(held, key=held.__getitem__))
            free.remove(workers[-1])
        return workers, shares

    async def _watch(self, tasks: list[Any], workers: list[str]) -> None:
        """Returns once every task has succeeded."""
        import distributed

        while pending := [task for task in tasks if task.status != "finished"]:
            # A task is cancelled if its data dies with a worker, which the verdict then names.
            with contextlib.suppress(TimeoutError, distributed.CancelledError):
                await distributed.wait(pending, _POLL, return_when="FIRST_COMPLETED")
            if self._is_cancelled:
                raise Error("the job was interrupted")
            failed = [task for task in tasks if task.status in ("error", "cancelled")]
            if verdict := await self._client.run_on_scheduler(_look, self._name, workers):
                errors = [await task.exception() for task in failed if task.status == "error"]
                raise Error(verdict) from next((e for e in errors if str(e) != verdict), None)
            await self._client.gather(failed)


async def _computed(client: Client, futures: list[Any]) -> None:
    import distributed

    await distributed.wait(futures)
    await client.gather([future for future in futures if future.status != "finished"])


def _host(address: str) -> str:
    """Workers in one process have no address on any network."""
    from distributed.comm import get_address_host

    return "127.0.0.1" if address.startswith("inproc") else str(get_address_host(address))


def _start(
    name: str,
    workers: list[str],
    address: tuple[str | None, int],
    seconds: int,
    dask_scheduler: Any,
) -> collective.Arguments:
    address = (address[0] or _host(dask_scheduler.address), address[1])
    _trackers[name] = _native.Tracker(len(workers), address, True, workers, seconds)
    return worker_args(_trackers[name])


def _look(name: str, workers: list[str], dask_scheduler: Any) -> str | None:
    """Why the job has failed, if it has. The tracker cannot see a worker die before it joins."""
    for rank, worker in enumerate(workers):
        if worker not in dask_scheduler.workers:
            _trackers[name].abort(reason := f"worker {rank} ({worker}) has died")
            return _trackers[name].failure() or reason
    return _trackers[name].failure()


def _stop(name: str) -> None:
    _trackers.pop(name).abort("the job was cancelled")


def _work(orders: bytes, args: collective.Arguments, parts: list[list[Part]]) -> Any:
    import distributed

    work, config, settings = pickle.loads(orders)
    settings["nthread"] = settings["nthread"] or distributed.get_worker().state.nthreads
    with CommunicatorContext(**config.update_worker_args(dict(args))), config_context(**settings):
        result = work([join_parts(own) for own in parts])
        return result if collective.get_rank() == 0 else None
