"""Checking an output before the work, and writing it whole or not at all."""

import os
import re
import secrets
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from kithrec._util.messages import printable
from kithrec._util.paths import PathLike, as_path, is_url, matches, shown, without_file_scheme
from kithrec._util.remote import Remote, beside, opened, remove_file, version_of
from kithrec._util.scratch import scratch_folder
from kithrec.errors import FileError, KithrecError, MissingFileError

_OPEN_STREAM = re.compile(r"/dev/(?:(stdout)|(stderr)|fd/(\d+))|/proc/self/fd/(\d+)")


def _descriptor(target: Path) -> int | None:
    """Return the descriptor behind a name such as /dev/stdout. Reopening it would empty an appended log."""
    found = _OPEN_STREAM.fullmatch(os.fspath(target))
    return None if found is None else 1 if found[1] else 2 if found[2] else int(found[3] or found[4])


def _status(target: Path) -> os.stat_result | None:
    try:
        return target.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None


def _is_stream(target: Path) -> bool:
    """Whether the target is a device or a pipe, which a rename would replace."""
    return _descriptor(target) is not None or (
        (found := _status(target)) is not None and not stat.S_ISREG(found.st_mode)
    )


@contextmanager
def named_failure(path: PathLike, remedy: str) -> Iterator[None]:
    try:
        yield
    except (KithrecError, BrokenPipeError):
        raise
    except OSError as error:
        cause = printable(error.strerror or str(error)).rstrip(".")
        raise FileError(f"Cannot write {shown(path)}: {cause}. {remedy}") from error


