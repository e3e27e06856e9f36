"""Opening a user's files with clear errors, and writing them whole or not at all."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from ._errors import FileError, InputTypeError, MissingFileError
from ._messages import printable

PathLike: TypeAlias = str | os.PathLike[str]


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"Expected the path of a file, not a {type(path).__name__}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path.expanduser fails on a name such as "~$plays.csv".


def shown(path: PathLike) -> str:
    return printable(os.fspath(path))


def matches(path: PathLike) -> list[str]:
    """The path itself if it exists, and otherwise what it matches as a glob, if anything."""
    text = os.fspath(as_path(path))
    return [text] if os.path.lexists(text) else sorted(glob.glob(text, recursive=True)) or [text]  # noqa: PTH207


def readable(path: PathLike) -> Path:
    """The path of a regular file that can be opened."""
    file = as_path(path)
    try:
        if not file.exists():
            raise FileNotFoundError
        if file.is_file():
            file.open("rb").close()
            return file
    except FileNotFoundError:
        raise MissingFileError(f"{shown(path)} does not exist. Check the path.") from None
    except OSError as error:
        raise FileError(f"Cannot read {shown(path)}: {error.strerror}. Check the path and its permissions.") from None
    kind = "a folder. Name a file in it" if file.is_dir() else "a pipe or a device. Save its contents to a file first"
    raise FileError(f"{shown(path)} is {kind}.")


def require_writable(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Finds a wrong output path before the work, not after it."""
    target = as_path(path)
    if os.path.isdir(target):  # noqa: PTH112  Path.is_dir raises on a name that is too long.
        raise FileError(f"Cannot write {shown(path)}: it is a folder. Give the name of a file.")
    if not os.path.isdir(target.parent):  # noqa: PTH112
        raise MissingFileError(f"Cannot write {shown(path)}: its folder does not exist. Create it first.")
    for given in filter(None, inputs):
        for match in matches(given):
            with suppress(FileNotFoundError):
                if target.is_file() and target.samefile(match):
                    raise FileError(f"Writing {shown(path)} would overwrite an input. Choose another name.")


def require_distinct_outputs(paths: Iterable[PathLike | None], inputs: Sequence[PathLike | None]) -> None:
    """As require_writable, for each output of a command."""
    taken = set()
    for path in filter(None, paths):
        require_writable(path, inputs)
        if (target := as_path(path).resolve()) in taken:
            raise FileError(f"Two outputs are both {shown(path)}. Give each a file of its own.")
        taken.add(target)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a scratch path, whose contents become `path` only if the block ends well."""
    require_writable(path)
    target = as_path(path)
    try:
        is_stream = target.exists() and not target.is_file()  # A rename would replace the device or pipe itself.
        target = target if is_stream else target.resolve()
        with tempfile.TemporaryDirectory(prefix=".kithrec-", dir=None if is_stream else target.parent) as folder:
            scratch = Path(folder, "part")
            scratch.touch()
            mode = (target if target.is_file() else scratch).stat().st_mode  # The old file's, or the umask's.
            yield scratch
            with scratch.open("r+b") as written:
                if is_stream:
                    with target.open("wb") as stream:
                        shutil.copyfileobj(written, stream)
                    return
                os.fsync(written.fileno())
            scratch.chmod(mode)
            scratch.replace(target)
    except (FileError, BrokenPipeError):
        raise
    except OSError as error:
        cause = printable(error.strerror or str(error)).rstrip(".")
        raise FileError(f"Cannot write {shown(path)}: {cause}. Make room, or choose another place.") from error
