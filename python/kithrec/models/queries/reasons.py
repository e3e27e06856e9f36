"""The strongest cause of each row of some lists, as a word from a fixed vocabulary and the item or friend behind it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Positions, gather
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError
from kithrec.models.queries.explanations import leave_one_out
from kithrec.ranking.results import Results
from kithrec.ranking.shares import Pairs, Shares, row_totals
from kithrec.ranking.user_batch import UserBatch
from kithrec.training.state import FittedState

REASONS = "bought before", "similar to", "follows", "friend", "profile", "trending", "popular", "new", "other"

_CODE = {reason: code for code, reason in enumerate(REASONS)}
_BATCH_ENTRIES = 1 << 20  # Each row of a list has one for each of its user's likes and friends.
_BATCH_USERS = 2048
_MOST_LEFT_OUT = 300  # Of a longer history, the likes that are nearest to the list.


def with_reasons(
    table: pd.DataFrame,
    state: FittedState[Any],
    found: Results,
    rows_of: Callable[[Array], UserBatch],
    are_stored: bool,
    threads: int,
) -> pd.DataFrame:
    """`table` shows `found`, and `rows_of` gives the users of some of its queries."""
    codes = np.empty(len(found.items), np.int8)
    causes = np.empty(len(found.items), np.int32)
    queries, starts, counts = np.unique(found.queries, return_index=True, return_counts=True)
    for batch in np.array_split(np.arange(len(queries)), len(queries) // _BATCH_USERS + 1):
        rows = rows_of(queries[batch])
        sizes = (rows.history.lengths() + rows.links.lengths() + 1).repeat(counts[batch])
        users = np.arange(len(batch), dtype=np.int32).repeat(counts[batch])
        ends = np.flatnonzero(np.diff(sizes.cumsum() // _BATCH_ENTRIES)) + 1
        for part in np.split(np.arange(len(users)), ends) if len(users) else ():
            places = starts[batch[0]] + part
            theirs = rows.take(np.arange(users[part[0]], users[part[-1]] + 1))
            pairs = Pairs(theirs, users[part] - users[part[0]], found.items[places], are_stored)
            codes[places], causes[places] = _strongest(state, pairs, threads)
    is_friend = codes == _CODE["friend"]
    ids = gather(state.items.values.astype(object), np.where(is_friend, -1, causes), None)
    ids[is_friend] = state.users.values[causes[is_friend]]
    are_integers = not (state.items.are_text or (state.weights.follows_friends and state.users.are_text))
    reason_id = pd.Series(ids, table.index, "Int64" if are_integers else object)
    return table.assign(reason=np.array(REASONS, object)[codes], reason_id=reason_id)


def _strongest(state: FittedState[Any], pairs: Pairs, threads: int) -> tuple[Array, Positions]:
    """First the kind of cause whose shares add up to the most, and then the largest single share of that kind."""
    try:
        by_reason = state.weights.shares_by_reason(pairs, threads) or _plain_shares(state, pairs, threads)
    except (FloatingPointError, np.linalg.LinAlgError):
        raise InputError("A user's values are too large to give reasons. Fit again, with smaller values.") from None
    count = len(pairs.items)
    codes = np.full(count, _CODE["other"], np.int8)
    causes = np.full(count, -1, np.int32)
    lead = np.full(count, -np.inf)

    def offer(reasons: Array | int, total: Array, is_true: Array, cause: Array | int = -1) -> None:
        wins = is_true & (total > lead)
        lead[wins] = total[wins]
        codes[wins] = np.broadcast_to(reasons, count)[wins]
        causes[wins] = np.broadcast_to(cause, count)[wins]

    personal = {reason: shares.items for reason, shares in by_reason.items() if len(shares.items)}
    if personal:
        stacked = np.array(list(personal.values()))
        largest, entries = _largest(pairs.likes, stacked.max(axis=0))
        reasons = np.array([_CODE[reason] for reason in personal])[stacked.argmax(axis=0)]
        total = row_totals(pairs.likes, stacked.sum(axis=0))
        offer(reasons[entries], total, largest > 0, pairs.likes.indices[entries])
    for reason, shares in by_reason.items():
        if len(shares.friends):
            largest, entries = _largest(pairs.links, shares.friends)
            offer(_CODE["friend"], row_totals(pairs.links, shares.friends), largest > 0, pairs.links.indices[entries])
        if reason in shares.others:
            offer(_CODE[reason], shares.others[reason], shares.others[reason] > 0)
    codes[(codes == _CODE["other"]) & (state.popularity[pairs.items] == 0)] = _CODE["new"]
    own = pairs.owners[pairs.is_the_item]
    codes[own] = _CODE["bought before"]
    causes[own] = pairs.items[own]
    return codes, causes


def _largest(rows: SparseRows, shares: Array) -> tuple[Array, Array]:
    """Of each row, the largest share and its entry. An empty row has 0, and any entry."""
    largest = np.zeros(rows.n_rows)
    filled = rows.lengths() > 0
    largest[filled] = np.maximum.reduceat(shares, rows.indptr[:-1][filled])
    owners = rows.row_numbers()
    best = np.flatnonzero(shares == largest[owners])[::-1]
    entries = np.zeros(rows.n_rows, np.int64)
    entries[owners[best]] = best
    return largest, entries


def _plain_shares(state: FittedState[Any], pairs: Pairs, threads: int) -> dict[str, Shares]:
    """Popularity is the cause where nothing of the user's own is, if the model has anything of the kind."""
    weights = state.weights
    has_nothing = (pairs.likes.lengths() == 0) & ((pairs.links.lengths() == 0) | (not weights.follows_friends))
    is_popular = (state.popularity[pairs.items] > 0) & (has_nothing | state.scorer.item_bias.any())
    reason = "trending" if state.histories is not None and state.histories.timeline is not None else "popular"
    shares = {reason: Shares(np.empty(0), others={reason: is_popular * np.finfo(float).tiny})}
    exact = weights.exact_shares(pairs, threads)
    if exact is None and state.item_vectors.shape[1]:
        exact = _left_out(state, pairs, threads)
    return shares if exact is None else shares | {"similar to": exact}


def _left_out(state: FittedState[Any], pairs: Pairs, threads: int) -> Shares:
    friends = []

    def of_likes(user: int, items: Positions) -> Array:
        row = pairs.rows.take(np.array([user]))
        liked = row.history.likes().indices
        nearness = (state.item_vectors[liked] @ state.item_vectors[items].T).max(axis=1)
        tried = np.argsort(-nearness, kind="stable")[:_MOST_LEFT_OUT]
        entries = np.concatenate([tried, len(liked) + np.arange(min(row.links.nnz, _MOST_LEFT_OUT))])
        falls = np.zeros((len(items), len(liked) + row.links.nnz))
        if len(entries):
            falls[:, entries] = leave_one_out(state, row, entries, items, threads)
        friends.append(falls[:, len(liked) :].ravel())
        return falls[:, : len(liked)]

    return Shares(pairs.by_user(of_likes), np.concatenate(friends))
