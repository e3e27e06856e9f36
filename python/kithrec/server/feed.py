"""The feed of events: one worker's way into the store, and each served model's view of what it has not absorbed."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path

from kithrec._util.messages import note
from kithrec.errors import EventStoreError, KithrecError
from kithrec.server.known_users import KnownUsers
from kithrec.server.pending import Pending
from kithrec.server.settings import SECONDS_TO_STORE, Settings
from kithrec.storage.events.records import StoredEvent
from kithrec.storage.events.store import EventStore

_Posts = dict[Future[int], Sequence[StoredEvent]]  # Each batch, by the promise of its count of new events.

_STALE_AFTER = 2.0  # Seconds.
_LONGEST_FIRST_READ = 10.0
_LOG_REFUSALS_EVERY = 30.0

_log = logging.getLogger("kithrec")


class EventFeed:
    def __init__(self, settings: Settings) -> None:
        mode = Path(settings.model_file).stat().st_mode & 0o666 | 0o600  # The events are as private as the model.
        self.store = EventStore(settings.events, creates=True, file_mode=mode)
        self.users = KnownUsers(settings, self.store)
        self._views: set[Pending] = set()
        self._posts: _Posts = {}
        self._writing = threading.Lock()
        self._is_down = False
        self._refused_at = -math.inf

    def check_store(self) -> None:
        """Raise for a store that can never be used, and only log one that is away. It leaves no connection open."""
        with self.store:
            self._noting_faults(self.store.position, EventStoreError)

    def follow(self, absorbed: dict[str, int], ignored_kind: str | None = None) -> Pending:
        """Return a view of the events past those `absorbed`, which `poll` and `append` keep current."""
        self._views.add(view := Pending(self.store, absorbed, ignored_kind))
        reader = threading.Thread(target=self.poll, daemon=True)  # A database that hangs must not hold up a model.
        reader.start()
        reader.join(0 if self._is_down else _LONGEST_FIRST_READ)
        return view

    def unfollow(self, view: Pending) -> None:
        self._views.discard(view)

    def poll(self) -> None:
        self._noting_faults(partial(self._catch_up, with_users=True), KithrecError)

    def clear_store(self) -> None:
        """Apply the erasures that the store lacks. `poll` logs a store that is away."""
        if not self._is_down:
            with suppress(KithrecError):
                self.users.clear_store()

    def is_current(self, view: Pending) -> bool:
        return not self._is_down and view.lag < _STALE_AFTER

    def append(self, events: Sequence[StoredEvent]) -> int:
        """Return the count of new events, once they are durable and in this worker's lists.

        Posts that come during one commit share the next, since most of a commit's time is spent waiting for the disk.
        """
        stored: Future[int] = Future()
        self._posts[stored] = events
        has_turn = self._writing.acquire(timeout=SECONDS_TO_STORE)
        try:
            if has_turn and not stored.done():
                self._commit({other: batch for other, batch in self._posts.copy().items() if not other.done()})
        finally:
            del self._posts[stored]
            if has_turn:
                self._writing.release()
        return stored.result(timeout=0)

    def log_refusal(self, error: Exception) -> None:
        """Log now and then that events are refused. A full disk refuses no reads, so nothing else would."""
        if time.monotonic() - self._refused_at > _LOG_REFUSALS_EVERY:
            self._refused_at = time.monotonic()
            with suppress(OSError):  # The log may be on that disk.
                _log.error("Refusing events. %s", str(error) or f"{self.store.name} is too slow.")

    def _commit(self, posts: _Posts) -> None:
        absorbed = dict(sorted(pair for view in self._views.copy() for pair in view.absorbed.items()))  # The highest.
        try:
            counts = self.store.append(*posts.values(), absorbed=absorbed)
        except Exception as error:
            for stored in posts:
                stored.set_exception(error)
            return
        with suppress(Exception):  # They are stored, so the senders must not be told otherwise. `poll` logs the fault.
            self._catch_up()
        for stored, count in zip(posts, counts, strict=True):
            stored.set_result(count)

    def _catch_up(self, with_users: bool = False) -> None:
        if with_users:
            self.users.read_store()
        for view in self._views.copy():
            view.catch_up()

    def _noting_faults(self, job: Callable[[], object], tolerated: type[Exception]) -> None:
        """Run `job`, and log it when the store goes away or comes back."""
        try:
            job()
        except tolerated as error:
            if not self._is_down:
                _log.error("%s Lists still come, and events are refused until it is back.", error)
            self._is_down = True
            return
        if self._is_down:
            note(f"The events in {self.store.name} can be used again.")
        self._is_down = False
