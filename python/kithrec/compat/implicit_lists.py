"""Top-N lists as implicit shapes them: row numbers, always N of them, from weights that the caller may have changed."""

from typing import Any

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats, Mask, Positions
from kithrec._util.limits import Integer
from kithrec._util.resources import MOST_THREADS, require_memory, thread_count
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError, RowNumberError
from kithrec.ranking.results import Results
from kithrec.signals.similarities import product

_LEAST_FOR_KERNEL = 48  # Fewer queries do not repay the building of a catalogue.
_NO_SCORE = np.finfo(np.float32).min
_UNRELATED_SCORE = np.finfo(np.float64).min
_BATCH_ROWS = 2048


def threads_of(num_threads: object) -> int:
    return thread_count(Integer(0, MOST_THREADS)("num_threads", num_threads) or None)


def widened(vectors: Array) -> Array:
    """Return the vectors in float32 at least, since float16 is too narrow for their products."""
    return vectors.astype(np.promote_types(vectors.dtype, np.float32), copy=False)


def row_numbers(given: Any, count: int, name: str, lowest: int | None = None) -> Array:
    """Check and return row numbers, which by default may count from the end, as NumPy's do."""
    numbers = np.atleast_1d(np.asarray(sorted(given) if isinstance(given, set | frozenset) else given))
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise RowNumberError(f"{name} takes row numbers. To use your own IDs, see kithrec.WMF.")
    if len(wrong := numbers[(numbers >= count) | (numbers < (-count if lowest is None else lowest))]):
        raise RowNumberError(f"{name} has {wrong[0]}, and the model's rows go from 0 to {count - 1}.")
    return numbers.astype(np.int64)


def unmasked(given: Any, count: int, name: str) -> Any:
    """Return row numbers in place of a boolean mask, which NumPy would take as an index too."""
    if given is None or np.ndim(given) != 1 or (mask := np.asarray(given)).dtype != bool:
        return given
    if len(mask) != count:
        raise RowNumberError(f"{name} is a mask of {len(mask):,} values, and the model has {count:,} rows.")
    return np.flatnonzero(mask)


def restriction(count: int, noun: str, only: Any, never: Any) -> Mask | None:
    if only is not None and never is not None and len(never):
        raise InputError(f"Give {noun}s or filter_{noun}s, not both.")
    if only is None and never is None:
        return None
    allowed = np.full(count, only is None)
    if only is None:
        allowed[row_numbers(never, count, f"filter_{noun}s")] = False
    else:
        allowed[row_numbers(only, count, f"{noun}s", lowest=0)] = True
    return allowed


def _empty_lists(count: int, n: int, score_type: Any) -> tuple[Positions, Array]:
    require_memory(24 * count * n, f"Making lists of {n:,}", "Ask for shorter lists, or for fewer at a time.")
    return np.full((count, n), -1, np.int32), np.full((count, n), _NO_SCORE, score_type)


def top_n(
    queries: Array,
    vectors: Array,
    norms: Array | None,
    excluded: SparseRows,
    allowed: Mask | None,
    n: int,
    threads: int,
) -> tuple[Positions, Array]:
    """Return each query's best rows by inner product, over `norms` if given. A short list ends in -1s."""
    queries = widened(queries)
    found, scores = _empty_lists(len(queries), n, np.promote_types(vectors.dtype, np.float32))
    if not (most := min(n, len(vectors))):
        return found, scores
    if len(queries) >= _LEAST_FOR_KERNEL:
        scaled = np.ascontiguousarray(vectors if norms is None else vectors / norms[:, None], np.float32)
        catalogue = kernels.build_catalogue(scaled, np.zeros(len(scaled), np.float32), threads)
        found[:, :most], best, _ = kernels.top_n(
            np.ascontiguousarray(queries, np.float32), catalogue, excluded, allowed, most, threads
        )
        scores[:, :most] = best
    else:
        dense = queries @ vectors.T if norms is None else queries @ vectors.T / norms
        dense[excluded.row_numbers(), excluded.indices] = -np.inf
        if allowed is not None:
            dense[:, ~allowed] = -np.inf
        for row, row_scores in enumerate(dense):
            reach = np.flatnonzero(row_scores >= np.partition(row_scores, -most)[-most])
            kept = reach[np.argsort(-row_scores[reach], kind="stable")[:most]]
            found[row, :most] = np.where(row_scores[kept] > -np.inf, kept, -1)
            scores[row, :most] = row_scores[kept]
    scores[found < 0] = _NO_SCORE
    return found, scores


def sparse_top_n(
    queries: SparseRows, similarity: Any, excluded: SparseRows, allowed: Mask | None, n: int, threads: int
) -> tuple[Positions, Array]:
    """Return the best non-zero entries of each row of queries · similarity, which is in SciPy's CSR form."""
    found, scores = _empty_lists(queries.n_rows, n, np.float64)
    scales = None if allowed is None else allowed.astype(np.float32)
    # The kernel keeps n more entries than a batch's longest row of `excluded`, so rows of like length go together.
    order = np.argsort(excluded.lengths(), kind="stable")
    is_alone = len(order) == 1
    for first in range(0, len(order), _BATCH_ROWS):
        rows = order[first : first + _BATCH_ROWS]
        seen = excluded if is_alone else excluded.take(rows)
        most = n + int(seen.lengths()[-1])
        sums = _product(queries if is_alone else queries.take(rows), similarity, scales, most, threads)
        best = Results.of_rows(sums.where(~seen.contains(sums.row_numbers(), sums.indices)), n)
        found[rows[best.queries], best.ranks - 1] = best.items
        scores[rows[best.queries], best.ranks - 1] = best.scores
    return found, scores


def _product(queries: SparseRows, similarity: Any, scales: Floats | None, most: int, threads: int) -> SparseRows:
    """Return queries · similarity, converting only the rows in use and keeping none: the caller may change them."""
    is_used = np.zeros(queries.n_columns, bool)
    is_used[queries.indices] = True
    used = SparseRows(similarity.indptr, similarity.indices, similarity.data, queries.n_columns)
    used = used.take(np.flatnonzero(is_used))
    with np.errstate(over="ignore"):  # Found below, as scores that are not finite.
        used = used._replace(indices=used.indices.astype(np.int32, copy=False)).with_values(used.values)
    sums = product(queries.compact_columns(is_used), used, most, threads, column_scales=scales)
    if not np.isfinite(sums.values).all():
        raise InputError("The scores are not finite in float32. Scale down user_items, or check similarity.")
    return sums


def fill_with_unrelated(found: Positions, scores: Array, candidates: Array, excluded: SparseRows) -> None:
    """Extend each short list by the `candidates` that have no score, which implicit gives the lowest one."""
    n = found.shape[1]
    lengths = np.count_nonzero(found >= 0, axis=1)
    for row in np.flatnonzero(lengths < n):
        seen = excluded.row(int(row)).indices
        taken = np.concatenate([found[row, : lengths[row]], seen])
        others = np.setdiff1d(candidates[: n + len(seen)], taken)[: n - lengths[row]]
        places = slice(lengths[row], lengths[row] + len(others))
        found[row, places] = others
        scores[row, places] = _UNRELATED_SCORE
