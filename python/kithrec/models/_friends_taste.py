"""The weighted mean of a user's friends' vectors."""

import numpy as np

from .._arrays import Floats, Mask
from .._native import kernels
from ..data._sparse import SparseRows

_AVERAGE_FRIENDS = 0.5  # How many imagined friends of average taste steady the mean of a few real ones.


def vote_shapes(n_users: int, factors: int) -> dict[str, tuple[int, ...]]:
    return {"votes": (n_users, factors + 1), "average_vote": (factors + 1,)}


def votes(vectors: Floats, has_likes: Mask, links: SparseRows) -> dict[str, Floats]:
    """Each user's vector times their weight as a friend, and then that weight.

    Someone whom many follow says less about each of them, and someone with no likes says nothing.
    """
    weights = has_likes / np.sqrt(np.maximum(links.column_counts(), 1), dtype=np.float32)
    cast = np.column_stack([vectors * weights[:, None], weights])
    average = cast.sum(axis=0, dtype=np.float64) / max(int(np.count_nonzero(weights)), 1)
    return {"votes": cast, "average_vote": average.astype(np.float32)}


def friends_taste(links: SparseRows, extra: dict[str, Floats], threads: int) -> Floats:
    """A vector for each row of `links`; zero where no friend has a like."""
    sums = np.empty((links.n_rows, len(extra["average_vote"])), np.float32)
    kernels.sparse_multiply(links, extra["votes"], sums, threads)
    heard = sums[:, -1:] > 0
    sums += _AVERAGE_FRIENDS * extra["average_vote"]
    taste: Floats = np.divide(sums[:, :-1], sums[:, -1:], out=np.zeros_like(sums[:, :-1]), where=heard)
    return taste
