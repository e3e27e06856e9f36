"""Signals of what else goes in an order, and in the next one."""

import numpy as np

from kithrec._util.arrays import Array, Positions
from kithrec.data.sparse import Pattern, SparseRows
from kithrec.signals.base import CountedProductSignal, Needs
from kithrec.signals.blocks import UserBlock
from kithrec.signals.similarities import by_item, inverse_power, normalised_ties
from kithrec.training.weights import Params

BASKET_MATES = "basket mates"  # The name of the statistic.

_SIZE_DISCOUNT = 0.5
_POPULARITY_DISCOUNT = 0.3


def _discounted(baskets: SparseRows) -> SparseRows:
    return baskets.scaled_rows(inverse_power(baskets.lengths(), _SIZE_DISCOUNT))


class BasketMates(CountedProductSignal):
    """ties[i, j] = c(i, j) / (c(i, i)^0.7 · c(j, j)^0.3), where c sums 1 / √size over the baskets that have both.

    A user's baskets with i share one vote, so a habit of one user's is no tie.
    """

    needs = Needs.BASKETS
    reason = "bought with"
    shared_statistic = BASKET_MATES

    def count(self, users: UserBlock, params: Params) -> Array:
        return _discounted(users.baskets).column_sums()

    def rows(
        self, users: UserBlock, items: Positions | None, counts: Array, params: Params, threads: int
    ) -> SparseRows:
        sources, targets = self.sides(users)
        of_items = by_item(sources, items, threads)
        return normalised_ties(
            of_items, targets, items, counts, counts, _POPULARITY_DISCOUNT, params["neighbours"], threads
        )

    def sides(self, users: UserBlock) -> tuple[SparseRows, Pattern]:
        """Return the baskets from whose items the ties go, and row by row those to whose items they lead."""
        return _discounted(users.baskets), users.baskets.pattern()


class NextBaskets(BasketMates):
    """Ties from the items of a basket to those of its user's next one, normalised as those of BasketMates are."""

    needs = Needs.BASKETS | Needs.TIMES
    reason = "follows"
    shared_statistic = "next baskets"

    def sides(self, users: UserBlock) -> tuple[SparseRows, Pattern]:
        """A basket bears the next one's discount too, which is 0 if that is another user's."""
        baskets = users.baskets
        if not (count := baskets.n_rows):
            return baskets, baskets.pattern()
        discounts = inverse_power(baskets.lengths(), _SIZE_DISCOUNT)
        scales = discounts[:-1] * discounts[1:] * (np.diff(users.basket_owners) == 0)
        return baskets.rows_between(0, count - 1).scaled_rows(scales).likes(), baskets.rows_between(1, count).pattern()
