"""The snapshots of one model file, in a folder that its workers share. The first to need one makes it."""

import hashlib
import json
import os
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kithrec._native import INSTRUCTION_SET
from kithrec._util.file_locks import release, take_lock
from kithrec._util.messages import on_command_line, printable
from kithrec._util.paths import shown
from kithrec._util.scratch import this_host
from kithrec.errors import FileError, InputError
from kithrec.server import preparation, snapshot_file
from kithrec.server.served import Served
from kithrec.server.settings import Settings


class NoRoomError(FileError):
    """The model is sound, and its snapshot cannot be written."""


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


class Snapshots:
    def __init__(self, settings: Settings) -> None:
        self._arguments = [settings.model_file, settings.names_file, settings.names_options]
        self._files = [Path(file) for file in (settings.model_file, settings.names_file) if file is not None]
        self._is_command = on_command_line.get()
        user = os.getuid() if sys.platform != "win32" else 0
        self._name = f"kithrec-serve-{_digest(this_host(), user, settings.model_file)}"
        # The workers of one server are one group of processes, and run one build.
        group = os.getpgrp() if sys.platform != "win32" else os.getppid()
        self._run = f"{group}-{_digest(Path(__file__).stat().st_ctime_ns, INSTRUCTION_SET, self._arguments)}"

    def signature(self) -> str:
        """It changes whenever a file is replaced or written to."""
        found = []
        for file in self._files:
            with suppress(OSError):
                status = file.stat()
                found.append((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        return _digest(found)

    def load(self, signature: str) -> Served:
        """Raises a KithrecError for a file that cannot be served, or that no longer has that signature."""
        with self._locked_folder() as folder:
            if not (path := folder / f"{self._run}-{signature}").exists():
                self._make(path, signature)
                _remove(file for file in folder.iterdir() if file != path and not self._is_anothers(file))
            return snapshot_file.read(path)

    def last_good(self) -> Served | None:
        """For a worker that starts while the model file is damaged."""
        with self._locked_folder() as folder:
            return next(map(snapshot_file.read, folder.glob(f"{self._run}-*")), None)

    def load_privately(self) -> Served:
        """Where there is no room for a snapshot."""
        return preparation.prepared(*self._arguments)  # type: ignore[arg-type]

    def remove(self) -> None:
        """A worker that has one mapped keeps it. Another server of the same file may still need its own."""
        with suppress(OSError), self._locked_folder() as folder:
            _remove([*folder.glob(f"{self._run}-*"), *folder.glob("partial-*")])
            folder.rmdir()

    def _is_anothers(self, file: Path) -> bool:
        """Whether it is the snapshot of another server that still runs, and falls back on it."""
        group = file.name.partition("-")[0]
        if sys.platform == "win32" or not group.isdecimal() or int(group) == os.getpgrp():
            return False
        with suppress(OSError):
            os.killpg(int(group), 0)  # Sends nothing.
            return True
        return False

    def _make(self, path: Path, signature: str) -> None:
        partial = path.with_name(f"partial-{os.getpid()}")
        command = [sys.executable, "-P", "-m", preparation.__name__]
        try:
            done = subprocess.run(
                [*command, json.dumps([str(partial), self._is_command, self._arguments])],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                check=False,
            )
            if done.returncode in (preparation.BAD_INPUT, preparation.NO_ROOM) and done.stdout:
                kind = NoRoomError if done.returncode == preparation.NO_ROOM else InputError
                raise kind(json.loads(done.stdout.splitlines()[-1]))
            if self.signature() != signature:
                raise InputError(f"{shown(self._files[0])} changed while it was read. Replace it by a rename.")
            if done.returncode:
                cause = printable("".join(done.stderr.decode(errors="replace").splitlines()[-1:]))
                raise InputError(f"Loading {shown(self._files[0])} failed, with status {done.returncode}. {cause}")
            partial.replace(path)
        finally:
            _remove([partial])

    @contextmanager
    def _locked_folder(self) -> Iterator[Path]:
        """A server that ends removes the folder, perhaps while this one waits for it."""
        while True:
            with ExitStack() as stack:
                try:
                    folder = stack.enter_context(self._locked_once())
                except FileNotFoundError:
                    continue
                yield folder
                return

    @contextmanager
    def _locked_once(self) -> Iterator[Path]:
        try:
            (folder := Path(tempfile.gettempdir(), self._name)).mkdir(0o700, exist_ok=True)
        except OSError as error:
            raise NoRoomError(f"Cannot make a folder among the temporary files: {error.strerror}.") from None
        status = folder.lstat()
        if sys.platform == "win32":
            yield folder
            return
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise NoRoomError(f"{folder} is not this user's alone. Remove it, or set TMPDIR.")
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            with suppress(OSError):
                take_lock(descriptor, wait=True)
            if not os.path.samestat(os.fstat(descriptor), folder.lstat()):
                raise FileNotFoundError
            yield folder
        finally:
            release(descriptor)


def _remove(files: Iterable[Path]) -> None:
    for file in list(files):
        with suppress(OSError):
            file.unlink()
