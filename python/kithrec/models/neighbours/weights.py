"""What ItemKNN and EASE learn: a sparse matrix of items × items."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Floats
from kithrec._util.limits import Integer
from kithrec._util.resources import require_memory
from kithrec.data.sparse import SparseRows
from kithrec.ranking.queries import Queries
from kithrec.ranking.scorer import Scorer
from kithrec.ranking.shares import Pairs, Shares
from kithrec.ranking.user_batch import UserBatch
from kithrec.training.array_specs import ITEMS, SparseSpec, Specs
from kithrec.training.weights import Params, Weights

NEIGHBOURS = Integer(1, 100_000)

_POPULARITY_WEIGHT = 1e-6  # It orders the items that no neighbour reaches.
_BYTES_PER_NEIGHBOUR = 24  # While they are found, joined and scaled.


def require_memory_for_neighbours(model: str, likes: SparseRows, neighbours: int, copies: int = 1) -> None:
    most = min(likes.n_columns * min(neighbours, likes.n_columns), int(np.square(likes.lengths(), dtype=float).sum()))
    require_memory(
        _BYTES_PER_NEIGHBOUR * most * copies, f"{model} with {neighbours:,} neighbours", "Use fewer neighbours."
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class ItemWeights(Weights):
    """score(u, j) = Σ neighbours[i, j] over the user's likes i."""

    has_sparse_term: ClassVar[bool] = True

    neighbours: SparseRows

    @classmethod
    def specs(cls, params: Params) -> Specs:
        return {"neighbours": SparseSpec(ITEMS, ITEMS)}

    def scorer(self, popularity: Floats) -> Scorer:
        return Scorer.without_vectors(popularity * np.float32(_POPULARITY_WEIGHT), popularity)

    def queries(self, rows: UserBatch, threads: int) -> Queries:
        n_items = self.neighbours.n_columns
        neighbours = self.cache.get_or_build(_checked, self, threads)
        sums = kernels.sparse_product(rows.history.likes().binary(), neighbours, None, None, n_items, threads)
        return Queries.of_sparse(SparseRows(*sums, n_items))

    def exact_shares(self, pairs: Pairs, threads: int) -> Shares:
        return Shares(pairs.ties(self.neighbours).astype(np.float64))

    def item_neighbours(self) -> SparseRows:
        return self.cache.get_or_build(_positive, self, 1)


def _checked(weights: ItemWeights, threads: int) -> "kernels.CheckedCsr":
    return kernels.CheckedCsr(weights.neighbours)


def _positive(weights: ItemWeights, threads: int) -> SparseRows:
    return weights.neighbours.likes()
