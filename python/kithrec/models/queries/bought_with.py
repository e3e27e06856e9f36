"""Items that go with an item: those that are in its baskets more often than in any basket."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Floats, Positions
from kithrec._util.messages import counted, listed, option, warn
from kithrec.data.catalog.variants import variant_families
from kithrec.data.ids import OneOrMoreIds, as_id_array
from kithrec.data.kinds import TARGET
from kithrec.data.sparse import SparseRows
from kithrec.ranking.options import PageOptions
from kithrec.ranking.request import ListRequest
from kithrec.ranking.results import Lists, Results
from kithrec.ranking.tables import batches, result_table
from kithrec.signals.baskets import has_baskets
from kithrec.signals.blocks import UserBlock
from kithrec.signals.similarities import bounded, highest, inverse_power, product
from kithrec.training.state import FittedState

_SIZE_DISCOUNT = 0.25  # A basket counts its size to the minus this.
_LEAST_LIFT = 1.25  # Below it, a bestseller's excess is mostly noise.
_LONGEST_HISTORY = 500  # Of a longer one that stands for a basket, a sample counts.
_MOST_BASKETS = 20_000  # Of one item's, likewise. It bounds the time of a request.
_BATCH_PAIRS = 1 << 22


class BasketIndex(NamedTuple):
    """The baskets of a model's users, or else their histories, from both sides."""

    baskets: SparseRows  # Baskets × items, of ones.
    votes: SparseRows  # Items × baskets. A row sums to 1, and one user's baskets in it share one vote.
    usual_shares: Floats  # The share of all baskets that have each item.
    pair_counts: Array  # For each item, the entries of all of its baskets.
    families: Positions | None  # As `variant_families` gives them.
    are_histories: bool

    def scores(self, items: Positions, threads: int) -> SparseRows:
        """Return a row for each item i, of P(j in a basket | i in it) − P(j in a basket) for the j that go with it."""
        votes = self.votes.take(items)
        used, places = np.unique(votes.indices, return_inverse=True)
        votes = votes._replace(indices=places.astype(np.int32), n_columns=len(used))
        shares = product(votes, self.baskets.take(used), self.baskets.n_columns, threads, items)
        usual = self.usual_shares[shares.indices]
        is_kept = shares.values > _LEAST_LIFT * usual
        if self.families is not None:
            own = self.families[items].repeat(shares.lengths())
            is_kept &= (own < 0) | (own != self.families[shares.indices])
        return shares.with_values(shares.values - usual).where(is_kept)


def basket_index(state: FittedState[Any], threads: int) -> BasketIndex:
    """Index the standing target events of a model's histories."""
    histories = state.require_histories("finding what is bought together")
    users = UserBlock(histories, None)
    are_histories = histories.log is None or not ("basket" in state.reading or has_baskets(histories.log))
    baskets = bounded(users.only(TARGET).likes.binary(), _LONGEST_HISTORY) if are_histories else users.baskets
    sizes = baskets.lengths()
    weights = inverse_power(sizes, _SIZE_DISCOUNT)
    usual = np.bincount(baskets.indices, weights.repeat(sizes), baskets.n_columns) / (weights.sum(dtype=float) or 1)
    votes = bounded(baskets.scaled_rows(weights).transposed(threads), _MOST_BASKETS)
    return BasketIndex(
        baskets._replace(values=np.broadcast_to(np.float32(1), baskets.nnz)),
        votes.scaled_rows(inverse_power(votes.row_sums(), 1)),
        usual.astype(np.float32),
        votes.with_values(sizes[votes.indices]).row_sums(),
        variant_families(state.item_features),
        are_histories,
    )


def companions(state: FittedState[Any], threads: int, items: Positions, request: ListRequest) -> Results:
    """Return what goes with each of those items. Python, the command line, HTTP and a cluster all come through it."""
    request.refuse_pairs("what is bought together is for no one user")
    index = state.cache.get_or_build(basket_index, state, threads)
    if index.are_histories:
        warn(f"This model has no baskets, so each user's history counts as one. Name them with {option('basket')}.")
    rules = request.rules
    is_alone = np.empty(len(items), bool)

    def lists_of(rows: Array) -> Lists:
        scores = index.scores(items[rows], threads)
        is_alone[rows] = scores.lengths() == 0
        if rules.only_filters:  # The kernel finds the best few sooner than a sort does.
            scores = scores if rules.allowed is None else scores.where(rules.allowed[scores.indices])
            scores = highest(scores, min(request.last_rank, scores.n_columns), threads)
        found = rules.best_of(scores, request.last_rank, threads)
        return Lists(found.take(found.ranks > request.options["offset"]))

    batch_numbers = index.pair_counts[items].cumsum() // _BATCH_PAIRS
    parts = np.split(np.arange(len(items)), np.flatnonzero(np.diff(batch_numbers)) + 1)
    found = Lists.joined(list(map(lists_of, parts)), parts).found
    if len(alone := state.items.take(items[is_alone])):
        warn(f"Nothing is bought with {counted(len(alone), 'item')} ({listed(alone, 3)}) more often than by chance.")
    return found


def asked_items(state: FittedState[Any], asked: OneOrMoreIds | None) -> Positions:
    """Return the numbers of the items, by default of all."""
    if asked is None:
        return np.arange(len(state.items), dtype=np.int32)
    return state.items.require(as_id_array(asked), "item")


def bought_with(
    state: FittedState[Any], threads: int, asked: OneOrMoreIds | None, n: int, options: Mapping[str, Any]
) -> pd.DataFrame:
    request = ListRequest.of(state, n, options, PageOptions, threads)
    return _table(state, threads, asked_items(state, asked), request)


def bought_with_in_batches(
    state: FittedState[Any], threads: int, asked: OneOrMoreIds | None, n: int, options: Mapping[str, Any]
) -> Iterator[pd.DataFrame]:
    """Yield the parts of one table of `bought_with`, each made when it is asked for."""
    request = ListRequest.of(state, n, options, PageOptions, threads)
    for items in batches(asked_items(state, asked), min(request.n, len(state.items))):
        yield _table(state, threads, items, request)


def _table(state: FittedState[Any], threads: int, items: Positions, request: ListRequest) -> pd.DataFrame:
    found = companions(state, threads, items, request)
    return result_table("item", state.items.values[items], "other", state.items, found)
