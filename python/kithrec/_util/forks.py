"""Whether OpenMP would hang in this process.

GNU's runtime keeps a pool of threads. A forked child has the pool's records and none of its threads, so it waits for
ever. The pool may be kithrec's, or that of another library such as PyTorch. LLVM's and Intel's runtimes rebuild theirs
in the child, but from whatever state the fork caught, so they are not trusted either.
"""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC.


def _may_have_pool() -> bool:
    with suppress(OSError):
        return re.search(rb"/lib[gi]?omp", Path("/proc/self/maps").read_bytes()) is not None
    return True


def _was_forked() -> bool:
    with suppress(OSError, ValueError, IndexError):
        return bool(int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC)
    return False


def _has_one_thread() -> bool:
    with suppress(OSError):
        return len(list(Path("/proc/self/task").iterdir())) == 1
    return False


class _Forks:
    def __init__(self) -> None:
        self.has_dead_pool = _was_forked() and _may_have_pool()  # A fork before kithrec was imported.
        self._child_is_safe = False

    def before(self) -> None:
        self._child_is_safe = not self.has_dead_pool and (_has_one_thread() or not _may_have_pool())

    def in_parent(self) -> None:
        self._child_is_safe = False  # A server that forks from C may run only the child's hook.

    def in_child(self) -> None:
        self.has_dead_pool = not self._child_is_safe
        self._child_is_safe = False


_forks = _Forks()
if sys.platform != "win32":
    os.register_at_fork(before=_forks.before, after_in_parent=_forks.in_parent, after_in_child=_forks.in_child)


def openmp_may_hang() -> bool:
    return _forks.has_dead_pool
