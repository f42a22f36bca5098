"""Peak memory in training, against XGBoost: `python memory.py [NAME...]`. Linux only.

Each library trains from a `QuantileDMatrix` in a fresh process. The figure is how far the resident
set rises above where it stood with the table loaded and the library imported.
"""

import pickle
import re
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from train import xgboost_model
from workloads import WORKLOADS, Workload

LIBRARIES = ("tensorwood.boost", "xgboost")


def megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e6


def measure_here(library: str, table: Path) -> float:
    lib = import_module(library)
    with table.open("rb") as file:
        w = pickle.load(file)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = megabytes("VmRSS")
    xgboost_model(lib, w)
    return megabytes("VmHWM") - before


def race(name: str, w: Workload) -> float:
    """Returns tensorwood's peak as a share of XGBoost's."""
    with tempfile.NamedTemporaryFile() as table:
        pickle.dump(w, table, protocol=5)
        table.flush()
        ours, theirs = (
            float(subprocess.check_output([sys.executable, __file__, "--child", lib, table.name]))
            for lib in LIBRARIES
        )
    print(f"{name}, peak memory: tensorwood {ours:.1f} MB, xgboost {theirs:.1f} MB", flush=True)
    return ours / theirs


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(measure_here(sys.argv[2], Path(sys.argv[3])))
    else:
        for name in sys.argv[1:] or WORKLOADS:
            race(name, WORKLOADS[name]())
