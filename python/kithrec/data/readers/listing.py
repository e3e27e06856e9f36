"""The files that a path, a glob or a folder of parts stands for."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kithrec._util.messages import listed
from kithrec._util.paths import PathLike, as_path, folders_within, is_url, matches, readable, shown
from kithrec._util.remote import Place, Remote
from kithrec.data.readers.dialect import suffix_of
from kithrec.errors import FileError, InputError, MissingFileError

_NOT_DATA = "_", "."  # How Spark, Hive and Dask begin the names of markers, checksums and unfinished work.
_VERSION_LOGS = "_delta_log", ".hoodie", "version-hint.text"


def expanded(paths: PathLike | Sequence[PathLike]) -> list[Place]:
    """Return the files that `paths` stand for. A path that does not exist is tried as a glob."""
    given: Sequence[Any] = paths if isinstance(paths, list | tuple) else [paths]
    files: list[Place] = []
    for path in given:
        if is_url(path):
            files += _remote_parts(Remote.of(path))
            continue
        found = [Path(match) for match in matches(path)]
        found = [match for match in found if match == as_path(path) or not _is_marker(match)] or found
        parts = [part for match in found for part in (_files_in(match) if _is_folder(match) else [match])]
        files += map(readable, dict.fromkeys(parts))  # A glob may match both a folder and the files in it.
    return files


def _remote_parts(place: Remote) -> list[Remote]:
    if (found := place.files()) == [place]:
        return found
    fixed = re.split(r"[*?\[]", place.path)[0]
    depth = fixed.count("/") + (fixed == place.path and not fixed.endswith("/"))
    inner = [part.path.split("/")[depth:] for part in found]
    if any(name in _VERSION_LOGS for names in inner for name in names):
        raise _versioned_table_error(place)
    parts = [
        part for part, names in zip(found, inner, strict=True) if not any(name.startswith(_NOT_DATA) for name in names)
    ]
    if not (parts := [part for part in parts if not part.path.endswith("/")]):
        raise MissingFileError(f"{shown(place)} does not exist, or has no data in it. Check the URL.")
    return parts


def _versioned_table_error(folder: PathLike) -> InputError:
    return InputError(
        f"{shown(folder)} is a table with a log of versions, and its files include deleted rows. "
        "Export it as plain Parquet."
    )


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:
        return False  # `readable` names the cause.


def _is_marker(path: Path) -> bool:
    return path.name.startswith(_NOT_DATA) and not path.suffix


def _files_in(folder: Path) -> list[Path]:
    if any((folder / log).exists() for log in (*_VERSION_LOGS, "metadata/version-hint.text")):
        raise _versioned_table_error(folder)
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
