"""What is used most of late."""

import numpy as np

from kithrec._util.arrays import Floats
from kithrec.data.clock import Clock, decayed_counts
from kithrec.data.timeline import Timeline
from kithrec.training.data import TrainingData

_TREND_HALF_LIVES = 0.05, 0.001, 0.002, 0.005, 0.01, 0.02, 0.1, 0.25, 1.0  # A tie goes to the first.
_TRIAL_SHARE = 0.1
_TRIAL_LIST = 50


def best_half_life(timeline: Timeline | None, n_items: int) -> float:
    """The one whose top items, before the latest tenth of the events, have the most of that tenth."""
    if timeline is None:
        return _TREND_HALF_LIVES[0]
    ages = Clock.of(timeline).ages(timeline.times)
    cut = np.quantile(ages, _TRIAL_SHARE, method="lower")
    past = timeline.where(ages > cut)
    past_ages = ages[ages > cut] - cut
    later = np.bincount(timeline.items[ages <= cut], minlength=n_items)

    def caught(half_life: float) -> int:
        counts = decayed_counts(past, past_ages, half_life, n_items)
        return int(later[np.argsort(-counts, kind="stable")[:_TRIAL_LIST]].sum())

    return max(_TREND_HALF_LIVES, key=caught)


def trend(data: TrainingData, half_life: float) -> Floats:
    if (timeline := data.timeline) is None:
        return data.rows.likes().column_counts().astype(np.float32)
    return decayed_counts(timeline, Clock.of(timeline).ages(timeline.times), half_life, len(data.items))
