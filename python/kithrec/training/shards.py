"""Factors that a cluster's workers wrote, in a file for each block of rows."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats
from kithrec._util.outputs import named_failure
from kithrec._util.paths import PathLike, shown
from kithrec._util.remote import Place, beside, opened, place_of, remove_file, remove_matching
from kithrec.errors import FileError

SHARD_KEY = "shard_key"

_FILE_NAME = re.compile(r"[0-9a-f]{1,12}-(users|items)-\d+\.npy|mark-[0-9a-f]{8}")  # A shard, or a cluster's trial.


def shards_folder(checkpoint: PathLike) -> Place:
    return beside(place_of(checkpoint), ".shards")


def remove_shards(folder: Place) -> None:
    """Remove every set of shards in a folder, and nothing else of it."""
    remove_matching(folder, _FILE_NAME)


class Shards(NamedTuple):
    folder: Place
    key: int  # Of this set among those in the folder.
    bounds: Mapping[str, Array]  # For "users" and for "items": where each block begins, and the last one ends.

    @classmethod
    def of(cls, folder: Place, arrays: Mapping[str, Array]) -> "Shards":
        return cls(folder, int(arrays[SHARD_KEY][0]), {side: arrays[f"{side}_bounds"] for side in ("users", "items")})

    def arrays(self) -> dict[str, Array]:
        """Return the arrays by which a checkpoint names these shards."""
        return {SHARD_KEY: np.array([self.key])} | {f"{side}_bounds": bounds for side, bounds in self.bounds.items()}

    def _file(self, side: str, block: int) -> Place:
        return beside(self.folder, f"/{self.key:x}-{side}-{block}.npy")

    def write(self, side: str, block: int, factors: Floats) -> None:
        with (
            named_failure(file := self._file(side, block), "Make room, or choose another checkpoint."),
            opened(file, "wb") as stream,
        ):
            np.save(stream, factors)

    def rows(self, side: str, start: int = 0, stop: int | None = None) -> Floats:
        """Read those rows of one side from whichever blocks have them, since another cluster has other blocks."""
        bounds = self.bounds[side].tolist()
        stop = bounds[-1] if stop is None else stop
        spans = [(b, begin, end) for b, (begin, end) in enumerate(pairwise(bounds)) if begin < stop and end > start]
        parts = [self._read(side, b)[max(start - begin, 0) : stop - begin] for b, begin, _ in spans]
        return parts[0] if len(parts) == 1 else np.concatenate(parts) if parts else self._read(side, 0)[:0]

    def _read(self, side: str, block: int) -> Floats:
        try:
            with opened(self._file(side, block)) as stream:
                factors: Floats = np.load(stream)
        except (OSError, ValueError, EOFError):
            raise FileError(
                f"{shown(self.folder)} lacks part of a checkpoint. Remove that, and start afresh."
            ) from None
        return factors

    def remove(self) -> None:
        for side, bounds in self.bounds.items():
            for block in range(len(bounds) - 1):
                remove_file(self._file(side, block))
