"""Signals of how other kinds of event lead to target events. None knows a kind by its name."""

import numpy as np

from kithrec._util.arrays import Array, Positions
from kithrec.data.kinds import TARGET
from kithrec.data.sparse import SparseRows
from kithrec.signals.base import CountedItemSignal, CountedProductSignal
from kithrec.signals.blocks import UserBlock
from kithrec.signals.neighbours import POPULARITY_DISCOUNT, counted_likes
from kithrec.signals.similarities import by_item, discounted, discounted_totals, normalised_ties
from kithrec.signals.statistics import relative_logarithm
from kithrec.training.weights import Params

_USUAL_TARGETS = 1  # Imagined ones, among as many users as usually give so many.


class KindAudience(CountedItemSignal):
    """How many users have an event of the kind with the item."""

    def count(self, users: UserBlock, params: Params) -> Array:
        return users.only(self.kind).likes.column_counts()

    def summarise(self, counts: Array, audiences: Array) -> Array:
        return relative_logarithm(counts)


class Conversion(CountedItemSignal):
    """The logarithm of the share of the item's users of the kind who have a target event too, over the usual share."""

    def count(self, users: UserBlock, params: Params) -> Array:
        pairs = users.only(self.kind).likes
        converted = pairs.where(users.only(TARGET).likes.contains(pairs.row_numbers(), pairs.indices))
        return np.stack([pairs.column_counts(), converted.column_counts()], axis=1)

    def summarise(self, counts: Array, audiences: Array) -> Array:
        users, converted = counts.T
        usual = (converted.sum() + 1) / (users.sum() + 2)
        return np.asarray(np.log((converted + _USUAL_TARGETS) / (usual * users + _USUAL_TARGETS)))


class LeadsTo(CountedProductSignal):
    """ties[i, j] tells how often users with an event of one kind with i have a target event with j."""

    def count(self, users: UserBlock, params: Params) -> Array:
        sides = (counted_likes(users.only(kind)) for kind in (self.kind, TARGET))
        return np.stack([discounted_totals(side, params["history_discount"]) for side in sides], axis=1)

    def rows(
        self, users: UserBlock, items: Positions | None, counts: Array, params: Params, threads: int
    ) -> SparseRows:
        sources, targets = (
            discounted(counted_likes(users.only(kind)), params["history_discount"] / 2) for kind in (self.kind, TARGET)
        )
        of_items = by_item(sources, items, threads)
        return normalised_ties(
            of_items, targets, items, counts[:, 0], counts[:, 1], POPULARITY_DISCOUNT, params["neighbours"], threads
        )
