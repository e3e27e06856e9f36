"""A folder for work in progress. One that a killed process left goes when the next is made in the same place."""

import os
import re
import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kithrec._util.file_locks import release, take_lock

_NAME = re.compile(r"\.kithrec-[a-z0-9_]{8}")
_ABANDONED_AFTER = 24 * 3600  # Seconds. Where there are no locks, only its age shows that nobody writes in a folder.


def _sweep(parent: Path) -> None:
    for name in filter(_NAME.fullmatch, os.listdir(parent)):  # noqa: PTH208  Far quicker in a large folder.
        with suppress(OSError):
            descriptor = os.open(parent / name, os.O_RDONLY) if os.name == "posix" else None
            try:
                if _is_abandoned(parent / name, descriptor):
                    shutil.rmtree(parent / name)
            finally:
                if descriptor is not None:
                    release(descriptor)


def _is_abandoned(folder: Path, descriptor: int | None) -> bool:
    if descriptor is not None:
        with suppress(OSError):
            return take_lock(descriptor, wait=False)
    return time.time() - folder.stat().st_mtime > _ABANDONED_AFTER


def _claimed(folder: Path) -> int | None:
    """Its lock. Raises FileNotFoundError if another's sweep took the folder between its making and its locking."""
    if os.name != "posix":
        return None
    descriptor = os.open(folder, os.O_RDONLY)
    with suppress(OSError):
        take_lock(descriptor, wait=True)
    if not folder.exists():
        release(descriptor)
        raise FileNotFoundError
    return descriptor


@contextmanager
def scratch_folder(parent: Path | None = None, mode: int = 0o700) -> Iterator[Path]:
    """In `parent`, or among the system's temporary files."""
    if parent is not None and sys.platform == "win32":
        mode = 0o777  # Inherits the parent's ACL. 0o700 sets a private one, which a file keeps when it is moved out.
    parent = parent or Path(tempfile.gettempdir())
    with suppress(OSError):
        _sweep(parent)
    while True:
        (folder := parent / f".kithrec-{secrets.token_hex(4)}").mkdir(mode)
        with suppress(FileNotFoundError):
            descriptor = _claimed(folder)
            break
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        if descriptor is not None:
            release(descriptor)
