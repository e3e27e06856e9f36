"""One objective, as kithrec, implicit, irspack and rusket each spell it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import rusket
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
from irspack.recommenders.ials import IALSRecommender
from numpy.typing import NDArray

import kithrec as kr
from kithrec._native import kernels
from kithrec.data.interactions import as_dataset

Factors: TypeAlias = tuple[NDArray[np.float32], NDArray[np.float32]]
Watch: TypeAlias = Callable[[Callable[[], Factors]], None]  # Called after each epoch, with a way to get the factors.


def likes_of(matrix: Any) -> "sp.csr_matrix[np.float32]":
    return sp.csr_matrix(matrix > 0, dtype=np.float32)


@dataclass(frozen=True)
class Problem:
    likes: "sp.csr_matrix[np.float32]"  # Ones.
    factors: int
    alpha: float
    ridge: float
    threads: int
    seed: int = 0

    def loss(self, factors: Factors) -> float:
        """Σ c (p − x·y)² + λ (|X|² + |Y|²), as the sum over all pairs with p = 0 and c = 1, corrected where stored."""
        users, items = map(np.ascontiguousarray, factors)
        rows = np.repeat(np.arange(len(users), dtype=np.int32), np.diff(self.likes.indptr))
        columns = self.likes.indices.astype(np.int32)
        no_bias = np.zeros(len(items), np.float32)
        scores = kernels.score_pairs(users, items, no_bias, rows, columns, self.threads).astype(np.float64)
        x, y = (kernels.gram(side, self.threads).astype(np.float64) for side in (users, items))
        stored = ((1 + self.alpha) * (1 - scores) ** 2 - scores**2).sum()
        return float((x * y).sum() + stored + self.ridge * (x.trace() + y.trace()))

    @classmethod
    def derived(cls, matrix: Any, factors: int, threads: int) -> "Problem":
        """With WMF's own alpha and ridge for the likes of `matrix`."""
        likes = likes_of(matrix)
        model = kr.WMF(factors=factors, weighting="log", epochs=1, threads=threads, random_state=0)
        params = model.fit(likes, progress=False).params_
        return cls(likes, factors, params["alpha"], params["regularization"], threads)


def _kithrec(problem: Problem, epochs: int, watch: None = None) -> Factors:
    model = kr.WMF(factors=problem.factors, alpha=problem.alpha, regularization=problem.ridge, epochs=epochs)
    model.set_params(threads=problem.threads, random_state=problem.seed).fit(problem.likes, progress=False)
    return model.user_embeddings_, model.item_embeddings_


def implicit_model(problem: Problem, epochs: int, cg_steps: int = 3) -> Any:
    model = AlternatingLeastSquares(
        problem.factors,
        problem.ridge,
        problem.alpha + 1,
        iterations=epochs,
        num_threads=problem.threads,
        random_state=problem.seed,
    )
    model.cg_steps = cg_steps
    return model


def _implicit(problem: Problem, epochs: int, watch: Watch | None = None, **settings: Any) -> Factors:
    model = implicit_model(problem, epochs, **settings)
    model.fit(problem.likes, False, watch and (lambda *_: watch(lambda: (model.user_factors, model.item_factors))))
    return model.user_factors, model.item_factors


def _irspack(problem: Problem, epochs: int, watch: Watch | None = None, **settings: Any) -> Factors:
    objective = {"alpha0": 1, "nu": 0, "reg": problem.ridge, "loss_type": "ORIGINAL", "n_components": problem.factors}
    objective["random_seed"] = problem.seed
    model = IALSRecommender(problem.likes * problem.alpha, n_threads=problem.threads, **objective, **settings)
    model.start_learning()
    for _ in range(epochs):
        model.run_epoch()
        if watch:
            watch(lambda: (model.get_user_embedding(), model.get_item_embedding()))
    return model.get_user_embedding(), model.get_item_embedding()


def _rusket(problem: Problem, epochs: int, watch: None = None, **settings: Any) -> Factors:
    # It has no setting for threads. Rayon reads this once, when the process first needs its pool.
    if (threads := os.environ.setdefault("RAYON_NUM_THREADS", str(problem.threads))) != str(problem.threads):
        raise SystemExit(f"rusket has {threads} threads in this process, and the problem asks for {problem.threads}.")
    model = rusket.ALS(
        problem.factors, problem.ridge, problem.alpha, epochs, problem.seed + 1, use_cuda=False, **settings
    )
    model.fit(problem.likes)
    return model.user_factors, model.item_factors


FITS: dict[str, Callable[..., Factors]] = {
    "kithrec": _kithrec,
    "implicit": _implicit,
    "irspack": _irspack,
    "rusket": _rusket,
}
WITHOUT_CALLBACK = {"rusket"}  # They take no `watch`, so each number of epochs is a fit of its own.

# Each peer is timed in whichever of these is fastest for it. The first is its default.
SET_UPS: dict[str, list[dict[str, Any]]] = {
    "implicit": [{}, {"cg_steps": 2}, {"cg_steps": 5}],
    "irspack": [{}, {"max_cg_steps": 2}, {"max_cg_steps": 5}, {"init_std": 1}, {"solver_type": "IALSPP"}],
    "rusket": [
        {},
        {"cg_iters": 3},
        {"cg_iters": 3, "anderson_m": 2},
        {"cg_iters": 2, "anderson_m": 2},
        {"use_eals": True},
    ],
}


def recall_at_20(factors: Factors, train: kr.Interactions, test: kr.Interactions, most_users: int = 30_000) -> float:
    """By one method for every library. Of more users than `most_users`, it takes some at even steps."""
    users, items = (np.ascontiguousarray(side, np.float32) for side in factors)
    seen, held = (as_dataset(part).rows for part in (train, test))
    rows = np.flatnonzero(held.lengths())
    rows = rows[:: -(-len(rows) // most_users)]
    catalogue = kernels.build_catalogue(items, np.zeros(len(items), np.float32), 2)
    best = kernels.top_n(users[rows], catalogue, seen.take(rows), None, 20, 2)[0]
    hits = held.contains(rows.repeat(20), best.ravel()).reshape(best.shape).sum(axis=1)
    return float((hits / held.lengths()[rows]).mean())
