"""What goes live under a served name: a model that has not collapsed, of which a copy is then kept for a rollback."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kithrec._util.array_files import read_metadata
from kithrec._util.file_locks import locked, release, take_lock
from kithrec._util.messages import option, warn
from kithrec._util.outputs import keep_access, named_failure, replacing
from kithrec._util.paths import PathLike, as_path, readable, shown, without_file_scheme
from kithrec._util.scratch import scratch_folder
from kithrec.errors import InputError, KithrecError
from kithrec.storage import model_slices
from kithrec.storage.collapse import LEAST_SHARE, Census, shortfalls
from kithrec.storage.kept import SUFFIX, kept_folder, kept_folders

MOST_KEPT = 3
ROLLED_BACK = "rolled-back.kith"


class CollapseError(InputError):
    """A model that has too little of the last good one."""

    def __init__(self, message: str, measures: frozenset[str] = frozenset()) -> None:
        super().__init__(message)
        self.measures = measures


def _require_no_collapse(old: Census, new: Census, subject: str, remedy: str) -> None:
    if found := shortfalls(old, new):
        raise CollapseError(
            f"{subject} is much smaller than the last good one, or of other data: it has {', '.join(found.values())}. "
            f"The limit is {LEAST_SHARE:.0%}. {remedy}",
            frozenset(found),
        )


def _mark(file: PathLike) -> str:
    """Return a text that differs between any two model files."""
    return hashlib.sha256(ascii((read_metadata(file) or {}).get("metadata_checksum")).encode()).hexdigest()[:16]


class Releases:
    """The models that went live under one name.

    A copy is NUMBER-MARK.kith. The mark is that of the file which was copied, and stays when an erasure rewrites it.
    """

    def __init__(self, path: PathLike) -> None:
        self._folder = kept_folder(path)
        self._path = self._folder.with_suffix("")

    @classmethod
    def of_file(cls, path: PathLike) -> list["Releases"]:
        """Return the releases of each name that has been served and now leads to this file."""
        named = (cls(folder.with_suffix("")) for folder in sorted(kept_folders(path)))
        return [one for one in named if one.copies() and os.path.realpath(one._path) == _real(path)]

    def copies(self) -> list[Path]:
        """Return the kept copies, oldest first."""
        with suppress(OSError):
            return sorted(self._folder.glob("[0-9]" * 8 + "-*.kith"))
        return []

    def last_good(self) -> Path | None:
        return max(self.copies(), default=None)

    def is_last_good(self, mark: str) -> bool:
        return (copy := self.last_good()) is not None and copy.stem.endswith(mark)

    def baseline(self) -> Census | None:
        """Return what the newest copy that can be read has."""
        for copy in reversed(self.copies()):
            with suppress(KithrecError, OSError):
                return Census.of_file(copy)
        return None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep others from the folder, so that none sees a new file without its copy."""
        with ExitStack() as stack:
            with suppress(OSError):
                stack.callback(release, descriptor := os.open(self._folder, os.O_RDONLY))
                take_lock(descriptor, wait=True)
            yield

    def vet(self, serving: Census | None) -> str:
        """Refuse the file if it has collapsed, or return its mark. With no kept copy, compare it with `serving`."""
        with self.locked():
            mark = _mark(readable(self._path))
            if not self.is_last_good(mark) and (old := self.baseline() or serving) is not None:
                name = shown(self._path)
                remedy = f"Run `kithrec rollback {name}`; or if that is meant, `kithrec accept {name}`."
                _require_no_collapse(old, Census.of_file(self._path), f"The model in {name}", remedy)
        return mark

    def record(self, mark: str) -> None:
        """Make the file the last good model, if it still has that mark. Raises an OSError if it cannot be kept."""
        with named_failure(self._folder, "Without a copy there, a restart or a rollback cannot return to this model."):
            self._folder.mkdir(exist_ok=True)
            with self.locked():
                self.keep(mark)
            self._link_from_real_file()

    def keep(self, mark: str) -> None:
        """Copy the file, unless it is the last good one already. The caller holds the lock."""
        if self.is_last_good(mark):
            return
        number = int(last.name[:8]) + 1 if (last := self.last_good()) else 1
        with scratch_folder(self._folder) as scratch:
            _copy(self._path, copy := scratch / "part")
            if _mark(copy) != mark or not _is_sound(copy):  # It was replaced meanwhile, and is vetted anew.
                return
            copy.replace(self._folder / f"{number:08}-{mark}.kith")
        for old in self.copies()[:-MOST_KEPT]:
            old.unlink()

    def _link_from_real_file(self) -> None:
        """Let a save or an erasure that names the real file find the copies of a link to it."""
        own = self._folder.resolve()
        if (other := kept_folder(_real(self._path))) != own:
            other.mkdir(exist_ok=True)
            name = hashlib.sha256(os.fsencode(target := os.path.relpath(own, other))).hexdigest()[:16]
            with suppress(FileExistsError):
                (other / f"{name}{SUFFIX}").symlink_to(target)

    def step_back(self) -> None:
        """Put the model before the present file in its place. The caller holds the lock."""
        copies = self.copies()
        is_live = _is_sound(self._path) and self.is_last_good(_mark(self._path))
        if not (earlier := copies[:-1] if is_live else copies):
            raise InputError(f"No model before the present one is kept in {shown(self._folder)}. Fit one again.")
        model_slices.check(wanted := earlier[-1])
        with named_failure(self._folder, "Make room, and check its permissions."):
            if not is_live and _is_sound(self._path):
                with scratch_folder(self._folder) as scratch:
                    _copy(self._path, scratch / "part")
                    (scratch / "part").replace(self._folder / ROLLED_BACK)
            with replacing(self._path) as scratch:
                shutil.copy2(wanted, scratch)
            if is_live:
                copies[-1].replace(self._folder / ROLLED_BACK)
            wanted.replace(wanted.with_name(f"{wanted.name[:8]}-{_mark(wanted)}.kith"))


