"""The weighted mean of a user's friends' vectors."""

import numpy as np

from .._arrays import Array, Floats, Mask
from .._native import kernels
from ..data._sparse import SparseRows

_AVERAGE_FRIENDS = 0.5  # How many imagined friends of average taste steady the mean of a few real ones.


def vote_shapes(n_users: int, factors: int) -> dict[str, tuple[int, ...]]:
    return {"votes": (n_users, factors + 1), "average_vote": (factors + 1,)}


def _weights(has_likes: Mask, links: SparseRows) -> Floats:
    """Someone whom many follow says less about each of them, and someone with no likes says nothing."""
    return np.asarray(has_likes / np.sqrt(np.maximum(links.column_counts(), 1), dtype=np.float32), np.float32)


def votes(vectors: Floats, has_likes: Mask, links: SparseRows) -> dict[str, Floats]:
    """Each user's vector times their weight as a friend, and then that weight."""
    weights = _weights(has_likes, links)
    cast = np.column_stack([vectors * weights[:, None], weights])
    average = cast.sum(axis=0, dtype=np.float64) / max(int(np.count_nonzero(weights)), 1)
    return {"votes": cast, "average_vote": average.astype(np.float32)}


def own_vectors(extra: dict[str, Floats]) -> Floats:
    """The vectors from which the votes were cast."""
    weighted, weights = extra["votes"][:, :-1], extra["votes"][:, -1:]
    vectors: Floats = np.divide(weighted, weights, out=np.zeros_like(weighted), where=weights > 0)
    return vectors


def recast(extra: dict[str, Floats], vectors: Floats, has_likes: Mask, links: SparseRows, changed: Array) -> Array:
    """Renews the votes of `changed` users, and of those whose weight differs. Returns who must be encoded again."""
    weights, cast = _weights(has_likes, links), extra["votes"]
    renewed = weights != cast[:, -1]
    renewed[changed] = True
    cast[renewed] = np.column_stack([vectors[renewed] * weights[renewed, None], weights[renewed]])
    return np.union1d(changed, links.row_numbers()[renewed[links.indices]])


def friends_shares(friends: Array, extra: dict[str, Floats], item_vector: Floats) -> tuple[Array, float]:
    """friends_taste · item_vector, as a term for each friend and one for the imagined friends."""
    cast = np.vstack([extra["votes"][friends], _AVERAGE_FRIENDS * extra["average_vote"]]).astype(np.float64)
    terms = cast[:, :-1] @ item_vector / cast[:, -1].sum() if cast[:-1, -1].any() else np.zeros(len(cast))
    return terms[:-1], float(terms[-1])


def friends_taste(links: SparseRows, extra: dict[str, Floats], threads: int) -> Floats:
    """A vector for each row of `links`; zero where no friend has a like."""
    sums = np.empty((links.n_rows, len(extra["average_vote"])), np.float32)
    kernels.sparse_multiply(links, extra["votes"], sums, threads)
    heard = sums[:, -1:] > 0
    sums += _AVERAGE_FRIENDS * extra["average_vote"]
    taste: Floats = np.divide(sums[:, :-1], sums[:, -1:], out=np.zeros_like(sums[:, :-1]), where=heard)
    return taste
