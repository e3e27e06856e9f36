"""The examples from which Blend learns its weights: part of the log is held out, and the signals must foretell it."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Mask
from kithrec._util.threads import taken
from kithrec.data import ragged
from kithrec.data.blocks import LocalMatrix
from kithrec.data.clock import Clock, marked_times, time_at
from kithrec.data.event_log import EventLog
from kithrec.data.events import as_numbers
from kithrec.data.histories import Histories
from kithrec.data.sparse import SparseRows
from kithrec.evaluation.holdout import random_entries, rounded_shares
from kithrec.models.blend.examples import MOST_SESSIONS, Examples, carts, next_events
from kithrec.signals.baskets import basket_numbers, has_baskets
from kithrec.training.data import TrainingData, popularity_of

LEAST_EXAMPLES = 30
MOST_EXAMPLES = 4000
_MOST_WITH_TIMES = 10_000  # Times bring several times as many weights.

_USUAL_SHARE_WITH_TIMES = 0.1
_USUAL_SHARE = 0.15
_ENDINGS = 1 / 3  # For each user who has events in the window.
_HITS = 10  # Items.
_SHARES_OF_HITS = 0.05, 0.1  # Of the window. Between them, the endings go from all to none.
_WHOLE_BASKETS = 0.25  # The share of the users whose last basket is held out, where there is no window.


class BlendHoldout(NamedTuple):
    past: TrainingData  # It follows from the events that were not held out, and from nothing else.
    lists: Examples  # Users as they were at the end of the past, and all their held-out items.
    sessions: Examples | None  # Users as they were just before one held-out event. Only with times.
    is_candidate: Mask  # The items used in the past, and those with features that are used only after it.
    window: SparseRows | None = None  # Everyone's held-out pairs of the latest time. Only with times.
    cutoff: float | None = None  # Where the window is all the events from some time on: that time.
    carts: Examples | None = None  # Users with a part of a held-out basket in their cart. Only with baskets.


def usual_horizon(data: TrainingData) -> float:
    return _USUAL_SHARE if data.log is None or data.log.times is None else _USUAL_SHARE_WITH_TIMES


def described_items(data: TrainingData) -> Mask:
    """Mark the used items that can be ranked by their features."""
    return np.asarray((data.popularity > 0) & (False if data.item_features is None else data.item_features.present))


def hold_out(data: TrainingData, horizon: float, seed: int, is_described: Mask | None = None) -> BlendHoldout | None:
    """Cut the data, or return None if there is too little. `is_described` stands in for `described_items`."""
    is_described = described_items(data) if is_described is None else is_described & (data.popularity > 0)
    rng = np.random.default_rng(seed)
    share = horizon or usual_horizon(data)
    if (log := data.log) is None:
        holdout = _at_random(data, share, is_described, rng)
    elif log.times is None:
        holdout = _of_events(data, log, _random_targets(log, len(data.items), share, rng), None, is_described, rng)
    else:
        cutoff = _cutoff(log, share) if horizon else None
        in_window = marked_times(log, lambda times: times >= (np.inf if cutoff is None else cutoff))
        holdout = _of_events(data, log, in_window, _earlier_endings(log, in_window, rng), is_described, rng)
        holdout = holdout._replace(cutoff=cutoff)
        if _count_examples(holdout) < LEAST_EXAMPLES:  # As where nearly all events have one time.
            in_window = log.places_from_end() < np.repeat(rounded_shares(log.lengths(), share, rng), log.lengths())
            holdout = _of_events(data, log, in_window, np.zeros_like(in_window), is_described, rng)
    return holdout if _count_examples(holdout) >= LEAST_EXAMPLES else None


def _count_examples(holdout: BlendHoldout) -> int:
    return max(examples.targets.n_rows for examples in (holdout.lists, holdout.sessions) if examples is not None)


def _sample_users(numbers: Array, rng: np.random.Generator, most: int = _MOST_WITH_TIMES) -> Array:
    return np.sort(rng.permutation(numbers)[:most])


def _past(data: TrainingData, histories: Histories) -> TrainingData:
    matrix = LocalMatrix(histories.pairs)
    return replace(
        data, matrix=matrix, popularity=popularity_of(matrix), histories=histories._replace(graph=data.graph)
    )


def _at_random(data: TrainingData, share: float, is_described: Mask, rng: np.random.Generator) -> BlendHoldout:
    """Hold out random likes, but only of the users who serve as examples."""
    pairs = data.rows
    counts = rounded_shares(pairs.lengths(), share, rng)
    users = _sample_users(np.flatnonzero(counts), rng, MOST_EXAMPLES)
    theirs = pairs.take(users)
    is_held = random_entries(theirs.indptr, counts[users], rng) & (theirs.values > 0)
    past = _past(data, Histories(pairs.with_rows(users, theirs.where(~is_held), pairs.n_rows)))
    is_candidate = is_described | (past.popularity > 0)
    lists = Examples(past.all_users().take(users), theirs.where(is_held)).with_targets(is_candidate)
    return BlendHoldout(past, lists, None, is_candidate)


def _cutoff(log: EventLog, share: float) -> float | None:
    """Find the time from which about that share of the events happen. Stray times and heavy users do not move it.

    It is `time_cutoff` of the other users' times, held within the clock, but it needs no sort.
    """
    start, now, _ = Clock.of(log)
    log = log.without_heavy_users()
    wanted = len(log) * (1 - share)
    time = min(max(time_at(log, min(int(wanted), len(log) - 1)), start), now)
    before = np.count_nonzero(marked_times(log, lambda times: times < time)) if time > start else 0
    through = np.count_nonzero(marked_times(log, lambda times: times <= time)) if time < now else len(log)
    if through < len(log) and (not before or through - wanted < wanted - before):
        return min(time_at(log, int(through)), now)
    return time if before else None


def _random_targets(log: EventLog, n_items: int, share: float, rng: np.random.Generator) -> Mask:
    """Mark the target events of random pairs of some users. Their views stay, as nothing tells when those came."""
    is_standing = log.is_standing_target()
    pairs = log.where(is_standing).sums(n_items)
    counts = np.minimum(rounded_shares(pairs.lengths() + 1, share, rng), log.lengths() - 1)
    counts[np.setdiff1d(np.arange(len(counts)), _sample_users(np.flatnonzero(counts > 0), rng, MOST_EXAMPLES))] = 0
    held = pairs.where(random_entries(pairs.indptr, counts, rng))
    return is_standing & held.contains(log.row_numbers(), log.items)


def _earlier_endings(log: EventLog, in_window: Mask, rng: np.random.Generator) -> Mask:
    """Mark the last target events, and what follows them, of some users who have no event in the window.

    The counts are stale by the end of the window. These show what a next event is like where they are fresh. But their
    trends are of a later time than their own, so the more a few hits rule the window, the fewer of them there are.
    """
    window = EventLog(indptr=log.indptr, items=log.items).where(in_window)
    later = window.lengths()
    lasts = _last_marked(log, log.is_standing_target())
    others = np.flatnonzero((later == 0) & (lasts > log.indptr[:-1]))
    if later.any():
        audiences = np.sort(window.sums(int(window.items.max()) + 1).column_counts())
        share = np.interp(audiences[-_HITS:].sum() / audiences.sum(), _SHARES_OF_HITS, [_ENDINGS, 0])
        chosen = rng.permutation(others)[: int(share * np.count_nonzero(later))]
    else:  # The latest, for whom the trends still hold.
        latest = others[np.argsort(-as_numbers(log.column("times")[lasts[others]]), kind="stable")[: 2 * MOST_SESSIONS]]
        chosen = rng.permutation(latest)[:MOST_SESSIONS]
    is_ending = np.zeros(len(log), bool)
    is_ending[ragged.entries_between(lasts[chosen], log.indptr[chosen + 1])[1]] = True
    return is_ending


def _last_marked(log: EventLog, is_marked: Mask) -> Array:
    """Find the last marked event up to the end of each user's. Where they have none, it lies before their first."""
    if is_marked.all():
        return log.indptr[1:] - 1
    marked = np.append(-1, np.flatnonzero(is_marked))
    return np.asarray(marked[np.searchsorted(marked, log.indptr[1:]) - 1])