def _real(path: PathLike) -> str:
    return os.path.realpath(as_path(without_file_scheme(path)))


def _is_sound(file: Path) -> bool:
    with suppress(KithrecError, OSError):
        model_slices.check(file)
        return True
    return False


def _copy(file: Path, copy: Path) -> None:
    """Copy the file to the disk, as private as it is. A hard link would not outlast a `cp` onto the file."""
    with file.open("rb") as source, copy.open("wb") as stream:
        shutil.copyfileobj(source, stream)
        stream.flush()
        os.fsync(stream.fileno())
        status = os.fstat(source.fileno())
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    keep_access(copy, status)


@contextmanager
def _all_locked(path: PathLike) -> Iterator[list[Releases]]:
    with ExitStack() as stack:
        for releases in (found := Releases.of_file(path)):
            stack.enter_context(releases.locked())
        yield found


@contextmanager
def going_live(path: PathLike, force: bool) -> Iterator[PathLike]:
    """Yield where to write a model for `path`. If that has been served, a collapse leaves the old file in place."""
    with _all_locked(path) as served:
        if not served:
            yield path
            return
        with replacing(path) as scratch:
            yield scratch
            remedy = f"Nothing was saved. Check the data; or if that is meant, add {option('force', True)}."
            for old in () if force else filter(None, (releases.baseline() for releases in served)):
                subject = f"{shown(path)} has been served, and the new model"
                _require_no_collapse(old, Census.of_file(scratch), subject, remedy)
        try:
            for releases in served:
                releases.keep(_mark(path))
        except OSError as error:
            unless = " A server refuses it if it has collapsed, until `kithrec accept`." if force else ""
            warn(f"{shown(path)} is saved, but no copy of it could be kept: {error.strerror}.{unless}")


def accept(path: PathLike) -> None:
    """Make the file the last good model, however small it is."""
    model_slices.check(readable(path))
    for releases in Releases.of_file(path) or [Releases(path)]:
        releases.record(_mark(path))


def roll_back(path: PathLike) -> None:
    """Put the last good model in place of a refused or damaged file, and otherwise the model before the file's."""
    with locked(path), _all_locked(path) as served:
        if not served:
            raise InputError(f"{shown(path)} has not been served, so no earlier model is kept. Check the path.")
        served[0].step_back()
        for releases in served[1:]:
            releases.keep(_mark(path))
