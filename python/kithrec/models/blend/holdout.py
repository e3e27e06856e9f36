"""The examples from which Blend learns its weights: part of the log is held out, and the signals must foretell it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Mask
from kithrec.data.blocks import LocalMatrix
from kithrec.data.clock import Clock
from kithrec.data.event_log import EventLog
from kithrec.data.histories import Histories
from kithrec.data.sparse import SparseRows
from kithrec.evaluation.holdout import random_entries, rounded_shares, time_cutoff
from kithrec.ranking.user_batch import UserBatch
from kithrec.signals.neighbours import LONGEST_HISTORY
from kithrec.training.data import TrainingData, popularity_of

LEAST_EXAMPLES = 30
MOST_EXAMPLES = 4000

_USUAL_SHARE_WITH_TIMES = 0.1
_USUAL_SHARE = 0.15
_ENDINGS = 1 / 3  # For each user who has events in the window.
_MOST_SESSIONS = 12_000
_MOST_SESSION_EVENTS = 400_000  # In all their histories, which is what takes the time.
_MOST_EVENTS_EACH = 10  # Of one user, as examples of a next event.


class Examples(NamedTuple):
    rows: UserBatch  # What was known of each user.
    targets: SparseRows  # What they went on to use, of the items that can be ranked.

    def with_targets(self, is_candidate: Mask | None = None) -> "Examples":
        """Keep the examples that have a like, and a target among the candidates."""
        targets = self.targets if is_candidate is None else self.targets.where(is_candidate[self.targets.indices])
        kept = np.flatnonzero((targets.lengths() > 0) & (self.rows.history.likes().lengths() > 0))
        return Examples(self.rows.take(kept), targets.take(kept))


class BlendHoldout(NamedTuple):
    past: TrainingData  # It follows from the events that were not held out, and from nothing else.
    lists: Examples  # Users as they were at the end of the past, and all their held-out items.
    sessions: Examples | None  # Users as they were just before one held-out event. Only with times.
    is_candidate: Mask  # The items used in the past, and those with features that are used only after it.
    window: SparseRows | None = None  # Everyone's held-out pairs of the latest time. Only with times.
    cutoff: float | None = None  # Where the window is all the events from some time on: that time.


def usual_horizon(data: TrainingData) -> float:
    return _USUAL_SHARE if data.log is None else _USUAL_SHARE_WITH_TIMES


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
    else:
        times = log.numeric_times()
        cutoff = _cutoff(log, share) if horizon else None
        in_window = times >= (np.inf if cutoff is None else cutoff)
        holdout = _by_time(data, log, in_window, _earlier_endings(log, in_window, rng), is_described, rng)
        holdout = holdout._replace(cutoff=cutoff)
        if _count_examples(holdout) < LEAST_EXAMPLES:  # As where nearly all events have one time.
            in_window = log.places_from_end() < np.repeat(rounded_shares(log.lengths(), share, rng), log.lengths())
            holdout = _by_time(data, log, in_window, np.zeros_like(in_window), is_described, rng)
    return holdout if _count_examples(holdout) >= LEAST_EXAMPLES else None


def _count_examples(holdout: BlendHoldout) -> int:
    return max(examples.targets.n_rows for examples in (holdout.lists, holdout.sessions) if examples is not None)


def _sample_users(numbers: Array, rng: np.random.Generator) -> Array:
    return np.sort(rng.permutation(numbers)[:MOST_EXAMPLES])


def _past(data: TrainingData, histories: Histories) -> TrainingData:
    matrix = LocalMatrix(histories.pairs)
    return replace(
        data, matrix=matrix, popularity=popularity_of(matrix), histories=histories._replace(graph=data.graph)
    )


def _at_random(data: TrainingData, share: float, is_described: Mask, rng: np.random.Generator) -> BlendHoldout:
    """Hold out random likes, but only of the users who serve as examples."""
    pairs = data.rows
    counts = rounded_shares(pairs.lengths(), share, rng)
    users = _sample_users(np.flatnonzero(counts), rng)
    theirs = pairs.take(users)
    is_held = random_entries(theirs.indptr, counts[users], rng) & (theirs.values > 0)
    past = _past(data, Histories(pairs.with_rows(users, theirs.where(~is_held), pairs.n_rows)))
    is_candidate = is_described | (past.popularity > 0)
    lists = Examples(past.all_users().take(users), theirs.where(is_held)).with_targets(is_candidate)
    return BlendHoldout(past, lists, None, is_candidate)


def _cutoff(log: EventLog, share: float) -> float | None:
    """Find the time from which about that share of the events happen. Stray times and heavy users do not move it."""
    clock = Clock.of(log)
    cutoff = time_cutoff(log.without_heavy_users().numeric_times().clip(clock.start, clock.now), share)
    return None if cutoff is None else float(cutoff)


def _earlier_endings(log: EventLog, in_window: Mask, rng: np.random.Generator) -> Mask:
    """Mark the last events of some users who have none in the window.

    The counts are stale by the end of the window. These show what a next event is like where they are fresh.
    """
    later = log.where(in_window).lengths()
    others = rng.permutation(np.flatnonzero((later == 0) & (log.lengths() > 1)))
    most = int(_ENDINGS * np.count_nonzero(later)) if later.any() else _MOST_SESSIONS
    is_ending = np.zeros_like(in_window)
    is_ending[log.indptr[others[:most] + 1] - 1] = True
    return is_ending


def _by_time(
    data: TrainingData, log: EventLog, in_window: Mask, is_ending: Mask, is_described: Mask, rng: np.random.Generator
) -> BlendHoldout:
    """Hold out the marked events, which are each user's last ones. Only those in the window are targets of lists."""
    n_items = len(data.items)
    is_held = in_window | is_ending
    past = _past(data, Histories.of_log(log.where(~is_held), n_items, data.aggregate))
    is_candidate = is_described | (past.popularity > 0)
    is_target = is_held & (log.column("values") > 0)
    window = log.where(is_target & in_window).sums(n_items)
    users = _sample_users(np.flatnonzero((past.rows.lengths() > 0) & (window.lengths() > 0)), rng)
    lists = Examples(past.all_users().take(users), window.take(users)).with_targets(is_candidate)
    return BlendHoldout(past, lists, _next_events(data, log, is_target, is_candidate, rng), is_candidate, window)


def _next_events(
    data: TrainingData, log: EventLog, is_target: Mask, is_candidate: Mask, rng: np.random.Generator
) -> Examples:
    """Sample single events, each with what came before it. Each user has about the same chance, however busy."""
    n_items = len(data.items)
    owners = log.row_numbers()
    events = np.flatnonzero(is_target & is_candidate[log.items])
    events = events[events > log.indptr[owners[events]]]
    turns = rng.random(len(events)) * log.where(is_target).lengths()[owners[events]]
    chosen = np.argsort(turns, kind="stable")[:_MOST_SESSIONS]
    lengths = (events[chosen] - log.indptr[owners[events[chosen]]]).clip(max=LONGEST_HISTORY)
    chosen = chosen[lengths.cumsum() <= _MOST_SESSION_EVENTS]
    events = np.sort(events[chosen[turns[chosen] < _MOST_EVENTS_EACH]])
    users = owners[events]
    earlier = log.runs(np.maximum(log.indptr[users], events - LONGEST_HISTORY), events)
    pairs = Histories.of_log(earlier, n_items, data.aggregate).pairs
    rows = UserBatch(pairs, data.all_users().links.take(users), users, earlier)
    targets = SparseRows.from_triplets(np.arange(len(events)), log.items[events], None, pairs.shape)
    return Examples(rows, targets).with_targets()
