import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

# The oracle's threads spin while they wait, which makes it crawl on a busy machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")

PRELUDE = """\
import os, signal, sys, threading, time
import numpy as np
import tensorwood as tw
import tensorwood.boost as xgb
same = np.testing.assert_array_equal
def table(rows, columns=3):
    x = np.random.default_rng(0).normal(size=(rows, columns))
    return x, 2 * x[:, 0] + x[:, 1]
"""


@pytest.fixture
def xy():
    x = np.random.default_rng(0).normal(size=(200, 3))
    return x, 2 * x[:, 0] + x[:, 1]


@pytest.fixture
def command(tmp_path):
    """Runs a line of the command. Gives its output, or its complaint if it is meant to fail."""

    def run(line, *more, status=0):
        arguments = [sys.executable, "-m", "tensorwood", *line.split(), *more]
        done = subprocess.run(arguments, cwd=tmp_path, capture_output=True)
        assert done.returncode == status, done.stderr
        return (done.stderr if status else done.stdout).decode()

    return run


@pytest.fixture
def child(tmp_path):
    """Runs code in a new interpreter, where it must reach its end and exit cleanly."""

    def run(code, **variables):
        script = f"{PRELUDE}{textwrap.dedent(code)}\nprint('finished')\n"
        done = subprocess.run(
            [sys.executable, "-c", script],
            cwd=tmp_path,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"} | variables,
            timeout=120,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr[-2000:]
        assert "finished" in done.stdout

    return run
