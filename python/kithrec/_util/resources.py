"""How many threads and how much memory this process may use."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from kithrec.errors import TooLargeError

MOST_THREADS = 1024

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
_BINDING = "OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"
_in_use: ContextVar[int | None] = ContextVar("threads", default=None)


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Set the number of threads, within the block, for the operations on arrays that take none."""
    token = _in_use.set(count)
    try:
        yield
    finally:
        _in_use.reset(token)


def thread_count(asked: int | None = None) -> int:
    """Return `asked`, else that of `using_threads`, else OMP_NUM_THREADS, else the cores that the process may use."""
    if asked is None and (asked := _in_use.get()) is None:
        outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        asked = int(outermost) if outermost.isdecimal() and int(outermost) > 0 else _usable_cores()
    return min(asked, MOST_THREADS)


@cache
def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if any(map(os.environ.get, _BINDING)):  # OpenMP then pins the main thread, whose mask shows one place.
        from kithrec._native import kernels

        cores = max(cores, kernels.bound_cores())
    quotas = _cgroup_numbers("", "cpu.max") + _cgroup_numbers("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([cores] + [max(1, quota // period) for quota, period in quotas if quota > 0])


def _cgroup_numbers(controller: str, *files: str) -> list[list[int]]:
    """The numbers in `files`, for this process's cgroup and each one above it. Version 2 has the controller ""."""
    found = []
    with suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                innermost = Path(path.lstrip("/"))
                for group in (innermost, *innermost.parents):
                    with suppress(OSError, ValueError):  # No such group in this namespace, or no limit ("max").
                        texts = [(_CGROUP_ROOT / controller / group / name).read_text() for name in files]
                        found.append([int(word) for word in " ".join(texts).split()])
    return found


def memory_limit() -> int | None:
    """The bytes that this process could get at best, where the system tells."""
    if sys.platform == "win32":
        return None
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    limits += [row[0] for row in _cgroup_numbers("", "memory.max") + _cgroup_numbers("memory", "memory.limit_in_bytes")]
    return min(limit for limit in limits if limit > 0)


def release_freed_memory() -> None:
    """Give freed arrays back to the system. glibc keeps those of up to 32 MB, which would count in a later peak."""
    if (arrow := sys.modules.get("pyarrow")) is not None:  # It has a pool of its own, which pandas' texts go through.
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def require_memory(needed: int, job: str, remedy: str) -> None:
    """Refuses at once a job that cannot fit, where the system would kill the process late and without a word."""
    if needed > 2**26 and (limit := memory_limit()) is not None and needed > limit:
        raise TooLargeError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, and {limit / 1e9:,.1f} GB is all there is. {remedy}"
        )
