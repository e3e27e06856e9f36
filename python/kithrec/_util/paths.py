"""Finding and opening a user's files with clear errors."""

import glob
import os
import re
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from kithrec._util.messages import printable
from kithrec.errors import FileError, InputTypeError, MissingFileError

PathLike: TypeAlias = str | os.PathLike[str]

_NOT_UTF8 = re.compile("[\ud800-\udfff]")  # How Python holds the bytes of a name that do not decode.
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+]+://")
_CREDENTIALS = re.compile(r"(?<=://)(?:[^/@]*:.*|[^/]*)@|\?[^/]*=.*", re.DOTALL)


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"Expected the path of a file, not a {type(path).__name__}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path.expanduser fails on a name such as "~$plays.csv".


def is_paths(given: object) -> bool:
    """Whether `given` names files, where a table could have been given instead."""
    return isinstance(given, str | os.PathLike | list | tuple)


def is_url(path: object) -> bool:
    return isinstance(path, str | os.PathLike) and _URL.match(os.fsdecode(path)) is not None


def without_file_scheme(path: PathLike) -> PathLike:
    """The plain path that a file:// URL names. Any other comes back as it is."""
    return re.sub("^(file|local)://", "", path) if isinstance(path, str) else path


def shown(path: PathLike) -> str:
    """Return the path for a message. A URL loses its credentials, which may be before its host or in its query."""
    text = os.fspath(path)
    return printable(_CREDENTIALS.sub("", text) if is_url(text) else text)


def matches(path: PathLike) -> list[str]:
    """Return the path itself if it exists, and otherwise what it matches as a glob, if anything."""
    text = os.fspath(as_path(path))
    return [text] if os.path.lexists(text) else globbed(text) or [text]


def folders_within(top: Path, hidden: tuple[str, ...] = (".",)) -> Iterator[tuple[Path, list[str]]]:
    """Yield `top` and each folder below it, with its files' names. Links are followed, but to no folder twice."""
    visited = set()
    linked = [top]
    while linked:  # Links wait until last, so that a folder is found under its own name if it has one.
        for folder, inner, names in os.walk(linked.pop(0), onerror=_refuse_folder):
            if (place := os.path.realpath(folder)) in visited:
                inner.clear()
                continue
            visited.add(place)
            inner[:] = sorted(name for name in inner if not name.startswith(hidden))
            linked += [path for path in map(Path(folder).joinpath, inner) if path.is_symlink()]
            yield Path(folder), names


def _refuse_folder(error: OSError) -> None:
    raise FileError(f"Cannot read {shown(error.filename)}: {error.strerror}. Check the path and its permissions.")


def globbed(pattern: str) -> list[str]:
    """Return what a glob matches, each once. In glob.glob, ** follows a loop of links round and round."""
    parts = Path(pattern).parts
    if "**" not in parts:
        return sorted(glob.glob(pattern))  # noqa: PTH207
    before = parts[: parts.index("**")]
    after = parts[parts.index("**") + 1 :] or ("*",)
    tops = [Path(top) for top in globbed(str(Path(*before))) if os.path.isdir(top)]  # noqa: PTH112
    folders = [glob.escape(str(folder)) for top in tops for folder, _ in folders_within(top)]
    return sorted({match for folder in folders for match in globbed(str(Path(folder, *after)))})


def utf8_name(path: Path, scratch: Path) -> str:
    """Return the absolute path, or a link to it in `scratch`: DuckDB and safetensors open only UTF-8 names."""
    if not _NOT_UTF8.search(name := os.fspath(path.absolute())):
        return name
    (link := Path(tempfile.mkdtemp(dir=scratch), "link")).symlink_to(name)
    return os.fspath(link)


@contextmanager
def utf8_named(path: Path) -> Iterator[str]:
    """Yield a UTF-8 name for the path, with a scratch folder of its own if it needs one."""
    if not _NOT_UTF8.search(name := os.fspath(path.absolute())):
        yield name
        return
    with tempfile.TemporaryDirectory(prefix="kithrec-") as scratch:
        yield utf8_name(path, Path(scratch))


def readable(path: PathLike) -> Path:
    """Return the path if it is a regular file that can be opened, and otherwise refuse it by cause."""
    if is_url(path):
        raise FileError(f"{shown(path)} is a URL, and this must be a file. Copy it here first.")
    file = as_path(path)
    try:
        if stat.S_ISREG(file.stat().st_mode):
            file.open("rb").close()
            return file
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise MissingFileError(f"{shown(path)} does not exist. Check the path.") from None
    except OSError as error:
        raise FileError(f"Cannot read {shown(path)}: {error.strerror}. Check the path and its permissions.") from None
    kind = "a folder. Name a file in it" if file.is_dir() else "a pipe or a device. Save its contents to a file first"
    raise FileError(f"{shown(path)} is {kind}.")
