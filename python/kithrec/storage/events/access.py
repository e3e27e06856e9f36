"""Opening a store from code that must also run without the extra ``serve``."""

import os
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from kithrec._util.extras import require_extra
from kithrec._util.messages import counted, note
from kithrec._util.paths import PathLike
from kithrec.data.ids import as_text
from kithrec.storage.events.records import default_store

if TYPE_CHECKING:
    from kithrec.storage.events.store import EventStore


def opened(address: PathLike) -> "EventStore":
    require_extra("sqlalchemy", "serve", "A store of events")
    from kithrec.storage.events.store import EventStore

    return EventStore(address)


def default_stores(model_files: Iterable[PathLike]) -> list[PathLike]:
    """Return the stores that exist beside the model files. An empty file is one whose making was cut short."""
    files = dict.fromkeys(default_store(file).resolve() for file in model_files)
    return [file for file in files if os.path.isfile(file) and file.stat().st_size]  # noqa: PTH113  The name may be too long.


def spellings(ids: Iterable[object]) -> set[str]:
    """Return the IDs as a store spells them."""
    return set(map(as_text, ids))


def stored_users(addresses: Iterable[PathLike]) -> set[str]:
    users: set[str] = set()
    for address in addresses:
        with opened(address) as store:
            users.update(store.users_between(0, store.position()[1]))
    return users


def erase_from(addresses: Iterable[PathLike], users: Collection[str]) -> None:
    for address in addresses if users else ():
        with opened(address) as store:
            if count := store.erase(users):
                note(f"Erased {counted(count, 'stored event')} from {store.name}.")
