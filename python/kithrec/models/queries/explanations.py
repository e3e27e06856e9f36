"""Which of a user's items and friends are behind a score."""

from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec.data.ids import Id, as_id_array
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError
from kithrec.models.queries.tables import LIST_LENGTH
from kithrec.scoring.queries import Queries
from kithrec.training.state import FittedState
from kithrec.training.user_rows import UserRows
from kithrec.training.weights import Shares

_MOST_LEFT_OUT = 10_000  # Leaving out each of n takes time in proportion to n².
_BATCH_ENTRIES = 1 << 20
_ROUNDING = 1e-4  # Of the size of the score's terms.


def explain(state: FittedState[Any], threads: int, user: Id, item: Id, n: int | None) -> pd.DataFrame:
    most = None if n is None else LIST_LENGTH("n", n)
    users = state.users.require(as_id_array([user]), "user")
    items = state.items.require(as_id_array([item]), "item")
    query = state.stored_queries(users, threads)
    score = float(state.scorer.score_pairs(query, np.zeros(1, np.int32), items, threads)[0])
    if query.by_popularity[0]:
        return _table([("popularity", None, score)], "exact")

    row = state.stored_rows(users, "explain")
    column = int(items[0])
    try:
        exact = state.weights.exact_shares(row, column, threads)
        shares = exact or _leave_one_out(state, row, column, threads)
    except (FloatingPointError, np.linalg.LinAlgError):
        raise InputError("This user's values are too large to explain. Fit again, with smaller values.") from None
    kinds = ["item"] * len(shares.items) + ["friend"] * len(shares.friends)
    ids = state.items.values[row.history.likes().indices].tolist() + state.users.values[row.links.indices].tolist()
    values = np.concatenate([shares.items, shares.friends])
    unnamed = {"average friend": shares.average_friend}
    order = np.argsort(-values, kind="stable")
    if exact:
        gap = score - values.sum() - shares.average_friend
        size = np.linalg.norm(query.vectors[0]) * np.linalg.norm(state.scorer.item_vectors[column])
        if abs(gap) > _ROUNDING * (size + abs(_sparse_term(query, column)[0])):
            unnamed["remainder"] = gap
        elif values.any():
            values += gap * np.abs(values) / np.abs(values).sum()
        unnamed = {"others": values[order[most:]].sum() if most else 0} | unnamed
    named: list[tuple[str, object, float]] = [(kinds[j], ids[j], values[j]) for j in order[:most]]
    rest = [(kind, None, share) for kind, share in unnamed.items() if share]
    return _table(named + rest, "exact" if exact else "leave-one-out")


def _sparse_term(queries: Queries, item: int) -> Array:
    if queries.sparse is None:
        return np.zeros(len(queries.vectors))
    return queries.sparse.where(queries.sparse.indices == item).row_sums()


def _leave_one_out(state: FittedState[Any], row: UserRows, item: int, threads: int) -> Shares:
    """How far the score falls without each like or link in turn."""
    likes = row.history.likes()
    if (count := likes.nnz + row.links.nnz) > _MOST_LEFT_OUT:
        raise InputError(
            f"This user has {count:,} likes and friends, and {state.model_name} explains by leaving out each "
            f"of at most {_MOST_LEFT_OUT:,}. Use a model with exact shares, such as WMF."
        )
    item_vector = state.scorer.item_vectors[item].astype(np.float64)
    whole = state.weights.queries(row, threads)
    falls = np.empty(count)
    for batch in np.array_split(np.arange(count), count * count // _BATCH_ENTRIES + 1):
        user_numbers = np.repeat(row.user_numbers, len(batch))
        rows = UserRows(_each_without(likes, batch), _each_without(row.links, batch - likes.nnz), user_numbers)
        parts = state.weights.queries(rows, threads)
        falls[batch] = (whole.vectors - parts.vectors) @ item_vector
        falls[batch] += _sparse_term(whole, item) - _sparse_term(parts, item)
    return Shares(falls[: likes.nnz], falls[likes.nnz :])


def _each_without(row: SparseRows, entries: Array) -> SparseRows:
    """A copy of the one `row` for each of `entries`, less that entry if the row has it."""
    return row.take(np.zeros(len(entries), np.int32)).where((np.arange(row.nnz) != entries[:, None]).ravel())


def _table(rows: list[tuple[str, object, float]], method: str) -> pd.DataFrame:
    kinds, ids, shares = zip(*rows, strict=True) if rows else ((), (), ())
    return pd.DataFrame(
        {"kind": kinds, "id": pd.Series(ids, dtype=object), "share": np.array(shares, np.float64), "method": method}
    )
