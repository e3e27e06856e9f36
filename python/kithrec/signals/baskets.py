"""Baskets: one user's target events with one basket number, or failing that at one time."""

import numpy as np

from kithrec._util.arrays import Offsets
from kithrec.data.event_log import EventLog
from kithrec.data.kinds import is_target

_LEAST_BASKETS = 30  # Of two events or more.
_LEAST_SHARE = 0.1  # Of the events, in those.


def target_events(log: EventLog) -> EventLog:
    return log if log.kinds is None else log.where(is_target(log.kinds))


def basket_numbers(log: EventLog) -> Offsets:
    """Number each event's basket from 0, user by user. An event with no basket and no time is one by itself."""
    is_first = np.ones(len(log), bool)
    if log.times is not None:
        is_first[1:] = log.times[1:] != log.times[:-1]
    if log.baskets is not None:
        is_first[1:] = (log.baskets[1:] != log.baskets[:-1]) | (is_first[1:] & (log.baskets[1:] == 0))
    is_first[log.indptr[:-1][log.lengths() > 0]] = True
    runs = np.cumsum(is_first) - 1
    if log.baskets is None:
        return runs
    # The rows of two baskets may alternate, so runs that have one user and one number are joined.
    firsts = np.flatnonzero(is_first)
    numbers = log.baskets[firsts]
    moments = (
        np.arange(len(firsts))
        if log.times is None
        else log.times[firsts].view(np.int64 if log.are_dates else log.times.dtype)
    )
    keys = np.where(numbers == 0, moments, 0), numbers, log.row_numbers()[firsts]
    order = np.lexsort(keys)
    is_other = np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0)
    joined = np.zeros(len(firsts), np.int64)
    joined[order[1:]] = np.cumsum(is_other)
    return joined[runs]


def has_baskets(log: EventLog | None) -> bool:
    """Tell whether enough target events come in baskets to learn from."""
    if log is None:
        return False
    sizes = np.bincount(basket_numbers(target_events(log)))
    shared = sizes[sizes > 1]
    return bool(len(shared) >= _LEAST_BASKETS and shared.sum() >= _LEAST_SHARE * sizes.sum())