def _last_baskets(log: EventLog, is_standing: Mask, rng: np.random.Generator) -> Mask:
    """Mark the events of some users' last baskets."""
    targets = log.where(is_standing)
    numbers = basket_numbers(targets)
    users = np.flatnonzero((targets.lengths() > 0) & (rng.random(log.n_rows) < _WHOLE_BASKETS))
    is_marked = np.zeros_like(is_standing)
    is_marked[is_standing] = np.isin(numbers, numbers[targets.indptr[_sample_users(users, rng) + 1] - 1])
    return is_marked


def _of_events(
    data: TrainingData,
    log: EventLog,
    in_window: Mask,
    is_ending: Mask | None,
    is_described: Mask,
    rng: np.random.Generator,
) -> BlendHoldout:
    """Hold out the marked events. Only those in the window are targets of lists. Without times there are no endings."""
    n_items = len(data.items)
    is_standing = log.is_standing_target()
    in_carts = None
    if has_baskets(log):
        in_carts = in_window if is_ending is not None and in_window.any() else _last_baskets(log, is_standing, rng)
    is_held = reduce(np.logical_or, (mask for mask in (in_window, is_ending, in_carts) if mask is not None))
    past = _past(data, Histories.of_log(log.where(~is_held), n_items, data.aggregate))
    is_candidate = is_described | (past.popularity > 0)
    window = EventLog(indptr=log.indptr, items=log.items).where(is_standing & in_window).sums(n_items)
    users = _sample_users(np.flatnonzero((past.rows.lengths() > 0) & (window.lengths() > 0)), rng)
    lists = Examples(past.all_users().take(users), window.take(users)).with_targets(is_candidate)
    holdout = BlendHoldout(past, lists, None, is_candidate)
    if not past.rows.nnz:
        return holdout
    is_wanted = taken(is_candidate, log.items) & is_standing & is_held
    if (clock := Clock.if_timed(past.log)) is not None:
        holdout = holdout._replace(sessions=next_events(data, log, is_held, is_wanted, clock, rng), window=window)
    if in_carts is not None and (is_wanted & in_carts).any():
        found = carts(data, log, is_held, is_wanted & in_carts, clock, rng)
        holdout = holdout._replace(carts=found if found.targets.n_rows >= LEAST_EXAMPLES else None)
    return holdout
