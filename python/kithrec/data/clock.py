"""A log's own sense of time. It never reads the computer's clock, and works in any unit."""

import math
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats
from kithrec._util.threads import elementwise, in_parallel, runs_of
from kithrec.data.timeline import Timeline

_LEAST_TO_TRIM = 20
_LEAST_RUN = 1 << 18
# A time is stray if it lies beyond all but a share of the times by more than a multiple of their spread. The first rule
# is for many placeholders, such as 1970 and 9999, and the second for a few slips.
_FENCES = (0.05, 2.0), (0.001, 0.05)
_MOST_HALVINGS = 100  # What is older still counts for something in float32.


class Clock(NamedTuple):
    """The first and the latest time that are not stray. A stray time counts as the nearer of the two."""

    start: float
    now: float
    are_dates: bool

    @classmethod
    def of(cls, timeline: Timeline) -> "Clock":
        times = timeline.times
        for share, margin in _FENCES if len(times) >= _LEAST_TO_TRIM else ():
            trimmed = math.ceil(share * len(times))
            if _fills_both_ends(times, trimmed, margin):
                continue
            places = [trimmed, len(times) - 1 - trimmed]
            low, high = np.partition(times, places)[places].tolist()  # Python's floats overflow without a warning.
            if high > low:
                reach = margin * (high - low)
                times = times[(times >= low - reach) & (times <= high + reach)]
        return cls(float(times.min()), float(times.max()), bool(timeline.are_dates))

    @staticmethod
    def to_array(clock: "Clock | None") -> Array:
        """float64: the start, now, and 1 for numbers or 2 for dates. Zeros without times."""
        return np.zeros(3) if clock is None else np.array([clock.start, clock.now, 1 + clock.are_dates], np.float64)

    @classmethod
    def from_array(cls, array: Array) -> "Clock | None":
        start, now, kind = array.tolist()
        return cls(min(start, now), now, kind == 2) if kind else None

    def ages(self, times: Array) -> Floats:
        """As shares of the log's span: 1 at its start, and 0 now."""
        span = self.now / 2 - self.start / 2  # Halves, so that no difference overflows.
        return elementwise(
            lambda run: ((self.now / 2 - run.clip(self.start, self.now) / 2) / (span or 1)).astype(np.float32), times
        )


def _fills_both_ends(times: Array, trimmed: int, margin: float) -> bool:
    """Whether so many times lie near each end that none can be stray. It spares finding the quantiles."""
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


def decayed_counts(timeline: Timeline, ages: Floats, half_life: float, n_items: int) -> Floats:
    """For each item, Σ 2^(−age / half_life) over its events."""
    runs = runs_of(len(ages), max(_LEAST_RUN, 16 * n_items))
    parts = in_parallel(lambda run: np.bincount(timeline.items[run], decay(ages[run], half_life), n_items), runs)
    return np.asarray(np.sum(parts, axis=0), np.float32)
