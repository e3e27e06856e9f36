"""Starting worker processes that say nothing at Ctrl-C, which a terminal sends to each of them too."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from kithrec._util.messages import on_command_line


def _start_quiet_tracker() -> None:
    """Start the resource tracker muted. It outlives a command that is cut short, and would warn of each semaphore."""
    from multiprocessing import resource_tracker

    before = os.environ.get("PYTHONWARNINGS")
    os.environ["PYTHONWARNINGS"] = "ignore"
    try:
        resource_tracker.ensure_running()
    finally:
        del os.environ["PYTHONWARNINGS"]
        if before is not None:
            os.environ["PYTHONWARNINGS"] = before


@contextmanager
def sigint_blocked() -> Iterator[None]:
    """Block SIGINT in the threads and processes that a command starts in the block. They end with ours."""
    if sys.platform == "win32" or not on_command_line.get():
        yield
        return
    _start_quiet_tracker()  # First, because starting it unblocks the signal.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
