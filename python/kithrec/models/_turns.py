"""Changes to one model take turns, so that none is lost: threads by a lock, and processes by the model's file."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from .._errors import FileError, InputError
from .._paths import PathLike, as_path, shown
from ._sealed import description


class _Turn:
    def __init__(self) -> None:
        self.lock, self.is_taken = threading.RLock(), False


# Kept beside the models, so that a copy or a pickle has none.
_turns: WeakKeyDictionary[object, _Turn] = WeakKeyDictionary()

if sys.platform != "win32":
    os.register_at_fork(after_in_child=_turns.clear)  # The threads that held them are not in the child.


@contextmanager
def changing(model: object) -> Iterator[None]:
    turn = _turns.setdefault(model, _Turn())
    with turn.lock:
        if turn.is_taken:
            raise InputError("A callback cannot fit or update its model: the next epoch would undo that. Use a copy.")
        try:
            turn.is_taken = True
            yield
        finally:
            turn.is_taken = False


@dataclass
class Origin:
    """The file that a model was loaded from, as the model last read or wrote it."""

    path: str
    seal: str
    is_updated: bool = False  # The model, since it was loaded.

    @classmethod
    def of(cls, path: PathLike, seal: str) -> "Origin":
        return cls(os.path.realpath(as_path(path)), seal)

    def is_at(self, path: PathLike) -> bool:
        return os.path.realpath(as_path(path)) == self.path

    def require_unchanged(self, path: PathLike) -> None:
        if not (self.is_updated and self.is_at(path)):
            return
        if (description(path) or {}).get("metadata_checksum", self.seal) != self.seal:
            raise FileError(
                f"{shown(path)} changed after this model was loaded from it, and saving would lose that change. "
                "Load it again and repeat the update, or save under another name."
            )
