"""The `denseflow` command."""

import signal
import sys

from . import _native


def main() -> int:
    """Runs the command line in `sys.argv`, and returns its exit status."""
    # The program handles Ctrl-C itself. Python's handler would add a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(sys.argv)
