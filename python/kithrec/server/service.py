"""What one worker runs: the models, the slots, the feed of events and the recorder, each with a thread for upkeep."""

import logging
import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress

from kithrec.server.feed import EventFeed
from kithrec.server.in_service import Generation
from kithrec.server.live_items import LiveItems
from kithrec.server.metrics import Metrics
from kithrec.server.models import Models
from kithrec.server.recorder import Expiry, Recorder
from kithrec.server.settings import Settings
from kithrec.server.slots import SlotsInService
from kithrec.server.snapshots import Snapshots
from kithrec.server.write_check import WriteCheck
from kithrec.storage.events.store import EventStore

_TICK = 0.2  # Seconds.
_SECONDS_TO_STOP = 2.0  # The database may hang.

_log = logging.getLogger("kithrec")


class Service:
    def __init__(self, settings: Settings) -> None:
        """Raise for a file or a store that can never be used. It starts no thread, and leaves no connection open."""
        self.metrics = Metrics()
        self.feed = EventFeed(settings)
        self.writes = WriteCheck(self.feed)
        self.items = LiveItems(self.feed.store, settings.names_file is not None)
        self.models = Models(settings, self.feed, self.metrics, self.items)
        self.model = self.models.main
        self.slots = SlotsInService(settings.slots_file, self.models, self.metrics)
        self.recorder = Recorder(self.feed.store, self.metrics) if settings.record else None
        self._expiry = Expiry(self.feed.store, settings.keep_lists)
        self.is_started = False
        self._starting = threading.Lock()
        self._tidy = weakref.finalize(self, _tidy, os.getpid(), self.model.snapshots, self.feed.store)
        with ExitStack() as on_failure:
            on_failure.callback(self._tidy)
            self.model.load()
            self.slots.load()
            self.feed.check_store()
            self.feed.users.read_files()
            on_failure.pop_all()

    @property
    def current(self) -> Generation:
        """The model in service with the posted changes to items, and its pending events."""
        return self.model.live

    def start(self) -> None:
        """Begin to follow the events and the files. Call it in the worker's own process, before any answer."""
        with self._starting:
            if self.is_started:
                return
            self.metrics.reserve_room()
            self.feed.users.read_files()
            self.model.start()
            if self.feed.is_current(self.model.current.pending):  # A database that hangs must not hold up the start.
                self.items.poll()
                self.models.place_items()
            self.slots.start()
            self.models.report()
            self._stopping = threading.Event()
            jobs = (
                self.feed.poll,
                self.feed.users.read_files,
                self.feed.clear_store,
                self.items.poll,
                self.models.place_items,
                self.models.watch,
                self.slots.watch,
                *((self.recorder.flush_when_due, self._expiry.prune_when_due) if self.recorder else ()),
            )
            self._threads = [_repeat(job, self._stopping) for job in jobs]
            self.is_started = True

    def stop(self) -> None:
        with self._starting:
            if self.is_started:
                self._stopping.set()
                deadline = time.monotonic() + _SECONDS_TO_STOP
                for thread in self._threads:  # A connection that is in use would outlive the closing of the store.
                    thread.join(max(deadline - time.monotonic(), 0))
                if self.recorder:
                    self.recorder.finish()
                self.models.stop()
                self.is_started = False
        self._tidy()


def _tidy(maker: int, snapshots: Snapshots, store: EventStore) -> None:
    """Close the store. A snapshot has users' histories, so it goes with the process that began the server."""
    store.close()
    if os.getpid() == maker:
        snapshots.remove()


def _repeat(method: Callable[[], None], stopping: threading.Event) -> threading.Thread:
    """Call `method` at each tick until `stopping` is set, or its object is dropped without being stopped."""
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

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread
