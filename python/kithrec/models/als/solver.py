"""Alternating least squares on Σ_ui c_ui (p_ui − x_u·y_i)² + Σ_u λ_u |x_u|² + Σ_i λ_i |y_i|².

The loss does not change when X and Y are rotated together. So before each half-epoch they are rotated until the fixed
side's Gram matrix is diagonal, which is the form that the row solver takes.
"""

from typing import NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._native.padding import padded, padded_copy
from kithrec._util.arrays import Array, Floats
from kithrec.data.sparse import SparseRows

POWER_ITERATIONS = 2
_NOISE_FLOOR = 1e-8  # Eigenvalues of a float32 Gram matrix below this share of the largest mean nothing.


class SolverOptions(NamedTuple):
    """As in cpp/als/solve_rows.hpp. With no number of steps, a row takes as many as it needs."""

    steps: int | None
    tolerance: float
    relaxation: float


TRAINING = SolverOptions(3, 0, 1.4)  # Moving past each half-epoch's minimum halves the epochs that a given loss takes.
CONVERGED = SolverOptions(None, 1e-5, 1)
ROUGH = SolverOptions(None, 3e-2, 1)


def options_of_epoch(epochs_done: int) -> SolverOptions:
    return TRAINING if epochs_done else TRAINING._replace(relaxation=1.0)


class LeastSquaresProblem(NamedTuple):
    """One half-step of ALS: a ridge regression for each user, or for each item."""

    confidence: SparseRows  # +c for a like, −c for a dislike.
    ridge: Floats


class OrthogonalFactors(NamedTuple):
    """Padded factors whose columns are orthogonal."""

    vectors: Floats
    spectrum: Floats  # The squared norm of each column.


def _eigenbasis(gram: Array) -> tuple[Floats, Floats]:
    if not np.isfinite(gram).all():
        raise FloatingPointError
    values, vectors = kernels.eigenbasis(gram.astype(np.float32))
    return np.maximum(values, 0), vectors


def _multiply(vectors: Floats, small: Array, out: Floats, threads: int) -> Floats:
    factors = len(small)
    kernels.multiply(vectors[:, :factors], np.ascontiguousarray(small, np.float32), out[:, :factors], threads)
    return out


def _basis(vectors: Floats, spectrum: Array) -> OrthogonalFactors:
    return OrthogonalFactors(vectors, np.pad(spectrum.astype(np.float32), (0, vectors.shape[1] - len(spectrum))))


def rotated(vectors: Floats, rotation: Array, threads: int) -> Floats:
    """In a padded array of its own."""
    return _multiply(vectors, rotation, padded(len(vectors), len(rotation)), threads)


def diagonalised(vectors: Floats, gram: Floats, threads: int) -> tuple[OrthogonalFactors, Floats]:
    """The vectors in the eigenbasis of `gram`, and the rotation that took them there."""
    spectrum, rotation = _eigenbasis(gram)
    return _basis(rotated(vectors, rotation, threads), spectrum), rotation


def solve(
    problem: LeastSquaresProblem,
    fixed: OrthogonalFactors,
    solution: Floats,
    options: SolverOptions,
    threads: int,
    pull: Floats | None = None,
) -> Floats:
    """Moves `solution`, and returns it."""
    steps = options.steps or 50 + 4 * solution.shape[1]  # Without rounding, one step for each factor would do.
    kernels.solve_rows(problem.confidence, *fixed, problem.ridge, solution, steps, *options[1:], threads, pull)
    return solution


def likes_energy(rows: SparseRows) -> float:
    values = rows.likes().values
    return float(np.einsum("i,i", values, values, dtype=np.float64))


def orthonormalising(gram: Floats, energy: float, is_last: bool) -> tuple[Array, Array]:
    """After a power iteration: what the items are multiplied by, and the singular values so far."""
    values, vectors = _eigenbasis(gram)
    if not values[0] > 0:
        raise FloatingPointError
    norms = np.sqrt(np.maximum(values.astype(np.float64), _NOISE_FLOOR * float(values[0])))
    return vectors / norms / (1 if is_last else energy), np.sqrt(norms * energy)


def spectral_start(
    by_user: SparseRows, by_item: SparseRows, factors: int, seed: int, threads: int
) -> tuple[Floats, Array]:
    """Roughly the leading right singular vectors of the likes' confidences, orthonormal, and their singular values.

    Near zero, the loss falls fastest along these, and it falls at all only where the singular value passes the ridge.
    """
    users, items = (padded(count, factors) for count in by_user.shape)
    kernels.fill_uniform(items[:, :factors], seed, threads)
    energy = likes_energy(by_user)  # At least σ₁².
    items *= np.float32(1 / energy)  # Keeps the Gram matrix, which goes as σ⁴, within float32.
    likes = by_user.likes(), by_item.likes()
    for remaining in reversed(range(POWER_ITERATIONS)):
        kernels.sparse_multiply(likes[0], items, users, threads)
        kernels.sparse_multiply(likes[1], users, items, threads)
        change, singular_values = orthonormalising(kernels.gram(items[:, :factors], threads), energy, not remaining)
        _multiply(items, change, items, threads)
    return items, singular_values


