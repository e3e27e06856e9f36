"""The model in service: the last good version of one model file, with the events that it has not absorbed."""

import logging
import math
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from kithrec._util.messages import note
from kithrec._util.paths import shown
from kithrec.data.kinds import CLICK
from kithrec.errors import KithrecError
from kithrec.server.feed import EventFeed
from kithrec.server.live_items import LiveItems
from kithrec.server.metrics import Metrics
from kithrec.server.pending import Pending
from kithrec.server.served import ServedModel
from kithrec.server.settings import Settings
from kithrec.server.snapshots import NoRoomError, Snapshots
from kithrec.storage.collapse import Census
from kithrec.storage.releases import CollapseError, Releases

_RETRY_AFTER = 30.0  # Seconds. A file that failed is tried again, since the cause may have been a lack of room.

_log = logging.getLogger("kithrec")


class Generation(NamedTuple):
    """A model and its pending events. A request reads it once, so that a reload never gives it parts of two."""

    served: ServedModel
    pending: Pending


class ModelInService:
    current: Generation  # From `start` on.

    def __init__(
        self, settings: Settings, snapshots: Snapshots, feed: EventFeed, metrics: Metrics, items: LiveItems
    ) -> None:
        self.snapshots = snapshots
        self.is_started = False
        self.refusal: Exception | None = None  # Why the file is not being served.
        self._file = shown(settings.model_file)
        self._settings = settings
        self._releases = Releases(settings.model_file)
        self._feed = feed
        self._items = items
        self._metrics = metrics
        self._loaded: ServedModel | None = None  # Until `start`.
        self._is_shared = True
        self._tried = self._seen = ""  # The file's signature at the last load, and at the last look.
        self._retry_at = math.inf
        self._compared_with: Path | None = None
        self._mark = ""  # Of the file that last passed.

    @property
    def served(self) -> ServedModel:
        """The model as its file has it, from `load` on."""
        return self._loaded or self.current.served

    @property
    def live(self) -> Generation:
        """The model with the posted changes to items, and its pending events."""
        served, pending = self.current
        return Generation(self._items.over(served), pending)

    def load(self) -> ServedModel:
        """Load the file for `start`, or else the last good model. Raise if neither can be served."""
        self._tried = self.snapshots.signature()
        self.refusal = None
        try:
            self._loaded = self._read(self._tried, None)
        except (KithrecError, OSError) as error:
            self._loaded = self._last_good()
            if self._loaded is None:
                raise
            self.refusal = error
            self._tried = ""  # So that `watch` reports it.
        return self._loaded

    def unload(self) -> None:
        """Let go of a shared model. A process that only forks workers would keep its pages for ever."""
        if self._is_shared:
            self._loaded = None

    def start(self) -> None:
        if self._loaded is None:
            self.load()
        assert self._loaded is not None
        self.current = self._with_events(self._loaded)
        self._loaded = None
        if self.refusal is None:
            self._keep_copy()
        self.is_started = True

    def stop(self) -> None:
        self._loaded = self.current.served
        self._feed.unfollow(self.current.pending)
        self.is_started = False

    def watch(self) -> None:
        """Take up a changed file once it is the same on two calls, since it may be being written in place."""
        signature = self.snapshots.signature()
        is_settled = signature == self._seen
        self._seen = signature
        if is_settled and (signature != self._tried or self._is_worth_retrying()):
            self._reload(signature)

    def _is_worth_retrying(self) -> bool:
        if isinstance(self.refusal, CollapseError):  # Only `kithrec accept` changes that verdict.
            return self._releases.last_good() != self._compared_with
        return time.monotonic() > self._retry_at

    def _reload(self, signature: str) -> None:
        self._tried = signature
        self._compared_with = self._releases.last_good()
        old = self.current
        try:
            self.current = self._with_events(self._read(signature, Census.of_state(old.served.state)))
        except (KithrecError, OSError) as error:
            if self.snapshots.signature() == signature:  # Otherwise it has been replaced again, which is no fault.
                _log.error("Still serving the fit %s. %s", old.served.state.fit_id, error)
                self._retry_at = time.monotonic() + _RETRY_AFTER
                self._metrics.reload_failures.inc()
                self.refusal = error
            return
        self._feed.unfollow(old.pending)
        self._keep_copy()
        self._retry_at = math.inf
        self.refusal = None
        self._metrics.reloads.inc()
        note(f"Serving the fit {self.current.served.state.fit_id} from {self._file}.")

    def _read(self, signature: str, serving: Census | None) -> ServedModel:
        """Load the file unless it has collapsed."""
        self._mark = self._releases.vet(serving)
        try:
            return self.snapshots.load(signature)
        except NoRoomError as error:
            _log.warning("%s The model is held in this process's own memory.", error)
            self._is_shared = False
            return self.snapshots.load_privately()

    def _keep_copy(self) -> None:
        """Record the file that was just read as the last good model. A server that fails to start records nothing."""
        try:
            self._releases.record(self._mark)
        except OSError as error:
            _log.warning("%s", error)

    def _last_good(self) -> ServedModel | None:
        """Return this server's latest snapshot, or else the newest kept copy that can be served."""
        with suppress(NoRoomError):
            if (served := self.snapshots.last_good()) is not None:
                return served
        for copy in reversed(self._releases.copies()):
            with suppress(KithrecError, OSError):
                return Snapshots(replace(self._settings, model_file=str(copy))).load_privately()
        return None

    def _with_events(self, served: ServedModel) -> Generation:
        self._items.place(served)
        ignored_kind = None if served.decoder.takes(CLICK) else CLICK
        return Generation(served, self._feed.follow(dict(served.state.absorbed), ignored_kind))
