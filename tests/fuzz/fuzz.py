"""Feeds the package damaged files and odd arguments: `python fuzz.py [TARGET ...] --cases 5000`.

A case depends only on its target and its number, so `--first N --cases 1` repeats it. It fails by
a panic, a crash, a loader's exception that is not ours, or by computing on past Ctrl-C.
"""

import argparse
import contextlib
import mmap
import os
import random
import re
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

# Other threads would not survive `fork`.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "RUST_BACKTRACE": "0"}
sys.path.append(str(Path(__file__).parents[1] / "jit"))

import odd_calls
import odd_files

TARGETS = odd_files.TARGETS | odd_calls.TARGETS

# Seconds of CPU, after which a case is interrupted as by Ctrl-C, and after which it is killed.
PATIENCE, LIFETIME = 1, 10
SPARE_MEMORY = 128 << 20
NOTE_BYTES = 2000


def run_cases(name, case, numbers, note):
    """In a child: runs until a case fails, which `note` then describes."""
    with open("/proc/self/statm") as sizes:
        cap = int(sizes.read().split()[0]) * mmap.PAGESIZE + SPARE_MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    for number in numbers:

        def tell(text, number=number):
            note[:] = f"{number} {text}".encode(errors="replace")[:NOTE_BYTES].ljust(NOTE_BYTES)

        tell("")
        signal.setitimer(signal.ITIMER_PROF, LIFETIME)
        with contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE, PATIENCE)
            case(random.Random(f"{name} {number}"), tell)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        # Rust reports each panic there, even one that is caught.
        if os.fstat(2).st_size:
            return False
    return True


def faults(name, first, end):
    """Each case that fails, as its number and description, and the cause."""
    case, note = TARGETS[name](), mmap.mmap(-1, NOTE_BYTES)
    while first < end:
        with tempfile.TemporaryFile() as errors:
            if (child := os.fork()) == 0:
                os.dup2(errors.fileno(), 2)
                os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
                try:
                    os._exit(0 if run_cases(name, case, range(first, end), note) else 1)
                except BaseException:
                    traceback.print_exc(-2)
                    os._exit(1)
            if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) == 0:
                return
            errors.seek(0)
            cause = errors.read(1500).decode(errors="replace").strip()
        described = note[:].decode(errors="replace").strip()
        yield described, re.sub(r"\nnote: .*", "", cause) or signal.Signals(-status).name
        first = int(described.split()[0]) + 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)}; all by default")
    parser.add_argument("--cases", type=int, default=5000, help="for each target")
    parser.add_argument("--first", type=int, default=0)
    options, found = parser.parse_args(), 0
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in options.targets or TARGETS:
            for described, cause in faults(name, options.first, options.first + options.cases):
                print(f"{name} {described}\n{cause}\n", flush=True)
                found += 1
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
