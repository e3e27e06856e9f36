"""The one way in which data is held out, for `fit`, `compare`, `tune`, `split`, a cluster and a model's own fit.

`time_cutoff` and `held_pairs` decide, on plain arrays. The `split_*` functions apply them to a Dataset, and `hold_out`
chooses among those: by time wherever that can be done.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask, Offsets
from kithrec._util.limits import Choice
from kithrec._util.messages import counted, note, option
from kithrec.data.dataset import Dataset
from kithrec.errors import InputError

By: TypeAlias = Literal["user", "time", "last"]

MOST_SCORED_USERS = 20_000  # More would narrow an interval little, and ranking for them would rule the time.
MOST_WINDOWS = 100

_ENOUGH_RETURNING = 30  # Users. Fewer will do, if they are a share of those held out.
_LEAST_SHARE_RETURNING = 0.1
_MOST_ODDS_RATIO = 4  # A cut by time may hold out so many times the odds asked for, or that fraction of them.


def time_cutoff(times: Array, share: float) -> Any:
    """Return the time for which `times >= cutoff` is nearest to `share` of the events, or None if all times are equal.

    `times` may be in any order, and a sample will do. Events at one time stay on one side, and neither side is empty.
    """
    if (times[1:] < times[:-1]).any():
        times = np.sort(times)
    changes = np.flatnonzero(times[1:] != times[:-1]) + 1
    return times[changes[np.abs(changes - len(times) * (1 - share)).argmin()]] if len(changes) else None


def held_pairs(indptr: Offsets, share: float, rng: np.random.Generator) -> Mask:
    """Return which entries of a sparse matrix to hold out: a random `share` of each row, and never the whole row."""
    return random_entries(indptr, rounded_shares(np.diff(indptr), share, rng), rng)


def rounded_shares(lengths: Array, share: float, rng: np.random.Generator) -> Array:
    """Return that share of each length, short of the whole. It is rounded at random, and so is right on average."""
    counts: Array = np.floor(lengths * share + rng.random(len(lengths))).astype(np.int64)
    return counts.clip(0, np.maximum(lengths - 1, 0))


def random_entries(indptr: Offsets, counts: Array, rng: np.random.Generator) -> Mask:
    """Return a mask of counts[r] random entries of each row r of a sparse matrix."""
    rows = np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))
    order = np.argsort(rows.astype(np.int64) << 32 | rng.integers(2**32, size=len(rows)), kind="stable")
    chosen = np.empty(len(rows), bool)
    chosen[order] = np.arange(len(rows)) - indptr[rows] < counts[rows]
    return chosen


class Holdout(NamedTuple):
    train: Dataset
    held: Dataset
    by: str  # One of `By`, or "given" where the caller split the data.

    def describe(self) -> str:
        """Return what is held out, as a phrase for a note."""
        times = self.held.times
        if self.by == "time" and times is not None:
            first, last = _format_span(times[0], times[-1])
            return f"the events from {first} to {last}"
        return "each user's last event" if self.by == "last" else "a random part of each user's items"

    def sample_users(self, seed: int) -> "Holdout":
        """Return the holdout with the held-out pairs of at most `MOST_SCORED_USERS` random users."""
        users = np.flatnonzero(self.held.rows.likes().lengths())
        chosen = np.zeros(self.held.shape[0], bool)
        chosen[np.random.default_rng(seed).permutation(users)[:MOST_SCORED_USERS]] = True
        return self._replace(held=self.held.select_pairs(chosen[self.held.rows.row_numbers()]))


def split_by_user(data: Dataset, share: float, seed: int) -> Holdout:
    """Hold out a random share of each user's pairs."""
    rng = np.random.default_rng(seed)
    held = held_pairs(data.rows.indptr, share, rng)
    held_seen = rng.random(len(seen_users(data))) < share
    return Holdout(data.select_pairs(~held, ~held_seen), data.select_pairs(held, held_seen), "user")


def split_by_time(data: Dataset, share: float) -> Holdout:
    """Hold out about that share of the events, the latest."""
    return split_at(data, time_cutoff(require_times(data, "by_time"), share))


def split_at(data: Dataset, cutoff: Any) -> Holdout:
    """Hold out the events from `cutoff` on. Raises InputError if it is None, or leaves a part empty."""
    times = require_times(data, "by_time")
    held = np.zeros(len(times), bool) if cutoff is None else times >= cutoff
    if held.all() or not held.any():
        span = f"run from {times[0]} to {times[-1]}" if len(times) else "are none"
        raise InputError(f"The split leaves one part empty: the events {span}. Cut between two different times.")
    held = data.all_events().times >= cutoff
    return Holdout(data.select_events(~held), data.select_events(held), "time")


def split_last(data: Dataset, n: int = 1) -> Holdout:
    """Hold out the last `n` events of each user who has more."""
    times = require_times(data, "leave_last")
    assert data.counted_events is not None
    users = data.counted_events.users
    order = np.argsort(users, kind="stable")  # The events are in order of time, and then of rows.
    counts = np.bincount(users, minlength=data.shape[0])
    owners = users[order]
    held = np.empty(len(users), bool)
    held[order] = (np.cumsum(counts)[owners] - np.arange(len(users)) <= n) & (counts[owners] > n)

    tested = np.flatnonzero(counts > n)
    first_held = np.cumsum(counts)[tested] - n
    if cut := int(np.count_nonzero(times[order[first_held]] == times[order[first_held - 1]])):
        note(
            f"For {counted(cut, 'user')}, the split cuts a basket: events that share one time are in both parts, "
            "which flatters a model. The split by time keeps baskets whole."
        )
    starts = np.zeros(data.shape[0], times.dtype)
    starts[tested] = times[order[first_held]]
    events = data.all_events()  # A low one goes by its time, so that training knows of no later one.
    is_held = (counts > n)[events.users] & (events.times >= starts[events.users])
    is_held[events.is_counted(data.aggregate)] = held
    return Holdout(data.select_events(~is_held), data.select_events(is_held), "last")


