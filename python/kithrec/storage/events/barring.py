"""Which stored events an erasure bars."""

import hashlib
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import sqlalchemy as sql

from kithrec.data.time_units import as_dates, in_seconds
from kithrec.data.user_changes import Erasures, digest_of
from kithrec.storage.events.records import StoredEvent
from kithrec.storage.events.tables import ERASED_EVENTS, USER_CHANGES

_CHANGE = USER_CHANGES.c
_AT_ONCE = 450  # A statement may have them twice, and SQLite before 3.32 takes 999 parameters.


def earliest_moment(event: StoredEvent | sql.Row[Any]) -> float:
    """Return when the event came, or its own date if that is earlier. An erasure from then on bars it."""
    seconds = None if event.time is None else in_seconds(as_dates(np.array([event.time])))
    return float(
        min(event.received, math.inf if event.date is None else event.date, *([] if seconds is None else seconds))
    )


def is_barred(event: StoredEvent, erasures: Erasures) -> bool:
    moment = erasures.get(digest_of(event.user)) if erasures else None
    return moment is not None and earliest_moment(event) <= moment


def event_digest(key: str, user: str, item: str) -> str:
    """Return what is remembered of an erased event. It is stored, so it must never change."""
    return hashlib.sha256(ascii([key, user, item]).encode()).hexdigest()[:24]


def is_retry_of_erased(connection: sql.Connection, event: StoredEvent, erasures: Erasures) -> bool:
    if event.key is None or not is_erased_since(event.user, 0, erasures):
        return False
    is_it = ERASED_EVENTS.c.digest == event_digest(event.key, event.user, event.item)
    return bool(connection.scalar(sql.select(sql.exists().where(is_it))))


def is_erased_since(user: str | None, moment: float, erasures: Erasures) -> bool:
    return bool(erasures) and user is not None and erasures.get(digest_of(user), -math.inf) >= moment


def erasures_of(connection: sql.Connection, users: Iterable[str | None]) -> Erasures:
    """Return the erasures of those users. A writer who holds the lock can miss none."""
    parts = in_parts(set(map(digest_of, set(users) - {None})))
    query = sql.select(_CHANGE.digest, _CHANGE.moment).where(_CHANGE.digest.in_(sql.bindparam("some", expanding=True)))
    return {row.digest: row.moment for part in parts for row in connection.execute(query, {"some": part})}


def in_parts(values: Iterable[Any]) -> list[list[Any]]:
    """Return the values in lists that each fit one statement."""
    every = list(values)
    return [every[start : start + _AT_ONCE] for start in range(0, len(every), _AT_ONCE)]
