"""Generalised EM for ExpoMF. With p the posterior of exposure and λ the ridge over the precision, a row's M-step is

    (Σ_all p·y yᵀ + λI) x = Σ_stored y.

Building that matrix costs columns × factors² a row. But p is largest, p⁰, at a score of 0, and nearly every score is
near 0. So the row instead takes the step that is exact for the matrix with p⁰, which bounds the true one from above:

    (Σ_stored y yᵀ + Σ_others p⁰·y yᵀ + λI) x' = Σ_stored y + Σ_others (p⁰ − p)(x·y) y.

That cannot lower the posterior, and it has the same fixed points. The left side is WMF's, which the sparse solver
takes, and the last sum is one pass of the tiled E-step.
"""

from typing import NamedTuple

import numpy as np

from .._arrays import Array, Floats
from .._native import kernels
from ..data._sparse import SparseRows
from ._als import CONVERGED, TRAINING, Basis, Effort, Side, diagonalised, rotated, solve
from ._padding import padded

FOLD_IN_ROUNDS = 3


class Prior(NamedTuple):
    """An unstored pair with a score of 0 was exposed with probability p⁰ = odds / (odds + 1)."""

    odds: Floats  # For each item.
    precision: float

    @classmethod
    def of(cls, exposure: Array, precision: float) -> "Prior":
        odds = exposure / (1 - exposure.astype(np.float64)) * np.sqrt(precision / (2 * np.pi))
        return cls(odds.astype(np.float32), precision)

    def posterior(self, scores: Array | float = 0.0) -> Array:
        odds: Array = self.odds * np.exp(-self.precision * np.square(scores) / 2)
        return np.asarray(odds / (odds + 1))


class UserSolver(NamedTuple):
    """Steps for users, against items rotated so that Σ p⁰·y yᵀ is diagonal."""

    items: Basis
    rotation: Floats
    prior: Prior
    ridge: float

    @classmethod
    def of(cls, items: Floats, prior: Prior, ridge: float, threads: int) -> "UserSolver":
        weighted = items * np.sqrt(prior.posterior(), dtype=np.float32)[:, None]
        return cls(*diagonalised(items, kernels.gram(weighted, threads), threads), prior, ridge)

    def step(self, likes: SparseRows, users: Floats, effort: Effort, threads: int) -> None:
        """Moves padded `users`, which are in the rotated basis."""
        factors, pull = len(self.rotation), np.zeros_like(users)
        if users.any():
            x, y, ones = users[:, :factors], self.items.vectors[:, :factors], np.ones(len(users), np.float32)
            kernels.exposure_step(likes, x, y, ones, *self.prior, pull[:, :factors], threads)
        # The solver gives a stored pair the weight c − 1 = 1 − p⁰ and the target c, so the pull takes c − 1 back.
        surplus, taken_back = (1 - self.prior.posterior())[likes.indices], np.empty_like(users)
        kernels.sparse_multiply(likes.with_values(surplus), self.items.vectors, taken_back, threads)
        side = Side(likes.with_values(surplus + 1), np.full(len(users), self.ridge, np.float32))
        solve(side, self.items, users, effort, threads, pull - taken_back)

    def encode(self, likes: SparseRows, threads: int) -> Floats:
        users = padded(likes.n_rows, len(self.rotation))
        for _ in range(FOLD_IN_ROUNDS):
            self.step(likes, users, CONVERGED, threads)
        return np.ascontiguousarray(rotated(users, self.rotation.T, threads)[:, : len(self.rotation)])


def epoch(
    likes: SparseRows, by_item: SparseRows, users: Floats, items: Floats, prior: Prior, ridge: float, threads: int
) -> tuple[Floats, Floats, Array]:
    """New users, new items, and each item's Σ_u p. Raises FloatingPointError on overflow."""
    factors, effort = items.shape[1], TRAINING if users.any() else TRAINING._replace(relaxation=1.0)
    solver = UserSolver.of(items, prior, ridge, threads)
    x = rotated(users, solver.rotation, threads)
    solver.step(likes, x, effort, threads)

    # An item's p⁰ is the same for every user. Divided by it, the item's equation is WMF's with c = 1 / p⁰.
    fixed, rotation = diagonalised(x[:, :factors], kernels.gram(x[:, :factors], threads), threads)
    y = rotated(solver.items.vectors, rotation, threads)
    users, items, pull = fixed.vectors[:, :factors], y[:, :factors], np.zeros_like(y)
    ones, confidence = np.ones(len(users), np.float32), (1 / prior.posterior()).astype(np.float32)
    exposed = kernels.exposure_step(
        by_item, items, users, prior.odds, ones, prior.precision, pull[:, :factors], threads
    )
    pull *= confidence[:, None]
    side = Side(by_item.with_values(np.repeat(confidence, by_item.lengths())), np.float32(ridge) * confidence)
    solve(side, fixed, y, effort, threads, pull)
    if not np.isfinite(items).all():
        raise FloatingPointError
    return users, items, exposed + by_item.lengths()
