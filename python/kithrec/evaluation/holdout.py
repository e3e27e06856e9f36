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
from kithrec.data.events import Events, as_numbers
from kithrec.data.kinds import is_target, is_undo
from kithrec.errors import InputError

By: TypeAlias = Literal["user", "time", "last"]

MOST_SCORED_USERS = 20_000  # More would narrow an interval little, and ranking for them would rule the time.
MOST_WINDOWS = 100
RANDOM_WITH_KINDS = (
    "A held-out item's other events, such as views, stay in training whenever they happened, which flatters a model."
)

_ENOUGH_RETURNING = 30  # Users. Fewer will do, if they are a share of those held out.
_LEAST_SHARE_RETURNING = 0.1
_MOST_ODDS_RATIO = 4  # A cut by time may hold out so many times the odds asked for, or that fraction of them.
_MOST_SHIFT = 0.1  # Of the smaller part: how far a cut by time may move, to fall between baskets.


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
        if self.held.kinds is not None:
            return "each user's last target event" if self.by == "last" else "a random part of each user's target items"
        return "each user's last event" if self.by == "last" else "a random part of each user's items"

    def sample_users(self, seed: int) -> "Holdout":
        """Return the holdout with the held-out pairs of at most `MOST_SCORED_USERS` random users."""
        users = np.flatnonzero(self.held.targets().lengths())
        chosen = np.zeros(self.held.shape[0], bool)
        chosen[np.random.default_rng(seed).permutation(users)[:MOST_SCORED_USERS]] = True
        return self._replace(held=self.held.select_pairs(chosen[self.held.rows.row_numbers()]))


def split_by_user(data: Dataset, share: float, seed: int) -> Holdout:
    """Hold out a random share of each user's pairs. With kinds, only target pairs, and not their other events."""
    rng = np.random.default_rng(seed)
    if data.kinds is not None:
        if data.kinds.others:
            note(RANDOM_WITH_KINDS)
        targets = data.targets()
        return Holdout(*data.split_targets(targets.where(held_pairs(targets.indptr, share, rng))), "user")
    held = held_pairs(data.rows.indptr, share, rng)
    held_seen = rng.random(len(seen_users(data))) < share
    return Holdout(data.select_pairs(~held, ~held_seen), data.select_pairs(held, held_seen), "user")


def split_by_time(data: Dataset, share: float) -> Holdout:
    """Hold out about that share of the target events, the latest, and all other events from the same time on."""
    require_times(data, "by_time")
    return split_at(data, _cutoff(data, share))


def target_times(data: Dataset) -> Array:
    """Return the times of the events that a share counts, in order: with kinds, only those of target events."""
    events = data.counted_events
    assert events is not None
    assert events.times is not None
    return events.times if events.kinds is None else events.times[is_target(events.kinds)]


def _cutoff(data: Dataset, share: float) -> Any:
    """Return the time that holds out about `share`, and if there is one nearby, one at which no basket is open."""
    times = target_times(data)
    cutoff = time_cutoff(times, share)
    events = data.all_events()
    if cutoff is None or events.baskets is None:
        return cutoff
    firsts, lasts = (np.sort(ends) for ends in _basket_spans(events))
    place = int(np.searchsorted(times, cutoff))
    reach = int(_MOST_SHIFT * min(place, len(times) - place))
    nearby = np.unique(times[place - reach : place + reach + 1])
    free = nearby[(np.searchsorted(firsts, nearby) == np.searchsorted(lasts, nearby)) & (nearby > times[0])]
    return free[np.abs(np.searchsorted(times, free) - place).argmin()] if len(free) else cutoff


def _basket_spans(events: Events) -> tuple[Array, Array]:
    """Return the first and the last time of each event's basket. An undo stands alone, even if it names its order."""
    assert events.times is not None
    baskets = np.where(is_undo(events.column("kinds")), 0, events.column("baskets"))
    order = np.lexsort((baskets, events.users))  # Stable, so each basket's events stay in order of time.
    baskets, users, times = (column[order] for column in (baskets, events.users, events.times))
    begins = np.append(True, (baskets[1:] != baskets[:-1]) | (users[1:] != users[:-1])) | (baskets == 0)
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.cumsum(begins) - 1
    return times[begins][numbers], times[np.roll(begins, -1)][numbers]


