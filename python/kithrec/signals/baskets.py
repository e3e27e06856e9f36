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
    """Number each event's basket from 0, in order of first events. With no basket and no time, an event is alone."""
    is_later = np.ones(len(log), bool)
    if log.times is not None:
        is_later[1:] = log.times[1:] != log.times[:-1]
    is_first = is_later.copy()
    if log.baskets is not None:
        is_first[1:] = (log.baskets[1:] != log.baskets[:-1]) | (is_later[1:] & (log.baskets[1:] == 0))
    is_first[log.indptr[:-1][log.lengths() > 0]] = True
    runs: Offsets = np.cumsum(is_first) - 1
    if log.baskets is None:
        return runs
    # The rows of two baskets may alternate, so runs that have one user and one number are joined.
    firsts = np.flatnonzero(is_first)
    numbers = log.baskets[firsts]
    keys = np.where(numbers == 0, is_later.cumsum()[firsts], 0), numbers, log.row_numbers()[firsts]
    order = np.lexsort(keys)
    is_other = np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0)
    is_leader = np.ones(len(firsts), bool)
    is_leader[order[1:]] = is_other
    leaders = np.empty(len(firsts), np.int64)  # The first run of each run's basket.
    leaders[order] = order[is_leader[order]][is_leader[order].cumsum() - 1]
    return np.asarray((is_leader.cumsum() - 1)[leaders][runs])


def has_baskets(log: EventLog | None) -> bool:
    """Tell whether enough target events come in baskets to learn from."""
    if log is None:
        return False
    sizes = np.bincount(basket_numbers(target_events(log)))
    shared = sizes[sizes > 1]
    return bool(len(shared) >= _LEAST_BASKETS and shared.sum() >= _LEAST_SHARE * sizes.sum())
