"""A log's own sense of time. It never reads the computer's clock, works in any unit, and no one user can move it."""

import math
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats
from kithrec._util.threads import elementwise
from kithrec.data.event_log import EventLog

_LEAST_TO_TRIM = 20  # Events, and users.
# A time is stray if it lies beyond all but a share of the times by more than a multiple of their spread. The first rule
# is for many placeholders, such as 1970 and 9999, and the second for a few slips.
_FENCES = (0.05, 2.0), (0.001, 0.05)
_MOST_HALVINGS = 100  # What is older still counts for something in float32.


class Clock(NamedTuple):
    """The first and the latest time that two users have reached, and that are not stray. Others count as the nearer."""

    start: float
    now: float
    are_dates: bool

    @classmethod
    def of(cls, log: EventLog) -> "Clock":
        return cls.between(*outermost_times(log, *_fences(log.without_heavy_users().numeric_times())), log.are_dates)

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
        """Return how long ago numeric times were, as shares of the log's span: 1 at its start, and 0 now."""
        span = self.now / 2 - self.start / 2  # Halves, so that no difference overflows.
        return elementwise(
            lambda run: ((self.now / 2 - run.clip(self.start, self.now) / 2) / (span or 1)).astype(np.float32), times
        )


def outermost_times(log: EventLog, low: float, high: float) -> tuple[Array, Array]:
    """Return the earliest few of the users' first times from `low` to `high`, and the latest few of their last."""
    times = log.numeric_times()
    within = log.where((times >= low) & (times <= high))
    times = times if within is log else within.numeric_times()
    has_any = within.lengths() > 0
    firsts = np.sort(times[within.indptr[:-1][has_any]])
    lasts = np.sort(times[within.indptr[1:][has_any] - 1])
    return firsts[:_LEAST_TO_TRIM], lasts[-_LEAST_TO_TRIM:]


def _fences(times: Array) -> tuple[float, float]:
    """Find the bounds beyond which a time is stray."""
    fences = -math.inf, math.inf
    for share, margin in _FENCES if len(times) >= _LEAST_TO_TRIM else ():
        trimmed = math.ceil(share * len(times))
        if _fills_both_ends(times, trimmed, margin):
            continue
        places = [trimmed, len(times) - 1 - trimmed]
        low, high = np.partition(times, places)[places].tolist()  # Python's floats overflow without a warning.
        if high > low:
            reach = margin * (high - low)
            fences = max(low - reach, fences[0]), min(high + reach, fences[1])
            times = times[(times >= fences[0]) & (times <= fences[1])]
    return fences


def _fills_both_ends(times: Array, trimmed: int, margin: float) -> bool:
    """Tell whether so many times lie near each end that none can be stray. It spares finding the quantiles."""
    first = float(times.min())
    last = float(times.max())
    near = 0.9 * margin / (1 + 2 * margin) * (last - first)
    return bool(
        near < math.inf
        and min(np.count_nonzero(times <= first + near), np.count_nonzero(times >= last - near)) > trimmed
    )


def decay(ages: Floats, half_life: float) -> Floats:
    weights: Floats = np.exp2(-np.minimum(ages / np.float32(half_life), _MOST_HALVINGS))
    return weights
