"""Bringing a fitted state up to date with erasures and merges that it has not seen."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kithrec._util.arrays import Array, Mask
from kithrec._util.messages import counted, note
from kithrec.data.dataset import Dataset
from kithrec.data.events import Events
from kithrec.data.ids import Ids, as_whole_number
from kithrec.data.sparse import SparseRows
from kithrec.data.user_changes import UserChanges, erasure_moments, events_of_rows, missing_from, united
from kithrec.training.state import FittedState
from kithrec.training.update import UpdateRequest

State = FittedState[Any]


def with_user_changes(state: State, changes: UserChanges, update: Callable[[State, UpdateRequest], State]) -> State:
    """Return the state without what the erasures bar, and with each guest's history in their account's.

    An erasure that the state has applied is not applied again: what it has of that user came afterwards.
    """
    if state.tokeniser is not None:
        return state
    new = missing_from(state.erased, changes.erased)
    if (is_erased := np.isfinite(erasure_moments(state.users, new))).any():
        if state.histories is None:
            state = _without_vectors(state, is_erased)
        else:
            later = UserChanges(new).applied_to(_data_of(state, rows := np.flatnonzero(is_erased)))
            state = update(state, UpdateRequest(remove_users=state.users.values[rows]))
            state = update(state, UpdateRequest(later)) if len(later.users) else state
        note(f"Took {counted(int(is_erased.sum()), 'erased user')} out of the model.")
    if state.histories is not None:
        guests = changes.guests_among(state.users)
        # An account whose ID is text waits for a fit, if the model's are integers.
        moves = {row: one for row, one in guests.items() if state.users.are_text or as_whole_number(one) is not None}
        if moves:
            state = update(state, UpdateRequest(remove_users=state.users.values[list(moves)], accounts=moves))
            note(f"Merged {counted(len(moves), 'guest')} into accounts.")
    return replace(state, erased=united(state.erased, new)) if new else state


def _data_of(state: State, rows: Array) -> Dataset:
    events = Events.merge([events_of_rows(state.require_histories("update"), rows)], state.schema.aggregate)
    nothing = Dataset(SparseRows.empty(0, 0), Ids(state.users.values[rows]), state.items, reading=state.reading)
    return replace(nothing.with_events(events), events=events)


def _without_vectors(state: State, is_gone: Mask) -> State:
    """Remove users from a state with no histories, whose other vectors must stay as they are."""
    rows = np.flatnonzero(~is_gone).astype(np.int32)
    return replace(
        state,
        weights=state.weights.realigned(rows, np.arange(len(state.items), dtype=np.int32)),
        users=Ids(state.users.values[rows]),
        user_features=state.user_features and state.user_features.take(rows),
    )
