"""The strongest cause of each row of some lists, as a word and the item or friend behind it."""

import numpy as np

from kithrec._util.arrays import Array, Positions
from kithrec.data.event_log import EventLog
from kithrec.data.kinds import OTHER, TARGET, Kinds
from kithrec.errors import InputError
from kithrec.ranking.explanations import leave_one_out
from kithrec.ranking.fitted import Fitted
from kithrec.ranking.results import ListReasons, Reasons, Results
from kithrec.ranking.shares import Pairs, Shares, largest_shares, row_totals
from kithrec.ranking.user_batch import UserBatch

_BATCH_ENTRIES = 1 << 20  # Each row of a list has one for each of its user's likes and friends.
_MOST_LEFT_OUT = 300  # Of a longer history, the likes that are nearest to the list.


def strongest_reasons(state: Fitted, users: UserBatch, found: Results, threads: int) -> ListReasons:
    """Return the reason for each of the results `found` for `users`."""
    if users.is_stored:
        state.require_histories("giving reasons")
    owners = found.queries.astype(np.int32)
    if users.history.n_rows == 1 and users.history.nnz * len(owners) < _BATCH_ENTRIES:
        return _strongest(state, Pairs(users, owners, found.items, users.is_stored), threads)
    reasons = ListReasons(*(np.empty(len(owners), dtype) for dtype in (object, np.int32, bool)))
    entries = (users.history.lengths() + users.links.lengths() + 1)[owners].cumsum()
    start = 0
    while start < len(owners):
        stop = int(entries.searchsorted(entries[start] + _BATCH_ENTRIES))
        theirs = users.take(np.arange(owners[start], owners[stop - 1] + 1))
        pairs = Pairs(theirs, owners[start:stop] - owners[start], found.items[start:stop], users.is_stored)
        for whole, part in zip(reasons, _strongest(state, pairs, threads), strict=True):
            whole[start:stop] = part
        start = stop
    return reasons


def _strongest(state: Fitted, pairs: Pairs, threads: int) -> ListReasons:
    try:
        words, causes = state.weights.reasons(pairs, threads) or _plain_reasons(state, pairs, threads)
    except (FloatingPointError, np.linalg.LinAlgError):
        raise InputError("A user's values are too large to give reasons. Fit again, with smaller values.") from None
    if (seen := pairs.rows.seen) is not None:  # Such as an item that was bought and returned, which is not new to them.
        is_seen = seen.contains(pairs.users, pairs.items)
        words[is_seen] = "seen before"
        causes[is_seen] = pairs.items[is_seen]
    are_friends = words == "friend"
    if (kinds := state.schema.kinds) and (is_own := words == "seen before").any():
        words[is_own] = own_kinds(kinds, pairs.rows.log, pairs.users[is_own], pairs.items[is_own])
    return ListReasons(words, causes, are_friends)


def own_kinds(kinds: Kinds, log: EventLog | None, users: Array, items: Array) -> Array:
    """Return the word for the strongest thing that each of `users` did with their item. With no event, it is a target.

    That is their latest target event or undo, or else their most valuable other kind, and the latest on a tie.
    """
    codes = np.full(len(users), TARGET)
    if log is not None and log.kinds is not None:
        wanted = users.astype(np.int64) << 32 | items
        pairs = log.row_numbers().astype(np.int64) << 32 | log.items
        events = np.flatnonzero(np.isin(pairs, wanted))
        strengths = np.full(256, np.inf)
        strengths[OTHER : OTHER + len(kinds.values)] = kinds.values
        events = events[np.lexsort((strengths[log.kinds[events]], pairs[events]))]  # Stable, so the latest is last.
        has_any = np.isin(wanted, pairs[events])
        codes[has_any] = log.kinds[events[np.searchsorted(pairs[events], wanted[has_any], "right") - 1]]
    return np.asarray(kinds.words()[codes])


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
