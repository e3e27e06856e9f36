"""Someone who is asked for: a user of the model with their pending events, or a session. In row numbers."""

from collections.abc import Mapping, Sequence

import numpy as np

from kithrec._util.arrays import Positions
from kithrec._util.messages import counted, listed, warn
from kithrec.data.sparse import SparseRows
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


def of_session(served: Served, items: Sequence[object] | Mapping[str, float], friends: Sequence[object]) -> UserBatch:
    state = served.state
    columns = known(served.items, list(items), "item")
    values = np.array(list(items.values()) if isinstance(items, Mapping) else [np.nan] * len(columns), float)
    followed = known(served.users, friends, "friend")
    if (followed >= 0).any() and not state.weights.follows_friends:
        warn(f"{state.model_name} does not use friends, so they were ignored.")
    followed = followed[followed >= 0]
    links = SparseRows.from_triplets(np.zeros_like(followed), followed, None, (1, len(state.users)), "max")
    is_known = columns >= 0
    is_ordered = np.array([not isinstance(items, Mapping)])
    guest = state.guests(np.zeros_like(columns)[is_known], columns[is_known], values[is_known], is_ordered)
    return guest._replace(links=links)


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
    return state.with_later_events(row, served.decoder.events(pending, np.zeros_like(columns), columns))
