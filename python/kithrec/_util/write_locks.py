"""A lock for each model, so that changes from several threads take turns and none is lost."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from kithrec.errors import InputError


class _WriteLock:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.is_held = False


# Kept beside the models, so that a copy or a pickle has none.
_locks: WeakKeyDictionary[object, _WriteLock] = WeakKeyDictionary()

if sys.platform != "win32":
    os.register_at_fork(after_in_child=_locks.clear)  # The threads that held them are not in the child.


@contextmanager
def write_lock(model: object) -> Iterator[None]:
    entry = _locks.setdefault(model, _WriteLock())
    with entry.lock:
        if entry.is_held:
            raise InputError("A callback cannot fit or update its model: the next epoch would undo that. Use a copy.")
        try:
            entry.is_held = True
            yield
        finally:
            entry.is_held = False
