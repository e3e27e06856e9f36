"""The items that each example of the holdout ranks, with their signals' values."""

import numpy as np

from kithrec._native import kernels
from kithrec._native.search_index import Index
from kithrec._util.arrays import Array, Floats, Mask, Positions, renumbering
from kithrec.data.sparse import SparseRows
from kithrec.models.blend.softmax import Candidates
from kithrec.ranking.queries import Queries
from kithrec.ranking.results import TopN
from kithrec.signals.signal_set import SignalSet, SignalValues
from kithrec.signals.similarities import highest

_RANDOM = 25
_USERS_AT_ONCE = 2000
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


def candidates_of(values: SignalValues, pairs: SparseRows, targets: SparseRows) -> Candidates:
    return Candidates(pairs.indptr, values.at(pairs), np.zeros(pairs.nnz, np.float32), target_shares(targets, pairs))


def with_targets(
    values: SignalValues, pairs: SparseRows, targets: SparseRows, others: SparseRows | None = None
) -> tuple[Candidates, Array]:
    """Return the candidates of only those users who have a target among them, and who those are.

    The scores of any `others` make an outside option. The other users would add nothing to the loss.
    """
    owners = targets.row_numbers()
    is_offered = pairs.contains(owners, targets.indices)
    if others is not None:
        is_offered |= others.contains(owners, targets.indices) & (pairs.lengths() > 0)[owners]
    is_kept = np.bincount(owners[is_offered], minlength=pairs.n_rows) > 0
    users = np.flatnonzero(is_kept)
    found = candidates_of(values, pairs.where(np.repeat(is_kept, pairs.lengths())), targets)
    found = found._replace(indptr=np.append(found.indptr[users], found.indptr[-1]))
    return found if others is None else add_outside_option(found, others.take(users), targets.take(users)), users


def scores_of(candidates: Candidates, weights: Floats) -> Floats:
    """Score the candidates by `weights`, which are users × signals."""
    by_candidate = weights.repeat(np.diff(candidates.indptr), axis=0)
    return np.asarray(np.einsum("js,js->j", candidates.features[:, : weights.shape[1]], by_candidate))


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
        candidates.indptr + np.arange(len(candidates.indptr)),
        np.insert(candidates.features, starts, 0, axis=0),
        np.insert(candidates.offsets, starts, total_scores(others.indptr, others.values)),
        np.insert(candidates.targets, starts, others.with_values(target_shares(targets, others)).row_sums()),
    )


class CandidateSearch:
    """Finds roughly users' best items among some, for any weights. Only the `searched` ones are scored in full."""

    def __init__(self, signal_set: SignalSet, among: Mask, searched: Positions, threads: int) -> None:
        self._signal_set = signal_set
        self._searched = searched
        self._vectors = signal_set.search_vectors(searched)
        self._places = renumbering(np.isin(np.arange(len(among)), searched))
        self._is_unsearched = among & (self._places < 0)
        self._threads = threads

    def best(
        self, values: SignalValues, weights: Floats, n: int, users: Array | None = None, stakes: Floats | None = None
    ) -> SparseRows:
        """Return about `n` new items for each of `users`, by default all. `weights` are everyone × signals.

        The better an item, the higher its value. A user gets none if `n` items beat their score in `stakes`.
        """
        users = np.arange(len(weights)) if users is None else users
        stakes = np.full(len(weights), np.inf, np.float32) if stakes is None else stakes
        typical = weights.mean(axis=0)
        index = kernels.build_catalogue(self._vectors, self._signal_set.bias(typical)[self._searched], self._threads)
        found = []
        for rows in np.array_split(users, len(users) // _USERS_AT_ONCE + 1):
            queries = values.queries(weights, typical, rows)
            found.append(self._of_queries(queries, index, values.likes.take(rows), n, stakes[rows]))
        return SparseRows.empty(*values.likes.shape).with_rows(users, SparseRows.stacked(found), len(weights))

    def _of_queries(self, queries: Queries, index: Index, likes: SparseRows, n: int, stakes: Floats) -> SparseRows:
        vectors, _, sparse = queries
        assert sparse is not None
        size = len(self._searched)
        terms, excluded = (one.with_columns(self._places, size) for one in (sparse, likes))
        lists = TopN(*kernels.top_n(vectors, index, excluded, None, min(n, size), self._threads, terms, None, 0, stakes))
        found = lists.flattened()
        best = SparseRows.from_triplets(found.queries, self._searched[found.items], 1 / found.ranks, likes.shape)
        if not self._is_unsearched.any():
            return best
        is_open = self._is_unsearched[sparse.indices] & np.repeat(lists.counts > 0, sparse.lengths())
        reached = highest(without(sparse.where(is_open), likes), n // 2, self._threads)
        return best.plus(reached.with_values(np.full(reached.nnz, 4 / n)))

    def stakes(self, values: SignalValues, weights: Floats, targets: SparseRows) -> Floats:
        """Return the score that each user's list must reach down to, for one of their `targets` to be in it."""
        scores = scores_of(candidates_of(values, targets, targets), weights)
        scores[self._is_unsearched[targets.indices]] = np.inf  # A sparse signal may reach it.
        stakes = np.full(targets.n_rows, -np.inf, np.float32)
        np.maximum.at(stakes, targets.row_numbers(), scores)
        return stakes
