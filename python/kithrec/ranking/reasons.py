"""The strongest cause of each row of some lists, as a word from a fixed vocabulary and the item or friend behind it."""

import numpy as np

from kithrec._util.arrays import Array, Positions
from kithrec.errors import InputError
from kithrec.ranking.explanations import leave_one_out
from kithrec.ranking.fitted import Fitted
from kithrec.ranking.results import Reasons, Results
from kithrec.ranking.shares import Pairs, Shares, largest_shares, row_totals
from kithrec.ranking.user_batch import UserBatch

_BATCH_ENTRIES = 1 << 20  # Each row of a list has one for each of its user's likes and friends.
_MOST_LEFT_OUT = 300  # Of a longer history, the likes that are nearest to the list.


def strongest_reasons(state: Fitted, users: UserBatch, found: Results, threads: int) -> Reasons:
    """Return the reason for each of the results `found` for `users`."""
    if users.is_stored:
        state.require_histories("giving reasons")
    owners = found.queries.astype(np.int32)
    if users.history.n_rows == 1 and users.history.nnz * len(owners) < _BATCH_ENTRIES:
        return _strongest(state, Pairs(users, owners, found.items, users.is_stored), threads)
    reasons = Reasons(np.empty(len(owners), object), np.empty(len(owners), np.int32))
    entries = (users.history.lengths() + users.links.lengths() + 1)[owners].cumsum()
    start = 0
    while start < len(owners):
        stop = int(entries.searchsorted(entries[start] + _BATCH_ENTRIES))
        theirs = users.take(np.arange(owners[start], owners[stop - 1] + 1))
        pairs = Pairs(theirs, owners[start:stop] - owners[start], found.items[start:stop], users.is_stored)
        reasons[0][start:stop], reasons[1][start:stop] = _strongest(state, pairs, threads)
        start = stop
    return reasons


def _strongest(state: Fitted, pairs: Pairs, threads: int) -> Reasons:
    try:
        reasons: Reasons = state.weights.reasons(pairs, threads) or _plain_reasons(state, pairs, threads)
    except (FloatingPointError, np.linalg.LinAlgError):
        raise InputError("A user's values are too large to give reasons. Fit again, with smaller values.") from None
    if (seen := pairs.rows.seen) is not None:  # Such as an item that was bought and returned, which is not new to them.
        is_seen = seen.contains(pairs.users, pairs.items)
        reasons[0][is_seen] = "seen before"
        reasons[1][is_seen] = pairs.items[is_seen]
    return reasons


def _plain_reasons(state: Fitted, pairs: Pairs, threads: int) -> Reasons:
    """Name the likes or the friends, whichever add more, by the largest share. Failing both, name popularity."""
    weights = state.weights
    has_users = state.popularity[pairs.items] > 0
    has_nothing = (pairs.likes.lengths() == 0) & ((pairs.links.lengths() == 0) | (not weights.follows_friends))
    is_popular = has_users & (has_nothing | state.scorer.item_bias.any())
    log = state.histories and state.histories.log
    popular = "trending" if weights.uses_times and log and log.times is not None else "popular"
    words = np.where(is_popular, popular, np.where(has_users, "other", "new")).astype(object)
    causes = np.full(len(words), -1, np.int32)
    lead = np.where(is_popular, 0, -np.inf)
    shares = weights.exact_shares(pairs, threads)
    if shares is None and state.item_vectors.shape[1]:
        shares = _left_out(state, pairs, threads)
    offers = (
        [] if shares is None else [("similar to", pairs.likes, shares.items), ("friend", pairs.links, shares.friends)]
    )
    for word, rows, terms in offers:
        if len(terms):
            largest, entries = largest_shares(rows, terms)
            totals = row_totals(rows, terms)
            wins = (largest > 0) & (totals > lead)
            lead[wins] = totals[wins]
            words[wins] = word
            causes[wins] = rows.indices[entries[wins]]
    own = pairs.owners[pairs.is_the_item]
    words[own] = "seen before"
    causes[own] = pairs.items[own]
    return Reasons(words, causes)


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
