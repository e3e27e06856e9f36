"""Timing, peak memory, and the tiny sizes of `--quick`."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from time import perf_counter, sleep
from typing import TypeVar

import numpy as np

import kithrec as kr
from kithrec._util.arrays import Array
from kithrec.data.interactions import as_dataset, as_interactions

T = TypeVar("T")

THREADS = 2
_MODES = os.environ.get("KITHREC_BENCH_MODES", "").split()  # The runner sets it for each part's processes.
IS_QUICK = "quick" in _MODES
IS_VALIDATION = "validation" in _MODES
QUICK_USERS = 200


def sized(full: T, quick: T) -> T:
    return quick if IS_QUICK else full


SEEDS = range(sized(5, 1))
_SECONDS_TO_SETTLE = sized(0.2, 0)  # BLAS's threads spin after a job, and would take cores from the next.


def restricted(data: kr.Interactions, users: Array, items: Array | None = None) -> kr.Interactions:
    """Return the data of these users, and of these items or else of those that they have."""
    is_kept = np.isin(data.user_ids, users)
    items = data.item_ids[data.matrix[np.flatnonzero(is_kept)].indices] if items is None else items
    return as_interactions(as_dataset(data).select(is_kept, np.isin(data.item_ids, items)).revalued(), data)


def shrunk(data: kr.Interactions) -> kr.Interactions:
    """Return the data, or under `--quick` that of its first users."""
    return restricted(data, data.user_ids[:QUICK_USERS]) if IS_QUICK else data


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def timed(job: Callable[[], T]) -> tuple[T, float]:
    started = perf_counter()
    return job(), perf_counter() - started


def measured(job: Callable[[], T]) -> tuple[T, float, float]:
    """Return the result, the seconds, and the peak megabytes above those in use before. Needs Linux."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = megabytes("VmRSS")
    return *timed(job), megabytes("VmHWM") - before


def alternating(jobs: Mapping[str, Callable[[], object]], repeats: int, warm_up: bool = True) -> dict[str, float]:
    """Return the median seconds of each job, run in turn."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(sized(repeats, 1) + warm_up):
        for name, job in jobs.items():
            sleep(_SECONDS_TO_SETTLE)
            seconds[name].append(timed(job)[1])
    return {name: median(runs[warm_up:]) for name, runs in seconds.items()}
