"""Carrying an erasure to every store that a model was served with, and to its servers' temporary files."""

import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from kithrec._util.file_locks import release, take_lock
from kithrec._util.messages import counted, listed, note, quoted, warn
from kithrec._util.paths import PathLike, shown
from kithrec._util.scratch import sweep
from kithrec.data.user_changes import Erasures, UserChanges, missing_from, united
from kithrec.errors import EventStoreError, InputError, KithrecError
from kithrec.storage.erasure_file import ErasureFile, editing, erasure_files, known_erasures, model_names
from kithrec.storage.events.access import default_stores, opened, public_address

if TYPE_CHECKING:
    from kithrec.storage.events.users import StoredUsers
from kithrec.storage.kept import kept_folders

SNAPSHOT_FOLDER = "kithrec-serve-"  # How the name of one begins.
UNFINISHED = "The erasure is recorded, and has not reached every store."
_SNAPSHOT = re.compile(r"\d+-[0-9a-f]+-[0-9a-f]+|partial-\d+")


class Store(NamedTuple):
    name: str
    address: str  # It has a password only if the caller gave one.
    is_behind: bool  # Whether an erasure has yet to reach it.
    is_given: bool = False

    @property
    def is_file(self) -> bool:
        return Path(self.address).is_absolute()


class Places:
    """The erasure files of some model files, and the stores that they name. Addresses that are `given` come first."""

    def __init__(self, model_files: Iterable[PathLike], given: Iterable[PathLike | None] = ()) -> None:
        self.models = model_names(model_files)
        self.files = erasure_files(self.models)
        self._given = [os.fspath(address) for address in given if address is not None]

    def remember(self, snapshots: Path | None = None, served_with: Iterable[PathLike] = ()) -> None:
        """Write down the given stores, and a server's folder of snapshots and other models, for later erasures."""
        others = [model for model in model_names(served_with) if model not in self.models]
        for file in self.files:
            with editing(file) as contents:
                for address in self._given:
                    name, public = _entry(address, file)
                    contents.stores.setdefault(name, {"revision": 0})["address"] = public
                if snapshots is not None and str(snapshots) not in contents.snapshots:
                    contents.snapshots.append(str(snapshots))
                paths = {os.path.relpath(model, file.parent) for model in others}
                contents.served_with = sorted(paths.union(contents.served_with))

    def other_models(self) -> list[Path]:
        """Return the files that a server has served together with these, as its own model or as a variant's."""
        named = (file.parent / path for file in self.files for path in ErasureFile.read(file).served_with)
        others = (model for model in model_names(named) if model not in self.models)
        return [model for model in others if any(map(Path.exists, erasure_files([model])))]

    def forget(self, wanted: str) -> None:
        together = Places([*self.models, *self.other_models()], self._given)
        names = [store.name for store in together.stores()]
        if (name := wanted if wanted in names else public_address(wanted)[0]) not in names:
            raise InputError(
                f"The model remembers no store {quoted(name)}. It has {listed(names) if names else 'none'}."
            )
        for file in filter(Path.exists, together.files):
            with editing(file) as contents:
                contents.stores = {key: one for key, one in contents.stores.items() if _whole(key, file) != name}
        note(f"Forgot the store {shown(name)}. Erasures no longer reach it.")

    def stores(self) -> list[Store]:
        found: dict[str, Store] = {}
        has_erasures = False
        for file in self.files:
            contents = ErasureFile.read(file)
            has_erasures |= bool(contents.erased)
            for key, entry in contents.stores.items():
                name = _whole(key, file)
                is_behind = entry["revision"] < contents.revision or (name in found and found[name].is_behind)
                found[name] = Store(name, entry["address"] if "://" in key else name, is_behind)
        defaults = [(str(file), str(file)) for file in default_stores(self.models)]
        for name, address in [*defaults, *((public_address(one)[0], one) for one in self._given)]:
            is_behind = found[name].is_behind if name in found else has_erasures
            found[name] = Store(name, address if "://" in name else name, is_behind, address in self._given)
        return list(found.values())

    def user_changes(self) -> UserChanges:
        """Return the erasures and merges in the files, in the given stores, and in any other that is a file at hand."""
        erased = known_erasures(self.models)
        merged: dict[str, str] = {}
        for store in self.stores():
            if (users := _stored_users(store)) is not None:
                erased = united(erased, users.erased)
                merged = users.accounts | merged
        return UserChanges(erased, _flattened(merged))

    def record(self, erasures: Erasures) -> None:
        """Add erasures to the files, from which running servers take them within a second."""
        for file in self.files:
            if missing_from(ErasureFile.read(file).erased, erasures):
                with editing(file) as contents:
                    contents.add(erasures)

    def clear_stores(self, users: Collection[str] = ()) -> list[str]:
        """Bring the recorded erasures to each store that is behind, and return the errors of those out of reach.

        A server names the `users` of a request, and leaves a large file to the next save, which may take its time.
        """
        faults: dict[str, str] = {}
        cleared: dict[str, Erasures] = {}
        while True:  # A store may add guests to an erasure, whom the others must then lose too.
            read = {file: ErasureFile.read(file) for file in self.files}
            erasures = united(*(contents.erased for contents in read.values()))
            behind = [
                store
                for store in self.stores()
                if store.name not in faults and cleared.get(store.name) != erasures and _lacks(store, erasures)
            ]
            if not behind:
                return list(faults.values())
            for store in behind:
                try:
                    theirs, is_wiped = _clear(store, erasures, users)
                except KithrecError as error:
                    faults[store.name] = _unreachable(store, error)
                    continue
                cleared[store.name] = erasures
                self.record(theirs)
                for file, seen in read.items():
                    with editing(file) as contents:
                        key, public = _entry(store.address, file)
                        entry = contents.stores.setdefault(key, {"address": public, "revision": 0})
                        if is_wiped:
                            is_whole = not missing_from(theirs, contents.erased)
                            entry["revision"] = contents.revision if is_whole else seen.revision

    def clear_temporary_files(self) -> None:
        """Remove servers' snapshots of earlier models, and what killed commands left. A mapped one lives on."""
        saved = max((model.stat().st_ctime_ns for model in self.models if model.exists()), default=0)
        folders = {Path(folder) for file in self.files for folder in ErasureFile.read(file).snapshots}
        for folder in folders:
            if folder.name.startswith(SNAPSHOT_FOLDER):
                try:
                    _remove_snapshots(folder, saved)
                except FileNotFoundError:
                    pass
                except OSError as error:
                    warn(f"Cannot clear {shown(folder)} ({error.strerror}), where a server keeps a copy of the model.")
        kept = (folder for model in self.models for folder in kept_folders(model))
        for parent in {Path(tempfile.gettempdir()), *kept, *(path.parent for path in (*folders, *self.models))}:
            with suppress(OSError):
                sweep(parent)


