"""One objective, as kithrec, implicit and irspack each spell it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
from irspack.recommenders.ials import IALSRecommender
from numpy.typing import NDArray

import kithrec as kr

Factors: TypeAlias = tuple[NDArray[np.float32], NDArray[np.float32]]


@dataclass(frozen=True)
class Problem:
    likes: "sp.csr_matrix[np.float32]"  # Ones.
    factors: int
    alpha: float
    ridge: float
    threads: int

    def loss(self, factors: Factors) -> float:
        """Σ c (p − x·y)² + λ (|X|² + |Y|²), as the sum over all pairs with p = 0 and c = 1, corrected where stored."""
        users, items = (side.astype(np.float64) for side in factors)
        pairs = self.likes.tocoo()
        parts = np.array_split(np.arange(pairs.nnz), pairs.nnz // 20_000 + 1)
        scores = np.concatenate([np.einsum("ij,ij->i", users[pairs.row[p]], items[pairs.col[p]]) for p in parts])
        stored = ((1 + self.alpha) * (1 - scores) ** 2 - scores**2).sum()
        return float(
            ((users.T @ users) * (items.T @ items)).sum() + stored + self.ridge * ((users**2).sum() + (items**2).sum())
        )


def _kithrec(problem: Problem, first: int) -> Iterator[Factors]:
    for epochs in count(first):
        model = kr.WMF(factors=problem.factors, alpha=problem.alpha, regularization=problem.ridge, epochs=epochs)
        model.set_params(threads=problem.threads, random_state=0).fit(problem.likes)
        yield model.user_embeddings_, model.item_embeddings_


def _implicit(problem: Problem, first: int, cg_steps: int = 3) -> Iterator[Factors]:
    model = AlternatingLeastSquares(
        problem.factors, problem.ridge, problem.alpha + 1, iterations=first, num_threads=problem.threads, random_state=0
    )
    model.cg_steps = cg_steps
    while True:
        model.fit(problem.likes, show_progress=False)  # It goes on from the factors that it has.
        model.iterations = 1
        yield model.user_factors, model.item_factors


def _irspack(problem: Problem, first: int, **settings: Any) -> Iterator[Factors]:
    objective = {"alpha0": 1, "nu": 0, "reg": problem.ridge, "loss_type": "ORIGINAL", "n_components": problem.factors}
    model = IALSRecommender(problem.likes * problem.alpha, n_threads=problem.threads, **objective, **settings)
    model.start_learning()
    for epoch in count(1):
        model.run_epoch()
        if epoch >= first:
            yield model.get_user_embedding(), model.get_item_embedding()


# Each yields the factors after `first` epochs, and then after each further one.
FITS: dict[str, Callable[..., Iterator[Factors]]] = {"kithrec": _kithrec, "implicit": _implicit, "irspack": _irspack}

# Each peer is timed in whichever of these is fastest for it. The first is its default.
SET_UPS: dict[str, list[dict[str, Any]]] = {
    "kithrec": [{}],
    "implicit": [{}, {"cg_steps": 2}, {"cg_steps": 5}],
    "irspack": [{}, {"max_cg_steps": 2}, {"max_cg_steps": 5}, {"init_std": 1}, {"solver_type": "IALSPP"}],
}


def recall_at_20(factors: Factors, train: kr.Interactions, test: kr.Interactions) -> float:
    """By one plain method for every library."""
    users, items = factors
    seen, held = train.matrix, test.matrix
    recalls = []
    for batch in np.array_split(np.flatnonzero(np.diff(held.indptr)), len(users) // 500 + 1):
        scores = users[batch] @ items.T
        scores[seen[batch].nonzero()] = -np.inf
        truth = held[batch].toarray() > 0
        recalls.append(np.take_along_axis(truth, np.argpartition(-scores, 20)[:, :20], 1).sum(1) / truth.sum(1))
    return float(np.concatenate(recalls).mean())
