"""How alike items are in a model with no vectors: a random projection of each item's set of users."""

import copy
from typing import NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Floats
from kithrec.data.sparse import SparseRows

_WIDTH = 128  # Cosines are kept to within about 1 / √width.


class AudienceSketch(NamedTuple):
    """A short summary of who likes each item: the sum of those users' random vectors."""

    sums: Floats
    rng: np.random.Generator  # It draws the next user's vector.


def sketch_audiences(pairs: SparseRows, earlier: AudienceSketch | None, threads: int) -> AudienceSketch:
    """Return the sketch of the `earlier` users and those of `pairs`. Its bits are the same however they are cut."""
    likes = pairs.likes().binary()
    n_items = likes.n_columns
    rng = np.random.default_rng(0) if earlier is None else copy.deepcopy(earlier.rng)
    vectors = rng.standard_normal((likes.n_rows, _WIDTH), np.float32)
    if earlier is not None:  # The kernel adds in order, so each item's sum so far goes first, as one more user.
        identity = SparseRows.from_triplets(np.arange(n_items), np.arange(n_items), None, (n_items, n_items))
        likes = SparseRows.stacked([identity, likes])
        vectors = np.vstack([earlier.sums, vectors])
    sums = np.empty((n_items, _WIDTH), np.float32)
    kernels.sparse_multiply(likes.transposed(threads), vectors, sums, threads)
    return AudienceSketch(sums, rng)
