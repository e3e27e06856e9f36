"""What Blend counts in a log, besides what its base model learns."""

from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats, Positions
from kithrec.data.clock import Clock, decayed_counts
from kithrec.data.sparse import SparseRows
from kithrec.models.blend.signals import TRENDS
from kithrec.models.common.trends import best_half_life
from kithrec.models.neighbours.similarities import bounded, nearest_items, next_items
from kithrec.training.array_specs import ITEMS, DenseSpec, SparseSpec, Specs
from kithrec.training.data import Histories, TrainingData
from kithrec.training.weights import Params

LONGEST_HISTORY = 500  # Only the latest events of a longer one, or else a sample, count towards the neighbours.

_POPULARITY_DISCOUNT = 0.3  # Under the cosine's 0.5, which fills the rows with rare items.
_YOUNGEST = 0.003  # As a share of the span.
_USUAL_USERS = 4
_LEAST_REPEAT_SHARE = 0.02
_STRONGEST_TIE = 1e6  # Those of a fit are a few at most.
_LARGEST = 1e14
_ITEM_SIGNALS = len(TRENDS) + 4


class Statistics(NamedTuple):
    neighbours: SparseRows  # Items × items.
    successors: SparseRows  # Items × items, and empty without times.
    item_signals: Floats  # Items × (popularity, rarity, each trend, age, repeat share).
    newcomer_scores: Floats  # The list of someone about whom nothing is known.
    audiences: Floats  # How many users like each item.
    clock: Array  # As Clock.to_array gives it.

    @staticmethod
    def specs() -> Specs:
        return {
            "neighbours": SparseSpec(ITEMS, ITEMS, 0, _STRONGEST_TIE),
            "successors": SparseSpec(ITEMS, ITEMS, 0, _STRONGEST_TIE),
            "item_signals": DenseSpec((ITEMS, _ITEM_SIGNALS), -100, 100),
            "newcomer_scores": DenseSpec((ITEMS,), -_LARGEST, _LARGEST),
            "audiences": DenseSpec((ITEMS,), -1e-30, _LARGEST),
            "clock": DenseSpec((3,), dtype=np.float64),
        }

    @classmethod
    def of(cls, data: TrainingData, params: Params, threads: int, items: Positions | None = None) -> "Statistics":
        """The two matrices have a row for each of the ascending `items`, by default all."""
        assert data.histories is not None
        timeline = data.timeline
        clock = timeline and Clock.of(timeline)
        counts = Counts.of(data.histories, clock, best_half_life(timeline, len(data.items)))
        return cls.assembled(counts, len(data.users), clock, *item_ties(data.histories, params, threads, items))

    @classmethod
    def assembled(
        cls, counts: "Counts", n_users: int, clock: Clock | None, neighbours: SparseRows, successors: SparseRows
    ) -> "Statistics":
        newcomer_scores = np.asarray(counts.audiences / n_users, np.float32)
        signals = np.zeros((len(newcomer_scores), _ITEM_SIGNALS), np.float32)
        signals[:, 0] = relative_logarithm(newcomer_scores)
        fans = counts.audiences.clip(min=1)
        signals[:, 1] = np.log(fans.mean() / fans)
        if clock is not None:
            *trends, newcomer_trend = counts.trends
            first = np.where(counts.first_ages < 0, np.float32(1), counts.first_ages)  # No event is no novelty.
            signals[:, 2:-1] = np.column_stack([*map(relative_logarithm, trends), np.log(first + _YOUNGEST)])
            signals[:, -1] = _repeat_shares(*counts.visitors)
            newcomer_scores = newcomer_trend / newcomer_trend.max()
        audiences = counts.audiences.astype(np.float32)
        return cls(neighbours, successors, signals, newcomer_scores, audiences, Clock.to_array(clock))

    def renewed(self, data: TrainingData, items: Positions, params: Params, threads: int) -> "Statistics":
        """Counted again, but of the two matrices only the rows of the ascending `items`."""
        new = self.of(data, params, threads, items)
        return new._replace(
            neighbours=self.neighbours.with_rows(items, new.neighbours, len(data.items)),
            successors=self.successors.with_rows(items, new.successors, len(data.items)),
        )


def relative_logarithm(values: Array) -> Floats:
    """log(1 + x / mean), over the values that are not zero, which does not depend on the size of the log."""
    mean = values.sum(dtype=np.float64) / max(np.count_nonzero(values), 1)
    logarithms: Floats = np.log1p(values / (mean or 1)).astype(np.float32)
    return logarithms


class Counts(NamedTuple):
    """For each item, over some of the users. Without times, the last three are empty."""

    audiences: Array
    trends: Floats  # At each trend's half-life, and then at the one for newcomers.
    first_ages: Floats  # -1 with no event.
    visitors: Array  # Those with any event, and those with several.

    @classmethod
    def of(cls, histories: Histories, clock: Clock | None, newcomer_half_life: float) -> "Counts":
        audiences = histories.pairs.likes().column_counts()
        if (timeline := histories.timeline) is None or clock is None:
            return cls(audiences, np.empty(0, np.float32), np.empty(0, np.float32), np.empty(0))
        n_items = len(audiences)
        ages = clock.ages(timeline.times)
        half_lives = *(signal.half_life or 1 for signal in TRENDS), newcomer_half_life
        first = np.full(n_items, -1, np.float32)
        np.maximum.at(first, timeline.items, ages)
        visits = timeline.counts(n_items)
        visitors = np.array([visits.column_counts(), visits.where(visits.values > 1).column_counts()])
        return cls(
            audiences, np.array([decayed_counts(timeline, ages, one, n_items) for one in half_lives]), first, visitors
        )

    def plus(self, other: "Counts") -> "Counts":
        first = np.maximum(self.first_ages, other.first_ages)
        return Counts(
            self.audiences + other.audiences, self.trends + other.trends, first, self.visitors + other.visitors
        )


def counted_likes(histories: Histories) -> SparseRows:
    """Those that count towards the neighbours."""
    if histories.timeline is None:
        return bounded(histories.pairs.likes(), LONGEST_HISTORY)
    return histories.timeline.latest(LONGEST_HISTORY).counts(histories.pairs.n_columns)


def item_ties(
    histories: Histories, params: Params, threads: int, items: Positions | None
) -> tuple[SparseRows, SparseRows]:
    """The neighbours and the successors."""
    neighbours = neighbours_among(counted_likes(histories), params, threads, items)
    if histories.timeline is None:
        return neighbours, SparseRows.empty(*neighbours.shape)
    return neighbours, next_items(histories.timeline, neighbours.n_columns, params["neighbours"], threads, items)


def neighbours_among(
    likes: SparseRows, params: Params, threads: int, items: Positions | None, totals: Array | None = None
) -> SparseRows:
    return nearest_items(
        likes, params["neighbours"], params["history_discount"], _POPULARITY_DISCOUNT, threads, items, totals
    )


def _repeat_shares(visitors: Array, again: Array) -> Array:
    """Logarithms. Each item starts with a few users who come back as often as anyone does."""
    usual = again.sum() / max(visitors.sum(), 1)
    shares = (again + _USUAL_USERS * usual) / (visitors + _USUAL_USERS)
    return np.asarray(np.log(shares + _LEAST_REPEAT_SHARE) - np.log(usual + _LEAST_REPEAT_SHARE))
