"""Formulas run as machine code where that is allowed, and give the same bits where it is not."""

import platform
import subprocess
import sys

import pytest

PROGRAM = """
import ctypes, sys
import tensorwood as tw

def pieces_of_code():
    rows = [line.split() for line in open("/proc/self/maps")]
    assert not any(row[1].startswith("rwx") for row in rows)
    return sum(row[1] == "r-xp" and len(row) == 5 for row in rows)

tw.manual_seed(0)
x, gelu = tw.randn(1000), tw.nn.functional.gelu
before = pieces_of_code()
# PR_SET_MDWE, as systemd's MemoryDenyWriteExecute sets it.
if sys.argv[1] == "denied" and ctypes.CDLL(None).prctl(65, *map(ctypes.c_ulong, (1, 0, 0, 0))):
    sys.exit("unsupported")
y = gelu(x, approximate="tanh")
print(pieces_of_code() > before, y.numpy().tobytes().hex())
"""


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="it has none")
def test_a_process_without_executable_memory_gives_the_same_bits():
    allowed, denied = (
        subprocess.run([sys.executable, "-c", PROGRAM, case], capture_output=True, text=True)
        for case in ("allowed", "denied")
    )
    if denied.stderr == "unsupported\n":
        pytest.skip("the kernel is older than 6.3")
    assert allowed.stdout.startswith("True "), allowed.stderr
    assert denied.stdout == allowed.stdout.replace("True", "False"), denied.stderr
