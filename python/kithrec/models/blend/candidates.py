"""The items that each example of the holdout ranks, with their signals' values."""

import numpy as np

from kithrec._util.arrays import Array, Floats, Mask, Positions, renumbering
from kithrec.data.sparse import SparseRows
from kithrec.models.blend.softmax import Candidates
from kithrec.ranking.queries import Queries
from kithrec.ranking.scorer import Scorer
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
    """Finds users' best items among some, for any weights. Only the `searched` ones are scored in full."""

    def __init__(self, signal_set: SignalSet, among: Mask, searched: Positions, threads: int) -> None:
        self._signal_set = signal_set
        self._searched = searched
        self._vectors = signal_set.search_vectors(searched)
        self._places = renumbering(np.isin(np.arange(len(among)), searched))
        self._is_unsearched = among & (self._places < 0)
        self._threads = threads

    def best(self, values: SignalValues, weights: Floats, n: int, users: Array | None = None) -> SparseRows:
        """Return about `n` new items for each of `users`, by default all. `weights` are everyone × signals.

        The better an item, the higher its value.
        """
        users = np.arange(len(weights)) if users is None else users
        typical = weights.mean(axis=0)
        vectors, by_popularity, sparse = values.queries(weights, typical, users)
        assert sparse is not None
        likes = values.likes.take(users)
        bias = self._signal_set.bias(typical)[self._searched]
        queries = Queries(vectors, by_popularity, sparse.with_columns(self._places, len(bias)))
        excluded = likes.with_columns(self._places, len(bias))
        found = Scorer(self._vectors, bias, bias).top_n(queries, n, excluded, None, self._threads).flattened()
        shape = values.likes.shape
        best = SparseRows.from_triplets(users[found.queries], self._searched[found.items], 1 / found.ranks, shape)
        if not self._is_unsearched.any():
            return best
        reached = highest(without(sparse.where(self._is_unsearched[sparse.indices]), likes), n // 2, self._threads)
        return best.plus(
            SparseRows.from_triplets(users[reached.row_numbers()], reached.indices, np.full(reached.nnz, 4 / n), shape)
        )
