"""Processes that do not outlive the run, where they would disturb the next one."""

import ctypes
import multiprocessing
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
_SET_PARENT_DEATH_SIGNAL = 1


def end_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL))


def in_new_process(function: Callable[..., T], *arguments: Any) -> T:
    """Call the function where it inherits no thread pool and no freed memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), end_with_parent) as pool:
        return pool.submit(function, *arguments).result()
