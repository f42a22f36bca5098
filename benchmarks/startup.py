"""What an import takes beyond NumPy's, in a new process: `python startup.py`."""

import subprocess
import sys
from importlib.util import find_spec

from timing import report

TIMED = """
import importlib, sys, time, numpy

start = time.perf_counter()
importlib.import_module(sys.argv[1])
print(time.perf_counter() - start)
"""


def import_time(name: str) -> float:
    return min(
        float(subprocess.check_output([sys.executable, "-c", TIMED, name])) for _ in range(7)
    )


if __name__ == "__main__":
    names = filter(find_spec, ["tensorwood", "xgboost", "torch"])
    report("import", {name: import_time(name) for name in names})
