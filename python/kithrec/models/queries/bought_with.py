"""Items that go with an item: those that are in its baskets more often than chance would put them there."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Floats, Positions
from kithrec._util.messages import note, option
from kithrec.data.ids import OneOrMoreIds, as_id_array
from kithrec.data.kinds import TARGET
from kithrec.data.sparse import SparseRows
from kithrec.ranking.options import RuleOptions
from kithrec.ranking.request import ListRequest
from kithrec.ranking.results import Lists, Results
from kithrec.ranking.tables import result_table
from kithrec.signals.baskets import has_baskets
from kithrec.signals.blocks import UserBlock
from kithrec.signals.similarities import bounded, inverse_power, product
from kithrec.training.state import FittedState

_LARGEST_BASKET = 500  # Of a larger one, a sample counts.
_SIZE_DISCOUNT = 0.5
_BATCH_PAIRS = 1 << 22


class BasketIndex(NamedTuple):
    """The baskets of a model's users, or else their histories, from both sides."""

    baskets: SparseRows  # Baskets × items, of ones.
    votes: SparseRows  # Items × baskets. One user's baskets with an item share one vote.
    shares: Floats  # Each item's share of all the entries of `baskets`.
    are_histories: bool

    def scores(self, items: Positions, threads: int) -> SparseRows:
        """Return a row for each item: how much more often than by chance each other item is in its baskets."""
        votes = self.votes.take(items)
        used, places = np.unique(votes.indices, return_inverse=True)
        votes = votes._replace(indices=places.astype(np.int32), n_columns=len(used))
        baskets = self.baskets.take(used)
        together = product(votes, baskets, baskets.n_columns, threads, items)
        rows = together.row_numbers()
        by_chance = (together.row_sums() / (1 - self.shares[items] + 1e-9))[rows] * self.shares[together.indices]
        excess = (together.values - by_chance) / votes.row_sums()[rows]
        return together.with_values(excess).where(excess > 0)


def basket_index(state: FittedState[Any], threads: int) -> BasketIndex:
    histories = state.require_histories("finding what is bought together")
    users = UserBlock(histories, None)
    are_histories = histories.log is None or not ("basket" in state.reading or has_baskets(histories.log))
    shared = bounded(users.only(TARGET).likes.binary(), _LARGEST_BASKET) if are_histories else users.baskets
    votes = shared.scaled_rows(inverse_power(shared.lengths(), _SIZE_DISCOUNT)).transposed(threads)
    shares = shared.column_counts() / max(shared.nnz, 1)
    return BasketIndex(shared.binary(), votes, shares.astype(np.float32), are_histories)


def companions(state: FittedState[Any], threads: int, items: Positions, request: ListRequest) -> Results:
    """Return what goes with each of those items. Python, the command line, HTTP and a cluster all come through it."""
    request.refuse_pairs("what is bought together is for no one user")
    index = state.cache.get_or_build(basket_index, state, threads)
    batches = np.array_split(np.arange(len(items)), len(items) // 256 + 1)
    parts = [request.rules.best_of(index.scores(items[rows], threads), request.n, threads) for rows in batches]
    return Lists.joined(list(map(Lists, parts)), batches).found


def bought_with(
    state: FittedState[Any], threads: int, asked: OneOrMoreIds | None, n: int, options: Mapping[str, Any]
) -> pd.DataFrame:
    request = ListRequest.of(state, n, options, RuleOptions, threads)
    items = state.items.require(state.items.values if asked is None else as_id_array(asked), "item")
    found = companions(state, threads, items, request)
    if state.cache[basket_index].are_histories:
        note(f"This model has no baskets, so each user's history counts as one. Name them with {option('basket')}.")
    return result_table("item", state.items.values[items], "other", state.items, found)
