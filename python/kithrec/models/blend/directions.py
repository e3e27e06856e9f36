"""A vector for each item that is a weighted sum of its stored ones. No copy of a large catalogue's is ever made."""

from typing import NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats, Positions
from kithrec.data.sparse import SparseRows


class Directions(NamedTuple):
    terms: tuple[tuple[Floats, Floats], ...]  # Items × factors, and a weight for each item.

    def rows(self, items: Array | slice) -> Floats:
        first, *others = (vectors[items] * weights[items, None] for vectors, weights in self.terms)
        return np.asarray(sum(others, first))

    def sums(self, history: SparseRows, threads: int) -> Floats:
        """history · directions."""
        parts = np.empty((len(self.terms), history.n_rows, self.terms[0][0].shape[1]), np.float32)
        for part, (vectors, weights) in zip(parts, self.terms, strict=True):
            kernels.sparse_multiply(
                history.with_values(history.values * weights[history.indices]), vectors, part, threads
            )
        return np.asarray(parts.sum(axis=0))

    def products(self, queries: Floats, rows: Positions, items: Positions, threads: int) -> Floats:
        """queries[rows[j]] · the direction of items[j], for each j."""
        zeros = np.zeros(len(self.terms[0][1]), np.float32)
        first, *others = (
            kernels.score_pairs(queries, vectors, zeros, rows, items, threads) * weights[items]
            for vectors, weights in self.terms
        )
        return np.asarray(sum(others, first))
