"""Top-N lists as implicit shapes them: row numbers, always N of them, from factors that the caller may have changed."""

from typing import Any

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Mask, Positions
from kithrec._util.resources import require_memory
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError, RowNumberError

_LEAST_FOR_KERNEL = 48  # Fewer queries do not repay the building of a catalogue.
_NO_SCORE = np.finfo(np.float32).min


def widened(vectors: Array) -> Array:
    """float16 stores factors well, and is too narrow for their products."""
    return vectors.astype(np.promote_types(vectors.dtype, np.float32), copy=False)


def row_numbers(given: Any, count: int, name: str, lowest: int | None = None) -> Array:
    """By default they may count from the end, as NumPy's do."""
    numbers = np.atleast_1d(np.asarray(sorted(given) if isinstance(given, set | frozenset) else given))
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise RowNumberError(f"{name} takes row numbers. To use your own IDs, see kithrec.WMF.")
    if len(wrong := numbers[(numbers >= count) | (numbers < (-count if lowest is None else lowest))]):
        raise RowNumberError(f"{name} has {wrong[0]}, and the model's rows go from 0 to {count - 1}.")
    return numbers.astype(np.int64)


def unmasked(given: Any, count: int, name: str) -> Any:
    """Row numbers in place of a boolean mask, which NumPy would take as an index too."""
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


def top_n(
    queries: Array,
    vectors: Array,
    norms: Array | None,
    excluded: SparseRows,
    allowed: Mask | None,
    n: int,
    threads: int,
) -> tuple[Positions, Array]:
    """By inner product, over `norms` if there are any. Where too few are left, a list ends in -1s."""
    require_memory(24 * len(queries) * n, f"Making lists of {n:,}", "Ask for shorter lists, or for fewer at a time.")
    queries = widened(queries)
    found = np.full((len(queries), n), -1, np.int32)
    scores = np.full(found.shape, _NO_SCORE, np.promote_types(vectors.dtype, np.float32))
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
