"""Opening a store from code that must also run without the extra ``serve``."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from kithrec._util.database_addresses import address_without_secrets, parsed, shown_address
from kithrec._util.extras import require_extra
from kithrec._util.paths import PathLike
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


def public_address(address: PathLike) -> tuple[str, str]:
    """Return the store's name, and an address of it with no password. Both are the real path of a file."""
    require_extra("sqlalchemy", "serve", "A store of events")
    if isinstance(location := parsed(address), Path):
        return os.path.realpath(location), os.path.realpath(location)
    return shown_address(location), address_without_secrets(location)


def stored_users(address: PathLike) -> set[str]:
    """Return everyone who has an event or a served list."""
    with opened(address) as store:
        from kithrec.storage.events.lists import people_in

        return people_in(store).union(store.users_between(0, store.position()[1]))
