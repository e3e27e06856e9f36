"""Timing, peak memory and the data sets that the benchmarks share."""

import multiprocessing
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any, TypeVar

import pandas as pd

import kithrec as kr

T = TypeVar("T")

DATA_SETS: dict[str, Callable[[], kr.Interactions]] = {
    "lastfm": kr.datasets.lastfm,
    "lastfm-counts": lambda: kr.datasets.lastfm(values=True),
    "delicious": kr.datasets.delicious,
    "filmtrust": kr.datasets.filmtrust,
    "yelp": kr.datasets.yelp,
}
DATA_NAMES = [*DATA_SETS, "gowalla"]


def split(name: str, seed: int = 0) -> tuple[kr.Interactions, kr.Interactions]:
    """Gowalla's published split, and 80/20 by user for the rest."""
    return kr.datasets.gowalla() if name == "gowalla" else kr.split.per_user(DATA_SETS[name](), random_state=seed)


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measured(job: Callable[[], T]) -> tuple[T, float, float]:
    """The result, the seconds, and the peak megabytes above those in use before. Needs Linux."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = megabytes("VmRSS")
    started = perf_counter()
    result = job()
    return result, perf_counter() - started, megabytes("VmHWM") - before


def in_new_process(function: Callable[..., T], *arguments: Any) -> T:
    """So that no library inherits another's thread pool or freed memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def alternating(
    jobs: Mapping[str, Callable[[], object]],
    repeats: int,
    warm_up: bool = True,
    clock: Callable[[], float] = perf_counter,
) -> dict[str, float]:
    """The median seconds of each job, run in turn."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats + warm_up):
        for name, job in jobs.items():
            started = clock()
            job()
            seconds[name].append(clock() - started)
    return {name: median(runs[warm_up:]) for name, runs in seconds.items()}


def show(title: str, rows: list[dict[str, Any]] | pd.DataFrame) -> None:
    print(f"\n{title}\n{pd.DataFrame(rows).to_string(index=False, float_format='{:.4g}'.format)}", flush=True)
