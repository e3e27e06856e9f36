"""The files that a path, a glob or a folder of parts stands for."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

from kithrec._util.database_addresses import is_database
from kithrec._util.messages import listed
from kithrec._util.paths import PathLike, as_path, folders_within, is_url, matches, readable, shown
from kithrec._util.remote import Place, Remote
from kithrec.data.readers.dialect import suffix_of
from kithrec.errors import FileError, InputError, MissingFileError

Partition: TypeAlias = dict[str, str | None]  # The columns that folders such as day=2024-03-01 give a file.

_NOT_DATA = "_", "."  # How Spark, Hive and Dask begin the names of markers, checksums and unfinished work.
_VERSION_LOGS = "_delta_log", ".hoodie", "version-hint.text"
_WILDCARD = re.compile(r"[*?\[]")


class DataFile(NamedTuple):
    """One file of a table."""

    place: Place
    source: str  # What messages call it.
    partition: Partition
    siblings: Sequence[Place] = ()  # All the table's files.
    query: str | None = None  # If it holds a query's rows: what a model may remember of that query.


def expanded(paths: PathLike | Sequence[PathLike]) -> list[DataFile]:
    """Return the files that `paths` stand for. A path that does not exist is tried as a glob."""
    given: Sequence[Any] = paths if isinstance(paths, list | tuple) else [paths]
    if any(isinstance(path, DataFile) for path in given):
        return [file for path in given for file in ([path] if isinstance(path, DataFile) else expanded(path))]
    if any(map(is_database, given)):
        raise InputError("A database is read only for events and features, and not on a cluster. Export it to Parquet.")
    found = [pair for path in given for pair in (_remote_parts(Remote.of(path)) if is_url(path) else _parts(path))]
    places = [place for place, _ in found]
    return [DataFile(place, shown(place), _partition(folders), places) for place, folders in found]


def _partition(folders: Sequence[str]) -> Partition:
    pairs = [[unquote(half) for half in folder.split("=", 1)] for folder in folders if "=" in folder[1:]]
    return {name: None if value in ("", "__HIVE_DEFAULT_PARTITION__") else value for name, value in pairs}


def _parts(path: PathLike) -> list[tuple[Place, Sequence[str]]]:
    """Return each file with its folders, from the one that the path names, or from a glob's first wildcard."""
    given = as_path(path)
    found = [Path(match) for match in matches(path)]
    found = [match for match in found if match == given or not _is_marker(match)] or found
    parts = [part for match in found for part in (_files_in(match) if os.path.isdir(match) else [match])]  # noqa: PTH112
    depth = len(given.parts) - 1 if found == [given] else _fixed_depth(given.parts)
    # A glob may match both a folder and the files in it.
    return [(readable(part), part.parts[depth:-1]) for part in dict.fromkeys(parts)]


def _fixed_depth(names: Sequence[str]) -> int:
    return next((depth for depth, name in enumerate(names) if _WILDCARD.search(name)), len(names) - 1)


def _remote_parts(place: Remote) -> list[tuple[Place, Sequence[str]]]:
    if (found := place.files()) == [place]:
        return [(place, ())]
    depth = _fixed_depth(place.path.rstrip("/").split("/"))
    parts: list[tuple[Place, Sequence[str]]] = []
    for part in found:
        names = part.path.split("/")[depth:]
        inner = names if _WILDCARD.search(place.path) else names[1:]
        if any(name in _VERSION_LOGS for name in inner):
            raise _versioned_table_error(place)
        if names[-1] and not any(name.startswith(_NOT_DATA) for name in inner):
            parts.append((part, names[:-1]))
    if not parts:
        raise MissingFileError(f"{shown(place)} does not exist, or has no data in it. Check the URL.")
    return parts


def _versioned_table_error(folder: PathLike) -> InputError:
    return InputError(
        f"{shown(folder)} is a table with a log of versions, and its files include deleted rows. "
        "Export it as plain Parquet."
    )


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
