"""One worker's record of the lists that it served: queued by requests, stored in batches, and deleted when old."""

import logging
import threading
import time
from collections import deque
from contextlib import suppress

from kithrec._util.messages import counted
from kithrec.data.time_units import DAY
from kithrec.errors import KithrecError
from kithrec.server.metrics import Metrics
from kithrec.storage.events import lists, pruning
from kithrec.storage.events.lists import Experiment, ServedList
from kithrec.storage.events.store import EventStore

MOST_BYTES = 32 << 20  # Of the queue: some 50,000 lists of ten.
_BATCH_BYTES = 2 << 20
_BYTES_BESIDE_TEXTS = 500

_USUAL_PAUSE = 0.4  # Seconds between batches.
_LONGEST_PAUSE = 2.0
_SECONDS_TO_FINISH = 5.0
_PRUNE_EVERY = 600.0

_log = logging.getLogger("kithrec")


def _size(one: ServedList) -> int:
    return _BYTES_BESIDE_TEXTS + len(one.items) + len(one.user or "") + len(one.visitor or "")


def pause_after(seconds: float, is_behind: bool) -> float:
    """Return the seconds to wait after a batch that took so many.

    Requests queue up behind a batch, and that sets their 99th percentile, so a quick store gets small batches often.
    A slow one is left to posted events most of the time.
    """
    usual = 0 if is_behind else min(10 * seconds, _USUAL_PAUSE)
    return min(max(2 * seconds, usual), _LONGEST_PAUSE)


class Recorder:
    def __init__(self, store: EventStore, metrics: Metrics) -> None:
        self._store = store
        self._metrics = metrics
        self._queue: deque[tuple[ServedList, Experiment | None]] = deque()  # Each stays until it is stored.
        self._bytes = 0
        self._lock = threading.Lock()  # For both. It is never held while the store is used.
        self._flushing = threading.Lock()
        self._stored_experiments: set[Experiment | None] = {None}
        self._due = 0.0
        self._fault = ""  # Why the last batch was not stored.
        self._is_losing = False

    def add(self, one: ServedList, experiment: Experiment | None) -> None:
        """Queue a record, or count it as lost if the queue is full. It never waits."""
        with self._lock:
            if self._bytes < MOST_BYTES:
                if not self._queue:  # It is otherwise set at each tick, and must not say 0 meanwhile.
                    self._metrics.lists_waiting.set(1)
                self._queue.append((one, experiment))
                self._bytes += _size(one)
                return
        self._metrics.lists_lost.inc()
        if not self._is_losing:
            self._is_losing = True
            self._log_loss("Lists are served and not recorded, until the store catches up.")

    def flush_when_due(self) -> None:
        if (started := time.monotonic()) >= self._due:
            self._store_batch()
            ended = time.monotonic()
            is_behind = self._bytes > _BATCH_BYTES and not self._fault
            self._due = ended + pause_after(ended - started, is_behind)
        with self._lock:
            self._metrics.lists_waiting.set(len(self._queue))

    def finish(self) -> None:
        """Store all that waits, unless the store is away or hangs."""

        def flush() -> None:
            while self._store_batch():
                pass

        (thread := threading.Thread(target=flush, daemon=True)).start()
        thread.join(_SECONDS_TO_FINISH)
        if count := len(self._queue):
            self._metrics.lists_lost.inc(count)
            self._log_loss(f"Ending with {counted(count, 'list')} not recorded.")

    def _store_batch(self) -> bool:
        """Store the oldest records, and return whether there were any and the store took them."""
        with self._flushing:
            batch, experiments, size = self._oldest()
            if not batch:
                return False
            try:
                lists.record(self._store, batch, filter(None, experiments - self._stored_experiments))
            except KithrecError as error:
                self._fault = str(error)
                self._stored_experiments = {None}  # The store that comes back may be another.
                return False
            self._fault = ""
            self._stored_experiments |= experiments
            with self._lock:
                for _ in batch:
                    self._queue.popleft()
                self._bytes -= size
            self._is_losing &= self._bytes > _BATCH_BYTES
            self._metrics.lists_recorded.inc(len(batch))
            return True

    def _oldest(self) -> tuple[list[ServedList], set[Experiment | None], int]:
        """Return one batch of records, their experiments and their size."""
        batch = []
        experiments = set()
        size = 0
        with self._lock:
            for one, experiment in self._queue:
                batch.append(one)
                experiments.add(experiment)
                if (size := size + _size(one)) >= _BATCH_BYTES:
                    break
        return batch, experiments, size

    def _log_loss(self, message: str) -> None:
        with suppress(OSError):  # The log may be on the store's full disk.
            _log.error("%s %s", message, self._fault or f"{self._store.name} is too slow.")


class Expiry:
    """Deletes the lists that are too old. It deletes no event, not even a click: a later fit may learn from it."""

    def __init__(self, store: EventStore, days: float) -> None:
        self._store = store
        self._seconds = days * DAY
        self._due = 0.0

    def prune_when_due(self) -> None:
        """Delete one small batch. While there are more, the next call is due."""
        if time.monotonic() < self._due:
            return
        with suppress(KithrecError):  # The feed logs a store that is away.
            if pruning.prune_some_lists(self._store, max(time.time() - self._seconds, 0)):
                return
        self._due = time.monotonic() + min(_PRUNE_EVERY, self._seconds)
