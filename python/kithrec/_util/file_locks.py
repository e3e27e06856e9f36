"""Locks on files and folders that end with their process, however it ends. Windows has none of this kind."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from kithrec._util.messages import note
from kithrec._util.paths import PathLike, as_path, shown, without_file_scheme

_held: ContextVar[frozenset[str]] = ContextVar("held", default=frozenset())


def take_lock(descriptor: int, wait: bool) -> bool:
    """Lock the file, or return False if another holds it. Raises OSError where there are no locks."""
    if sys.platform == "win32":
        raise OSError("no advisory locks")
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True


def release(descriptor: int) -> None:
    """Unlock and close the file. Closing alone would leave the lock to any child that was forked meanwhile."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)


def _locked_descriptor(place: str, name: str, quietly: bool, wait: bool) -> int | None:
    """Open and lock the file, if it can. A writer replaces it, so one who waited has the old one and tries again."""
    while os.path.isfile(place):  # noqa: PTH113  Path.is_file raises on a name that is too long.
        descriptor = None
        try:
            descriptor = os.open(place, os.O_RDWR)  # NFS locks a file only if it is open for writing.
            if not take_lock(descriptor, wait=False):
                if not wait:
                    raise BlockingIOError("Another process is writing it.")
                if not quietly:
                    note(f"Waiting for another process to finish with {name}.")
                take_lock(descriptor, wait=True)
            if os.path.samestat(os.fstat(descriptor), os.stat(place)):  # noqa: PTH116
                kept = descriptor
                descriptor = None
                return kept
        except BlockingIOError:
            raise
        except OSError as error:
            if error.errno in (errno.ESTALE, errno.ENOENT):  # The first is how NFS says that it was replaced.
                continue
            if descriptor is not None and error.errno is not None:
                note(f"Cannot lock {name} ({error.strerror}), so other writers of it do not wait for this one.")
            break
        finally:
            if descriptor is not None:
                release(descriptor)
    return None


@contextmanager
def locked(path: PathLike, quietly: bool = False, wait: bool = True) -> Iterator[None]:
    """Keeps other writers of an existing file waiting. A block may lock the same file again inside.

    Without `wait`, it raises BlockingIOError if another has the lock.
    """
    place = os.path.realpath(as_path(without_file_scheme(path)))
    descriptor = None if place in _held.get() else _locked_descriptor(place, shown(path), quietly, wait)
    token = _held.set(_held.get() | {place})
    try:
        yield
    finally:
        _held.reset(token)
        if descriptor is not None:
            release(descriptor)
