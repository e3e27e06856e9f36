"""What a server is started with, and the limits on what it is asked."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

from kithrec._util.limits import as_float, flag
from kithrec._util.paths import PathLike, as_path, readable
from kithrec.errors import InputError
from kithrec.storage.events.records import DAYS_OF_LISTS, default_store

MOST_HEAD_BYTES = 1 << 16
MOST_BODY_BYTES = 1 << 20
MOST_RESULTS = 1000
MOST_EVENTS = 1000
MOST_ROWS = 1000  # Of the catalogue, in one post.
MOST_TEXTS = 100
MOST_SLOTS = 20  # On one page.
MOST_HISTORY = 5000  # Items or friends in a request, and a user's stored events that count until an update.
MOST_LISTED = 50_000  # In allow, deny or candidates.
LONGEST_ID = 500
LONGEST_SEARCH = 200
SECONDS_TO_STORE = 8
MOST_QUEUED = 256  # Requests of one worker, of which a quarter may wait for the store.
LARGEST_REVENUE = 1e15  # So that no sum of squares overflows.


@dataclass(frozen=True)
class Settings:
    model_file: str
    token: str | None = field(repr=False)
    no_token: bool
    events: str = field(repr=False)  # It may hold a password.
    names_file: str | None
    slots_file: str | None = None
    names_options: dict[str, Any] = field(default_factory=dict)  # As `read_names` takes them.
    read_token: str | None = field(default=None, repr=False)
    record: bool = True
    keep_lists: float = DAYS_OF_LISTS

    @classmethod
    def checked(
        cls,
        path: PathLike,
        token: str | None,
        no_token: bool,
        events: PathLike | None,
        names: PathLike | None,
        slots: PathLike | None = None,
        read_token: str | None = None,
        record: bool = True,
        keep_lists: float = DAYS_OF_LISTS,
    ) -> "Settings":
        for given in (token, read_token):
            if given is not None and not (isinstance(given, str) and re.fullmatch("[!-~]+", given)):
                raise InputError("A token is one word of printable ASCII. Make one with: openssl rand -hex 32")
        if read_token is not None and token is None:
            raise InputError("There is a token that only reads, and none for the other routes. Give that one too.")
        if read_token is not None and read_token == token:
            raise InputError("The token that only reads is the same as the other. Make one with: openssl rand -hex 32")
        if flag("no_token", no_token) and token is not None:
            raise InputError("There is a token, and a waiver of it. Give one of them.")
        if not (days := as_float(keep_lists)) > 0:
            raise InputError("The days for which lists are kept must be a number above 0.")
        model_file = str(readable(path).absolute())
        store = default_store(model_file) if events is None else events
        names_file, slots_file = (None if file is None else str(as_path(file).absolute()) for file in (names, slots))
        return cls(
            model_file,
            token,
            no_token,
            os.fspath(store),
            names_file,
            slots_file,
            {},
            read_token,
            flag("record", record),
            days,
        )
