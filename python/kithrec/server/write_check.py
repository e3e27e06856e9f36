"""Whether the store takes writes. One that is locked, full or read-only still answers every read."""

import asyncio
import math
import threading
import time

from kithrec.errors import KithrecError
from kithrec.server.feed import EventFeed

_LEAST_SECONDS_BETWEEN = 1.0  # Anyone may ask for /health, and a trial is a commit.
_SECONDS_TO_WAIT = 0.5  # Probes of liveness often give up after one.
_SLOWEST_TRIAL = 2.0


class WriteCheck:
    def __init__(self, feed: EventFeed) -> None:
        self._feed = feed
        self._trial: threading.Thread | None = None
        self._started_at = -math.inf
        self._is_refused = False

    def note_refusal(self, error: Exception) -> None:
        """Count the store as unwritable until a trial passes."""
        self._is_refused = True
        self._feed.log_refusal(error)

    async def are_taken(self) -> bool:
        """Try a write, unless one is under way or just over, and return how the last one went."""
        asked = time.monotonic()
        if self._trial is None or (not self._trial.is_alive() and asked - self._started_at > _LEAST_SECONDS_BETWEEN):
            self._started_at = asked
            self._trial = threading.Thread(target=self._try, daemon=True)  # The database may hang.
            self._trial.start()
        while self._trial.is_alive() and time.monotonic() - self._started_at < _SECONDS_TO_WAIT:
            await asyncio.sleep(0.005)
        is_stuck = self._trial.is_alive() and time.monotonic() - self._started_at > _SLOWEST_TRIAL
        return not (self._is_refused or is_stuck)

    def _try(self) -> None:
        try:
            self._feed.store.try_writing()
        except KithrecError as error:
            self.note_refusal(error)
        else:
            self._is_refused = False
