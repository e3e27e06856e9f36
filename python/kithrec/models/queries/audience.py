"""The users likeliest to take an item. A model's scores compare one user's items, so each is first made a rate.

Where they are log-odds, rate(u, i) = activity(u) · e^s(u, i) / (e^s(u, i) + Σ e^s(u, j)), over the j that u lacks.
Other scores already grow with a user's history, and rate(u, i) = activity(u)^¼ · max(s(u, i), 0).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from kithrec._native.padding import plain_product
from kithrec._util.arrays import Array, Floats, Positions
from kithrec._util.limits import flag
from kithrec._util.messages import counted, listed, warn
from kithrec._util.resources import require_memory
from kithrec.data.clock import Clock, decay
from kithrec.data.histories import Histories
from kithrec.data.ids import OneOrMoreIds
from kithrec.data.sparse import SparseRows
from kithrec.models.queries.bought_with import asked_items
from kithrec.ranking.queries import Queries
from kithrec.ranking.recommender import Recommender
from kithrec.ranking.results import Lists, Results
from kithrec.ranking.scorer import Scorer
from kithrec.ranking.tables import LIST_LENGTH, result_table
from kithrec.ranking.user_batch import UserBatch
from kithrec.signals.blocks import UserBlock
from kithrec.signals.similarities import highest
from kithrec.training.state import FittedState

_HALF_LIFE = 0.25  # Of a user's activity, as a share of the log's span.
_LEAST_ACTIVITY = 0.05  # Less than one item of any age gives.
_ACTIVITY_POWER = 0.25  # For scores that are not log-odds.
_LEAST_SCORE = 1e-12  # Users for whom such a model sees nothing in an item go by their activity.
_SAMPLED_ITEMS = 512  # They stand for a larger catalogue in the sum, so that time does not grow with it.
_BATCH_USERS = 2048
_ITEMS_IN_A_PASS = 2048
_RESULTS_IN_A_PASS = 1 << 21
_BYTES_PER_RESULT = 64


class _Columns:
    """Some items, for which every user is to be scored."""

    def __init__(self, scorer: Scorer, items: Array) -> None:
        """`items` ascend."""
        self._vectors = np.ascontiguousarray(scorer.item_vectors[items].T)
        self._bias = scorer.item_bias[items]
        self._popularity = scorer.popularity[items]
        self._places = np.full(scorer.n_items, -1, np.int32)
        self._places[items] = np.arange(len(items))

    def cells(self, rows: SparseRows) -> tuple[tuple[Positions, Positions], Floats]:
        """Return the cells of users × these items that `rows` has, and their values."""
        places = self._places[rows.indices]
        rows = rows._replace(indices=places).where(places >= 0)
        return (rows.row_numbers(), rows.indices), rows.values

    def scores(self, queries: Queries, threads: int) -> Floats:
        """Return users × these items."""
        if len(self._vectors):
            scores = plain_product(np.ascontiguousarray(queries.vectors), self._vectors, threads)
            scores += self._bias
        else:
            scores = np.tile(self._bias, (len(queries.vectors), 1))
        scores[queries.by_popularity] = self._popularity
        if queries.sparse is not None:
            cells, values = self.cells(queries.sparse)
            scores[cells] += values
        return scores


def _sampled_items(popularity: Floats) -> tuple[Array, Floats]:
    """Return ascending items, picked by popularity at even steps, and the logarithm of how many each stands for."""
    if len(popularity) <= _SAMPLED_ITEMS:
        return np.arange(len(popularity)), np.zeros(len(popularity), np.float32)
    chances = popularity + (0.1 * popularity.mean(dtype=float) or np.float64(1))
    chances *= _SAMPLED_ITEMS / chances.sum()
    order = np.argsort(-chances, kind="stable")
    picks = order[np.searchsorted(chances[order].cumsum(), np.arange(_SAMPLED_ITEMS) + 0.5)]
    items, times = np.unique(picks, return_counts=True)
    return items, np.log(times / chances[items]).astype(np.float32)


def user_activity(state: FittedState[Any], threads: int) -> Floats:
    """Count each user's items. Where the model keeps times, each fades with the age of its latest event."""
    histories = state.require_histories("finding an audience")
    clock = state.weights.own_clock() or Clock.if_timed(histories.log)

    def of_users(start: int, stop: int) -> Array:
        log = clock and histories.log and histories.log.take(np.arange(start, stop))
        users = UserBlock(Histories(histories.pairs.rows_between(start, stop), log=log), clock)
        if log is None:
            return users.likes.lengths()
        return users.last_ages.with_values(decay(users.last_ages.values, _HALF_LIFE)).row_sums()

    counts = np.concatenate([of_users(*span) for span in histories.pairs.spans()])
    return np.asarray(counts + _LEAST_ACTIVITY, np.float32)


