"""One stored event, and where a model's are kept by default. It needs no extra."""

import os
from pathlib import Path
from typing import NamedTuple

from kithrec._util.paths import PathLike, as_path

DAYS_OF_LISTS = 90  # For which a server keeps the lists that it served, by default.


class StoredEvent(NamedTuple):
    """An event as it was sent. Each model says what it means, so that a store outlives any one of them."""

    number: int  # From 1, in the order of the commits. 0 until it is stored.
    key: str | None  # The sender's ID of it.
    user: str
    item: str
    value: float | None
    kind: str | None  # One of a model's kinds; or in place of a value, a type of event of its `value_map`.
    time: float | None  # On the scale of a log whose times are numbers.
    date: float | None  # In seconds from 1970, as is the next.
    received: float
    basket: str | None = None
    writer: str | None = None  # Names the process that stored it, which tells the copies of one store apart.
    list_id: str | None = None  # This and the rest are for the report alone.
    visitor: str | None = None
    revenue: float | None = None

    @property
    def content(self) -> tuple[object, ...]:
        """What was sent for a model to learn from."""
        return self.user, self.item, self.value, self.kind, self.time, self.date, self.basket

    def is_retry_of(self, earlier: "StoredEvent") -> bool:
        """Return whether it repeats the content of an event with its ID. With no time, it contradicts none.

        A list or a revenue counts only where both have one.
        """
        pairs = (self.list_id, earlier.list_id), (self.revenue, earlier.revenue)
        if any(None not in pair and pair[0] != pair[1] for pair in pairs):
            return False
        is_untimed = self.time is None and self.date is None
        return self.content == (earlier._replace(time=None, date=None) if is_untimed else earlier).content


def default_store(model_file: PathLike) -> Path:
    return Path(os.fspath(as_path(model_file)) + ".events.sqlite")


def is_storable(text: str) -> bool:
    """Return whether every store can hold the text. PostgreSQL takes no NUL, and none a lone surrogate."""
    return "\0" not in text and text == text.encode(errors="replace").decode()
