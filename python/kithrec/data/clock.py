"""A log's own sense of time. It never reads the computer's clock, works in any unit, and no one user can move it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats, Mask
from kithrec._util.threads import elementwise, in_parallel, runs_of, taken
from kithrec.data.event_log import EventLog
from kithrec.data.events import as_numbers

_LEAST_TO_TRIM = 20  # Events, and users.
# A time is stray if it lies beyond all but a share of the times by more than a multiple of their spread. The first rule
# is for many placeholders, such as 1970 and 9999, and the second for a few slips.
_FENCES = (0.05, 2.0), (0.001, 0.05)
_MOST_HALVINGS = 100  # What is older still counts for something in float32.
_RUN = 1 << 16  # Times that are looked at together.
_SAMPLED_TIMES = 1 << 14
_SAMPLE_REACH = 256  # Places in the sample: four standard errors of its median's.


class Clock(NamedTuple):
    """The first and the latest time that two users have reached, and that are not stray. Others count as the nearer."""

    start: float
    now: float
    are_dates: bool

    @classmethod
    def of(cls, log: EventLog) -> "Clock":
        return log.cache.get_or_build(_clock_of, log, 1)

    @classmethod
    def if_timed(cls, log: EventLog | None) -> "Clock | None":
        """Return the log's clock, or None where there are no times."""
        return None if log is None or log.times is None else cls.of(log)

    @classmethod
    def between(cls, firsts: Array, lasts: Array, are_dates: bool) -> "Clock":
        """Make the clock from users' first and last times. Among a few users, one is enough."""
        skipped = int(len(firsts) >= _LEAST_TO_TRIM)
        return cls(float(np.sort(firsts)[skipped]), float(np.sort(lasts)[-1 - skipped]), are_dates)

    @staticmethod
    def to_array(clock: "Clock | None") -> Array:
        """Return the start, now, and 1 for numbers or 2 for dates, as float64. Zeros stand for no times."""
        return np.zeros(3) if clock is None else np.array([clock.start, clock.now, 1 + clock.are_dates], np.float64)

    @classmethod
    def from_array(cls, array: Array) -> "Clock | None":
        start, now, kind = array.tolist()
        return cls(min(start, now), now, kind == 2) if kind else None

    def ages(self, times: Array) -> Floats:
        """Return how long ago times were, as shares of the log's span: 1 at its start, and 0 now."""
        span = self.now / 2 - self.start / 2  # Halves, so that no difference overflows.
        return elementwise(
            lambda run: ((self.now / 2 - as_numbers(run).clip(self.start, self.now) / 2) / (span or 1)).astype(
                np.float32
            ),
            times,
        )


def marked_times(log: EventLog, test: Callable[[Array], Array]) -> Mask:
    """Mark the events whose numeric times pass a test."""
    assert log.times is not None
    return elementwise(lambda run: test(as_numbers(run)), log.times)


def time_at(log: EventLog, place: int) -> float:
    """Return np.sort(log.numeric_times())[place]. A sample tells between which times to look for it."""
    times = log.times
    assert times is not None
    runs = runs_of(len(times), 4 * _RUN)

    def found_between(low: float, high: float) -> float | None:
        def split(run: slice) -> tuple[int, Array]:
            own = as_numbers(times[run])
            return int(np.count_nonzero(own < low)), own[(own >= low) & (own <= high)]

        counts, parts = zip(*in_parallel(split, runs), strict=True)
        between = np.concatenate(parts)
        rest = place - sum(counts)
        return float(np.partition(between, rest)[rest]) if 0 <= rest < len(between) else None

    if len(times) > _SAMPLED_TIMES:
        sample = np.sort(as_numbers(times[np.random.default_rng(0).integers(len(times), size=_SAMPLED_TIMES)]))
        sample = np.pad(sample, _SAMPLE_REACH, constant_values=(-math.inf, math.inf))
        first = place * _SAMPLED_TIMES // len(times)
        if (found := found_between(sample[first], sample[first + 2 * _SAMPLE_REACH])) is not None:
            return found
    return float(np.partition(as_numbers(times), place)[place])


def outermost_times(log: EventLog, low: float, high: float) -> tuple[Array, Array]:
    """Return the earliest few of the users' first times from `low` to `high`, and the latest few of their last."""
    firsts, lasts = _outermost(log)
    if len(firsts) and (firsts[0] < low or lasts[-1] > high):
        return _outermost(_within(log, low, high))
    return firsts, lasts


def _outermost(log: EventLog) -> tuple[Array, Array]:
    assert log.times is not None
    bounds = log.indptr[np.append(True, log.indptr[1:] > log.indptr[:-1])]  # Of the users who have events.
    firsts, lasts = (as_numbers(taken(log.times, events)) for events in (bounds[:-1], bounds[1:] - 1))
    if len(firsts) > _LEAST_TO_TRIM:
        firsts = np.partition(firsts, _LEAST_TO_TRIM)[:_LEAST_TO_TRIM]
        lasts = np.partition(lasts, -_LEAST_TO_TRIM)[-_LEAST_TO_TRIM:]
    return np.sort(firsts), np.sort(lasts)


def _within(log: EventLog, low: float, high: float) -> EventLog:
    bare = EventLog(indptr=log.indptr, items=log.items, times=log.times)
    return bare.where(marked_times(log, lambda times: (times >= low) & (times <= high)))


def _clock_of(log: EventLog, threads: int) -> Clock:
    """Find the bounds beyond which a time is stray, and make the clock of those within them."""
    usual = log.without_heavy_users()
    has_everyone = usual is log
    firsts, lasts = _outermost(usual)
    fences = -math.inf, math.inf
    for share, margin in _FENCES if len(usual) >= _LEAST_TO_TRIM else ():
        trimmed = math.ceil(share * len(usual))
        if _fills_both_ends(usual, float(firsts[0]), float(lasts[-1]), trimmed, margin):
            continue
        low, high = (time_at(usual, place) for place in (trimmed, len(usual) - 1 - trimmed))
        if high > low:
            reach = margin * (high - low)  # Python's floats overflow without a warning.
            fences = max(low - reach, fences[0]), min(high + reach, fences[1])
            if firsts[0] < fences[0] or lasts[-1] > fences[1]:
                usual = _within(usual, *fences)
                firsts, lasts = _outermost(usual)
    return Clock.between(*((firsts, lasts) if has_everyone else outermost_times(log, *fences)), log.are_dates)


def _fills_both_ends(log: EventLog, first: float, last: float, trimmed: int, margin: float) -> bool:
    """Tell whether so many times lie near each end that none can be stray. It spares finding the quantiles."""
    assert log.times is not None
    near = 0.9 * margin / (1 + 2 * margin) * (last - first)
    early = late = 0
    for run in runs_of(len(log), _RUN) if near < math.inf else ():
        times = as_numbers(log.times[run])
        early += int(np.count_nonzero(times <= first + near))
        late += int(np.count_nonzero(times >= last - near))
        if min(early, late) > trimmed:
            return True
    return False


def decay(ages: Floats, half_life: float) -> Floats:
    weights: Floats = ages / np.float32(-half_life)
    np.exp2(np.maximum(weights, -_MOST_HALVINGS, out=weights), out=weights)
    return weights
