"""Ranked results as tables in the caller's IDs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Positions
from kithrec._util.limits import Integer
from kithrec.data.catalog.names import FRIEND_IS_A_KIND
from kithrec.data.ids import Ids, as_texts, normalised
from kithrec.ranking.fitted import Fitted
from kithrec.ranking.results import ListReasons, Lists, Results

LIST_LENGTH = Integer(1)

_BATCH_ROWS = 250_000


def result_table(
    query_column: str, query_ids: Array, result_column: str, result_ids: Ids, found: Results
) -> pd.DataFrame:
    columns = {query_column: query_ids[found.queries], result_column: result_ids.values[found.items]}
    return pd.DataFrame(columns | {"rank": found.ranks, "score": found.scores}, copy=False)


def list_table(state: Fitted, lists: Lists, user_ids: Array | None) -> pd.DataFrame:
    """Return the lists as a table. Without `user_ids`, it has no column of users."""
    found = lists.found
    columns: dict[str, Any] = {} if user_ids is None else {"user": user_ids[found.queries]}
    columns |= {
        "item": spelled_ids(state.items, found.items, lists.new_ids),
        "rank": found.ranks,
        "score": found.scores,
    }
    if lists.reasons is not None:
        columns |= {"reason": lists.reasons.words, "reason_id": _cause_ids(state, lists.reasons)}
    table = pd.DataFrame(columns, copy=False)
    if lists.reasons is not None and (kinds := state.schema.kinds) and "friend" in kinds.codes():
        table.attrs[FRIEND_IS_A_KIND] = True
    return table


def _cause_ids(state: Fitted, reasons: ListReasons) -> Any:
    """Return the ID of the item or the friend behind each reason, with gaps: as Int64 if all are integers."""
    _, causes, is_friend = reasons
    has_friends = state.weights.follows_friends
    ids = state.items.values[np.where(is_friend, 0, causes)]
    are_integers = not (state.items.are_text or (has_friends and state.users.are_text))
    ids = ids if are_integers else ids.astype(object)
    if has_friends:
        ids[is_friend] = state.users.values[causes[is_friend]]
    if are_integers:
        return pd.arrays.IntegerArray(ids, causes < 0)
    ids[causes < 0] = None
    return pd.Index(ids, dtype="object", copy=False)  # pandas would turn a bare array into text, and its gaps into NaN.


def spelled_ids(known: Ids, rows: Positions, unknown: Array | None) -> Array:
    """Return the ID of each row. Those that are -1 take the `unknown` IDs in turn, in the model's type if they can."""
    if unknown is None or not len(unknown):
        return known.values[rows]
    spelled = as_texts(unknown) if known.are_text else normalised(unknown)
    ids = known.values[rows].astype(spelled.dtype)
    ids[rows < 0] = spelled
    return ids


def batches(ids: Array, rows_each: int) -> Iterator[Array]:
    """Cut `ids` into parts whose tables are small. There is at least one, so that an empty table has its columns."""
    size = max(_BATCH_ROWS // rows_each, 1)
    return (ids[start : start + size] for start in range(0, max(len(ids), 1), size))
