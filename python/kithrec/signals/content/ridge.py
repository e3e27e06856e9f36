"""Ridge regression from descriptions to vectors, by conjugate gradients, with its penalty chosen on held-out rows."""

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats, unit_rows
from kithrec.data.sparse import SparseRows
from kithrec.signals.content.terms import Descriptions

_PENALTIES = 30.0, 10.0, 3.0, 1.0, 0.3
_USUAL_PENALTY = 1.0
_PENALTY_SCALE = 0.4  # The top of a list gains from rare terms more than the mean direction does.
_LEAST_TO_CHOOSE = 50
_MOST_TO_CHOOSE = 20_000
_TARGETS_TO_CHOOSE = 32
_MOST_ENTRIES = 12_000_000
_STEPS = 12
_ROWS_AT_ONCE = 16_384


def _inputs(descriptions: Descriptions) -> SparseRows:
    terms, vectors = descriptions
    if not vectors.shape[1]:
        return terms
    n_rows, width = vectors.shape
    columns = np.tile(np.arange(width, dtype=np.int32), n_rows)
    return terms.hstack(SparseRows(np.arange(n_rows + 1) * width, columns, vectors.ravel(), width))


def _multiply(rows: SparseRows, dense: Floats, threads: int) -> Floats:
    out = np.empty((rows.n_rows, dense.shape[1]), np.float32)
    kernels.sparse_multiply(rows, dense, out, threads)
    return out


def predict(descriptions: Descriptions, projection: Floats, threads: int) -> Floats:
    """Return how each row's targets differ from the mean. Zeros for a row with no description."""
    out = np.empty((descriptions.terms.n_rows, projection.shape[1]), np.float32)
    for start in range(0, len(out), _ROWS_AT_ONCE):
        part = descriptions.take(np.arange(start, min(start + _ROWS_AT_ONCE, len(out))))
        out[start : start + _ROWS_AT_ONCE] = _multiply(_inputs(part), projection, threads)
    return out


def learning_rows(descriptions: Descriptions, confidence: Array) -> Array:
    """Return the rows to learn from: all with a description and some confidence, or as many of the surest as fit."""
    rows = np.flatnonzero(descriptions.present & (confidence > 0))
    rows = rows[np.argsort(-confidence[rows], kind="stable")]
    sizes = descriptions.terms.lengths()[rows] + descriptions.vectors.shape[1] + 100  # And a row of targets.
    return np.sort(rows[sizes.cumsum() <= _MOST_ENTRIES])


def fit_projection(descriptions: Descriptions, targets: Floats, confidence: Array, threads: int) -> Floats:
    """Return the inputs × targets P that minimises Σ confidence · |mean + row · P − target|² + penalty · |P|²."""
    inputs = _inputs(descriptions)
    mean = (np.einsum("i,ij->j", confidence, targets, dtype=np.float64) / (confidence.sum() or 1)).astype(np.float32)
    scales = np.sqrt(confidence, dtype=np.float32)
    inputs = inputs.with_values(inputs.values * np.repeat(scales, inputs.lengths()))
    deviations = (targets - mean) * scales[:, None]
    return _solve(inputs, deviations, _best_penalty(inputs, deviations, threads), threads)


def _best_penalty(inputs: SparseRows, targets: Floats, threads: int) -> float:
    """Lower the penalty while a held-out fifth of the rows get better directions. The mixture finds their length.

    A few random mixtures stand for the targets.
    """
    if inputs.n_rows < _LEAST_TO_CHOOSE:
        return _USUAL_PENALTY
    rng = np.random.default_rng(0)
    rows = rng.permutation(inputs.n_rows)[:_MOST_TO_CHOOSE]
    mixtures = rng.standard_normal((targets.shape[1], _TARGETS_TO_CHOOSE), np.float32)
    held, rest = np.split(rows, [len(rows) // 5])
    wanted, known = (np.einsum("ij,jk->ik", targets[part], mixtures) for part in (held, rest))
    tried = inputs.take(held)
    learned_from = inputs.take(rest)
    best = np.inf, _USUAL_PENALTY
    for penalty in _PENALTIES:
        guess = _multiply(tried, _solve(learned_from, known, penalty, threads), threads)
        if (error := -(unit_rows(guess) * wanted).sum(dtype=np.float64)) > best[0]:
            break
        best = error, penalty
    return _PENALTY_SCALE * best[1]


def _solve(inputs: SparseRows, targets: Floats, penalty: float, threads: int) -> Floats:
    """Return (XᵀX + penalty · I)⁻¹ XᵀY, for each column of Y by itself, with the diagonal as the preconditioner."""
    transposed = inputs.transposed(threads)
    inverse = (1 / (transposed.with_values(np.square(transposed.values)).row_sums() + penalty)).astype(np.float32)

    def dots(left: Floats, right: Floats) -> Array:
        return np.asarray(np.einsum("ij,ij->j", left, right))

    def ratio(top: Array, bottom: Array) -> Array:
        return np.asarray(np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 1e-20))

    residual = _multiply(transposed, np.ascontiguousarray(targets), threads)
    solution = np.zeros_like(residual)
    direction = residual * inverse[:, None]
    size = dots(residual, direction)
    for _ in range(_STEPS):
        image = _multiply(transposed, _multiply(inputs, direction, threads), threads)
        image += np.float32(penalty) * direction
        step = ratio(size, dots(direction, image))
        solution += step * direction
        residual -= step * image
        scaled = np.multiply(residual, inverse[:, None], out=image)
        previous = size
        size = dots(residual, scaled)
        direction *= ratio(size, previous)
        direction += scaled
    return solution
