"""Starts the command line, as `objbayes` or `python -m objbayes`."""

import gc
import io
import signal
import sys
from contextlib import suppress


def run() -> None:
    """Set up the process, and run the command that its arguments name."""
    # Ctrl-C ends the process at once and silently, even inside an import or a long array operation.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports and rows of cells make many objects and little garbage, so searching for it is waste.
    gc.set_threshold(200_000)

    from objbayes.cli.main import main

    try:
        main(prog_name="objbayes")
    finally:
        gc.freeze()
        try:
            sys.stdout.flush()
        except OSError:  # it has been reported; left open, it would be again at exit
            with suppress(OSError):
                sys.stdout.close()


if __name__ == "__main__":
    run()