class _Rates:
    """The rates of a few items, for any batch of users."""

    def __init__(self, state: FittedState[Any], threads: int, items: Array, exclude_seen: bool) -> None:
        self._recommender = Recommender(state, threads)
        self._threads = threads
        self._exclude_seen = exclude_seen
        self._activity = state.cache.get_or_build(user_activity, state, threads)
        self._asked = _Columns(state.scorer, items)
        self._is_unplaced = _is_unplaced(state, items)
        self._sample = None
        if state.weights.scores_are_log_odds:
            sampled, self._log_counts = _sampled_items(state.popularity)
            self._sample = _Columns(state.scorer, sampled)

    def of(self, users: UserBatch) -> Floats:
        """Return users × items, with -1 for whoever is left out."""
        queries = self._recommender.query(users)
        seen = self._recommender.excluded(users, True)
        activity = self._activity[users.user_numbers, None]
        rates: Floats = self._asked.scores(queries, self._threads)
        if self._sample is None:
            rates = np.maximum(rates, _LEAST_SCORE) * activity**_ACTIVITY_POWER
        else:
            others = self._sample.scores(queries, self._threads) + self._log_counts
            others[self._sample.cells(seen)[0]] = -1e30
            top = others.max(axis=1, keepdims=True)
            others -= top
            log_sums = top + np.log(np.exp(others.clip(min=-60, out=others), out=others).sum(axis=1, keepdims=True))
            rates = activity / (1 + np.exp((log_sums - rates).clip(-60, 60)))
        rates[:, self._is_unplaced] = activity * _LEAST_SCORE
        rates[self._asked.cells(seen if self._exclude_seen else users.history.dislikes())[0]] = -1
        return np.asarray(rates)


def _is_unplaced(state: FittedState[Any], items: Array) -> Array:
    """Mark the items of which the model knows nothing: nobody likes them, and it did not learn from features."""
    is_unused = state.popularity[items] == 0
    return np.asarray(is_unused & (is_unused.any() and state.weights.placed_vectors() is None))


def _best_users(state: FittedState[Any], threads: int, items: Array, n: int, exclude_seen: bool) -> SparseRows:
    """Return the ascending `items` × users, with at least each one's best `n`, from one pass over the users."""
    rates = _Rates(state, threads, items, exclude_seen)
    shape = len(items), len(state.users)
    floors = np.zeros(len(items), np.float32)  # What a user must beat, since ties go to the earlier one.
    found: list[tuple[Array, Array, Array]] = []
    guests = state.users.guests
    count = 0

    def joined() -> SparseRows:
        rows, users, values = map(np.concatenate, zip(*found, strict=True))
        return SparseRows.from_triplets(rows, users, values, shape)

    for start in range(0, shape[1], _BATCH_USERS):
        batch = rates.of(state.stored_users(np.arange(start, min(start + _BATCH_USERS, shape[1]), dtype=np.int32)))
        batch[guests[slice(*guests.searchsorted([start, start + _BATCH_USERS]))] - start] = 0
        users, rows = (batch > floors).nonzero()
        found.append((rows.astype(np.int32), (start + users).astype(np.int32), batch[users, rows]))
        count += len(users)
        if count > 2 * n * len(items):
            best = highest(joined(), n, threads)
            has_any = best.lengths() > 0
            floors[has_any] = np.minimum.reduceat(best.values, best.indptr[:-1][has_any])
            floors[best.lengths() < n] = 0
            found = [(best.row_numbers(), best.indices, best.values)]
            count = best.nnz
    return joined()


def _passes(items: Positions, n: int) -> list[Array]:
    """Cut the places of `items` into runs, each of which takes one pass over the users."""
    size = min(max(_RESULTS_IN_A_PASS // n, 1), _ITEMS_IN_A_PASS)
    return np.split(np.arange(len(items)), np.arange(size, len(items), size))


def likeliest_users(state: FittedState[Any], threads: int, items: Positions, n: int, exclude_seen: bool) -> Results:
    """Return each item's audience, with users in the place of `Results.items`. Every route comes through it."""
    n = min(LIST_LENGTH("n", n), len(state.users))
    flag("exclude_seen", exclude_seen)
    state.require_histories("finding an audience")
    job = f"Making {counted(len(items), 'audience')} of {n:,}"
    require_memory(len(items) * n * _BYTES_PER_RESULT, job, "Ask for smaller ones, or for fewer at a time.")
    if len(unplaced := state.items.take(items[_is_unplaced(state, items)])):
        warn(
            f"{state.model_name} learned nothing of {counted(len(unplaced), 'item')} ({listed(unplaced, 3)}), whose "
            "audience is therefore the busiest users. Blend places new items by their features."
        )

    def lists_of(rows: Array) -> Lists:
        distinct, places = np.unique(items[rows], return_inverse=True)
        best = _best_users(state, threads, distinct, n, exclude_seen) if len(rows) else SparseRows.empty(0, 0)
        return Lists(Results.of_rows(best.take(places), n))

    parts = _passes(items, n)
    return Lists.joined(list(map(lists_of, parts)), parts).found


def audience(
    state: FittedState[Any], threads: int, asked: OneOrMoreIds | None, n: int, exclude_seen: bool
) -> pd.DataFrame:
    return _table(state, threads, asked_items(state, asked), n, exclude_seen)


def audience_in_batches(
    state: FittedState[Any], threads: int, asked: OneOrMoreIds | None, n: int, exclude_seen: bool
) -> Iterator[pd.DataFrame]:
    """Yield the parts of one table of `audience`, each made when it is asked for."""
    items = asked_items(state, asked)
    for rows in _passes(items, min(LIST_LENGTH("n", n), len(state.users))):
        yield _table(state, threads, items[rows], n, exclude_seen)


def _table(state: FittedState[Any], threads: int, items: Positions, n: int, exclude_seen: bool) -> pd.DataFrame:
    found = likeliest_users(state, threads, items, n, exclude_seen)
    return result_table("item", state.items.values[items], "user", state.users, found)
