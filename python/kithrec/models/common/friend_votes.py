"""The weighted mean of a user's friends' vectors."""

from typing import NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats, Mask, Positions
from kithrec.data.sparse import SparseRows
from kithrec.training.array_specs import USERS, DenseSpec, Specs

_AVERAGE_FRIENDS = 0.5  # How many imagined friends of average taste steady the mean of a few real ones.


def _friend_weights(has_likes: Mask, links: SparseRows) -> Floats:
    """Weigh each user as a friend. One whom many follow says less about each, and one with no likes says nothing."""
    return np.asarray(has_likes / np.sqrt(np.maximum(links.column_counts(), 1), dtype=np.float32), np.float32)


class FriendVotes(NamedTuple):
    """A user's vote is what they add to a follower's mean: their vector times their weight, and then that weight."""

    votes: Floats  # Users × (factors + 1).
    average_vote: Floats

    @staticmethod
    def specs(factors: int) -> Specs:
        return {"votes": DenseSpec((USERS, factors + 1)), "average_vote": DenseSpec((factors + 1,))}

    @classmethod
    def of(cls, vectors: Floats, has_likes: Mask, links: SparseRows) -> "FriendVotes":
        weights = _friend_weights(has_likes, links)
        votes = np.column_stack([vectors * weights[:, None], weights])
        average = votes.sum(axis=0, dtype=np.float64) / max(int(np.count_nonzero(weights)), 1)
        return cls(votes, average.astype(np.float32))

    def voters_vectors(self) -> Floats:
        """Return the vectors from which the votes were made."""
        weighted = self.votes[:, :-1]
        weights = self.votes[:, -1:]
        vectors: Floats = np.divide(weighted, weights, out=np.zeros_like(weighted), where=weights > 0)
        return vectors

    def renew(self, vectors: Floats, has_likes: Mask, links: SparseRows, changed: Array) -> Array:
        """Renew in place the votes of `changed` users and of any whose weight differs. Return whom to encode again."""
        weights = _friend_weights(has_likes, links)
        renewed = weights != self.votes[:, -1]
        renewed[changed] = True
        self.votes[renewed] = np.column_stack([vectors[renewed] * weights[renewed, None], weights[renewed]])
        return np.union1d(changed, links.row_numbers()[renewed[links.indices]])

    def mean_of_friends(self, links: SparseRows, threads: int) -> Floats:
        """Return the mean vector of the friends in each row of `links`; zero where no friend has a like."""
        sums = np.empty((links.n_rows, len(self.average_vote)), np.float32)
        kernels.sparse_multiply(links, self.votes, sums, threads)
        has_voter = sums[:, -1:] > 0
        sums += _AVERAGE_FRIENDS * self.average_vote
        means: Floats = np.divide(sums[:, :-1], sums[:, -1:], out=np.zeros_like(sums[:, :-1]), where=has_voter)
        return means

    def shares(self, links: SparseRows, item_vectors: Floats, items: Positions, threads: int) -> tuple[Array, Array]:
        """Split row r's mean_of_friends · the vector of items[r] into a term per link, and one for imagined friends."""
        owners = links.row_numbers()
        zeros = np.zeros(len(item_vectors), np.float32)
        terms = kernels.score_pairs(self.votes[:, :-1], item_vectors, zeros, links.indices, items[owners], threads)
        average = _AVERAGE_FRIENDS * self.average_vote.astype(np.float64)
        real = np.bincount(owners, self.votes[links.indices, -1], links.n_rows)
        scales = np.divide(1, real + average[-1], out=np.zeros(links.n_rows), where=real > 0)
        return terms * scales[owners], np.einsum("ij,j->i", item_vectors[items], average[:-1]) * scales
