"""Generalised EM for ExpoMF. With p the posterior of exposure and λ the ridge over the precision, a row's M-step is

    (Σ_all p·y yᵀ + λI) x = Σ_stored y.

Building that matrix costs columns × factors² a row. But p is largest, p⁰, at a score of 0, and nearly every score is
near 0. So the row instead takes the step that is exact for the matrix with p⁰, which bounds the true one from above:

    (Σ_stored y yᵀ + Σ_others p⁰·y yᵀ + λI) x' = Σ_stored y + Σ_others (p⁰ − p)(x·y) y.

That cannot lower the posterior, and it has the same fixed points. The left side is WMF's, which the sparse solver
takes. The last sum is small, and the tiled E-step estimates it from a sample of the columns, so that an epoch's time
follows users + items + likes. The two guarantees are exact where the sample holds every column.
"""

from typing import NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._native.padding import padded
from kithrec._util.arrays import Array, Floats
from kithrec.data.sparse import SparseRows
from kithrec.models.als.solver import (
    CONVERGED,
    TRAINING,
    LeastSquaresProblem,
    OrthogonalFactors,
    SolverOptions,
    diagonalised,
    rotated,
    solve,
)
from kithrec.models.expomf.sample import ColumnSample, Sampling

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

    items: OrthogonalFactors
    rotation: Floats
    prior: Prior
    ridge: float
    sample: ColumnSample

    @classmethod
    def of(cls, items: Floats, prior: Prior, ridge: float, sampling: Sampling, threads: int) -> "UserSolver":
        weighted = items * np.sqrt(prior.posterior(), dtype=np.float32)[:, None]
        fixed, rotation = diagonalised(items, kernels.gram(weighted, threads), threads)
        sample = ColumnSample.of(fixed.vectors[:, : len(rotation)], prior.odds, fixed.spectrum, sampling, threads)
        return cls(fixed, rotation, prior, ridge, sample)

    def step(self, likes: SparseRows, users: Floats, options: SolverOptions, threads: int) -> None:
        """Take one EM step in place on padded `users`, which are in the rotated basis."""
        pull = np.zeros_like(users)
        if users.any():
            ones = np.ones(len(users), np.float32)
            pull, _ = self.sample.e_step(likes, users, ones, self.prior.precision, threads)
        # The solver gives a stored pair the weight c − 1 = 1 − p⁰ and the target c, so the pull takes c − 1 back.
        surplus = (1 - self.prior.posterior())[likes.indices]
        taken_back = np.empty_like(users)
        kernels.sparse_multiply(likes.with_values(surplus), self.items.vectors, taken_back, threads)
        problem = LeastSquaresProblem(likes.with_values(surplus + 1), np.full(len(users), self.ridge, np.float32))
        solve(problem, self.items, users, options, threads, pull - taken_back)

    def encode(self, likes: SparseRows, threads: int) -> Floats:
        users = padded(likes.n_rows, len(self.rotation))
        for _ in range(FOLD_IN_ROUNDS):
            self.step(likes, users, CONVERGED, threads)
        return np.ascontiguousarray(rotated(users, self.rotation.T, threads)[:, : len(self.rotation)])

    def shares(self, liked: Array, items: Array) -> Array:
        """Split one user's score of each of `items` over the `liked` items, in a row for each.

        With the posteriors held, each round of `encode` is linear: x' = M⁻¹(Σ_liked y + D·x). So the score is
        w·Σ_liked y, and w comes from taking the item's vector back through the rounds.
        """
        factors = len(self.rotation)
        neutral = self.prior.posterior()
        y = self.items.vectors[:, :factors]
        used = y[liked].astype(np.float64)
        system = np.diag(self.items.spectrum[:factors] + self.ridge) + (used.T * (1 - neutral[liked])) @ used
        kept, sampled, odds, weights, calibration = self.sample
        prior = self.prior._replace(odds=odds)
        weights = np.where(np.isin(np.flatnonzero(kept), liked), 0, weights)

        def pull(gap: Array, vector: Array) -> Array:
            return np.asarray((gap * (sampled @ vector.astype(np.float32).T).T).astype(np.float32) @ sampled)

        gaps = []
        x = np.linalg.solve(system, used.sum(axis=0))
        for _ in range(FOLD_IN_ROUNDS - 1):
            gaps.append(weights * (prior.posterior() - prior.posterior(sampled @ x.astype(np.float32))))
            x = np.linalg.solve(system, used.sum(axis=0) + pull(gaps[-1], x) @ calibration)
        terms = [np.linalg.solve(system, y[items].T).T]
        for gap in reversed(gaps):
            terms.append(np.linalg.solve(system, pull(gap, terms[-1] @ calibration.T).T).T)
        return np.asarray(np.sum(terms, axis=0) @ used.T)


