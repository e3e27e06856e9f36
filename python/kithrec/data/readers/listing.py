"""The files that a path, a glob or a folder of parts stands for."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kithrec._util.messages import listed
from kithrec._util.paths import PathLike, as_path, folders_within, matches, readable, shown
from kithrec.data.readers.dialect import suffix_of
from kithrec.errors import FileError, InputError

_NOT_DATA = "_", "."  # How Spark, Hive and Dask begin the names of markers, checksums and unfinished work.


def expanded(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    """A path that does not exist is tried as a glob."""
    given: Sequence[Any] = paths if isinstance(paths, list | tuple) else [paths]
    files: list[Path] = []
    for path in given:
        found = [Path(match) for match in matches(path)]
        found = [match for match in found if match == as_path(path) or not _is_marker(match)] or found
        parts = [part for match in found for part in (_parts_of(match) if _is_folder(match) else [match])]
        files += map(readable, dict.fromkeys(parts))  # A glob may match both a folder and the files in it.
    return files


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:
        return False  # `readable` names the cause.


def _is_marker(path: Path) -> bool:
    return path.name.startswith(_NOT_DATA) and not path.suffix


def _parts_of(folder: Path) -> list[Path]:
    if any((folder / log).exists() for log in ("_delta_log", ".hoodie", "metadata/version-hint.text")):
        raise InputError(
            f"{shown(folder)} is a table with a log of versions, and its files include deleted rows. "
            "Export it as plain Parquet."
        )
    within = [file for inner, names in folders_within(folder, _NOT_DATA) for file in map(inner.joinpath, names)]
    parts = sorted(part for part in within if not part.name.startswith(_NOT_DATA) and readable(part).stat().st_size)
    if not parts:
        raise FileError(f"{shown(folder)} is a folder with no data in it. Name a file, or a folder of parts.")
    if len(suffixes := {suffix_of(part) or "no suffix" for part in parts}) > 1:
        raise FileError(
            f"{shown(folder)} is a folder of several kinds of file ({listed(sorted(suffixes))}). "
            "Name a file in it, or its parts with a glob."
        )
    return parts
