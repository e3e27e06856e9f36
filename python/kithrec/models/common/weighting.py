"""From the size x of a pair's value to its weight v. WMF's confidence is then c = 1 + alpha·v."""

from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Floats
from kithrec._util.threads import in_parallel
from kithrec.data.blocks import BlockedMatrix
from kithrec.data.sparse import SparseRows
from kithrec.training.array_specs import ITEMS, DenseSpec, Specs

WEIGHTINGS = ("binary", "linear", "log", "bm25", "tfidf", "scaled-tfidf")

_BM25_K1 = 1.2
_BM25_B = 0.75
_LENGTH_POWER = 0.75


class Weighting(NamedTuple):
    """A scheme of weights, with the statistics of the training data, so that new rows are weighted alike."""

    name: str
    idf: Floats | None = None  # For both tfidfs and bm25.
    mean_length: Floats | None = None  # For bm25.

    @staticmethod
    def specs(name: str) -> Specs:
        idf: Specs = {"idf": DenseSpec((ITEMS,), 0, 100)}
        return {"tfidf": idf, "scaled-tfidf": idf, "bm25": idf | {"mean_length": DenseSpec((1,), 0)}}.get(name, {})

    @classmethod
    def fit(cls, name: str, rows: SparseRows | BlockedMatrix) -> "Weighting":
        if name not in ("tfidf", "scaled-tfidf", "bm25"):
            return cls(name)
        n_users = int(rows.length_sums()[0])
        counts = rows.column_counts()
        if name != "bm25":
            return cls(name, (1 + np.log((1 + n_users) / (1 + counts))).astype(np.float32))
        idf = np.log1p((n_users - counts + 0.5) / (counts + 0.5)).astype(np.float32)
        return cls(name, idf, np.array([min(rows.absolute_sum() / n_users, 1e38)], np.float32))

    def weights(self, rows: SparseRows) -> Floats:
        """Return v for each entry, in a new array."""
        sizes = np.abs(rows.values)
        if self.name == "binary":
            sizes[:] = 1
        elif self.name in ("log", "tfidf", "scaled-tfidf"):
            np.log1p(sizes, out=sizes)
            sizes /= np.log1p(np.float32(1))
        elif self.mean_length is not None:
            lengths = rows.absolute_row_sums() / self.mean_length
            damping = np.repeat(_BM25_K1 * (1 - _BM25_B + _BM25_B * lengths), rows.lengths())
            sizes = (sizes / (sizes + damping) * (_BM25_K1 + 1)).astype(np.float32)
        if self.idf is not None:
            sizes *= self.idf.take(rows.indices)
        if self.name == "scaled-tfidf":  # A few long documents would otherwise rule a small corpus.
            squares = np.bincount(rows.row_numbers(), np.square(sizes, dtype=np.float64), rows.n_rows)
            sizes /= np.repeat(np.maximum(squares, 1e-30) ** (_LENGTH_POWER / 2), rows.lengths()).astype(np.float32)
        return sizes

    def total_weight(self, rows: SparseRows) -> float:
        return float(sum(in_parallel(lambda block: self.weights(block).sum(dtype=np.float64), rows.blocks())))


def mean_weight(name: str, rows: SparseRows) -> float:
    return max(Weighting.fit(name, rows).total_weight(rows) / rows.nnz, 1e-30)
