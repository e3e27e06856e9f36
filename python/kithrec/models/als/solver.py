"""Alternating least squares on Σ_ui c_ui (p_ui − x_u·y_i)² + Σ_u λ_u |x_u|² + Σ_i λ_i |y_i|².

The loss does not change when X and Y are rotated together. So before each half-epoch they are rotated until the fixed
side's Gram matrix is diagonal, which is the form that the row solver takes.
"""

from typing import NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._native.padding import Layout, multiply, padded, plain_product
from kithrec._util.arrays import Array, Floats
from kithrec._util.patched import Patched
from kithrec.data.sparse import SparseRows

POWER_ITERATIONS = 2
_LEAST_PACKED_BYTES = 1 << 21  # Less stays in a core's own cache.
_MOST_PACKED_CONFIDENCE = 1e5  # It multiplies the square of a score's rounding error, which is about 1e-7.
_LEAST_COSINE = 1e-5  # Columns with less between them count as orthogonal.
_NOISE_FLOOR = 1e-8  # Eigenvalues of a float32 Gram matrix below this share of the largest mean nothing.


class SolverOptions(NamedTuple):
    """The options of cpp/als/solve_rows.hpp. With no number of steps, a row takes as many as it needs."""

    steps: int | None
    tolerance: float
    relaxation: float


TRAINING = SolverOptions(3, 0, 1.4)  # Moving past each half-epoch's minimum halves the epochs that a given loss takes.
CONVERGED = SolverOptions(None, 1e-5, 1)
ROUGH = SolverOptions(None, 3e-2, 1)


def options_of_epoch(epochs_done: int) -> SolverOptions:
    return TRAINING if epochs_done else TRAINING._replace(relaxation=1.0)


def is_sensitive(confidence: SparseRows) -> bool:
    """Return whether packed factors are too coarse. A confidence under 1 could make a row's matrix indefinite."""
    summary = confidence.summary()
    return not (summary.least_size >= 1 and summary.most_size <= _MOST_PACKED_CONFIDENCE)


def training_layout(shape: tuple[int, int], factors: int, needs_floats: bool) -> Layout:
    is_large = factors > kernels.PACKED_MULTIPLE and 4 * factors * sum(shape) >= _LEAST_PACKED_BYTES
    return Layout(factors, is_large and not needs_floats)


class LeastSquaresProblem(NamedTuple):
    """One half-step of ALS: a ridge regression for each user, or for each item."""

    confidence: SparseRows  # +c for a like, −c for a dislike.
    ridge: Floats


class OrthogonalFactors(NamedTuple):
    """Padded factors whose columns are orthogonal."""

    vectors: Array
    spectrum: Floats  # The squared norm of each column.

    @classmethod
    def of(cls, vectors: Array, spectrum: Array) -> "OrthogonalFactors":
        whole = np.zeros(vectors.shape[1] * (2 if vectors.dtype == np.uint32 else 1), np.float32)
        whole[: len(spectrum)] = spectrum
        return cls(vectors, whole)


def _eigenbasis(gram: Array) -> tuple[Floats, Floats]:
    if not np.isfinite(gram).all():
        raise FloatingPointError
    values, vectors = kernels.eigenbasis(gram.astype(np.float32))
    return np.maximum(values, 0), vectors


def rotated(vectors: Floats, rotation: Array, threads: int) -> Floats:
    """Return vectors · rotation, in a new padded array."""
    return Layout(len(rotation)).product(vectors, rotation, threads)


def diagonalised(vectors: Floats, gram: Array, threads: int) -> tuple[OrthogonalFactors, Floats]:
    """Return the vectors in the eigenbasis of `gram`, and the rotation that took them there."""
    spectrum, rotation = _eigenbasis(gram)
    return OrthogonalFactors.of(rotated(vectors, rotation, threads), spectrum), rotation


def solve(
    problem: LeastSquaresProblem,
    fixed: OrthogonalFactors,
    solution: Array,
    options: SolverOptions,
    threads: int,
    pull: Floats | None = None,
) -> Array:
    """Move `solution` in place towards each row's minimum, and return it."""
    steps = options.steps or 50 + 4 * len(fixed.spectrum)  # Without rounding, one step for each factor would do.
    kernels.solve_rows(problem.confidence, *fixed, problem.ridge, solution, steps, *options[1:], threads, pull)
    return solution


def likes_energy(rows: SparseRows) -> float:
    return rows.likes().summary().squares


def orthonormalising(gram: Floats, energy: float, is_last: bool) -> tuple[Array, Array]:
    """Return the matrix that makes the items orthonormal after a power iteration, and the singular values so far."""
    values, vectors = _eigenbasis(gram)
    if not values[0] > 0:
        raise FloatingPointError
    norms = np.sqrt(np.maximum(values.astype(np.float64), _NOISE_FLOOR * float(values[0])))
    return vectors / norms / (1 if is_last else energy), np.sqrt(norms * energy)


class Pending(NamedTuple):
    """The factors stored · change. The product is put off until it is known in which layout it is needed."""

    stored: Array
    change: Array

    def applied(self, layout: Layout, threads: int) -> Array:
        return layout.product(self.stored, self.change, threads)

    def plain(self, threads: int) -> Floats:
        return plain_product(self.stored, self.change, threads)


