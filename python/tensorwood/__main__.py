"""The `tensorwood` command, and `python -m tensorwood script.py`."""

import runpy
import signal
import sys
from pathlib import Path

from ._install import install_as
from ._native import run_command


def main() -> int:
    """Runs the command line, and returns its exit status."""
    # Ctrl-C ends the process at once, as it ends the native binary.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(["tensorwood", *sys.argv[1:]])


def run_script(script: Path) -> None:
    """Runs a script as `python` would, with tensorwood in place of `xgboost` and `torch`."""
    if not script.is_file():
        sys.exit(f"tensorwood: there is no script at {script}")
    install_as("xgboost")
    install_as("torch")
    del sys.argv[0]
    if not sys.flags.safe_path:
        sys.path[0] = str(script.resolve().parent)
    runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1].endswith(".py"):
        run_script(Path(sys.argv[1]))
    else:
        sys.exit(main())
