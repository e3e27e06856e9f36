"""Approximate nearest neighbours for many queries at once, in time that grows about as their number.

Items are clustered into small cells, and queries into groups. A group's queries vote for their nearest cells, and are
then searched exactly among the items of the cells with the most votes.
"""

from collections.abc import Iterator

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats, Positions, unit_rows
from kithrec.data.sparse import SparseRows
from kithrec.ranking.queries import Queries
from kithrec.ranking.scorer import Scorer

CANDIDATES = 20_000  # For each group.

_CELL_ITEMS = 100
_GROUP_QUERIES = 1000
_VOTES = 16  # Of each query.
_ROUNDS = 4
_SAMPLED_FOR_EACH = 20


def _nearest(vectors: Floats, centres: Floats, n: int, threads: int) -> Positions:
    zeros = np.zeros(len(centres), np.float32)
    queries = Queries(vectors, np.zeros(len(vectors), bool))
    excluded = SparseRows.empty(len(vectors), len(centres))
    return Scorer(centres, zeros, zeros).top_n(queries, n, excluded, None, threads).items


def _members(labels: Positions, count: int, threads: int) -> SparseRows:
    """Return the members of each cluster, as a matrix of clusters × rows."""
    rows = SparseRows(np.arange(len(labels) + 1), labels.ravel(), np.ones(len(labels), np.float32), count)
    return rows.transposed(threads)


def _clusters(vectors: Floats, size: int, threads: int) -> tuple[Floats, SparseRows]:
    """The centres and the members, by spherical k-means on a sample."""
    count = len(vectors) // size + 1
    sample = vectors[np.random.default_rng(0).permutation(len(vectors))[: _SAMPLED_FOR_EACH * count]]
    centres = sample[:count].copy()
    for _ in range(_ROUNDS):
        kernels.sparse_multiply(
            _members(_nearest(sample, centres, 1, threads), count, threads), sample, centres, threads
        )
        centres = unit_rows(centres)
    return centres, _members(_nearest(vectors, centres, 1, threads), count, threads)


def groups_and_candidates(queries: Floats, items: Floats, least: int, threads: int) -> Iterator[tuple[Array, Array]]:
    """Rows of `queries`, and at least so many ascending rows of `items` to search for them. All have unit length."""
    centres, cells = _clusters(items, _CELL_ITEMS, threads)
    sizes = cells.lengths()
    middles, groups = _clusters(queries, _GROUP_QUERIES, threads)
    votes = _nearest(queries, centres, _VOTES, threads)
    weights = 1 / np.arange(1, votes.shape[1] + 1)
    for group in np.flatnonzero(groups.lengths()).tolist():
        members = groups.row(group).indices
        for rows in np.array_split(members, len(members) // (2 * _GROUP_QUERIES) + 1):
            tally = np.bincount(votes[rows].ravel(), np.tile(weights, len(rows)), len(centres))
            order = np.argsort(-tally - 1e-3 * np.einsum("ij,j->i", centres, middles[group]), kind="stable")
            chosen = order[: np.searchsorted(sizes[order].cumsum(), least) + 1]
            yield rows, np.sort(cells.take(chosen).indices)
