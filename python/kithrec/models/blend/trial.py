"""The trial from which Blend learns its weights: part of the log is held out, and the signals must foretell it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Mask
from kithrec.data.blocks import LocalMatrix
from kithrec.data.clock import Clock
from kithrec.data.sparse import SparseRows
from kithrec.data.timeline import Timeline
from kithrec.evaluation.holdout import random_entries
from kithrec.models.blend.statistics import LONGEST_HISTORY
from kithrec.ranking.user_batch import UserBatch
from kithrec.training.data import Histories, TrainingData, popularity_of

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
    targets: SparseRows  # What they went on to use, of the items that the trial can rank.

    def with_targets(self) -> "Examples":
        kept = np.flatnonzero((self.targets.lengths() > 0) & (self.rows.history.likes().lengths() > 0))
        return Examples(self.rows.take(kept), self.targets.take(kept))


class Trial(NamedTuple):
    past: TrainingData
    lists: Examples  # Users as they were at the end of the past, and all their held-out items.
    sessions: Examples | None  # Users as they were just before one held-out event. Only with times.
    is_candidate: Mask  # The items used in the past, and those with features that are used only after it.
    window: SparseRows | None = None  # Everyone's held-out pairs of the latest time. Only with times.
    cutoff: float | None = None  # Where the window is all the events from some time on: that time.


def usual_horizon(data: TrainingData) -> float:
    return _USUAL_SHARE if data.timeline is None else _USUAL_SHARE_WITH_TIMES


def hold_out(data: TrainingData, horizon: float, seed: int, is_described: Mask | None = None) -> Trial | None:
    """None if there is too little data. `is_described` marks the items that can be ranked by their features."""
    is_described = (data.popularity > 0) & (False if is_described is None else is_described)
    rng = np.random.default_rng(seed)
    share = horizon or usual_horizon(data)
    if (timeline := data.timeline) is None:
        trial = _at_random(data, share, is_described, rng)
    else:
        in_window = _latest(timeline, share) if horizon else np.zeros(len(timeline.items), bool)
        trial = _by_time(data, timeline, in_window, _earlier_endings(timeline, in_window, rng), is_described, rng)
        trial = trial._replace(cutoff=float(timeline.times[in_window].min()) if in_window.any() else None)
        if _count_examples(trial) < LEAST_EXAMPLES:  # As where nearly all events have one time.
            counts = _shares_of(timeline.lengths(), share, rng)
            in_window = timeline.places_from_end() < np.repeat(counts, timeline.lengths())
            trial = _by_time(data, timeline, in_window, np.zeros_like(in_window), is_described, rng)
    return trial if _count_examples(trial) >= LEAST_EXAMPLES else None


def _count_examples(trial: Trial) -> int:
    return max(examples.targets.n_rows for examples in (trial.lists, trial.sessions) if examples is not None)


def _shares_of(lengths: Array, share: float, rng: np.random.Generator) -> Array:
    counts: Array = np.floor(lengths * share + rng.random(len(lengths))).astype(np.int64)
    return counts.clip(0, np.maximum(lengths - 1, 0))


def _some(numbers: Array, rng: np.random.Generator) -> Array:
    return np.sort(rng.permutation(numbers)[:MOST_EXAMPLES])


def _past(data: TrainingData, pairs: SparseRows, timeline: Timeline | None) -> TrainingData:
    matrix = LocalMatrix(pairs)
    histories = Histories(pairs, data.graph, timeline=timeline)
    return replace(data, matrix=matrix, popularity=popularity_of(matrix), histories=histories)


def _lists(past: TrainingData, users: Array, held: SparseRows, is_candidate: Mask) -> Examples:
    return Examples(past.all_users().take(users), held.where(is_candidate[held.indices])).with_targets()


def _at_random(data: TrainingData, share: float, is_described: Mask, rng: np.random.Generator) -> Trial:
    """Only the users who serve as examples give up any likes."""
    pairs = data.rows
    counts = _shares_of(pairs.lengths(), share, rng)
    users = _some(np.flatnonzero(counts), rng)
    theirs = pairs.take(users)
    is_held = random_entries(theirs.indptr, counts[users], rng) & (theirs.values > 0)
    past = _past(data, pairs.with_rows(users, theirs.where(~is_held), pairs.n_rows), None)
    is_candidate = is_described | (past.popularity > 0)
    return Trial(past, _lists(past, users, theirs.where(is_held), is_candidate), None, is_candidate)


def _latest(timeline: Timeline, share: float) -> Mask:
    """About that share of the events, and no part of a basket."""
    ages = Clock.of(timeline).ages(timeline.times)
    return np.asarray(ages <= np.quantile(ages, share, method="lower"))


def _earlier_endings(timeline: Timeline, in_window: Mask, rng: np.random.Generator) -> Mask:
    """The last events of some users who have none in the window.

    The counts are stale by the end of the window. These show what a next event is like where they are fresh.
    """
    later = timeline.where(in_window).lengths()
    others = rng.permutation(np.flatnonzero((later == 0) & (timeline.lengths() > 1)))
    most = int(_ENDINGS * np.count_nonzero(later)) if later.any() else _MOST_SESSIONS
    is_ending = np.zeros_like(in_window)
    is_ending[timeline.indptr[others[:most] + 1] - 1] = True
    return is_ending


def _by_time(
    data: TrainingData,
    timeline: Timeline,
    in_window: Mask,
    is_ending: Mask,
    is_described: Mask,
    rng: np.random.Generator,
) -> Trial:
    """The held-out events of each user are their last ones. Only those in the window are targets of lists."""
    is_held = in_window | is_ending
    n_items = len(data.items)
    counts = timeline.counts(n_items)
    are_summed = data.reading.get("aggregate", "sum") == "sum"
    values = data.rows.values_at(counts.row_numbers(), counts.indices)
    value_of_event = counts.with_values(values / counts.values if are_summed else values)

    def pairs_of(events: Timeline, users: Array) -> SparseRows:
        """Events keep no values, so each has an equal part of its pair's sum, or else the pair's own value."""
        pairs = events.counts(n_items) if are_summed else events.counts(n_items).binary()
        return pairs.with_values(pairs.values * value_of_event.values_at(users[pairs.row_numbers()], pairs.indices))

    before = timeline.where(~is_held)
    held = timeline.where(is_held)
    past = _past(data, pairs_of(before, np.arange(timeline.n_rows)).plus(data.rows.dislikes()), before)
    window = timeline.where(in_window).counts(n_items)
    users = _some(np.flatnonzero((before.lengths() > 0) & (window.lengths() > 0)), rng)
    is_candidate = is_described | (past.popularity > 0)
    lists = _lists(past, users, held.take(users).counts(n_items), is_candidate)

    # Each user has about the same chance, however many events they have.
    owners = timeline.row_numbers()
    events = np.flatnonzero(is_held & is_candidate[timeline.items])
    events = events[events > timeline.indptr[owners[events]]]
    turns = rng.random(len(events)) * held.lengths()[owners[events]]
    chosen = np.argsort(turns, kind="stable")[:_MOST_SESSIONS]
    lengths = (events[chosen] - timeline.indptr[owners[events[chosen]]]).clip(max=LONGEST_HISTORY)
    chosen = chosen[lengths.cumsum() <= _MOST_SESSION_EVENTS]
    events = np.sort(events[chosen[turns[chosen] < _MOST_EVENTS_EACH]])
    users = owners[events]
    earlier = timeline.runs(np.maximum(timeline.indptr[users], events - LONGEST_HISTORY), events)
    rows = UserBatch(pairs_of(earlier, users), data.all_users().links.take(users), users, earlier)
    targets = SparseRows.from_triplets(np.arange(len(events)), timeline.items[events], None, (len(events), n_items))
    return Trial(past, lists, Examples(rows, targets).with_targets(), is_candidate, window)
