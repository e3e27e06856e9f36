"""Signals of coming back to the same item."""

import numpy as np

from kithrec._util.arrays import Array
from kithrec.data.clock import Clock, decay
from kithrec.data.events import require_same_kind_of_times
from kithrec.data.kinds import TARGET
from kithrec.data.sparse import SparseRows
from kithrec.ranking.user_batch import UserBatch
from kithrec.signals.base import CountedItemSignal, ItemSignal, Needs, ProductSignal
from kithrec.signals.blocks import UserBlock
from kithrec.signals.sources import Sources
from kithrec.training.weights import Params

_LARGEST_COUNT = 1e9
_USUAL_USERS = 4
_LEAST_REPEAT_SHARE = 0.02


def own_events(users: UserBatch, clock: Clock | None, half_life: float) -> SparseRows:
    """Sum 2^(−age / half_life) over each like's events. In no known order, a value counts as so many, now."""
    likes = users.history.likes()
    likes = likes.with_values(likes.values.clip(max=_LARGEST_COUNT))
    if clock is None or users.log is None:
        return likes
    require_same_kind_of_times(users.log.times, clock.are_dates)
    log = users.log.of_likes(users.history)
    sums = log.sums(likes.n_columns, decay(clock.ages(log.numeric_times()), half_life))
    return sums.plus(likes.where(np.repeat(log.lengths() == 0, likes.lengths())))


class Visits(ProductSignal):
    """The user's own events with the item."""

    reason = "seen before"

    def ties(self, sources: Sources) -> None:
        return None


class HadBefore(ItemSignal):
    """1 for every item. A user's own items have weights of their own, so this one sets their level."""

    is_constant = True
    usual_weight_of_browsed = 10  # Ahead of new items.

    def is_available(self, present: Needs) -> bool:
        return bool(present & (Needs.TIMES | Needs.BASKETS | Needs.KINDS))

    def values(self, sources: Sources) -> Array:
        return np.ones_like(sources.lengths)


class RepeatShare(CountedItemSignal):
    """The logarithm of the share of an item's users who came back, over the usual share."""

    needs = Needs.TIMES

    def count(self, users: UserBlock, params: Params) -> Array:
        targets = users.only(TARGET)
        if len(targets.events) == targets.likes.nnz:
            return np.zeros(users.n_items, np.int64)
        events = targets.events.sums(users.n_items)
        return events.where(events.values > 1).column_counts()

    def summarise(self, counts: Array, audiences: Array) -> Array:
        """Each item starts with a few users who come back as often as anyone does."""
        usual = counts.sum() / max(audiences.sum(), 1)
        shares = (counts + _USUAL_USERS * usual) / (audiences + _USUAL_USERS)
        return np.asarray(np.log(shares + _LEAST_REPEAT_SHARE) - np.log(usual + _LEAST_REPEAT_SHARE))
