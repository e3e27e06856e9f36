"""Signals from which items have the same users."""

import numpy as np

from kithrec._util.arrays import Array, Positions
from kithrec.data.sparse import SparseRows
from kithrec.signals.base import CountedProductSignal, ItemSignal
from kithrec.signals.blocks import UserBlock
from kithrec.signals.similarities import bounded, discounted_totals, nearest_items
from kithrec.signals.sources import Sources
from kithrec.training.weights import Params

NEIGHBOURS = "neighbours"  # The name of the statistic.
LONGEST_HISTORY = 500  # Only the latest events of a longer one, or else a sample, count towards the neighbours.

POPULARITY_DISCOUNT = 0.3  # Under the cosine's 0.5, which fills the rows with rare items.
_LEAST_CROWDING = 0.02


def counted_likes(users: UserBlock) -> SparseRows:
    """Return the likes that count towards the neighbours. Their values mean nothing."""
    likes = users.likes
    if users.clock is None:
        return bounded(likes, LONGEST_HISTORY)
    if not len(rows := np.flatnonzero(users.events.lengths() > LONGEST_HISTORY)):
        return likes
    ends = users.events.indptr[rows + 1]
    return likes.with_rows(rows, users.events.runs(ends - LONGEST_HISTORY, ends).sums(users.n_items), likes.n_rows)


class Neighbours(CountedProductSignal):
    """ItemKNN's similarities, in which a user counts once for a pair of items."""

    shared_statistic = NEIGHBOURS

    def count(self, users: UserBlock, params: Params) -> Array:
        return discounted_totals(counted_likes(users), params["history_discount"])

    def rows(
        self, users: UserBlock, items: Positions | None, counts: Array, params: Params, threads: int
    ) -> SparseRows:
        discounts = params["history_discount"], POPULARITY_DISCOUNT
        return nearest_items(counted_likes(users), params["neighbours"], *discounts, threads, items, counts)


class Crowding(ItemSignal):
    """The logarithm of the sum of an item's ties, over the usual sum. An item with none counts as usual."""

    def values(self, sources: Sources) -> Array:
        ties = np.abs(sources.statistics.by_name[NEIGHBOURS].row_sums())
        usual = sources.norm(self.name, lambda: ties.sum() / max(np.count_nonzero(ties), 1) or 1)
        return np.asarray(np.log(np.where(ties > 0, ties / usual, 1) + _LEAST_CROWDING))
