"""The held-out data on which settings and models are chosen and judged: by time wherever that can be done."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from kithrec._util.limits import Choice
from kithrec._util.messages import note, option
from kithrec.data.dataset import Dataset
from kithrec.data.interactions import as_dataset, as_interactions
from kithrec.data.splits import by_time, hold_out_pairs, leave_last
from kithrec.errors import InputError

By: TypeAlias = Literal["user", "time", "last"]

MOST_SCORED_USERS = 20_000  # More would narrow an interval little, and ranking for them would rule the time.

_ENOUGH_RETURNING = 30  # Users. Fewer will do, if they are a share of those held out.
_LEAST_SHARE_RETURNING = 0.1
_MOST_MISS = 4  # A cut by time may hold out so many times the odds asked for, or that fraction of them.


class Holdout(NamedTuple):
    train: Dataset
    held: Dataset
    by: str

    def in_words(self) -> str:
        """What is held out."""
        times = self.held.times
        if self.by == "time" and times is not None:
            first, last = _moments(times[0], times[-1])
            return f"the events from {first} to {last}"
        return "each user's last event" if self.by == "last" else "a random part of each user's items"

    def sampled(self, seed: int) -> "Holdout":
        """Where there are many users, only some are scored."""
        users = np.flatnonzero(self.held.rows.likes().lengths())
        chosen = np.zeros(self.held.shape[0], bool)
        chosen[np.random.default_rng(seed).permutation(users)[:MOST_SCORED_USERS]] = True
        return self._replace(held=self.held.select_pairs(chosen[self.held.rows.row_numbers()]))


def checked_by(name: str, by: object) -> str | None:
    return None if by is None else str(Choice("user", "time", "last")(name, by))


def hold_out(
    data: Dataset, by: str | None, shares: Sequence[float], seed: int, *, exclude_seen: bool, is_sampled: bool = True
) -> list[Holdout]:
    """A holdout for each of `shares`, each cut from the training part of the one before.

    With `by` None, they are by time if all of them can be, and otherwise by user.
    """
    if by is not None:
        return _cuts(data, partial(_cut, by), shares, seed, is_sampled)
    if data.times is None:
        note(f"The data has no times, so the split is random, which flatters a model. Name them with {option('time')}.")
    else:
        try:
            return _cuts(data, partial(_sound_cut, exclude_seen), shares, seed, is_sampled)
        except _UnsoundCutError as error:
            note(f"The data cannot be split by time, since {error}. The split is random instead.")
    return _cuts(data, partial(_cut, "user"), shares, seed, is_sampled)


class _UnsoundCutError(Exception):
    pass


def _cuts(
    data: Dataset,
    cutter: Callable[[Dataset, float, int], Holdout],
    shares: Sequence[float],
    seed: int,
    is_sampled: bool,
) -> list[Holdout]:
    cuts = []
    for place, share in enumerate(shares):
        cut = cutter(data, share, seed ^ place)
        if is_sampled:
            cut = cut.sampled(seed ^ place)
            if np.count_nonzero(cut.held.rows.likes().lengths()) < 2:
                raise InputError("There is too little data to hold out likes of two users. Use more, or the defaults.")
        if is_sampled and cut.by == "user":  # Those who are not scored keep all their pairs.
            is_held = cut.held.rows.contains(data.rows.row_numbers(), data.rows.indices)
            cut = cut._replace(train=data.select_pairs(~is_held))
        cuts.append(cut)
        data = cut.train
    return cuts


def _cut(by: str, data: Dataset, share: float, seed: int) -> Holdout:
    if by == "user":
        return Holdout(*hold_out_pairs(data, share, seed), by)
    events = as_interactions(data)
    train, held = by_time(events, test_size=share) if by == "time" else leave_last(events)
    return Holdout(as_dataset(train), as_dataset(held), by)


def _sound_cut(exclude_seen: bool, data: Dataset, share: float, seed: int) -> Holdout:
    """By time, if that leaves a personal model something to be judged on."""
    times = data.times
    assert times is not None
    if not len(times) or times[0] == times[-1]:
        raise _UnsoundCutError("too many events have the same time")
    cut = _cut("time", data, share, seed)
    assert cut.held.events is not None
    odds = len(cut.held.events) / (len(times) - len(cut.held.events)) / (share / (1 - share))
    if not 1 / _MOST_MISS <= odds <= _MOST_MISS:
        raise _UnsoundCutError("too many events have the same time")
    before = cut.train.rows.likes()
    later = cut.held.rows.likes()
    users = later.row_numbers()
    is_known = (before.lengths()[users] > 0) & (before.column_counts()[later.indices] > 0)
    if exclude_seen:
        is_known &= ~cut.train.rows.contains(users, later.indices)
    enough = min(max(_LEAST_SHARE_RETURNING * np.count_nonzero(later.lengths()), 2), _ENOUGH_RETURNING)
    if len(np.unique(users[is_known])) < enough:
        raise _UnsoundCutError(
            f"hardly any earlier user comes back for {'another' if exclude_seen else 'any'} earlier item"
        )
    return cut


def _moments(first: np.generic, last: np.generic) -> tuple[str, str]:
    """Dates have their hours only where they are close."""
    if not isinstance(first, np.datetime64) or not isinstance(last, np.datetime64):
        return str(first), str(last)
    layout = "%Y-%m-%d" if last - first >= np.timedelta64(3, "D") else "%Y-%m-%d %H:%M"
    return pd.Timestamp(first).strftime(layout), pd.Timestamp(last).strftime(layout)
