"""Deleting old events that every given model has absorbed."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sql

from kithrec.storage.events.decoding import EventDecoder
from kithrec.storage.events.records import StoredEvent
from kithrec.storage.events.store import EventStore
from kithrec.storage.events.tables import EVENTS
from kithrec.storage.events.users import StoredUsers
from kithrec.training.state import FittedState

_AT_ONCE = 900  # Events in one commit, so that posts never wait for long.


def prune(
    store: EventStore, states: Iterable[FittedState[Any]], before: float, backup: EventStore | None
) -> Counter[str]:
    """Delete the events received `before` then that all the models have, and the `backup` too if there is one.

    Return the counts of the old events: "pruned", and those that stay as "unabsorbed" or "unsaved".
    """
    _, last = store.position()
    accounts = StoredUsers(store).catch_up().accounts
    through = last
    waiting: set[int] = set()
    for state in states:
        through = min(through, store.absorbed_through(dict(state.absorbed)))
        decoder = EventDecoder.for_model(state)
        for events in _old_events(store, through, before):
            # An update passes over an ID that it cannot add, and leaves that event for the next fit.
            waiting.update(
                one.number
                for one in decoder.known(events)
                if state.items.find_one(one.item) < 0 or state.users.find_one(accounts.get(one.user, one.user)) < 0
            )
    counts: Counter[str] = Counter()
    for events in _old_events(store, last, before):
        absorbed = [one for one in events if one.number <= through and one.number not in waiting]
        saved = absorbed if backup is None else _also_in(backup, absorbed)
        counts.update(pruned=len(saved), unsaved=len(absorbed) - len(saved), unabsorbed=len(events) - len(absorbed))
        for start in range(0, len(saved), _AT_ONCE):
            numbers = [one.number for one in saved[start : start + _AT_ONCE]]
            with store.transaction() as connection:
                connection.execute(sql.delete(EVENTS).where(EVENTS.c.number.in_(numbers)))
    return counts


def _old_events(store: EventStore, through: int, before: float) -> Iterator[list[StoredEvent]]:
    return ([one for one in events if one.received < before] for events in store.between(0, through))


def _also_in(backup: EventStore, events: list[StoredEvent]) -> list[StoredEvent]:
    parts = backup.between(events[0].number - 1, events[-1].number) if events else ()
    saved = {one for part in parts for one in part}
    return [one for one in events if one in saved]
