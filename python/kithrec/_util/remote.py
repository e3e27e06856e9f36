"""Files in object storage, through fsspec, and the few things that are done alike to those and to local ones."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, TypeAlias
from urllib.parse import parse_qsl, unquote

from kithrec._util.extras import require_extra
from kithrec._util.messages import printable
from kithrec._util.paths import PathLike, as_path, is_url, readable, shown
from kithrec._util.scratch import scratch_folder
from kithrec.errors import FileError, KithrecError, MissingExtraError, MissingFileError

_USER = re.compile(r"(?<=://)(?:([^/@]*?):(.*)|([^/]*))@", re.DOTALL)
_VERSIONS = "ETag", "etag", "generation", "md5Hash", "mtime", "LastModified", "last_modified", "created"
_held_copy: ContextVar["tuple[Remote, Path] | None"] = ContextVar("held_copy", default=None)


@dataclass(frozen=True)
class Remote(os.PathLike[str]):
    """A file or folder in object storage. Its path is its URL with no credentials, which only its file system holds."""

    system: Any = field(repr=False)
    path: str = field(repr=False)  # Within the file system.
    url: str
    secrets: tuple[str, ...] = field(repr=False)

    @classmethod
    def of(cls, address: PathLike) -> "Remote":
        if isinstance(address, Remote):
            return address
        require_extra("fsspec", "dask", "A URL")
        from fsspec.core import url_to_fs

        url = os.fspath(address)
        user = _USER.search(url)
        given = [
            *(filter(None, user.groups()) if user else ()),
            *(value for _, value in parse_qsl(url.partition("?")[2])),
        ]
        secrets = tuple(sorted({*given, *map(unquote, given)}, key=len, reverse=True))
        options: dict[str, Any] = (
            {"use_listings_cache": False} if url.lower().startswith(("s3", "gs", "gcs", "a")) else {}
        )
        if user and user[2] and url.lower().startswith(("s3:", "s3a:")):  # s3fs would take them for the bucket's name.
            options |= {"key": unquote(user[1]), "secret": unquote(user[2])}
            url = _USER.sub("", url, 1)
        place = cls(None, "", shown(address), secrets)
        try:
            with place.failures("use"):
                system, path = url_to_fs(url, **options)
        except ImportError as error:
            raise MissingExtraError(f"{place.url} needs a package of fsspec's: {error}.") from None
        return replace(place, system=system, path=path)

    def __fspath__(self) -> str:
        return self.url

    @property
    def name(self) -> str:
        return self.url.rstrip("/").rpartition("/")[2]

    @contextmanager
    def failures(self, verb: str) -> Iterator[None]:
        """Turn the errors of a store's library into kithrec's, without the secrets that they may repeat."""
        try:
            yield
        except (KithrecError, ImportError):
            raise
        except FileNotFoundError:
            raise MissingFileError(f"{self.url} does not exist. Check the URL.") from None
        except Exception as error:
            cause = str(error) or type(error).__name__
            for secret in self.secrets:
                cause = cause.replace(secret, "***")
            raise FileError(
                f"Cannot {verb} {self.url}: {printable(cause[:200]).rstrip('.')}. Check the URL and the credentials."
            ) from None

    def at(self, path: str) -> "Remote":
        """Return another path of the same file system."""
        return replace(self, path=path, url=shown(self.system.unstrip_protocol(path)))

    def version(self) -> tuple[int, str] | None:
        """Return the file's size, and a mark that changes with its contents. None if there is no such file."""
        with suppress(MissingFileError), self.failures("read"):
            self.system.invalidate_cache(self.path)
            found = self.system.info(self.path)
            if found["type"] == "file":
                return int(found["size"] or 0), str(next((found[key] for key in _VERSIONS if found.get(key)), ""))
        return None

    def files(self) -> list["Remote"]:
        """Return this file, or what it matches as a glob, or all that it holds as a folder."""
        if self.version() is not None:
            return [self]
        with self.failures("list"):
            found = self.system.glob(self.path) if re.search(r"[*?\[]", self.path) else [self.path]
            return [self.at(path) for path in sorted({path for match in found for path in self.system.find(match)})]

    def contents(self) -> list[str]:
        """The path of each file in this folder, at any depth, from the folder. A file gives one empty path."""
        with self.failures("list"):
            self.system.invalidate_cache(self.path)
            files = [path for path in self.system.find(self.path) if not path.endswith("/")]  # S3's mark of a folder.
        return [path.removeprefix(self.path.rstrip("/")).lstrip("/") for path in files]

    def move_to(self, target: "Remote") -> None:
        with target.failures("write"):
            try:
                self.system.cp_file(self.path, target.path)  # `mv` would take a name with [ or * for a glob.
            except NotImplementedError:
                self.system.mv(self.path, target.path)
        remove_file(self)


