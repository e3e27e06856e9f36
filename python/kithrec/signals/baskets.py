"""Baskets: one user's target events with one basket number, or failing that at one time."""

import numpy as np

from kithrec._util.arrays import Array, Offsets
from kithrec.data import ragged
from kithrec.data.event_log import EventLog
from kithrec.data.kinds import is_target

_LEAST_BASKETS = 30  # Of two events or more.
_LEAST_SHARE = 0.1  # Of the events, in those.


def target_events(log: EventLog) -> EventLog:
    return log if log.kinds is None else log.where(is_target(log.kinds))


def basket_numbers(log: EventLog) -> Offsets:
    """Number each event's basket from 0, in order of first events. With no basket and no time, an event is alone."""
    parts = list(log.by_block(_basket_numbers))
    for part, start in zip(parts[1:], np.cumsum([part.max(initial=-1) + 1 for part in parts[:-1]]), strict=True):
        part += start
    return parts[0] if len(parts) == 1 else ragged.joined(parts)


def _basket_numbers(log: EventLog) -> Offsets:
    is_later = np.ones(len(log), bool)
    if log.times is not None:
        is_later[1:] = log.times[1:] != log.times[:-1]
    is_first = is_later.copy()
    if log.baskets is not None:
        is_first[1:] = (log.baskets[1:] != log.baskets[:-1]) | (is_later[1:] & (log.baskets[1:] == 0))
    is_first[log.indptr[:-1][log.lengths() > 0]] = True
    if log.baskets is None:
        return np.asarray(np.cumsum(is_first) - 1)
    # The rows of two baskets may alternate, so runs that have one user and one number are joined.
    firsts = np.flatnonzero(is_first)
    numbers = log.baskets[firsts]
    moments = firsts if log.times is None else np.append(0, np.cumsum(log.times[firsts[1:]] != log.times[firsts[:-1]]))
    keys = np.where(numbers == 0, moments, 0), numbers, ragged.row_numbers(np.searchsorted(firsts, log.indptr))
    order = np.lexsort(keys)
    is_other = np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0)
    is_leader = np.ones(len(firsts), bool)
    is_leader[order[1:]] = is_other
    leaders = np.empty(len(firsts), np.int64)  # The first run of each run's basket.
    leaders[order] = order[is_leader[order]][is_leader[order].cumsum() - 1]
    return np.repeat((is_leader.cumsum() - 1)[leaders], np.diff(firsts, append=len(log)))


def has_baskets(log: EventLog | None) -> bool:
    """Tell whether enough target events come in baskets to learn from."""
    return log is not None and log.cache.get_or_build(_has_baskets, log, 1)


def _has_baskets(log: EventLog, threads: int) -> bool:
    def counts(block: EventLog) -> Array:
        sizes = np.bincount(_basket_numbers(target_events(block)))
        return np.array([np.count_nonzero(sizes > 1), np.count_nonzero(sizes == 1), sizes.sum()])

    shared, alone, events = np.sum(list(log.by_block(counts)), axis=0)
    return bool(shared >= _LEAST_BASKETS and events - alone >= _LEAST_SHARE * events)
