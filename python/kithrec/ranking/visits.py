"""What users are doing now joins their past: first their sessions, and then their carts. No model changes by it."""

from dataclasses import replace

import numpy as np

from kithrec._util.arrays import Array
from kithrec.data.clock import Clock
from kithrec.data.event_log import EventLog
from kithrec.data.events import Events, require_same_kind_of_times
from kithrec.data.histories import Histories
from kithrec.data.sparse import SparseRows
from kithrec.data.time_units import in_unit, unix_unit
from kithrec.ranking.fitted import Fitted
from kithrec.ranking.user_batch import UserBatch

_CART_BASKET = np.iinfo(np.int64).min  # A number that no basket of a log has.


def with_session(state: Fitted, users: UserBatch, session: EventLog) -> UserBatch:
    """Return the users with their rows of `session` as their latest events."""
    if not len(session):
        return users
    return _with_latest(state, users, session.events())._replace(in_session=session.lengths() > 0)


def with_cart(state: Fitted, users: UserBatch, cart: SparseRows) -> UserBatch:
    """Return the users with their rows of `cart` as their latest target events, the highest value first."""
    if not cart.nnz:
        return users
    order = np.argsort(-cart.values, kind="stable")
    events = state.schema.events(cart.row_numbers()[order], cart.indices[order], np.full(cart.nnz, np.nan))
    basket = replace(events, baskets=np.full(len(events), _CART_BASKET))
    return _with_latest(state, users, basket)._replace(cart=cart.binary())


def _with_latest(state: Fitted, users: UserBatch, events: Events) -> UserBatch:
    """Put the events, which are in order, after all that their users have."""
    if users.is_stored and (users.user_numbers >= 0).any():
        state.require_histories("a session or a cart of one of its users", "Ask for them as for a guest.")
    clock = state.weights.own_clock()
    log = None
    if clock is None:  # The model reads no times, so only the order counts.
        events = replace(events, times=None)
    if clock is not None or users.log is not None or state.schema.kinds:
        log = _whole_log(users, clock)
    if clock is not None and log is not None:
        events = replace(events, times=_times_after(log, events, clock))
    past = Histories(users.history, seen=users.seen, log=log)
    pairs, _, seen, log = past.merged(events, state.schema.aggregate, len(state.items))
    return users._replace(history=pairs, seen=seen, log=log, is_stored=False)


def _whole_log(users: UserBatch, clock: Clock | None) -> EventLog:
    """Return a log that has all of each history, with times only if there is a clock.

    A history in no known order becomes an event for each item. A guest's events that have no times happen now.
    """
    count = users.history.n_rows
    log = users.log or EventLog(indptr=np.zeros(count + 1, np.int64), items=np.empty(0, np.int32))
    if clock is None:
        log = replace(log, times=None)
    elif log.times is None:
        log = replace(log, times=_present(clock, len(log)))
    if len(unordered := np.flatnonzero((log.lengths() == 0) & (users.history.lengths() > 0))):
        events = Events.of_pairs(users.history.take(unordered), users.seen and users.seen.take(unordered))
        events = replace(events, times=clock and _present(clock, len(events)))
        log = log.with_rows(unordered, EventLog.of(events, len(unordered)), count)
    return log


def _present(clock: Clock, count: int) -> Array:
    return np.full(count, np.datetime64(round(clock.now * 1e6), "us") if clock.are_dates else clock.now)


def _times_after(log: EventLog, events: Events, clock: Clock) -> Array:
    """Return the events' own times or else the present, but none before the last that its user has in the `log`."""
    assert log.times is not None
    for given in (log.times, events.times):
        require_same_kind_of_times(given, clock.are_dates)
    times = _present(clock, len(events)) if events.times is None else in_unit(events.times, unix_unit(clock.now))
    if not len(log):
        return times
    last = log.times[log.indptr[events.users + 1] - 1]
    return np.where(log.lengths()[events.users] > 0, np.maximum(times, last), times)
