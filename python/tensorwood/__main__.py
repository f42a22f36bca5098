"""The `tensorwood` command."""

import signal
import sys

from ._native import run_command


def main() -> int:
    """Runs the command line, and returns its exit status."""
    # Ctrl-C ends the process at once, as it ends the native binary.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(["tensorwood", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
