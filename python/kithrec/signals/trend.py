"""Signals of how many users an item has, and how many of late."""

from functools import reduce

import numpy as np

from kithrec._util.arrays import Array
from kithrec.data.clock import Clock, time_at
from kithrec.data.event_log import EventLog
from kithrec.data.sparse import SparseRows
from kithrec.signals.base import CountedItemSignal, ItemSignal, Needs
from kithrec.signals.blocks import UserBlock, block_size, decayed_users, least_ages
from kithrec.signals.sources import Sources
from kithrec.signals.statistics import relative_logarithm, usual_value
from kithrec.training.data import TrainingData
from kithrec.training.weights import Params

_YOUNGEST = 0.003  # As a share of the span.
_HALF_LIVES = 0.05, 0.001, 0.002, 0.005, 0.01, 0.02, 0.1, 0.25, 1.0  # A tie goes to the first.
_HELD_SHARE = 0.1
_JUDGED_ITEMS = 50
_GUARDED_ITEMS = 10


class Popularity(ItemSignal):
    def values(self, sources: Sources) -> Array:
        users = sources.statistics.audiences
        return relative_logarithm(users, sources.norm(self.name, lambda: usual_value(users)))


class Rarity(ItemSignal):
    def values(self, sources: Sources) -> Array:
        users = sources.statistics.audiences.clip(min=1)
        return np.asarray(np.log(sources.norm(self.name, lambda: users.mean(dtype=np.float64)) / users))


class Trend(CountedItemSignal):
    """How many users have had the item of late. Each counts once, by their latest event with it."""

    reason = "trending"

    def count(self, users: UserBlock, params: Params) -> Array:
        assert self.half_life is not None
        return users.only(self.kind).recent_users(self.half_life)

    def summarise(self, counts: Array, audiences: Array) -> Array:
        return relative_logarithm(counts)


class ItemAge(CountedItemSignal):
    """The logarithm of the time since the item's first event."""

    needs = Needs.TIMES

    def count(self, users: UserBlock, params: Params) -> Array:
        oldest = np.zeros(users.n_items, np.float32)
        np.maximum.at(oldest, users.events.items, users.ages)
        return oldest

    def merge(self, first: Array, second: Array) -> Array:
        return np.asarray(np.maximum(first, second))

    def summarise(self, counts: Array, audiences: Array) -> Array:
        return np.asarray(np.log(counts + _YOUNGEST))


def best_half_life(data: TrainingData) -> float:
    """Choose the half-life whose top items, before the latest tenth of the events, have the most users in it.

    It is never so short that one user's event would put any item among the first ten.
    """
    if (histories := data.histories) is None or histories.log is None or histories.log.times is None:
        return _HALF_LIVES[0]
    log = histories.log.of_likes(histories.pairs).without_heavy_users()
    clock = Clock.of(log)
    n_items = histories.pairs.n_columns
    cut = clock.ages(np.array([time_at(log, len(log) - 1 - int(_HELD_SHARE * (len(log) - 1)))]))[0]

    def count(block: EventLog) -> list[Array]:
        assert block.times is not None
        events = SparseRows(block.indptr, block.items, clock.ages(block.times), n_items)  # In no order of columns.
        is_past = events.values > cut
        past = least_ages(events.where(is_past))
        past = past.with_values(past.values - cut)
        later = least_ages(events.where(~is_past)).column_counts()
        return [later, *(decayed_users(past, half_life) for half_life in _HALF_LIVES)]

    blocks = log.by_block(count, block_size(n_items))
    later, *trends = reduce(lambda total, more: list(map(np.add, total, more)), blocks)

    def caught(counts: Array) -> int:
        least = np.partition(counts, place := max(n_items - _JUDGED_ITEMS, 0))[place]
        best = np.flatnonzero(counts >= least)
        best = best[np.argsort(-counts[best], kind="stable")[:_JUDGED_ITEMS]]
        return int(later[best].sum()) if counts[best[:_GUARDED_ITEMS]].min() > 1 else 0

    return _HALF_LIVES[int(np.argmax(list(map(caught, trends))))]
