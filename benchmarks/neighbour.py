"""Training time beside one busy process: `python neighbour.py [NAME...]`."""

import subprocess
import sys
import time
from statistics import median

from train import xgboost_model
from workloads import WORKLOADS, Workload

import tensorwood.boost


def typical_seconds(w: Workload) -> float:
    """The median, as the fastest of many short runs might not meet the neighbour at all."""
    runs: list[float] = []
    while len(runs) < 3 or sum(runs) < 2:
        start = time.perf_counter()
        xgboost_model(tensorwood.boost, w)
        runs.append(time.perf_counter() - start)
    return median(runs)


def race(name: str, w: Workload) -> float:
    """Returns how many times longer training takes."""
    alone = typical_seconds(w)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            slowdown = typical_seconds(w) / alone
        finally:
            neighbour.kill()
    print(f"{name}, beside a busy process: {slowdown:.2f}x slower", flush=True)
    return slowdown


if __name__ == "__main__":
    for name in sys.argv[1:] or WORKLOADS:
        race(name, WORKLOADS[name]())
