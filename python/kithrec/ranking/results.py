"""Ranked items, as the kernel gives them and as a table's columns."""

from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats, Positions
from kithrec.data.sparse import SparseRows


class Results(NamedTuple):
    """One entry for each ranked item, by query and then by rank, which starts at 1."""

    queries: Array
    items: Positions
    ranks: Array
    scores: Floats

    @classmethod
    def of_rows(cls, scores: SparseRows, n: int) -> "Results":
        """The `n` highest entries of each row."""
        owners = scores.row_numbers()
        order = np.lexsort((-scores.values, owners))  # Stable, so ties stay in item order.
        ranks = np.arange(scores.nnz) - scores.indptr[owners] + 1
        kept = ranks <= min(n, scores.nnz)
        return cls(owners[kept], scores.indices[order[kept]], ranks[kept], scores.values[order[kept]])


class TopN(NamedTuple):
    """Queries × n. Row q holds counts[q] results, best first, and then items of -1."""

    items: Positions
    scores: Floats
    counts: Positions

    @classmethod
    def empty(cls, queries: int, n: int) -> "TopN":
        """To be filled."""
        return cls(np.empty((queries, n), np.int32), np.empty((queries, n), np.float32), np.empty(queries, np.int32))

    def merged(self, other: "TopN", n: int) -> "TopN":
        """The best `n` of both, which have no item in common."""
        items = np.hstack([self.items, other.items])
        scores = np.hstack([self.scores, other.scores])
        best = np.lexsort((items, -scores, items < 0))[:, :n]
        counts = np.minimum(self.counts + other.counts, n)
        return TopN(np.take_along_axis(items, best, 1), np.take_along_axis(scores, best, 1), counts)

    def flattened(self) -> Results:
        queries, places = np.nonzero(self.items >= 0)
        return Results(queries, self.items[queries, places], places + 1, self.scores[queries, places])
