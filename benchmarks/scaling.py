"""Races XGBoost from external memory and on a cluster, and measures memory and traffic.

python benchmarks/scaling.py [pages] [cluster] [cap] [traffic] [--rounds N]

Pages go to the temporary folder, which must be on a disk with 8 GB free.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from timing import THREADS, report

import tensorwood.boost

Batch = tuple[np.ndarray, np.ndarray]

PARAMS = {"objective": "binary:logistic", "max_depth": 6}
SHAPES = {"tall": (2_000_000, 28), "wide": (400_000, 200)}
LIBRARIES = {"tensorwood": "tensorwood.boost", "XGBoost": "xgboost"}
BATCHES = 8
CAP = 384 << 20


def batch(index: int, rows: int, columns: int) -> Batch:
    """Continuous columns, of which ten and a product decide a noisy class."""
    random = np.random.default_rng(index)
    x = random.random((rows, columns), dtype="float32") - 0.5
    signal = x[:, :10].sum(1) + 4 * x[:, 0] * x[:, 1]
    return x, (signal > random.logistic(0, 0.3, rows)).astype("float32")


def iterator(library: ModuleType, batches: Callable[[], Iterator[Batch]], folder: str) -> Any:
    class Batches(library.DataIter):
        def reset(self) -> None:
            self.left = batches()

        def next(self, input_data: Callable[..., None]) -> bool:
            for x, y in self.left:
                input_data(data=x, label=y)
                return True
            return False

    source = Batches(cache_prefix=f"{folder}/cache")
    source.reset()
    return source


def timed(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def pages(shape: str, rounds: int) -> None:
    """From batches in memory, which flatters XGBoost's several passes, to a model."""
    rows, columns = SHAPES[shape]
    parts = [batch(index, rows // BATCHES, columns) for index in range(BATCHES)]

    def from_pages(library: ModuleType) -> None:
        with tempfile.TemporaryDirectory() as folder:
            data = library.ExtMemQuantileDMatrix(iterator(library, parts.__iter__, folder))
            library.train(PARAMS, data, rounds)
            del data

    times = {name: timed(from_pages, import_module(path)) for name, path in LIBRARIES.items()}
    report(f"pages, {shape}", times)
    library, whole = tensorwood.boost, [np.concatenate(own) for own in zip(*parts, strict=True)]
    took = timed(lambda: library.train(PARAMS, library.QuantileDMatrix(*whole), rounds))
    print(f"  tensorwood in memory {took:.3g} s")


def cluster(shape: str, rounds: int) -> None:
    """From partitions on two workers to a model."""
    import dask
    import dask.array as da
    import distributed

    rows, columns = SHAPES[shape]
    size = rows // BATCHES
    options = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    options |= {"n_workers": 2, "threads_per_worker": max(THREADS // 2, 1), "silence_logs": 50}
    with distributed.LocalCluster(**options) as local, distributed.Client(local) as client:
        workers = sorted(client.nthreads())

        def dealt(count: int) -> list[Any]:
            """The partitions take turns among the workers, which is the worst case for us."""
            made = [
                client.submit(batch, k, count, columns, workers=[workers[k % 2]], pure=False)
                for k in range(BATCHES)
            ]
            shapes = enumerate([(count, columns), (count,)])
            blocks = [
                [da.from_delayed(dask.delayed(m)[i], s, "f4") for m in made] for i, s in shapes
            ]
            distributed.wait(both := client.persist([da.concatenate(own) for own in blocks]))
            return list(both)

        def train(library: ModuleType, data: list[Any], rounds: int) -> None:
            library.train(client, PARAMS, library.DaskQuantileDMatrix(client, *data), rounds)

        times = {}
        for name, path in LIBRARIES.items():
            library = import_module(f"{path}.dask")
            train(library, dealt(100), 1)  # The workers import it.
            times[name] = timed(train, library, dealt(size), rounds)
        report(f"two workers, {shape}", times)


def capped(rounds: int) -> None:
    """Trains in this process, whose memory the system limits."""
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    library, (rows, columns, count) = tensorwood.boost, (8_000, 600, 252)

    def batches() -> Iterator[Batch]:
        return (batch(index, rows, columns) for index in range(count))

    with tempfile.TemporaryDirectory() as folder:
        start, scores = time.perf_counter(), {}
        data = library.ExtMemQuantileDMatrix(iterator(library, batches, folder))
        watch = {"evals": [(data, "own")], "evals_result": scores, "verbose_eval": False}
        library.train(PARAMS, data, rounds, **watch)
    with open("/proc/self/status") as status:
        peak = next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))
    print(
        f"cap {CAP >> 20} MiB, bins {rows * columns * count >> 20} MiB, resident at most "
        f"{peak >> 20} MiB, {time.perf_counter() - start:.3g} s, "
        f"loss {scores['own']['logloss'][-1]:.4f}"
    )
    assert rows * columns * count >= 3 * CAP > 3 * peak


def cap(rounds: int) -> None:
    # NumPy's matrix library would reserve much of the cap for its threads.
    command = [sys.executable, __file__, "capped", f"--rounds={min(rounds, 5)}"]
    subprocess.run(command, check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})


def traffic(rounds: int) -> None:
    """The bytes that each worker sends. Threads stand for the workers, as that changes none."""
    library, collective = tensorwood.boost, tensorwood.boost.collective
    for columns, depth in [(28, 6), (28, 8), (200, 6)]:
        for workers in (2, 4, 8):
            tracker = library.RabitTracker(workers, None)

            def work(rank: int, job: Any = (tracker, workers, columns, depth)) -> tuple[int, float]:
                tracker, workers, columns, depth = job
                with collective.CommunicatorContext(**tracker.worker_args()):
                    data = library.QuantileDMatrix(*batch(rank, 200_000 // workers, columns))
                    before = collective.get_bytes_sent()
                    library.train(PARAMS | {"max_depth": depth, "nthread": 1}, data, 5)
                    return before, (collective.get_bytes_sent() - before) / 5

            with ThreadPoolExecutor(workers) as pool:
                once, each = np.max(list(pool.map(work, range(workers))), 0) / 1e6
            print(
                f"{columns} columns, depth {depth}, {workers} workers: "
                f"{each:.3g} MB a tree, {once:.3g} MB to bin"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["pages", "cluster", "cap", "traffic"])
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES), choices=SHAPES)
    options = parser.parse_args()
    for part in options.parts:
        if part in ("pages", "cluster"):
            for shape in options.shapes:
                {"pages": pages, "cluster": cluster}[part](shape, options.rounds)
        else:
            {"cap": cap, "capped": capped, "traffic": traffic}[part](options.rounds)
