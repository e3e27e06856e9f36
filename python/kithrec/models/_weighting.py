"""From a pair's value x to the weight v of its confidence, c = 1 + alpha·v. A weight keeps its value's sign."""

import numpy as np

from .._arrays import Floats
from ..data._blocks import Blocks
from ..data._sparse import SparseRows

WEIGHTINGS = ("binary", "linear", "log", "bm25", "tfidf")

_BM25_SATURATION, _BM25_LENGTH_SHARE = 1.2, 0.75  # k1 and b


def statistic_shapes(weighting: str, n_items: int) -> dict[str, tuple[int, ...]]:
    by_weighting: dict[str, dict[str, tuple[int, ...]]] = {
        "tfidf": {"idf": (n_items,)},
        "bm25": {"idf": (n_items,), "mean_length": (1,)},
    }
    return by_weighting.get(weighting, {})


def statistics(weighting: str, rows: SparseRows | Blocks) -> dict[str, Floats]:
    """What a weighting keeps from the training data, so that new rows are weighted alike."""
    if weighting not in ("tfidf", "bm25"):
        return {}
    n_users, counts = np.count_nonzero(rows.lengths()), rows.column_counts()
    if weighting == "tfidf":
        return {"idf": (1 + np.log((1 + n_users) / (1 + counts))).astype(np.float32)}
    return {
        "idf": np.log1p((n_users - counts + 0.5) / (counts + 0.5)).astype(np.float32),
        "mean_length": np.array([min(rows.absolute_sum() / n_users, 1e38)], np.float32),
    }


def weights(weighting: str, rows: SparseRows, kept: dict[str, Floats]) -> Floats:
    """|v| for each entry, in an array of its own."""
    sizes = np.abs(rows.values)
    if weighting == "binary":
        sizes[:] = 1
    elif weighting in ("log", "tfidf"):
        np.log1p(sizes, out=sizes)
        sizes /= np.log1p(np.float32(1))
    elif weighting == "bm25":
        lengths = rows.with_values(sizes).row_sums() / kept["mean_length"]
        damping = np.repeat(_BM25_SATURATION * (1 - _BM25_LENGTH_SHARE + _BM25_LENGTH_SHARE * lengths), rows.lengths())
        sizes = (sizes / (sizes + damping) * (_BM25_SATURATION + 1)).astype(np.float32)
    if weighting in ("tfidf", "bm25"):
        sizes *= kept["idf"][rows.indices]
    return sizes


def total_weight(weighting: str, kept: dict[str, Floats], rows: SparseRows) -> float:
    return float(weights(weighting, rows, kept).sum(dtype=np.float64))


def mean_weight(weighting: str, rows: SparseRows) -> float:
    return max(total_weight(weighting, statistics(weighting, rows), rows) / rows.nnz, 1e-30)
