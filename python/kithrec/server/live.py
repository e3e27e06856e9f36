"""One worker's model and events, and the two threads that keep them current."""

import logging
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from kithrec._util.messages import note
from kithrec._util.paths import shown
from kithrec.errors import EventStoreError, KithrecError
from kithrec.server.metrics import Metrics
from kithrec.server.pending import Pending
from kithrec.server.served import Served
from kithrec.server.settings import Settings
from kithrec.server.snapshots import NoRoomError, Snapshots
from kithrec.storage.events.records import StoredEvent
from kithrec.storage.events.store import EventStore

_TICK = 0.2  # Seconds.
_STALE_AFTER = 2.0
_LONGEST_PRIMING = 10.0
_RETRY_AFTER = 30.0  # A file that failed is tried again, since the cause may have been a lack of room.

_log = logging.getLogger("kithrec")


class Generation(NamedTuple):
    """A request reads it once, so that a reload never gives it a model with another's events."""

    served: Served
    pending: Pending


class Live:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        """Raises for a model or a store that can never be used. It starts no thread, and leaves no connection open."""
        self._file = shown(settings.model_file)
        self._metrics = metrics
        self._snapshots = Snapshots(settings)
        mode = Path(settings.model_file).stat().st_mode & 0o666 | 0o600  # The events are as private as the model.
        self.store = EventStore(settings.events, creates=True, file_mode=mode)
        self._signature = self._snapshots.signature()
        self._is_shared = True
        self._store_fault: str | None = None
        self._tidy = weakref.finalize(self, _tidy, os.getpid(), self._snapshots, self.store)
        with ExitStack() as on_failure, self.store:
            on_failure.callback(self._tidy)
            self._first: Served | None = self._load(self._signature)
            self._try_store(self.store.position, EventStoreError)
            on_failure.pop_all()
        self.current: Generation
        self._next: Generation | None = None
        self._starting = threading.Lock()
        self._stopping = threading.Event()
        self._started_at = time.monotonic()
        self._refused_at = -math.inf
        self.is_started = False

    def forget_model(self) -> None:
        """For a process that only forks workers. It would keep the first snapshot's pages for ever."""
        if self._is_shared:
            self._first = None

    def remove_snapshots(self) -> None:
        """For a worker that has outlived the process whose job that is."""
        self._snapshots.remove()

    def start(self) -> None:
        """In the worker's own process, before its first answer."""
        with self._starting:
            if self.is_started:
                return
            self._metrics.reserve_room()
            self._metrics.model_file_refused.set(0)
            served = self._first
            if self._first is None:
                self._signature = self._snapshots.signature()
                try:
                    served = self._load(self._signature)
                except (KithrecError, OSError):
                    if (served := self._snapshots.last_good()) is None:
                        raise
                    self._signature = ""  # The watcher reports it.
            assert served is not None
            self._first = None
            self._stopping = threading.Event()
            self._started_at = time.monotonic()
            self.current = self._generation(served)
            _repeat(self._follow_events, self._stopping)
            self._await_events(self.current)
            self._seen = self._signature
            self._failed_at: float | None = None
            _repeat(self._watch_file, self._stopping)
            self.report()
            self.is_started = True

    def stop(self) -> None:
        with self._starting:
            if self.is_started:
                self._stopping.set()
                self._first = self.current.served
                self.is_started = False
        self._tidy()

    @property
    def lag(self) -> float:
        """Seconds since this worker last had every stored event."""
        return time.monotonic() - (self.current.pending.current_at or self._started_at)

    @property
    def has_store(self) -> bool:
        return self._store_fault is None and self.lag < _STALE_AFTER

    def append(self, events: Sequence[StoredEvent]) -> int:
        """Returns once they are durable and in this worker's lists, with the count of those that were new."""
        count = self.store.append(events, dict(self.current.served.state.absorbed))
        with suppress(KithrecError):  # They are stored, so the sender must not be told otherwise.
            self._catch_up()
        return count

    def note_refused_write(self, error: Exception) -> None:
        """A full disk refuses writes and no reads, so nothing else would log it."""
        if time.monotonic() - self._refused_at > _RETRY_AFTER:
            self._refused_at = time.monotonic()
            with suppress(OSError):  # The log may be on that disk.
                _log.error("Refusing events. %s", str(error) or f"{self.store.name} is too slow.")

    def report(self) -> None:
        served, pending = self.current
        self._metrics.model_age.set(max(time.time() - served.saved_at, 0))
        self._metrics.event_lag.set(self.lag)
        self._metrics.pending_events.set(pending.through - pending.after)

    def _load(self, signature: str) -> Served:
        try:
            return self._snapshots.load(signature)
        except NoRoomError as error:
            _log.warning("%s The model is held in this process's own memory.", error)
            self._is_shared = False
            return self._snapshots.load_privately()

    def _generation(self, served: Served) -> Generation:
        return Generation(served, Pending(self.store, dict(served.state.absorbed)))

    def _catch_up(self) -> None:
        """The next one is read first, so that a swap between the two readings misses neither."""
        for generation in (self._next, self.current):
            if generation is not None:
                generation.pending.catch_up()

    def _follow_events(self) -> None:
        self._try_store(self._catch_up, KithrecError)

    def _try_store(self, job: Callable[[], object], tolerated: type[Exception]) -> None:
        try:
            job()
        except tolerated as error:
            if self._store_fault is None:
                _log.error("%s Lists still come, and events are refused until it is back.", error)
            self._store_fault = str(error)
            return
        if self._store_fault is not None:
            note(f"The events in {self.store.name} can be used again.")
        self._store_fault = None

    def _await_events(self, generation: Generation) -> None:
        """The other thread reads them, since a database that hangs must not hold up a model."""
        deadline = time.monotonic() + _LONGEST_PRIMING
        while generation.pending.current_at is None and self._store_fault is None and time.monotonic() < deadline:
            time.sleep(0.005)

    def _watch_file(self) -> None:
        """A file is read once it has stayed the same for a tick, since it may be being written in place."""
        self.report()
        signature = self._snapshots.signature()
        is_settled = signature == self._seen
        self._seen = signature
        is_due = self._failed_at is not None and time.monotonic() - self._failed_at > _RETRY_AFTER
        if is_settled and (signature != self._signature or is_due):
            self._reload(signature)

    def _reload(self, signature: str) -> None:
        self._signature = signature
        try:
            self._next = self._generation(self._load(signature))
        except (KithrecError, OSError) as error:
            if self._snapshots.signature() == signature:  # Otherwise it has been replaced again, which is no fault.
                _log.error("Still serving the fit %s. %s", self.current.served.fit_id, error)
                self._failed_at = time.monotonic()
                self._metrics.reload_failures.inc()
                self._metrics.model_file_refused.set(1)
            return
        self._await_events(self._next)
        self.current = self._next
        self._next = None
        self._failed_at = None
        self._metrics.reloads.inc()
        self._metrics.model_file_refused.set(0)
        note(f"Serving the fit {self.current.served.fit_id} from {self._file}.")


def _tidy(maker: int, snapshots: Snapshots, store: EventStore) -> None:
    """A snapshot has users' histories, so it goes with the process that began the server."""
    store.close()
    if os.getpid() == maker:
        snapshots.remove()


def _repeat(method: Callable[[], None], stopping: threading.Event) -> None:
    """On a thread that ends with the method's object too, for an application that is dropped and never stopped."""
    reference = weakref.WeakMethod(method)

    def run() -> None:
        while not stopping.is_set() and (job := reference()) is not None:
            try:
                job()
            except Exception as error:
                with suppress(OSError):  # The log's disk may be full.
                    _log.exception("The server's upkeep failed, and will be tried again: %r", error)
            del job
            stopping.wait(_TICK)

    threading.Thread(target=run, daemon=True).start()
