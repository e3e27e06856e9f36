"""One worker's view of the stored events that its model has not absorbed. Its memory has a bound."""

import threading
import time
from collections import OrderedDict, defaultdict
from collections.abc import Mapping

from kithrec.server.settings import MOST_HISTORY
from kithrec.storage.events.records import StoredEvent, is_storable
from kithrec.storage.events.store import EventStore

_SLOTS = 1 << 22
_MOST_KEPT = 50_000  # Events, where a user counts as one more.
_MOST_TO_FOLLOW = 20_000  # Of a longer backlog only the users are read, and their events when they are asked for.


class Pending:
    """The events numbered past `after` and up to `through`, by user.

    Requests read it with no lock. Whatever reads the store holds one, so the events kept are all up to `through`.
    """

    def __init__(self, store: EventStore, absorbed: Mapping[str, int], ignored_kind: str | None = None) -> None:
        self._ignored_kind = ignored_kind  # Its events change no list, so they must not push out any that do.
        self._store = store
        self.absorbed = absorbed
        self._lock = threading.Lock()
        self._identity: str | None = None
        self._marks = bytearray(_SLOTS)  # By a hash of the user: whether they may have events.
        self._kept: OrderedDict[str, tuple[StoredEvent, ...]] = OrderedDict()
        self._size = 0
        self.after = 0
        self.through = 0
        self._current_at = time.monotonic()  # After a `catch_up`, it has every event committed before then.

    @property
    def lag(self) -> float:
        """Seconds since it last had every stored event, or else since it was made."""
        return time.monotonic() - self._current_at

    def known_events(self, user: str) -> tuple[StoredEvent, ...] | None:
        """Return the user's events, or None if it takes `fetch` to tell."""
        return self._kept.get(user) if self._marks[hash(user) % _SLOTS] else ()

    def fetch(self, user: str) -> tuple[StoredEvent, ...]:
        with self._lock:
            if (events := self.known_events(user)) is None:
                bounds = self.after, self.through, MOST_HISTORY, self._ignored_kind
                events = tuple(self._store.latest_of(user, *bounds) if is_storable(user) else ())
                self._keep(user, events)
            return events

    def catch_up(self) -> None:
        asked = time.monotonic()
        with self._lock:
            if self._current_at > asked:
                return  # Another thread has, meanwhile.
            started = time.monotonic()
            identity, last = self._store.position()
            if identity != self._identity or last < self.through:
                self._restart(identity, last)
            if last - self.through > _MOST_TO_FOLLOW:
                for user in self._store.users_between(self.through, last):
                    self._forget(user)
                    self._marks[hash(user) % _SLOTS] = 1
                self.through = last
            for events in self._store.between(self.through, last):
                self._add(events)
            self.through = max(self.through, last)
            self._current_at = started

    def _restart(self, identity: str, last: int) -> None:
        """Begin after the model's last absorbed event: at first, and for a store that was replaced or restored."""
        if last < (highest := self.absorbed.get(identity, 0)):
            self._store.skip_past(highest)
        after = self._store.absorbed_through(self.absorbed)
        self._marks = bytearray(_SLOTS)
        self._kept = OrderedDict()
        self._size = 0
        self._identity = identity
        self.after = self.through = after

    def _add(self, events: list[StoredEvent]) -> None:
        by_user = defaultdict(list)
        for event in events:
            if event.kind is None or event.kind != self._ignored_kind:
                by_user[event.user].append(event)
        for user, theirs in by_user.items():
            if (earlier := self.known_events(user)) is not None:
                self._keep(user, (*earlier, *theirs)[-MOST_HISTORY:])
            self._marks[hash(user) % _SLOTS] = 1
        if events:
            self.through = events[-1].number

    def _keep(self, user: str, events: tuple[StoredEvent, ...]) -> None:
        self._size += len(events) - len(self._kept[user]) if user in self._kept else len(events) + 1
        self._kept[user] = events
        self._kept.move_to_end(user)
        while self._size > _MOST_KEPT:
            self._forget(next(iter(self._kept)))

    def _forget(self, user: str) -> None:
        if (events := self._kept.pop(user, None)) is not None:
            self._size -= len(events) + 1