Place: TypeAlias = Path | Remote


def place_of(path: PathLike) -> Place:
    """Return the path as a Remote or an absolute Path, which means the same on a worker."""
    return Remote.of(path) if is_url(path) else as_path(path).absolute()


def beside(place: Place, suffix: str) -> Place:
    """Return the place with `suffix` after its name. A suffix that begins with a slash names something in it."""
    return place.at(place.path.rstrip("/") + suffix) if isinstance(place, Remote) else Path(f"{place}{suffix}")


def version_of(path: PathLike) -> tuple[int, str] | None:
    if is_url(path):
        return Remote.of(path).version()
    with suppress(OSError):
        status = as_path(path).stat()
        return status.st_size, str(status.st_mtime_ns)
    return None


@contextmanager
def opened(path: PathLike, mode: str = "rb") -> Iterator[IO[bytes]]:
    if not is_url(path):
        with (readable(path) if mode == "rb" else as_path(path)).open(mode) as stream:
            yield stream
        return
    place = Remote.of(path)
    with place.failures("read" if mode == "rb" else "write"), place.system.open(place.path, mode) as stream:
        yield stream


@contextmanager
def fetched(path: PathLike) -> Iterator[Path]:
    """Yield a local file to read: the path itself, or a copy of a URL under the same name, which inner calls share."""
    if not is_url(path):
        yield readable(path)
        return
    place = Remote.of(path)
    if (held := _held_copy.get()) is not None and held[0] == place:
        yield held[1]
        return
    with scratch_folder() as scratch:
        copy = scratch / (re.sub(r"[^\w.-]", "_", place.name[-100:]).strip(".") or "file")
        with place.failures("read"):
            place.system.get_file(place.path, str(copy))
        token = _held_copy.set((place, copy))
        try:
            yield copy
        finally:
            _held_copy.reset(token)


def make_folder(folder: Place) -> bool:
    """Makes a folder within one that exists, and never a bucket. If it returns False, a write there says any fault."""
    with suppress(OSError):
        if isinstance(folder, Path):
            folder.mkdir()
            return True
        if "/" in folder.path.rstrip("/"):
            with folder.failures("make"):
                folder.system.mkdir(folder.path, create_parents=False)
            return True
    return False


def remove_file(path: PathLike) -> None:
    """Removes the one file of that very name, if it can. fsspec's `rm` expands globs, and may delete a bucket."""
    with suppress(OSError):
        if is_url(path):
            with (place := Remote.of(path)).failures("remove"):
                place.system.rm_file(place.path)
        else:
            as_path(path).unlink()


def remove_empty_folder(folder: Place) -> None:
    """Removes a local folder if it is empty. Elsewhere `rmdir` may delete a bucket, or all that a folder holds."""
    if isinstance(folder, Path) or "file" in folder.system.protocol:
        with suppress(OSError):
            Path(folder.path if isinstance(folder, Remote) else folder).rmdir()


def remove_matching(folder: Place, names: re.Pattern[str]) -> None:
    """Removes a folder's files that have such names, and then the folder if that emptied it."""
    with suppress(OSError):
        found = folder.contents() if isinstance(folder, Remote) else [file.name for file in folder.iterdir()]
        for name in filter(names.fullmatch, found):
            remove_file(beside(folder, f"/{name}"))
    remove_empty_folder(folder)
