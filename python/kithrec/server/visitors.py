"""Someone who is asked for: a user of the model with their pending events, or a session. In row numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kithrec._util.arrays import Positions
from kithrec._util.messages import counted, listed, warn
from kithrec.data.events import Events
from kithrec.data.sparse import SparseRows
from kithrec.data.timeline import Timeline
from kithrec.ranking.user_batch import UserBatch
from kithrec.server.served import Served
from kithrec.server.texts import Keys
from kithrec.storage.events.records import StoredEvent


def known(keys: Keys, ids: Sequence[object], noun: str) -> Positions:
    """Their rows, with a warning for those that are -1."""
    rows = keys.find_all(ids)
    if unknown := [id for id, row in zip(ids, rows.tolist(), strict=True) if row < 0]:
        warn(f"Ignored {counted(len(unknown), noun)} that the model does not know: {listed(unknown, 3)}.")
    return rows


def _one_row(columns: Positions, values: Any, n_columns: int, aggregate: str = "sum") -> SparseRows:
    return SparseRows.from_triplets(np.zeros(len(columns), np.int32), columns, values, (1, n_columns), aggregate)


def of_session(served: Served, items: Sequence[object] | Mapping[str, float], friends: Sequence[object]) -> UserBatch:
    state = served.state
    columns = known(served.items, list(items), "item")
    values = np.array(list(items.values()) if isinstance(items, Mapping) else np.ones(len(columns)))[columns >= 0]
    columns = columns[columns >= 0]
    followed = known(served.users, friends, "friend")
    if (followed >= 0).any() and not state.weights.follows_friends:
        warn(f"{state.model_name} does not use friends, so they were ignored.")
    timeline = None
    if state.weights.uses_times and not isinstance(items, Mapping):
        timeline = Timeline(np.array([0, len(columns)], np.int64), columns, np.full(len(columns), np.inf), None)
    links = _one_row(followed[followed >= 0], None, len(state.users), "max")
    return UserBatch.of_new_users(_one_row(columns, values, len(state.items)), links, timeline)


def of_user(served: Served, row: int, pending: Sequence[StoredEvent]) -> UserBatch:
    """With the history that an update would give them, less the items that the model does not know yet."""
    state = served.state
    histories = state.histories
    if not pending or histories is None or state.tokeniser is not None:
        return state.stored_users(np.array([row], np.int32)) if row >= 0 else of_session(served, [], [])
    names = {event.item for event in pending}
    numbers = dict(zip(names, served.items.find_all(names).tolist(), strict=True))
    pending = [event for event in pending if numbers[event.item] >= 0]
    if not pending:
        return of_user(served, row, ())
    columns = np.array([numbers[event.item] for event in pending], np.int32)
    events, low = served.meaning.events(pending, np.zeros_like(columns), columns)
    if histories.latest is not None and row >= 0:
        events = events.select(~histories.latest.outdates(replace(events, users=events.users + np.int32(row))))

    users = np.array([row], np.int32)
    old = state.stored_users(users)
    parts = np.concatenate([old.history.indices, events.items]), np.concatenate([old.history.values, events.values])
    history = _one_row(*parts, len(state.items), events.aggregate)
    seen = None if low is None else _one_row(low.items, None, len(state.items), "max")
    if histories.low is not None:
        seen = histories.low.take(users) if seen is None else seen.union(histories.low.take(users))
    return old._replace(history=history, timeline=_extended(old.timeline, events, history), low=seen, is_stored=False)


def _extended(timeline: Timeline | None, events: Events, history: SparseRows) -> Timeline | None:
    """Someone with nothing but pending events is in a session."""
    if timeline is None:
        return None
    later = Timeline.in_order(events, 1)
    merged = timeline.merged(later) if len(timeline.items) else later._replace(are_dates=None)
    return merged if (events.values > 0).all() and history.values.min(initial=1) > 0 else merged.of_likes(history)
