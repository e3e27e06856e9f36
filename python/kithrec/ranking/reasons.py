"""The strongest cause of each row of some lists, as a word from a fixed vocabulary and the item or friend behind it."""

import numpy as np

from kithrec._util.arrays import Array, Positions
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError
from kithrec.ranking.explanations import leave_one_out
from kithrec.ranking.fitted import Fitted
from kithrec.ranking.results import Reasons, Results
from kithrec.ranking.shares import Pairs, Shares, row_totals
from kithrec.ranking.user_batch import UserBatch

REASONS = "bought before", "similar to", "follows", "friend", "profile", "trending", "popular", "new", "other"

_WORDS = np.array(REASONS, object)
_CODE = {reason: code for code, reason in enumerate(REASONS)}
_BATCH_ENTRIES = 1 << 20  # Each row of a list has one for each of its user's likes and friends.
_MOST_LEFT_OUT = 300  # Of a longer history, the likes that are nearest to the list.


def strongest_reasons(state: Fitted, users: UserBatch, found: Results, threads: int) -> Reasons:
    """Return the reason for each of the results `found` for `users`."""
    if users.is_stored:
        state.require_histories("giving reasons")
    codes = np.empty(len(found.items), np.int8)
    causes = np.empty(len(found.items), np.int32)
    owners = found.queries.astype(np.int32)
    entries = (users.history.lengths() + users.links.lengths() + 1)[owners].cumsum()
    start = 0
    while start < len(owners):
        stop = int(entries.searchsorted(entries[start] + _BATCH_ENTRIES))
        theirs = users.take(np.arange(owners[start], owners[stop - 1] + 1)) if users.history.n_rows > 1 else users
        pairs = Pairs(theirs, owners[start:stop] - owners[start], found.items[start:stop], users.is_stored)
        codes[start:stop], causes[start:stop] = _strongest(state, pairs, threads)
        start = stop
    return Reasons(_WORDS[codes], causes)


def _strongest(state: Fitted, pairs: Pairs, threads: int) -> tuple[Array, Positions]:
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


def _plain_shares(state: Fitted, pairs: Pairs, threads: int) -> dict[str, Shares]:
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


def _left_out(state: Fitted, pairs: Pairs, threads: int) -> Shares:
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
