"""Which of a user's items and friends are behind a score."""

from itertools import repeat
from typing import NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Positions
from kithrec.data.kinds import Kinds, shown_name
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError
from kithrec.ranking.fitted import Fitted
from kithrec.ranking.queries import Queries
from kithrec.ranking.shares import Pairs, Shares
from kithrec.ranking.user_batch import UserBatch

_MOST_LEFT_OUT = 10_000  # Leaving out each of n takes time in proportion to n².
_BATCH_ENTRIES = 1 << 20
_ROUNDING = 1e-4  # Of the size of the score's terms.


class _Part(NamedTuple):
    kind: str
    id: object
    share: float
    signal: str | None = None


def explain(
    state: Fitted, row: UserBatch, query: Queries, items: Positions, most: int | None, threads: int
) -> pd.DataFrame:
    """Return the shares of one item's score for one user, whose query is `query`, with at `most` so many named."""
    score = float(state.scorer.score_pairs(query, np.zeros(1, np.int32), items, threads)[0])
    if query.by_popularity[0]:
        return _table([_Part("popularity", None, score, "popularity")], "exact", state.weights.explains_by_signal)

    if row.is_stored:
        state.require_histories("explain")
    column = int(items[0])
    try:
        exact = state.weights.exact_shares(Pairs(row, np.zeros(1, np.int32), items, row.is_stored), threads)
        shares = exact or _all_left_out(state, row, items, threads)
    except (FloatingPointError, np.linalg.LinAlgError):
        raise InputError("This user's values are too large to explain. Fit again, with smaller values.") from None
    if isinstance(shares, dict):
        shares = {shown_name(name, Kinds.of(state.reading)): part for name, part in shares.items()}
    ids = state.items.take(row.history.likes().indices).tolist() + state.users.take(row.links.indices).tolist()
    named, unnamed = _parts(shares, ids)
    if exact:
        size = np.linalg.norm(query.vectors[0]) * np.linalg.norm(state.scorer.item_vectors[column])
        named, unnamed = _summing_to(score, float(size + abs(_sparse_term(query, column)[0])), named, unnamed)
        unnamed.insert(0, _Part("others", None, sum(part.share for part in named[most:]) if most else 0))
    parts = named[:most] + [part for part in unnamed if part.share]
    return _table(parts, "exact" if exact else "leave-one-out", state.weights.explains_by_signal)


def _parts(shares: Shares | dict[str, Shares], ids: list[object]) -> tuple[list[_Part], list[_Part]]:
    """Return the shares of the likes and friends whose IDs are `ids`, largest first; and the other shares."""
    named = []
    unnamed = []
    for signal, (items, friends, others) in shares.items() if isinstance(shares, dict) else [(None, shares)]:
        kinds = ["item"] * len(items) + ["friend"] * len(friends)
        parts = map(_Part, kinds, ids, np.concatenate([items, friends]).tolist(), repeat(signal))
        named += [part for part in parts if part.share or signal is None]
        unnamed += [_Part(kind, None, float(share[0]), signal) for kind, share in others.items()]
    return sorted(named, key=lambda part: -part.share), unnamed


def _summing_to(score: float, size: float, named: list[_Part], unnamed: list[_Part]) -> tuple[list[_Part], list[_Part]]:
    """Make the shares sum to `score`: spread a gap that rounding in terms of that `size` explains, or name it."""
    gap = score - sum(part.share for part in named + unnamed)
    if abs(gap) > _ROUNDING * size:
        return named, [*unnamed, _Part("remainder", None, gap)]
    total = sum(abs(part.share) for part in named) or 1
    return [part._replace(share=part.share + gap * abs(part.share) / total) for part in named], unnamed


def _sparse_term(queries: Queries, item: int) -> Array:
    if queries.sparse is None:
        return np.zeros(len(queries.vectors))
    return queries.sparse.where(queries.sparse.indices == item).row_sums()


def _all_left_out(state: Fitted, row: UserBatch, items: Positions, threads: int) -> Shares:
    likes = row.history.likes()
    if (count := likes.nnz + row.links.nnz) > _MOST_LEFT_OUT:
        raise InputError(
            f"This user has {count:,} likes and friends, and {state.model_name} explains by leaving out each "
            f"of at most {_MOST_LEFT_OUT:,}. Use a model with exact shares, such as WMF."
        )
    (falls,) = leave_one_out(state, row, np.arange(count), items, threads)
    return Shares(falls[: likes.nnz], falls[likes.nnz :])


def leave_one_out(state: Fitted, row: UserBatch, entries: Array, items: Positions, threads: int) -> Array:
    """Items × `entries`: how far each score falls without each in turn. They number the likes, and then the links."""
    likes = row.history.likes()
    item_vectors = state.scorer.item_vectors[items].astype(np.float64)
    whole = state.weights.queries(row, threads)
    falls = [np.empty((len(items), 0))]
    for batch in np.array_split(entries, len(entries) * (likes.nnz + row.links.nnz) // _BATCH_ENTRIES + 1):
        user_numbers = np.repeat(row.user_numbers, len(batch))
        rows = UserBatch(_each_without(likes, batch), _each_without(row.links, batch - likes.nnz), user_numbers)
        parts = state.weights.queries(rows, threads)
        falls.append(item_vectors @ (whole.vectors - parts.vectors).T)
        if whole.sparse is not None:
            falls[-1] += [_sparse_term(whole, item) - _sparse_term(parts, item) for item in items]
    return np.hstack(falls)


def _each_without(row: SparseRows, entries: Array) -> SparseRows:
    """A copy of the one `row` for each of `entries`, less that entry if the row has it."""
    return row.take(np.zeros(len(entries), np.int32)).where((np.arange(row.nnz) != entries[:, None]).ravel())


def _table(parts: list[_Part], method: str, by_signal: bool) -> pd.DataFrame:
    kinds, ids, shares, signals = zip(*parts, strict=True) if parts else ((), (), (), ())
    columns = {
        "kind": kinds,
        "id": pd.Series(ids, dtype=object),
        "share": np.array(shares, np.float64),
        "method": method,
    }
    return pd.DataFrame(columns | ({"signal": pd.Series(signals, dtype=object)} if by_signal else {}))
