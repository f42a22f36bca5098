"""No file or argument ends the process or panics, and memory stays flat."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import c_library
import pytest

HERE = Path(__file__).parent
pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs Linux and glibc")


def run(script, *arguments):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, script, *arguments], capture_output=True, text=True, env=environment
    )
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
    return done.stdout


@pytest.mark.parametrize(
    ("targets", "cases"),
    [
        ("json ubjson configurations matrices libsvm csv losses", 150),
        ("programs graphs weights scripts", 300),
        ("training boosting", 100),
        ("operations objects", 1000),
    ],
)
def test_damaged_files_and_odd_arguments(targets, cases):
    run(HERE / "fuzz.py", *targets.split(), f"--cases={cases}")


@pytest.mark.parametrize(
    "group", ["files", "models", "parameters", "tensors", "loops", "nesting", "squeezed"]
)
def test_sizes_under_a_cap_on_memory(group):
    assert not run(HERE / "capped.py", group)


@pytest.mark.parametrize(
    ("works", "repeats"),
    [("predict c-predict lookups", 2000), ("fit c-fit steps scripting threads c-threads", 40)],
)
def test_memory_stays_flat(works, repeats):
    options = [f"--most={repeats}", f"--library={c_library.path()}"]
    lines = run(c_library.ROOT / "benchmarks/leaks.py", *works.split(), *options).splitlines()
    # Python's own caches vary by a few kilobytes.
    assert len(lines) >= 8 and all(float(line.split()[-2]) < 20 for line in lines), lines