def require_writable(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse an output that cannot be written or is one of the `inputs`, before the work and not after it."""
    if is_url(path := without_file_scheme(path)):
        _require_writable_url(Remote.of(path), inputs)
        return
    with named_failure(path, "Choose another place."):
        _require_replaceable(path)
        if _is_stream(target := as_path(path)):
            return
        with scratch_folder(Path(os.path.realpath(target)).parent):  # Only trying shows that it can be done.
            pass
    for match in (match for given in filter(None, inputs) for match in matches(without_file_scheme(given))):
        if _is_same_file(target, match):
            raise FileError(f"Writing {shown(path)} would overwrite an input. Choose another name.")
        if os.path.isfile(target) and Path(os.path.realpath(match)) in Path(os.path.realpath(target)).parents:  # noqa: PTH113
            raise FileError(f"Writing {shown(path)} would overwrite a file of the input folder. Choose another place.")


def _require_writable_url(place: Remote, inputs: Iterable[PathLike | None]) -> None:
    for given in map(shown, filter(None, inputs)):
        is_within = any(fnmatchcase(place.url, pattern) for pattern in (given, f"{given.rstrip('/')}/*"))
        if given == place.url or (is_within and place.version() is not None):
            raise FileError(f"Writing {place.url} would overwrite an input. Choose another name.")
    with opened(trial := beside(place, f".trial-{secrets.token_hex(4)}"), "wb"):
        pass
    remove_file(trial)


def _is_same_file(target: Path, source: str) -> bool:
    try:
        return target.samefile(source)
    except (OSError, ValueError):
        return False  # Reading it names the cause.


def _require_replaceable(path: PathLike) -> None:
    target = as_path(path)
    if (found := _status(target)) is None:
        if not Path(os.path.realpath(target)).parent.is_dir():
            raise MissingFileError(f"Cannot write {shown(path)}: its folder does not exist. Create it first.")
    elif stat.S_ISDIR(found.st_mode):
        raise FileError(f"Cannot write {shown(path)}: it is a folder. Give the name of a file.")
    elif _descriptor(target) is None and not (found.st_mode & 0o222 and os.access(target, os.W_OK)):
        raise FileError(f"Cannot write {shown(path)}: it is read-only. Change its permissions, or choose another name.")


def require_distinct_outputs(paths: Iterable[PathLike | None], inputs: Sequence[PathLike | None]) -> None:
    """Check each of a command's outputs with `require_writable`, and refuse two that are one file."""
    taken = set()
    for path in filter(None, paths):
        require_writable(path, inputs)
        if (target := os.path.realpath(as_path(without_file_scheme(path)))) in taken and target != os.devnull:
            raise FileError(f"Two outputs are both {shown(path)}. Give each a file of its own.")
        taken.add(target)


def require_kind(path: PathLike | None, kind: str, suffixes: tuple[str, ...], fits: Callable[[bytes], object]) -> None:
    """Refuses to replace a file of another kind, as `-o day*.csv` would with the output's name forgotten.

    A file may be replaced if it is empty, if its name ends in one of `suffixes`, or if its first bytes fit.
    """
    if path is None or os.fspath(target := as_path(path)).lower().endswith(suffixes):
        return
    with named_failure(path, "Choose another place."):
        if version_of(path) is None if is_url(path) else _status(target) is None or _is_stream(target):
            return
        with opened(path) as stream:
            start = stream.read(256)
    if start and not fits(start):
        raise FileError(
            f"{shown(path)} exists and is not {kind}, so it was left alone. If the output's name was forgotten, "
            "add it; otherwise remove that file first."
        )


def is_model(start: bytes) -> bool:
    """Whether a file begins as safetensors does: with a length of eight bytes, and then JSON."""
    return start[5:9] == b"\0\0\0{"


def require_model_output(path: PathLike | None) -> None:
    require_kind(path, "a kithrec model", (".kith",), is_model)


def require_page_output(path: PathLike | None) -> None:
    require_kind(path, "a web page", (".html", ".htm"), re.compile(rb"\s*<(!doctype )?html", re.IGNORECASE).match)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a scratch path, whose contents become `path` only if the block ends well."""
    with replacing_all([path]) as (scratch,):
        yield scratch


@contextmanager
def replacing_all(paths: Sequence[PathLike]) -> Iterator[list[Path]]:
    """Yield a scratch path for each of `paths`. When the block ends, all of those files change, or none."""
    remedy = "Make room, or choose another place."
    with ExitStack() as stack:
        parts: list[_Output] = []
        for path in map(without_file_scheme, paths):
            with named_failure(path, remedy):
                parts.append(_RemoteOutput(path, stack) if is_url(path) else _Output(path, stack))
        with named_failure(" or ".join(map(shown, paths)), remedy):
            yield [part.scratch for part in parts]
            for part in parts:
                part.finish()
        with ExitStack() as undoing:
            for part in sorted(parts, key=lambda part: part.is_stream):  # What went into a stream cannot be undone.
                with named_failure(part.path, remedy):
                    if len(parts) > 1 and not part.is_stream:
                        undoing.callback(part.keep_old())
                    part.put_in_place()
            undoing.pop_all()


def keep_access(path: Path, old: os.stat_result) -> None:
    """Gives `path` the mode of `old`, and its group and owner where the system allows."""
    if sys.platform != "win32":
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):  # Anyone may keep a group that they are in.
            with suppress(OSError):
                os.chown(path, owner, group)
    path.chmod(stat.S_IMODE(old.st_mode))


class _Output:
    def __init__(self, path: PathLike, stack: ExitStack) -> None:
        _require_replaceable(path)
        self.path = path
        self.is_stream = _is_stream(target := as_path(path))
        self._target = target if self.is_stream else Path(os.path.realpath(target))
        parent = None if self.is_stream else self._target.parent
        self.scratch = stack.enter_context(scratch_folder(parent)) / "part"
        self.scratch.touch()
        self._as_made = self.scratch.stat()  # By the umask. Some writers make the file anew, and private.

    def finish(self) -> None:
        if self.is_stream:
            return
        with self.scratch.open("r+b") as written:
            os.fsync(written.fileno())
        keep_access(self.scratch, _status(self._target) or self._as_made)

    def keep_old(self) -> Callable[[], object]:
        """Return a function that puts the target back as it is now."""
        if _status(self._target) is None:
            return lambda: self._target.unlink(missing_ok=True)
        old = self.scratch.with_name("old")
        try:
            old.hardlink_to(self._target)
        except OSError:
            shutil.copy2(self._target, old)
        return lambda: old.replace(self._target)

    def put_in_place(self) -> None:
        if not self.is_stream:
            self.scratch.replace(self._target)
            return
        descriptor = _descriptor(self._target)
        sys.stdout.flush()
        with (
            self.scratch.open("rb") as written,
            self._target.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb") as stream,
        ):
            shutil.copyfileobj(written, stream)


class _RemoteOutput(_Output):
    """An output in object storage. It appears whole when its upload ends, and like a stream cannot be undone."""

    def __init__(self, path: PathLike, stack: ExitStack) -> None:
        self.path = self._place = Remote.of(path)
        self.is_stream = True
        self.scratch = stack.enter_context(scratch_folder()) / "part"
        self.scratch.touch()

    def put_in_place(self) -> None:
        with self._place.failures("write"):
            self._place.system.put_file(str(self.scratch), self._place.path)
