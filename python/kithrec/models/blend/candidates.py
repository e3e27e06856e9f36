"""The items that each example of the holdout ranks, with their signals' values."""

from typing import NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._native.padding import padded_copy
from kithrec._native.search_index import with_bias
from kithrec._util.arrays import Array, Floats, Mask, Positions, renumbering
from kithrec.data.sparse import SparseRows
from kithrec.models.blend.softmax import Candidates
from kithrec.ranking.results import TopN
from kithrec.signals.signal_set import SignalSet, SignalValues
from kithrec.signals.similarities import highest

_RANDOM = 25
_NO_OPTION = -1e4


def without(pairs: SparseRows, others: SparseRows) -> SparseRows:
    return pairs.where(~others.contains(pairs.row_numbers(), pairs.indices))


def random_items(own: SparseRows, among: Mask) -> SparseRows:
    users = np.arange(own.n_rows).repeat(_RANDOM)
    items = np.random.default_rng(0).choice(np.flatnonzero(among), len(users))
    return without(SparseRows.from_triplets(users, items, None, own.shape), own)


def target_shares(targets: SparseRows, pairs: SparseRows) -> Floats:
    """Return, for each of `pairs`, its value as a target, over the number of its user's targets."""
    users = pairs.row_numbers()
    shares: Floats = targets.values_at(users, pairs.indices)
    shares /= np.maximum(targets.lengths(), 1)[users]
    return shares


class Offer(NamedTuple):
    """The items that some users rank, and the values of the signals `columns` for each pair."""

    pairs: SparseRows
    columns: Positions
    features: Array

    @classmethod
    def of(cls, values: SignalValues, pairs: SparseRows, columns: Positions) -> "Offer":
        return cls(pairs, columns, values.at(pairs, columns))

    def scored(self, weights: Floats, threads: int) -> SparseRows:
        """Return the pairs with their scores by `weights`, which are users × all the signals."""
        arrays = self.pairs.indptr, self.features.view(np.uint16), padded_copy(weights[:, self.columns])
        return self.pairs.with_values(kernels.score_candidates(*arrays, threads))

    def candidates(self, context: Floats, targets: SparseRows, others: SparseRows | None = None) -> Candidates:
        """Return the candidates of the users who have any. The scores of `others` make an outside option."""
        users = np.flatnonzero(self.pairs.lengths())
        indptr = np.append(self.pairs.indptr[users], self.pairs.nnz)
        shares = target_shares(targets, self.pairs)
        found = Candidates(context[users], indptr, self.features, np.zeros_like(shares), shares)
        return found if others is None else add_outside_option(found, others.take(users), targets.take(users))


def total_scores(indptr: Array, scores: Floats) -> Array:
    """Return log Σ exp(score) over each user's candidates."""
    is_filled = np.diff(indptr) > 0
    totals = np.full(len(is_filled), _NO_OPTION)
    totals[is_filled] = np.logaddexp.reduceat(scores, indptr[:-1][is_filled])
    return totals


def add_outside_option(candidates: Candidates, others: SparseRows, targets: SparseRows) -> Candidates:
    """Give each user a first candidate with no features, which stands for the scores of all their `others`."""
    starts = candidates.indptr[:-1]
    return Candidates(
        candidates.context,
        candidates.indptr + np.arange(len(candidates.indptr)),
        np.insert(candidates.features, starts, 0, axis=0),
        np.insert(candidates.offsets, starts, total_scores(others.indptr, others.values)),
        np.insert(candidates.targets, starts, others.with_values(target_shares(targets, others)).row_sums()),
        has_outside_option=True,
    )


class CandidateSearch:
    """Finds roughly users' best items among some, for any weights. Only the `searched` ones are scored in full."""

    def __init__(self, signal_set: SignalSet, among: Mask, searched: Positions, threads: int) -> None:
        self._signal_set = signal_set
        self._searched = searched
        zeros = np.zeros(len(searched), np.float32)
        self._index = kernels.build_catalogue(
            signal_set.search_vectors(searched), zeros, threads, None, signal_set.folded
        )
        self._places = renumbering(np.isin(np.arange(len(among)), searched))
        self._allowed = among[searched]
        self._is_unsearched = among & (self._places < 0)
        self._threads = threads

    def best(self, values: SignalValues, weights: Floats, n: int, stakes: Floats | None = None) -> SparseRows:
        """Return about `n` new items for each user, by their row of `weights`. The better one, the higher its value.

        A user gets none if `n` items beat their score in `stakes`.
        """
        stakes = np.full(len(weights), np.inf, np.float32) if stakes is None else stakes
        typical = weights.mean(axis=0)
        index = with_bias(self._index, self._signal_set.bias(typical)[self._searched])
        vectors, _, sparse = values.queries(weights, typical)
        assert sparse is not None
        likes = values.likes
        size = len(self._searched)
        terms, excluded = (
            one if size == one.n_columns else one.with_columns(self._places, size) for one in (sparse, likes)
        )
        lists = TopN(
            *kernels.top_n(vectors, index, excluded, self._allowed, min(n, size), self._threads, terms, None, 0, stakes)
        )
        found = lists.flattened()
        best = SparseRows.from_triplets(found.queries, self._searched[found.items], 1 / found.ranks, likes.shape)
        if not self._is_unsearched.any():
            return best
        is_open = self._is_unsearched[sparse.indices] & np.repeat(lists.counts > 0, sparse.lengths())
        reached = highest(without(sparse.where(is_open), likes), n // 2, self._threads)
        return best.plus(reached.with_values(np.full(reached.nnz, 4 / n)))

    def stakes(self, values: SignalValues, weights: Floats, targets: SparseRows) -> Floats:
        """Return the score that each user's list must reach down to, for one of their `targets` to be in it."""
        offer = Offer.of(values, targets, np.arange(weights.shape[1], dtype=np.int32))
        scores = offer.scored(weights, self._threads).values
        scores[self._is_unsearched[targets.indices]] = np.inf  # A sparse signal may reach it.
        stakes = np.full(targets.n_rows, -np.inf, np.float32)
        np.maximum.at(stakes, targets.row_numbers(), scores)
        return stakes