def spectral_start(
    by_user: SparseRows, by_item: SparseRows, layout: Layout, seed: int, threads: int
) -> tuple[Pending, Array]:
    """Estimate the leading right singular vectors of the likes' confidences, and their singular values.

    Near zero, the loss falls fastest along these, and it falls at all only where the singular value passes the ridge.
    """
    users, items = map(layout.empty, by_user.shape)
    likes = by_user.likes(), by_item.likes()
    energy = likes_energy(likes[0])  # At least σ₁². Dividing by it keeps the Gram matrix, which goes as σ⁴, finite.
    kernels.fill_uniform(items, seed, threads, layout.factors, 1 / energy)
    for remaining in reversed(range(POWER_ITERATIONS)):
        kernels.sparse_multiply(likes[0], items, users, threads)
        kernels.sparse_multiply(likes[1], users, items, threads)
        change, singular_values = orthonormalising(layout.gram(items, threads), energy, not remaining)
        if remaining:
            multiply(items, change, items, threads)
    return Pending(items, change), singular_values


class AlsState(NamedTuple):
    """Both sides' factors between epochs. An epoch makes a new one, so an interrupt spoils nothing."""

    users: Pending | None  # None for zeros.
    items: Pending  # Their columns are orthogonal.
    spectrum: Floats  # The squared norm of each.
    layout: Layout
    epochs: int

    @classmethod
    def start(cls, orthonormal_items: Pending, layout: Layout, ridge: float) -> "AlsState":
        items = orthonormal_items._replace(change=orthonormal_items.change * np.sqrt(ridge))
        return cls(None, items, np.full(layout.factors, ridge, np.float32), layout, 0)

    @classmethod
    def resume(cls, users: Floats, items: Floats, layout: Layout, threads: int) -> "AlsState":
        spectrum, rotation = _eigenbasis(kernels.gram(items, threads))
        return cls(Pending(users, rotation), Pending(items, rotation), spectrum, layout, 0)

    def next(
        self, users: LeastSquaresProblem, items: LeastSquaresProblem, has_one_ridge: bool, threads: int
    ) -> "AlsState":
        """Return the state after one more epoch. Raises FloatingPointError on overflow."""
        layout = self.layout
        options = options_of_epoch(self.epochs)
        x = layout.zeros(len(users.ridge)) if self.users is None else self.users.applied(layout, threads)
        y = self.items.applied(layout, threads)
        solve(users, OrthogonalFactors.of(y, self.spectrum), x, options, threads)
        for_x, for_y, spectrum = change_of_basis(layout.gram(x, threads), self.spectrum, has_one_ridge)
        multiply(x, for_x, x, threads)
        multiply(y, for_y, y, threads)
        solve(items, OrthogonalFactors.of(x, spectrum), y, options, threads)
        for_y, for_x, spectrum = change_of_basis(layout.gram(y, threads), spectrum, has_one_ridge)
        return AlsState(Pending(x, for_x), Pending(y, for_y), spectrum, layout, self.epochs + 1)


def change_of_basis(gram: Floats, other_spectrum: Floats, balance: bool) -> tuple[Array, Array, Array]:
    """Return A and B with A·Bᵀ = I, for the side of `gram` and for the other; and the first side's new spectrum.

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
                root = np.sqrt(spectrum)
                return scale * vectors / root, vectors / scale * root, spectrum.astype(np.float32)
    spectrum, vectors = _eigenbasis(gram)
    return vectors, vectors, spectrum


def _is_diagonal(gram: Floats) -> bool:
    norms = np.sqrt(gram.diagonal().astype(np.float64))
    return bool(np.isfinite(gram).all() and (np.abs(np.tril(gram, -1)) <= _LEAST_COSINE * np.outer(norms, norms)).all())


class RowEncoder(NamedTuple):
    """Solves new rows against fixed items."""

    items: OrthogonalFactors
    rotation: Floats

    @classmethod
    def of(cls, item_vectors: Floats, threads: int) -> "RowEncoder":
        gram = kernels.gram(item_vectors, threads)
        if Layout(len(gram)).width == len(gram) and _is_diagonal(gram):  # As after a fit. It saves a copy.
            return cls(OrthogonalFactors.of(item_vectors, gram.diagonal()), np.eye(len(gram), dtype=np.float32))
        return cls(*diagonalised(item_vectors, gram, threads))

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
        return plain_product(solution, self.rotation.T, threads)


def solve_some_rows(
    problem: LeastSquaresProblem,
    fixed: Patched,
    gram: Array,
    start: Floats | None,
    options: SolverOptions,
    threads: int,
) -> Floats:
    """Return each row's factors against `fixed`, rotating only those of its rows that the problem touches."""
    confidence = problem.confidence
    if 2 * confidence.nnz < len(fixed):  # Copying a row costs as much as rotating it.
        touched, places = np.unique(confidence.indices, return_inverse=True)
        problem = problem._replace(
            confidence=confidence._replace(indices=places.astype(np.int32), n_columns=len(touched))
        )
        vectors = fixed.take(touched)
    else:
        vectors = fixed.whole()
    return RowEncoder(*diagonalised(vectors, gram, threads)).encode(problem, threads, start, options)


def align_with_previous(users: Floats, items: Floats, old_users: Floats, old_items: Floats) -> tuple[Floats, Floats]:
    """Return both sides under the rotation that brings them nearest to the old ones (orthogonal Procrustes)."""
    left, _, right = np.linalg.svd((users.T @ old_users + items.T @ old_items).astype(np.float64))
    rotation = (left @ right).astype(np.float32)
    return users @ rotation, items @ rotation
