"""Approximate nearest neighbours for many queries at once.

The items are clustered into small cells, and each query is searched for only in the cells with the nearest centres.
"""

from math import isqrt
from typing import NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats, Positions, unit_rows
from kithrec.data.sparse import SparseRows
from kithrec.ranking.queries import Queries
from kithrec.ranking.results import TopN
from kithrec.ranking.scorer import OneGroupEach, Scorer

_CANDIDATES_PER_ROOT = 52  # Times the square root of the number of items, which keeps the share found about level.
_CANDIDATES_PER_RESULT = 20
_CELL_ITEMS = 256
_ROUNDS = 6
_SAMPLED_FOR_EACH = 32
_ASSIGNED_AT_ONCE = 1 << 16


def candidate_count(n_items: int, n: int) -> int:
    """Return how many of the items a query must look at, to find nearly all of its nearest `n`."""
    return max(_CANDIDATES_PER_ROOT * isqrt(n_items), _CANDIDATES_PER_RESULT * n)


class Cells(NamedTuple):
    """Some rows of `directions`, clustered for search. The queries must have unit length too."""

    directions: Floats
    centres: Floats
    members: SparseRows  # Cells × rows of `directions`.
    candidates: int  # A query takes its nearest cells until they hold so many.

    @classmethod
    def of(cls, directions: Floats, rows: Array, candidates: int, threads: int) -> "Cells":
        """Cluster those rows, by spherical k-means on a sample."""
        count = len(rows) // _CELL_ITEMS + 1
        sample = np.random.default_rng(0).permutation(rows)[: _SAMPLED_FOR_EACH * count]
        centres = directions[sample[:count]]
        for _ in range(_ROUNDS):
            kernels.sparse_multiply(_members(directions, sample, centres, threads), directions, centres, threads)
            centres = unit_rows(centres)
        return cls(directions, centres, _members(directions, rows, centres, threads), candidates)

    def order_of(self, rows: Positions) -> Array:
        """Return an order of those rows that puts each cell's together, in which their search stays in cache."""
        cells = np.zeros(len(self.directions), np.int32)
        cells[self.members.indices] = self.members.row_numbers()
        return np.argsort(cells[rows], kind="stable")

    def top_n(
        self, queries: Queries, n: int, excluded: SparseRows, threads: int, cap: OneGroupEach | None = None
    ) -> TopN:
        """Return each query's best `n` of its candidates, with their exact cosines."""
        n = min(n, self.candidates)
        return TopN(*kernels.top_n_in_cells(queries.vectors, *self, excluded, n, threads, *cap or ()))


def _members(directions: Floats, rows: Array, centres: Floats, threads: int) -> SparseRows:
    """Return centres × directions, with a one for each of `rows` at its nearest centre."""
    zeros = np.zeros(len(centres), np.float32)
    scorer = Scorer(centres, zeros, zeros)

    def nearest(part: Array) -> Positions:
        queries = Queries(directions.take(part, axis=0), np.zeros(len(part), bool))
        return scorer.top_n(queries, 1, SparseRows.empty(len(part), len(centres)), None, threads).items[:, 0]

    cells = np.concatenate([nearest(part) for part in np.array_split(rows, len(rows) // _ASSIGNED_AT_ONCE + 1)])
    return SparseRows.from_triplets(cells, rows, np.ones(len(rows), np.float32), (len(centres), len(directions)))
