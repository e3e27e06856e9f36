"""Exact top-N lists and scores from a fit, in row and column numbers."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from .._arrays import Array, Floats, Mask, Positions, unit_rows
from .._messages import counted
from .._native import kernels
from .._resources import require_memory
from ..data._sparse import SparseRows
from ._fitted import Fitted

_Catalogue: TypeAlias = tuple[Array, ...]

_BYTES_A_RESULT = 64  # In the kernel's arrays, and then in a table.


class Lists(NamedTuple):
    """Row q holds counts[q] results, best first, and then padding."""

    items: Positions
    scores: Floats
    counts: Positions

    def flattened(self) -> tuple[Array, Positions, Array, Floats]:
        """The query, item, rank and score of each result."""
        queries, places = np.nonzero(self.items >= 0)
        return queries, self.items[queries, places], places + 1, self.scores[queries, places]


def _by_score(fitted: Fitted, threads: int) -> _Catalogue:
    return kernels.build_catalogue(fitted.learned.item_vectors, fitted.learned.item_bias, threads)


def _by_popularity(fitted: Fitted, threads: int) -> _Catalogue:
    return kernels.build_catalogue(fitted.learned.item_vectors[:, :0], fitted.popularity, threads)


def _by_item_direction(fitted: Fitted, threads: int) -> _Catalogue:
    return kernels.build_catalogue(
        unit_rows(fitted.learned.item_vectors), np.zeros(len(fitted.items), np.float32), threads
    )


def _by_user_direction(fitted: Fitted, threads: int) -> _Catalogue:
    return kernels.build_catalogue(
        unit_rows(fitted.learned.user_vectors), np.zeros(len(fitted.users), np.float32), threads
    )


def _require_room(queries: int, n: int) -> None:
    if queries > 1:
        job = f"Making {counted(queries, 'list')} of {n:,}"
        require_memory(queries * n * _BYTES_A_RESULT, job, "Ask for shorter lists, or for fewer at a time.")


def top_n(fitted: Fitted, vectors: Floats, excluded: SparseRows, allowed: Mask | None, n: int, threads: int) -> Lists:
    n = min(n, len(fitted.items) if allowed is None else max(int(np.count_nonzero(allowed)), 1))
    _require_room(len(vectors), n)
    informed = vectors.any(axis=1)
    if informed.all():
        return Lists(*kernels.top_n(vectors, fitted.derived(_by_score, threads), excluded, allowed, n, threads))

    shape = len(vectors), n
    lists = Lists(np.empty(shape, np.int32), np.empty(shape, np.float32), np.empty(len(vectors), np.int32))
    for chosen, queries, catalogue in ((informed, vectors, _by_score), (~informed, vectors[:, :0], _by_popularity)):
        if len(rows := np.flatnonzero(chosen)):
            found = kernels.top_n(
                queries[rows], fitted.derived(catalogue, threads), excluded.take(rows), allowed, n, threads
            )
            lists.items[rows], lists.scores[rows], lists.counts[rows] = found
    return lists


def pair_scores(fitted: Fitted, users: Positions, items: Positions, threads: int) -> Floats:
    """The very scores that top_n gives. A user of -1 is scored by popularity."""
    user_vectors, item_vectors, item_bias, _ = fitted.learned
    scores = kernels.score_pairs(user_vectors, item_vectors, item_bias, np.maximum(users, 0), items, threads)
    distinct, place = np.unique(users, return_inverse=True)
    informed = user_vectors[distinct].any(axis=1) & (distinct >= 0)
    return np.where(informed[place], scores, fitted.popularity[items])


def rerank(
    fitted: Fitted, users: Positions, candidates: SparseRows, n: int, threads: int
) -> tuple[Array, Positions, Array, Floats]:
    """As Lists.flattened, over each query's own candidates."""
    queries = candidates.row_numbers()
    scores = pair_scores(fitted, users[queries], candidates.indices, threads)
    order = np.lexsort((-scores, queries))  # Stable, so ties stay in item order.
    ranks = np.arange(candidates.nnz) - candidates.indptr[queries] + 1
    kept = ranks <= min(n, candidates.nnz)
    return queries[kept], candidates.indices[order[kept]], ranks[kept], scores[order[kept]]


def _placed_users(fitted: Fitted, threads: int) -> Mask:
    return np.asarray(fitted.learned.user_vectors.any(axis=1))


def _placed_items(fitted: Fitted, threads: int) -> Mask:
    """An item that nobody likes has at most what is left of its starting vector."""
    return np.asarray(fitted.learned.item_vectors.any(axis=1) & (fitted.popularity > 0))


def placed(fitted: Fitted, side: Literal["user", "item"]) -> Mask:
    """Those whose vector has a direction that was learned."""
    return fitted.derived(_placed_users if side == "user" else _placed_items, 1)


def nearest_to(
    fitted: Fitted, side: Literal["user", "item"], queries: Floats, own: Positions | None, n: int, threads: int
) -> Lists:
    """By cosine, leaving out each query's `own` row and all that are not `placed`."""
    count = len(fitted.users if side == "user" else fitted.items)
    _require_room(len(queries), n := min(n, count))
    catalogue = fitted.derived(_by_user_direction if side == "user" else _by_item_direction, threads)
    itself = SparseRows.empty(len(queries), count)
    if own is not None:
        itself = SparseRows(np.arange(len(own) + 1, dtype=np.int64), own, np.ones(len(own), np.float32), count)
    allowed = None if (is_placed := placed(fitted, side)).all() else is_placed
    found, cosines, counts = kernels.top_n(unit_rows(queries), catalogue, itself, allowed, n, threads)
    return Lists(found, np.clip(cosines, -1, 1), counts)
