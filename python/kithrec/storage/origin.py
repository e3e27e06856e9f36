"""Keeps a model that was loaded and updated from being saved over someone else's update of the same file."""

import os
from dataclasses import dataclass

from kithrec._util.array_files import read_metadata
from kithrec._util.paths import PathLike, as_path, is_url, shown
from kithrec.errors import FileError


def _real(path: PathLike) -> str:
    return shown(path) if is_url(path) else os.path.realpath(as_path(path))


@dataclass
class Origin:
    """The file that a model was loaded from, as the model last read or wrote it."""

    path: str
    checksum: str
    is_updated: bool = False  # The model, since it was loaded.

    @classmethod
    def of(cls, path: PathLike, checksum: str) -> "Origin":
        return cls(_real(path), checksum)

    def is_at(self, path: PathLike) -> bool:
        return _real(path) == self.path

    def require_unchanged(self, path: PathLike) -> None:
        if not (self.is_updated and self.is_at(path)):
            return
        if (read_metadata(path) or {}).get("metadata_checksum", self.checksum) != self.checksum:
            raise FileError(
                f"{shown(path)} changed after this model was loaded from it, and saving would lose that change. "
                "Load it again and repeat the update, or save under another name."
            )