def is_from(events: Events, cutoff: Any) -> Mask:
    """Mark the events from `cutoff` on, and the rest of any basket that is open then. A float stands for a date too."""
    times = events.times if events.baskets is None or not len(events) else _basket_spans(events)[1]
    assert times is not None
    return np.asarray((as_numbers(times) if isinstance(cutoff, float) else times) >= cutoff)


def split_at(data: Dataset, cutoff: Any) -> Holdout:
    """Hold out the events from `cutoff` on. Raises InputError if it is None, or leaves a part empty."""
    times = require_times(data, "by_time")
    held = np.zeros(len(times), bool) if cutoff is None else times >= cutoff
    if held.all() or not held.any():
        span = f"run from {times[0]} to {times[-1]}" if len(times) else "are none"
        raise InputError(f"The split leaves one part empty: the events {span}. Cut between two different times.")
    held = is_from(data.all_events(), cutoff)
    if held.all():
        raise InputError(
            f"The split leaves nothing to train on, since every basket runs past it. Check {option('basket')}."
        )
    return Holdout(data.select_events(~held).revalued(), data.select_events(held), "time")


def split_last(data: Dataset, n: int = 1) -> Holdout:
    """Hold out the last `n` events of each user who has more. With kinds, target events and all that follows."""
    require_times(data, "leave_last")
    events = data.all_events()
    assert events.times is not None
    places = np.flatnonzero(events.is_counted(data.aggregate) if data.kinds is None else events.is_standing_target())
    users = events.users[places]
    places = places[np.argsort(users, kind="stable")]  # The events are in order of time, and then of rows.
    counts = np.bincount(users, minlength=data.shape[0])
    tested = np.flatnonzero(counts > n)
    first_held, last_kept = (places[np.cumsum(counts)[tested] - back] for back in (n, n + 1))
    is_cut = events.times[first_held] == events.times[last_kept]
    if (baskets := events.baskets) is not None:
        is_cut = (baskets[first_held] == baskets[last_kept]) & (is_cut | (baskets[first_held] != 0))
    if cut := int(np.count_nonzero(is_cut)):
        note(
            f"For {counted(cut, 'user')}, the split cuts a basket: events that belong together are in both parts, "
            "which flatters a model. The split by time keeps baskets whole."
        )
    starts = np.full(data.shape[0], len(events))
    starts[tested] = first_held
    starts = starts[events.users]
    is_held = np.arange(len(events)) >= starts
    # A low event goes by its time, so that training knows of no later one.
    low = np.flatnonzero(~events.is_counted(data.aggregate) & (starts < len(events)))
    is_held[low] = events.times[low] >= events.times[starts[low]]
    return Holdout(data.select_events(~is_held).revalued(), data.select_events(is_held), "last")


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
            if np.count_nonzero(holdout.held.targets().lengths()) < 2:
                raise InputError("There is too little data to hold out likes of two users. Use more, or the defaults.")
        # Those who are not scored keep all their pairs.
        if is_sampled and holdout.by == "user" and data.kinds is not None:
            holdout = holdout._replace(train=data.split_targets(holdout.held.rows)[0])
        elif is_sampled and holdout.by == "user":
            is_held = holdout.held.rows.contains(data.rows.row_numbers(), data.rows.indices)
            holdout = holdout._replace(train=data.select_pairs(~is_held))
        holdouts.append(holdout)
        data = holdout.train
    return holdouts


def _split_by_time_if_usable(exclude_seen: bool, data: Dataset, share: float, _seed: int) -> Holdout:
    """Split by time, if that holds out about `share` and enough returning users to judge a personal model on."""
    require_times(data, "by_time")
    times = target_times(data)
    cutoff = _cutoff(data, share)
    n_held = 0 if cutoff is None else np.count_nonzero(times >= cutoff)
    odds_ratio = n_held and n_held / (len(times) - n_held) / (share / (1 - share))
    if not 1 / _MOST_ODDS_RATIO <= odds_ratio <= _MOST_ODDS_RATIO:
        raise _UnusableSplitError("too many events have the same time")
    holdout = split_at(data, cutoff)
    before = holdout.train.rows.likes()
    later = holdout.held.targets()
    users = later.row_numbers()
    is_known = (before.lengths()[users] > 0) & (before.column_counts()[later.indices] > 0)
    if exclude_seen:
        is_known &= ~holdout.train.had.contains(users, later.indices)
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