class ItemSolver(NamedTuple):
    """Steps for the items that `prior` describes, against users rotated so that their Gram matrix is diagonal."""

    users: OrthogonalFactors
    rotation: Floats
    prior: Prior
    ridge: float
    sample: ColumnSample

    @classmethod
    def of(cls, users: Floats, prior: Prior, ridge: float, sampling: Sampling, threads: int) -> "ItemSolver":
        fixed, rotation = diagonalised(users, kernels.gram(users, threads), threads)
        odds = np.ones(len(users), np.float32)  # The prior is the items'. To the sample, these odds are a p⁰ of ½.
        sample = ColumnSample.of(fixed.vectors[:, : len(rotation)], odds, fixed.spectrum / 2, sampling, threads)
        return cls(fixed, rotation, prior, ridge, sample)

    def step(self, by_item: SparseRows, items: Floats, options: SolverOptions, threads: int) -> Array:
        """Take one EM step in place on padded, rotated `items`. Return each one's Σ_u p before the step."""
        neutral = self.prior.posterior()
        pull, shortfall = self.sample.e_step(by_item, items, *self.prior, threads)
        # An item's p⁰ is the same for every user. Divided by it, the item's equation is WMF's with c = 1 / p⁰.
        confidence = (1 / neutral).astype(np.float32)
        pull *= confidence[:, None]
        problem = LeastSquaresProblem(
            by_item.with_values(np.repeat(confidence, by_item.lengths())), np.float32(self.ridge) * confidence
        )
        solve(problem, self.users, items, options, threads, pull)
        stored = by_item.lengths()
        return np.asarray(stored + np.maximum(neutral * (by_item.n_columns - stored) - shortfall, 0))

    def refine(self, by_item: SparseRows, items: Floats, threads: int) -> Floats:
        y = rotated(items, self.rotation, threads)
        for _ in range(FOLD_IN_ROUNDS):
            self.step(by_item, y, CONVERGED, threads)
        return rotated(y, self.rotation.T, threads)[:, : len(self.rotation)]


def epoch(
    likes: SparseRows,
    by_item: SparseRows,
    users: Floats,
    items: Floats,
    prior: Prior,
    ridge: float,
    sampling: Sampling,
    threads: int,
) -> tuple[Floats, Floats, Array]:
    """Return new users, new items, and each item's Σ_u p. Raises FloatingPointError on overflow."""
    factors = items.shape[1]
    options = TRAINING if users.any() else TRAINING._replace(relaxation=1.0)
    solver = UserSolver.of(items, prior, ridge, sampling, threads)
    x = rotated(users, solver.rotation, threads)
    solver.step(likes, x, options, threads)

    item_solver = ItemSolver.of(x[:, :factors], prior, ridge, sampling, threads)
    y = rotated(solver.items.vectors, item_solver.rotation, threads)
    exposed = item_solver.step(by_item, y, options, threads)
    if not np.isfinite(y).all():
        raise FloatingPointError
    return item_solver.users.vectors[:, :factors], y[:, :factors], exposed