class AlsState(NamedTuple):
    """Both sides' factors between epochs. An epoch makes a new one, so an interrupt spoils nothing."""

    users: Floats
    items: OrthogonalFactors
    factors: int
    epochs: int

    @classmethod
    def start(cls, n_users: int, orthonormal_items: Floats, factors: int, ridge: float) -> "AlsState":
        orthonormal_items *= np.float32(np.sqrt(ridge))
        return cls(padded(n_users, factors), _basis(orthonormal_items, np.full(factors, ridge)), factors, 0)

    @classmethod
    def resume(cls, users: Floats, items: Floats, threads: int) -> "AlsState":
        basis, rotation = diagonalised(items, kernels.gram(items, threads), threads)
        return cls(rotated(users, rotation, threads), basis, items.shape[1], 0)

    def next(
        self, users: LeastSquaresProblem, items: LeastSquaresProblem, has_one_ridge: bool, threads: int
    ) -> "AlsState":
        """Raises FloatingPointError on overflow."""
        options = options_of_epoch(self.epochs)
        x = padded_copy(self.users)
        y = padded(len(items.ridge), self.factors)
        fixed = self.items
        for problem, solved, other in ((users, x, y), (items, y, x)):
            solve(problem, fixed, solved, options, threads)
            gram = kernels.gram(solved[:, : self.factors], threads)
            for_solved, for_fixed, spectrum = change_of_basis(gram, fixed.spectrum[: self.factors], has_one_ridge)
            _multiply(fixed.vectors, for_fixed, other, threads)
            fixed = _basis(_multiply(solved, for_solved, solved, threads), spectrum)
        return AlsState(x, fixed, self.factors, self.epochs + 1)

    def converged_users(self, users: LeastSquaresProblem, threads: int) -> Floats:
        return solve(users, self.items, padded_copy(self.users), CONVERGED, threads)


def change_of_basis(gram: Floats, other_spectrum: Floats, balance: bool) -> tuple[Array, Array, Array]:
    """A and B with A·Bᵀ = I, for the side whose Gram matrix is given and for the other; and the first's new spectrum.

    With one ridge for all rows, |X|² + |Y|² is least for given scores when XᵀX = YᵀY. Alternation alone nears that
    slowly, so it is imposed: with D = YᵀY and D^½·G·D^½ = V·S²·Vᵀ, both X·D^½·V·S^-½ and Y·D^-½·V·S^½ have Gram S.
    """
    if balance and other_spectrum.min() > np.sqrt(_NOISE_FLOOR) * other_spectrum.max() > 1e-12:
        scale = np.sqrt(other_spectrum.astype(np.float64))[:, None]
        product = scale * gram * scale.T
        size = np.trace(product)
        if 0 < size < np.inf:
            squares, vectors = _eigenbasis(product / size)
            if squares[-1] > _NOISE_FLOOR * squares[0]:
                spectrum = np.sqrt(squares * size)
                return scale * vectors / np.sqrt(spectrum), vectors / scale * np.sqrt(spectrum), spectrum
    spectrum, vectors = _eigenbasis(gram)
    return vectors, vectors, spectrum


class RowEncoder(NamedTuple):
    """Solves new rows against fixed items."""

    items: OrthogonalFactors
    rotation: Floats

    @classmethod
    def of(cls, item_vectors: Floats, threads: int) -> "RowEncoder":
        return cls(*diagonalised(item_vectors, kernels.gram(item_vectors, threads), threads))

    def encode(
        self,
        problem: LeastSquaresProblem,
        threads: int,
        start: Floats | None = None,
        options: SolverOptions = CONVERGED,
    ) -> Floats:
        shape = problem.confidence.n_rows, len(self.rotation)
        solution = padded(*shape) if start is None else rotated(start, self.rotation, threads)
        solve(problem, self.items, solution, options, threads)
        return _multiply(solution, self.rotation.T, np.empty(shape, np.float32), threads)


def solve_some_rows(
    problem: LeastSquaresProblem,
    fixed: Floats,
    gram: Floats,
    start: Floats | None,
    options: SolverOptions,
    threads: int,
) -> Floats:
    """As Encoder.encode, rotating only those rows of `fixed` that the side touches."""
    touched = problem.confidence.column_counts() > 0
    if 2 * np.count_nonzero(touched) < len(touched):  # Copying a row costs as much as rotating it.
        problem = LeastSquaresProblem(problem.confidence.compact_columns(touched), problem.ridge)
        fixed = fixed[touched]
    return RowEncoder(*diagonalised(fixed, gram, threads)).encode(problem, threads, start, options)


def align_with_previous(users: Floats, items: Floats, old_users: Floats, old_items: Floats) -> tuple[Floats, Floats]:
    """Both sides under the rotation that brings them nearest to the old ones (orthogonal Procrustes)."""
    left, _, right = np.linalg.svd((users.T @ old_users + items.T @ old_items).astype(np.float64))
    rotation = (left @ right).astype(np.float32)
    return users @ rotation, items @ rotation
