"""A folder for work in progress. One that a killed process left goes when the next is made in the same place.

Its owner holds the lock of a file in it, since NFS shares the locks of files, and keeps those of folders on one host.
Some mounts share neither. So its name tells its host, and on any other a free lock alone does not show it abandoned.
"""

import hashlib
import os
import re
import secrets
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kithrec._util.file_locks import release, take_lock

_NAME = re.compile(r"\.kithrec-([0-9a-f]{8})-[0-9a-f]{8}")
_LOCK = ".lock"
_ABANDONED_AFTER = 7 * 24 * 3600  # Seconds without a change, where a lock does not tell.


def this_host() -> str:
    """A short digest of this machine's name."""
    return hashlib.sha256(os.fsencode(socket.gethostname())).hexdigest()[:8]


def _open_lock(folder: Path) -> int:
    return os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o600)


def sweep(parent: Path) -> None:
    """Remove the folders in `parent` that killed processes left."""
    for found in filter(None, map(_NAME.fullmatch, os.listdir(parent))):  # noqa: PTH208  Far quicker in a large folder.
        with suppress(OSError):
            folder = parent / found[0]
            is_old = time.time() - folder.lstat().st_mtime > _ABANDONED_AFTER
            if (is_old or found[1] == this_host()) and not folder.is_symlink():
                _remove_if_abandoned(folder, is_old)


def _remove_if_abandoned(folder: Path, is_old: bool) -> None:
    descriptor = _open_lock(folder)
    try:
        is_abandoned = take_lock(descriptor, wait=False)
    except OSError:
        is_abandoned = is_old
    if is_abandoned:
        shutil.rmtree(folder, ignore_errors=True)
    release(descriptor)
    # An open file keeps its folder on NFS, and itself too on Windows. A young folder may have been claimed meanwhile.
    if is_abandoned and is_old:
        shutil.rmtree(folder)
    elif is_abandoned:
        folder.rmdir()


def _lock_new_folder(folder: Path) -> int:
    """Lock a new folder, and return the descriptor. Raises FileNotFoundError if another's sweep came first."""
    descriptor = _open_lock(folder)
    with suppress(OSError):
        take_lock(descriptor, wait=True)
    with suppress(OSError):
        if os.path.samestat(os.fstat(descriptor), (folder / _LOCK).stat()):
            return descriptor
    release(descriptor)
    raise FileNotFoundError


@contextmanager
def scratch_folder(parent: Path | None = None, mode: int = 0o700) -> Iterator[Path]:
    """Yield a new folder in `parent`, or among the system's temporary files, and remove it afterwards."""
    if parent is not None and sys.platform == "win32":
        mode = 0o777  # Inherits the parent's ACL. 0o700 sets a private one, which a file keeps when it is moved out.
    parent = parent or Path(tempfile.gettempdir())
    with suppress(OSError):
        sweep(parent)
    while True:
        (folder := parent / f".kithrec-{this_host()}-{secrets.token_hex(4)}").mkdir(mode)
        try:
            descriptor = _lock_new_folder(folder)
            break
        except OSError as error:
            with suppress(OSError):
                folder.rmdir()
            if not isinstance(error, FileNotFoundError):
                raise
    try:
        yield folder
    finally:
        release(descriptor)
        shutil.rmtree(folder, ignore_errors=True)
