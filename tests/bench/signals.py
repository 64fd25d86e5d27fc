"""Turn the signals that end a program into an orderly exit."""

import signal
import sys

ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _unwind(number: int, _frame: object) -> None:
    # A second Ctrl-C must not cut the stopping of the servers short.
    for ending in ENDING:
        signal.signal(ending, signal.SIG_IGN)
    sys.exit(128 + number)


def unwind_on_signals() -> None:
    """Raise SystemExit, so that each `with` block stops what it started."""
    for ending in ENDING:
        signal.signal(ending, _unwind)
