"""One worker's knowledge of erasures and merges, and what they make of a served model's users until it has them."""

import logging
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kithrec.data.user_changes import Erasures, digest_of, missing_from, united
from kithrec.server.intake import find_spelling
from kithrec.server.served import ServedModel
from kithrec.server.settings import Settings
from kithrec.server.snapshots import signature_of
from kithrec.storage.erasure_file import known_erasures
from kithrec.storage.erasures import Places
from kithrec.storage.events import users as stored
from kithrec.storage.events.barring import earliest_moment
from kithrec.storage.events.records import StoredEvent
from kithrec.storage.events.store import EventStore

_log = logging.getLogger("kithrec")


class Person(NamedTuple):
    """An account and the guests that were merged into it."""

    row: int  # The account's in the model, or -1.
    guest_rows: tuple[int, ...]
    keys: tuple[str, ...]  # All their IDs, as the store spells them.


class KnownUsers:
    def __init__(self, settings: Settings, store: EventStore) -> None:
        self._store = store
        self._stored = stored.StoredUsers(store)
        self.models: dict[str, Path] = {}  # Each served model's file, and its folder of snapshots. Replaced whole.
        self._address = settings.events
        self._announced: list[Path] = []
        self._files_seen = ""  # Their signature.
        self._cleared: tuple[object, object] = None, None  # The erasures, and those of the store, when last compared.
        self._learning = threading.Lock()
        self._reading = threading.Lock()
        self.erased: Erasures = {}  # Replaced whole, and only when it changes.

    def _places(self) -> Places:
        return Places(self.models, [self._address])  # Anew each time, since a link may have been repointed.

    def read_files(self) -> None:
        """Take up the erasures beside the models, and tell later ones where this server keeps events and snapshots.

        It works while the store is away.
        """
        places = self._places()
        if places.files != self._announced:
            self._announced = places.files
            for file, snapshots in self.models.items():
                try:
                    Places([file], [self._address]).remember(snapshots, self.models)
                except OSError as error:
                    _log.warning(
                        "%s Until it can be written, give --events to every command that erases a user.", error
                    )
        if (signature := signature_of([*places.models, *places.files])) != self._files_seen:
            self._learn(known_erasures(places.models))
            self._files_seen = signature

    def read_store(self) -> None:
        with self._reading:
            before = self._stored.erased
            if self._stored.catch_up().erased is not before:
                self._learn(self._stored.erased)

    def clear_store(self) -> None:
        """Apply the erasures that the store lacks: it was away when they came, or was restored from a backup."""
        if self.erased is not self._cleared[0] or self._stored.erased is not self._cleared[1]:
            seen = self.erased, self._stored.erased
            if missing_from(seen[1], seen[0]):
                stored.erase(self._store, seen[0])
                self._store.wipe(only_if_quick=True)
            self._cleared = seen

    def _learn(self, erasures: Erasures) -> None:
        with self._learning:
            if missing_from(self.erased, erasures):
                self.erased = united(self.erased, erasures)

    def erase(self, user: str) -> list[str]:
        """Erase the user from this server's store, then from the others. Return the errors of any out of reach."""
        _, erasures = stored.erase(self._store, {digest_of(user): time.time()}, [user])
        self.read_store()
        places = self._places()
        try:
            places.record(erasures)
        except OSError as error:  # The store remembers it for every command that is given --events.
            _log.warning("%s", error)
            self._store.wipe()
            return []
        return places.clear_stores([user])

    def merge(self, guest: str, account: str) -> None:
        stored.merge(self._store, guest, account, time.time())
        self.read_store()

    def find(self, served: ServedModel, id: object) -> Person:
        """Return the person whom an ID stands for. The row of one who was erased after the fit is of no use."""
        row, key = find_spelling(served.state.users, id)
        self.hide_erased(served)
        account = self._stored.accounts.get(key, key)
        if not (guests := self._stored.guests.get(account, ())):
            return Person(-1 if row in served.erased.rows else row, (), (key,))
        rows = [served.state.users.find_one(one) for one in (account, *guests)]
        row, *others = (-1 if row in served.erased.rows else row for row in rows)
        return Person(row, tuple(other for other in others if other >= 0), (account, *guests))

    def account_of(self, user: str) -> str:
        return self._stored.accounts.get(user, user)

    def first_id(self, user: str) -> str:
        """Return the ID by which a person is split between variants: that of their account's first guest, if any."""
        account = self.account_of(user)
        return self._stored.first_ids.get(account, account)

    def hidden_rows(self, served: ServedModel) -> frozenset[int]:
        """Return the rows of the model's users who have since been erased, or merged into another."""
        self.hide_erased(served)
        return served.erased.rows | {*map(served.state.users.find_one, self._stored.accounts.copy())} - {-1}

    def hide_erased(self, served: ServedModel) -> None:
        """Bring `served.erased` up to date."""
        if (erasures := self.erased) is not served.erased.source:
            digests = np.array([int(digest, 16) for digest in missing_from(served.state.erased, erasures)], np.uint64)
            served.erased.rows = frozenset(np.flatnonzero(np.isin(served.user_digests, digests)).tolist())
            served.erased.source = erasures

    def standing(self, events: Sequence[StoredEvent]) -> Sequence[StoredEvent]:
        """Return one user's events without those that were erased after this worker read them."""
        if events and self.erased and (moment := self.erased.get(digest_of(events[0].user))) is not None:
            return [event for event in events if earliest_moment(event) > moment]
        return events
