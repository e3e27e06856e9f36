"""The items that each example of a trial ranks, with their signals' values, and fitting some weights to them."""

import numpy as np

from kithrec._util.arrays import Array, Floats, Mask
from kithrec.data.sparse import SparseRows
from kithrec.models.blend.signal_values import SignalValues
from kithrec.models.blend.signals import SIGNALS
from kithrec.models.blend.softmax import Candidates, fit_weights
from kithrec.ranking.results import Results

_RANDOM = 25
_NO_RIVAL = -1e4


def rows_of(found: Results, shape: tuple[int, int]) -> SparseRows:
    return SparseRows.from_triplets(found.queries, found.items, None, shape)


def without(pairs: SparseRows, others: SparseRows) -> SparseRows:
    return pairs.where(~others.contains(pairs.row_numbers(), pairs.indices))


def random_items(own: SparseRows, among: Mask) -> SparseRows:
    users = np.arange(own.n_rows).repeat(_RANDOM)
    items = np.random.default_rng(0).choice(np.flatnonzero(among), len(users))
    return without(SparseRows.from_triplets(users, items, None, own.shape), own)


def target_shares(targets: SparseRows, pairs: SparseRows) -> Floats:
    """For each of `pairs`, its share of its user's targets."""
    users = pairs.row_numbers()
    shares: Floats = targets.binary().values_at(users, pairs.indices)
    shares /= np.maximum(targets.lengths(), 1)[users]
    return shares


def candidates_of(values: SignalValues, pairs: SparseRows, targets: SparseRows, columns: list[int]) -> Candidates:
    features = values.at(pairs.row_numbers(), pairs.indices, columns)
    return Candidates(pairs.indptr, features, np.zeros(pairs.nnz, np.float32), target_shares(targets, pairs))


def scores_of(candidates: Candidates, weights: Floats) -> Floats:
    """`weights` are users × the candidates' signals."""
    by_candidate = weights.repeat(np.diff(candidates.indptr), axis=0)
    return np.asarray(np.einsum("js,js->j", candidates.features[:, : weights.shape[1]], by_candidate))


def total_scores(indptr: Array, scores: Floats) -> Array:
    """log Σ exp(score) over each user's candidates."""
    is_filled = np.diff(indptr) > 0
    totals = np.full(len(is_filled), _NO_RIVAL)
    totals[is_filled] = np.logaddexp.reduceat(scores, indptr[:-1][is_filled])
    return totals


def with_rival(candidates: Candidates, rivals: SparseRows, targets: SparseRows) -> Candidates:
    """Each user gets a first candidate with no features, which stands for the scores of all their `rivals`."""
    starts = candidates.indptr[:-1]
    return Candidates(
        candidates.indptr + np.arange(len(candidates.indptr)),
        np.insert(candidates.features, starts, 0, axis=0),
        np.insert(candidates.offsets, starts, total_scores(rivals.indptr, rivals.values)),
        np.insert(candidates.targets, starts, rivals.with_values(target_shares(targets, rivals)).row_sums()),
    )


def fit_columns(
    candidates: Candidates, context: Floats, prior: Floats, start: Floats, columns: list[int], threads: int
) -> tuple[Floats, Floats]:
    """As `fit_weights`, where the features are the signals of `columns`. The others keep their `start`."""
    weights = start.copy()
    covariance = np.zeros((len(SIGNALS), len(SIGNALS)), np.float32)
    weights[:, columns], covariance[np.ix_(columns, columns)] = fit_weights(
        candidates, context, prior[:, columns], start[:, columns], threads
    )
    return weights, covariance
