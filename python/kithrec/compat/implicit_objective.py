"""implicit's objective on kithrec's solver. A stored value v has confidence |alpha·v|, and is a like if v > 0."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats
from kithrec._util.messages import warn
from kithrec._util.patched import Patched
from kithrec.data.matrices import is_sparse, read_matrix
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError
from kithrec.models.als.solver import (
    CONVERGED,
    AlsState,
    LeastSquaresProblem,
    is_sensitive,
    solve_some_rows,
    spectral_start,
    training_layout,
)

_TRANSPOSED = "One of the two may be transposed: fit takes users by items, as in implicit 0.5 and later."

_LEAST_RIDGE = 1e-6  # The solver needs one above 0.
_LEAST_FOR_KERNEL = 16  # Fewer rows do not repay a change of basis.


def _as_float32(array: Array) -> Floats:
    return np.ascontiguousarray(array, np.float32)


def checked_rows(matrix: Any, name: str, n_rows: int, fitted: tuple[int, int], drops_newer: bool = False) -> SparseRows:
    """Return a matrix of `n_rows` rows with as many columns as `fitted`, the shape of the whole matrix for the model.

    A matrix may have more or fewer, so long as those past the end are empty, or are to be dropped.
    """
    rows = read_matrix(matrix.reshape(1, -1) if is_sparse(matrix) and matrix.ndim == 1 else matrix, name)
    n_columns = fitted[1]
    last = int(rows.indices.max(initial=-1))
    is_refused = last >= n_columns and not drops_newer
    hint = ""
    if rows.n_columns == fitted[0] != n_columns:
        hint = f" {name} has {rows.n_columns:,} columns, and the model was fitted to that many rows. {_TRANSPOSED}"
    if rows.n_rows != n_rows:
        raise InputError(
            f"{name} has {rows.n_rows:,} rows for {n_rows:,} IDs. Give one row each, as in {name}[ids].{hint}"
        )
    if is_refused:
        raise InputError(f"{name} uses column {last:,}, and the model has {n_columns:,}.{hint or ' Fit it again.'}")
    if hint:
        warn(hint.lstrip())
    if last >= n_columns:
        return rows.without(np.zeros(n_rows, bool), np.arange(rows.n_columns) >= n_columns)
    return rows._replace(n_columns=n_columns)


def problem_of(rows: SparseRows, alpha: float, ridge: float) -> LeastSquaresProblem:
    with np.errstate(over="ignore"):  # Found later, as factors that are not finite.
        confidence = rows.with_values(rows.values * np.float32(alpha))
    return LeastSquaresProblem(confidence, np.full(rows.n_rows, max(ridge, _LEAST_RIDGE), np.float32))


def run_epochs(
    problem: LeastSquaresProblem, factors: int, given: tuple[Array | None, Array | None], seed: int, threads: int
) -> Iterator[Callable[[], tuple[Floats, Floats]]]:
    """Yield a function that returns the factors: at the start, which is from those `given`, and after each epoch.

    Raises FloatingPointError.
    """
    by_user = problem.confidence
    ridge = float(problem.ridge[0])
    items = LeastSquaresProblem(by_user.transposed(threads), np.full(by_user.shape[1], ridge, np.float32))
    layout = training_layout(by_user.shape, factors, is_sensitive(by_user))
    if given[1] is None:
        now = AlsState.start(spectral_start(by_user, items.confidence, layout, seed, threads)[0], layout, max(ridge, 1))
    else:
        x = np.zeros((len(problem.ridge), factors)) if given[0] is None else given[0]
        now = AlsState.resume(_as_float32(x), _as_float32(given[1]), layout, threads)
    while True:
        yield cache(partial(_factors_of, now, by_user.n_rows, threads))
        now = now.next(problem, items, True, threads)


def _factors_of(state: AlsState, n_users: int, threads: int) -> tuple[Floats, Floats]:
    users = np.zeros((n_users, state.layout.factors), np.float32) if state.users is None else state.users.plain(threads)
    return users, state.items.plain(threads)


def normal_equations(problem: LeastSquaresProblem, row: int, fixed: Array, gram: Array) -> tuple[Array, Array]:
    """Return the matrix of one row's normal equations, and each stored entry's term of their right-hand side."""
    entries = problem.confidence.row(row)
    used = fixed[entries.indices].astype(np.float64)
    matrix = gram + (used.T * (np.abs(entries.values) - 1)) @ used + problem.ridge[row] * np.eye(len(gram))
    return matrix, used * np.maximum(entries.values, 0)[:, None]


def solve_rows(problem: LeastSquaresProblem, fixed: Array, gram: Array, threads: int) -> Array:
    """Return each row's best factors against the `fixed` side, whose Gram matrix is `gram`."""
    if (count := problem.confidence.n_rows) >= _LEAST_FOR_KERNEL:
        return solve_some_rows(
            problem, Patched(_as_float32(fixed)), _as_float32(gram), None, CONVERGED, threads
        ).astype(fixed.dtype, copy=False)
    systems = (normal_equations(problem, row, fixed, gram) for row in range(count))
    vectors = [np.linalg.solve(matrix, terms.sum(axis=0)) for matrix, terms in systems]
    return np.array(vectors, fixed.dtype).reshape(count, len(gram))


def mean_loss(problem: LeastSquaresProblem, users: Floats, items: Floats, threads: int) -> float:
    """Return the objective, divided by the total confidence of all pairs."""
    rows = problem.confidence
    no_bias = np.zeros(len(items), np.float32)
    scores = kernels.score_pairs(users, items, no_bias, rows.row_numbers(), rows.indices, threads).astype(np.float64)
    x, y = (kernels.gram(vectors, threads).astype(np.float64) for vectors in (users, items))
    confidence = np.abs(rows.values, dtype=np.float64)
    stored = (confidence * ((rows.values > 0) - scores) ** 2 - scores**2).sum()
    total = (x * y).sum() + stored + problem.ridge[0] * (x.trace() + y.trace())
    return float(total / (confidence.sum() + len(users) * len(items) - rows.nnz))
