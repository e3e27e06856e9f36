"""The users' side of the score."""

from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats, Mask
from kithrec.data.sparse import SparseRows


class Queries(NamedTuple):
    """A row for each user who is to be ranked for."""

    vectors: Floats  # Queries × the scorer's factors.
    by_popularity: Mask  # Where the model has nothing to go on. The vector is then not used.
    sparse: SparseRows | None = None  # Queries × items, added to every score.

    @classmethod
    def popular(cls, count: int) -> "Queries":
        """Return queries that all rank by popularity, for a scorer with no factors."""
        return cls(np.empty((count, 0), np.float32), np.ones(count, bool))

    @classmethod
    def of_sparse(cls, sparse: SparseRows) -> "Queries":
        """Return queries that have only a sparse term. An empty row is ranked for by popularity."""
        return cls(np.empty((sparse.n_rows, 0), np.float32), sparse.lengths() == 0, sparse)

    def take(self, rows: Array) -> "Queries":
        sparse = None if self.sparse is None else self.sparse.take(rows)
        return Queries(self.vectors[rows], self.by_popularity[rows], sparse)