def require_reached(faults: Sequence[str]) -> None:
    if faults:
        raise EventStoreError(" ".join([UNFINISHED, *faults]))


def _stored_users(store: Store) -> "StoredUsers | None":
    """Read the erasures and merges of a store that was given, or that is a file at hand."""
    if store.is_given or store.is_file:
        with suppress(*(() if store.is_given else (KithrecError,))), opened(store.address) as open_store:
            from kithrec.storage.events.users import StoredUsers

            return StoredUsers(open_store).catch_up()
    return None


def _lacks(store: Store, erasures: Erasures) -> bool:
    """Return whether the store is behind, or has been restored from a backup that is."""
    with suppress(KithrecError):
        return store.is_behind or bool((users := _stored_users(store)) and missing_from(users.erased, erasures))
    return False


def _clear(store: Store, erasures: Erasures, users: Collection[str]) -> tuple[Erasures, bool]:
    """Return all the store's erasures, and whether it was wiped too."""
    with opened(store.address) as open_store:
        from kithrec.storage.events.users import erase

        count, theirs = erase(open_store, erasures, users)
        if count:
            note(f"Erased {counted(count, 'stored event')} from {open_store.name}.")
        # Even with none to delete now: whoever deleted them may have been killed before this.
        return theirs, open_store.wipe(only_if_quick=bool(users))


def _unreachable(store: Store, error: Exception) -> str:
    password = "" if store.is_file else " Its password comes from --events, PGPASSWORD or ~/.pgpass."
    return (
        f"{error}{password} Try again once it is back. If it is gone for good, run: "
        f"kithrec update MODEL --forget-store {shown(store.name)} -o MODEL"
    )


def _entry(address: str, file: Path) -> tuple[str, str]:
    """Return a store's name and address for that file. One beside it is relative, so that their folder can be moved."""
    name, public = public_address(address)
    return (str(Path(name).relative_to(file.parent)),) * 2 if Path(name).is_relative_to(file.parent) else (name, public)


def _whole(key: str, file: Path) -> str:
    return key if "://" in key else str(file.parent / key)


def _flattened(accounts: dict[str, str]) -> dict[str, str]:
    """Follow each chain of merges to its end. Two stores may disagree and make a ring, which is left unmerged."""

    def chain(user: str) -> Iterator[str]:
        seen = set()
        while user in accounts and user not in seen:
            seen.add(user)
            yield (user := accounts[user])

    return {guest: last for guest in accounts if (last := [*chain(guest)][-1]) not in accounts}


def _remove_snapshots(folder: Path, saved: int) -> None:
    descriptor = None if os.name == "nt" else os.open(folder, os.O_RDONLY)
    try:
        if descriptor is not None:
            with suppress(OSError):
                take_lock(descriptor, wait=True)  # A server may be making one of the old model.
        for file in folder.iterdir():
            if _SNAPSHOT.fullmatch(file.name) and file.stat().st_mtime_ns <= saved:
                file.unlink()
    finally:
        if descriptor is not None:
            release(descriptor)
