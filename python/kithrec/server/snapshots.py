"""The snapshots of one model file, in a folder that its workers share. The first to need one makes it.

A snapshot is the loaded model with its indexes built. Those are larger than its vectors and are not in the model file,
so workers that each mapped that file would share little.
"""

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
from typing import cast

from kithrec._native import INSTRUCTION_SET
from kithrec._util.file_locks import release, take_lock
from kithrec._util.messages import on_command_line, printable
from kithrec._util.paths import PathLike, shown
from kithrec._util.scratch import this_host
from kithrec.errors import FileError, InputError
from kithrec.server import preparation, shared_memory
from kithrec.server.served import ServedModel
from kithrec.server.settings import Settings
from kithrec.storage.erasures import SNAPSHOT_FOLDER


class NoRoomError(FileError):
    """The model is sound, and its snapshot cannot be written."""


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def signature_of(files: Iterable[PathLike]) -> str:
    """Return a text that changes whenever one of the files is replaced or written to."""
    found = []
    for file in files:
        with suppress(OSError):
            status = Path(file).stat()
            found.append((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return _digest(found)


class Snapshots:
    def __init__(self, settings: Settings, main: "Snapshots | None" = None) -> None:
        """`main` has those of the server's own model, where this is a variant's."""
        self._arguments = [settings.model_file, settings.names_file, settings.names_options]
        self._files = [Path(file) for file in (settings.model_file, settings.names_file) if file is not None]
        self._is_command = on_command_line.get()
        user = os.getuid() if sys.platform != "win32" else 0
        start = SNAPSHOT_FOLDER if main is None else f"{main._name}-"
        self._name: str = f"{start}{_digest(this_host(), user, settings.model_file)}"
        # The workers of one server are one group of processes, and run one build.
        group = os.getpgrp() if sys.platform != "win32" else os.getppid()
        self._run = f"{group}-{_digest(Path(__file__).stat().st_ctime_ns, INSTRUCTION_SET, self._arguments)}"
        self._slots = f"{self._run}.slots-{_digest(settings.slots_file)}"

    @property
    def folder(self) -> Path:
        return Path(tempfile.gettempdir(), self._name)

    def signature(self) -> str:
        """Return a text that changes whenever the model file or the file of names is replaced or written to."""
        return signature_of(self._files)

    def load(self, signature: str) -> ServedModel:
        """Map the snapshot. Raises a KithrecError if the file cannot be served, or no longer has that signature."""
        with self._locked_folder() as folder:
            if not (path := folder / f"{self._run}-{signature}").exists():
                self._make(path, signature)
                others = (file for file in folder.iterdir() if file.name not in (path.name, self._slots))
                _remove(file for file in others if not self._is_of_running_server(file))
            return cast(ServedModel, shared_memory.read(path))

    def last_good(self) -> ServedModel | None:
        """Map this server's latest snapshot, for a worker that starts while the model file is damaged."""
        with self._locked_folder() as folder:
            return next(map(shared_memory.read, folder.glob(f"{self._run}-*")), None)

    def keep_slots(self, text: str) -> None:
        """Keep a sound slots file, for a worker that starts while the real one is refused."""
        with suppress(OSError), self._locked_folder() as folder:
            (partial := folder / f"partial-{os.getpid()}").write_bytes(text.encode())
            partial.replace(folder / self._slots)

    def last_good_slots(self) -> str | None:
        with suppress(OSError), self._locked_folder() as folder:
            return (folder / self._slots).read_bytes().decode()
        return None

    def load_privately(self) -> ServedModel:
        """Load the model into this process's own memory, where there is no room for a snapshot."""
        return preparation.load_served(*self._arguments)  # type: ignore[arg-type]

    def remove(self) -> None:
        """Remove this server's snapshots, and no other's. A worker that has one mapped keeps it."""
        with suppress(OSError), self._locked_folder() as folder:
            _remove([*folder.glob(f"{self._run}-*"), folder / self._slots, *folder.glob("partial-*")])
            folder.rmdir()
        for folder in self.folder.parent.glob(f"{self._name}-*"):  # Variants', which a worker alone may know of.
            with suppress(OSError):
                if stat.S_ISDIR(folder.lstat().st_mode):
                    _remove([*folder.glob(f"{self._run.partition('-')[0]}-*"), *folder.glob("partial-*")])
                    folder.rmdir()

    def _is_of_running_server(self, file: Path) -> bool:
        """Return whether the file is a snapshot of another server that still runs, and may fall back on it."""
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
        """Lock the folder, and make it again if a server that ended removed it while this one waited."""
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
            (folder := self.folder).mkdir(0o700, exist_ok=True)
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
