"""Deleting what is old: events that every given model has absorbed, and served lists."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sql

from kithrec.storage.events.decoding import EventDecoder
from kithrec.storage.events.lists import lock_giving_way, new_list_id
from kithrec.storage.events.records import StoredEvent
from kithrec.storage.events.store import EventStore
from kithrec.storage.events.tables import EVENTS, LISTS, has_lists
from kithrec.storage.events.users import StoredUsers
from kithrec.training.state import FittedState

_AT_ONCE = 900  # Rows in one commit, so that posts never wait for long.


def prune(
    store: EventStore, states: Iterable[FittedState[Any]], before: float, backup: EventStore | None
) -> Counter[str]:
    """Delete the events received `before` then that all the models have, and the `backup` too if there is one.

    Return the counts of the old events: "pruned", and those that stay as "unabsorbed", "unsaved" or "reported". The
    last came after the oldest served list, so the report would be wrong without them.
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
    reported_from = _oldest_list(store)
    for events in _old_events(store, last, before):
        absorbed = [one for one in events if one.number <= through and one.number not in waiting]
        saved = absorbed if backup is None else _also_in(backup, absorbed)
        pruned = [one.number for one in saved if one.received < reported_from]
        counts.update(pruned=len(pruned), reported=len(saved) - len(pruned))
        counts.update(unsaved=len(absorbed) - len(saved), unabsorbed=len(events) - len(absorbed))
        for start in range(0, len(pruned), _AT_ONCE):
            numbers = pruned[start : start + _AT_ONCE]
            with store.transaction() as connection:
                connection.execute(sql.delete(EVENTS).where(EVENTS.c.number.in_(numbers)))
    return counts


def _oldest_list(store: EventStore) -> float:
    """Return when the oldest recorded list was served, or infinity."""
    with store.transaction() as connection:
        if not has_lists(connection):
            return math.inf
        served = connection.scalar(sql.select(LISTS.c.served).order_by(LISTS.c.list_id).limit(1))
    return math.inf if served is None else float(served)


def prune_some_lists(store: EventStore, before: float) -> int:
    """Delete some of the oldest lists that were served `before` then, and return how many."""
    if _oldest_list(store) >= before:
        return 0
    old = sql.select(LISTS.c.list_id).where(LISTS.c.list_id < new_list_id(before)).order_by(LISTS.c.list_id)
    with store.transaction() as connection:
        lock_giving_way(connection)
        return connection.execute(sql.delete(LISTS).where(LISTS.c.list_id.in_(old.limit(_AT_ONCE)))).rowcount


def _old_events(store: EventStore, through: int, before: float) -> Iterator[list[StoredEvent]]:
    return ([one for one in events if one.received < before] for events in store.between(0, through))


def _also_in(backup: EventStore, events: list[StoredEvent]) -> list[StoredEvent]:
    parts = backup.between(events[0].number - 1, events[-1].number) if events else ()
    saved = {one for part in parts for one in part}
    return [one for one in events if one in saved]