def split_by(by: str, data: Dataset, share: float, seed: int) -> Holdout:
    """Split in the way that `by` names."""
    if by == "user":
        return split_by_user(data, share, seed)
    return split_by_time(data, share) if by == "time" else split_last(data)


def hold_out(
    data: Dataset, by: str | None, shares: Sequence[float], seed: int, *, exclude_seen: bool, is_sampled: bool = True
) -> list[Holdout]:
    """Return a holdout for each of `shares`, each cut from the training part of the one before.

    With `by` None, they are by time if all of them can be, and otherwise by user.
    """
    if by is None and data.times is None:
        note(f"The data has no times, so the split is random, which flatters a model. Name them with {option('time')}.")
    elif by is None:
        try:
            return _split_repeatedly(data, partial(_split_by_time_if_usable, exclude_seen), shares, seed, is_sampled)
        except _UnusableSplitError as error:
            note(f"The data cannot be split by time, since {error}. The split is random instead.")
    return _split_repeatedly(data, partial(split_by, by or "user"), shares, seed, is_sampled)


def checked_by(name: str, by: object) -> str | None:
    """Return the argument `name`, which must be one of `By` or None."""
    return None if by is None else str(Choice("user", "time", "last")(name, by))


def window_shares(size: float, windows: int) -> list[float]:
    """Return the `shares` that give windows of one size, the latest first: each a share of what later ones leave."""
    if size * windows >= 1:
        raise InputError(f"{windows:,} windows of {size:g} each leave nothing to train on. Use fewer or smaller ones.")
    return [size / (1 - size * later) for later in range(windows)]


def seen_users(data: Dataset) -> Array:
    """Return the user of each pair that only counts as seen. Those pairs are split as the others are."""
    return np.empty(0, np.int32) if data.seen is None else data.seen.row_numbers()


def require_times(data: Dataset, split: str) -> Array:
    """Return the time of each event, in order. The error names `split`."""
    if data.times is None:
        raise InputError(f"The split {split} needs the time of each event. Name its column with {option('time')}.")
    return data.times


class _UnusableSplitError(Exception):
    """Why a split by time would not measure a personal model, as a clause."""


def _split_repeatedly(
    data: Dataset, split: Callable[[Dataset, float, int], Holdout], shares: Sequence[float], seed: int, is_sampled: bool
) -> list[Holdout]:
    holdouts = []
    for place, share in enumerate(shares):
        holdout = split(data, share, seed ^ place)
        if is_sampled:
            holdout = holdout.sample_users(seed ^ place)
            if np.count_nonzero(holdout.held.rows.likes().lengths()) < 2:
                raise InputError("There is too little data to hold out likes of two users. Use more, or the defaults.")
        if is_sampled and holdout.by == "user":  # Those who are not scored keep all their pairs.
            is_held = holdout.held.rows.contains(data.rows.row_numbers(), data.rows.indices)
            holdout = holdout._replace(train=data.select_pairs(~is_held))
        holdouts.append(holdout)
        data = holdout.train
    return holdouts


def _split_by_time_if_usable(exclude_seen: bool, data: Dataset, share: float, _seed: int) -> Holdout:
    """Split by time, if that holds out about `share` and enough returning users to judge a personal model on."""
    times = require_times(data, "by_time")
    cutoff = time_cutoff(times, share)
    n_held = 0 if cutoff is None else np.count_nonzero(times >= cutoff)
    odds_ratio = n_held and n_held / (len(times) - n_held) / (share / (1 - share))
    if not 1 / _MOST_ODDS_RATIO <= odds_ratio <= _MOST_ODDS_RATIO:
        raise _UnusableSplitError("too many events have the same time")
    holdout = split_at(data, cutoff)
    before = holdout.train.rows.likes()
    later = holdout.held.rows.likes()
    users = later.row_numbers()
    is_known = (before.lengths()[users] > 0) & (before.column_counts()[later.indices] > 0)
    if exclude_seen:
        is_known &= ~holdout.train.rows.contains(users, later.indices)
    enough = min(max(_LEAST_SHARE_RETURNING * np.count_nonzero(later.lengths()), 2), _ENOUGH_RETURNING)
    if len(np.unique(users[is_known])) < enough:
        raise _UnusableSplitError(
            f"hardly any earlier user comes back for {'another' if exclude_seen else 'any'} earlier item"
        )
    return holdout


def _format_span(first: np.generic, last: np.generic) -> tuple[str, str]:
    """Return two times as text. Dates have their hours only where they are close."""
    if not isinstance(first, np.datetime64) or not isinstance(last, np.datetime64):
        return str(first), str(last)
    layout = "%Y-%m-%d" if last - first >= np.timedelta64(3, "D") else "%Y-%m-%d %H:%M"
    return pd.Timestamp(first).strftime(layout), pd.Timestamp(last).strftime(layout)
