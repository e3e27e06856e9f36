"""Top-N by sorting every score."""

import numpy as np


def top_n(scores, left_out, n):
    """For each row, the best columns that are not left out; ties go to the lower column."""
    ordered = np.argsort(-scores, axis=1, kind="stable")
    return [row[~banned[row]][:n].tolist() for row, banned in zip(ordered, left_out, strict=True)]


def scores(vectors, item_vectors, item_bias, by_popularity, popularity, sparse):
    """Queries × items."""
    dense = vectors.astype(float) @ item_vectors.T + item_bias
    return np.where(by_popularity[:, None], popularity, dense) + sparse
