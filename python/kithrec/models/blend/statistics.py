"""What Blend counts in a log, besides what its base model learns."""

from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats, Positions
from kithrec.data.clock import Clock, decayed_counts
from kithrec.data.sparse import SparseRows
from kithrec.data.timeline import Timeline
from kithrec.models.blend.signals import TRENDS
from kithrec.models.common.trends import best_half_life, trend
from kithrec.models.neighbours.similarities import bounded, nearest_items, next_items
from kithrec.training.array_specs import ITEMS, DenseSpec, SparseSpec, Specs
from kithrec.training.data import TrainingData
from kithrec.training.weights import Params

LONGEST_HISTORY = 500  # Only the latest events of a longer one, or else a sample, count towards the neighbours.

_POPULARITY_DISCOUNT = 0.3  # Under the cosine's 0.5, which fills the rows with rare items.
_YOUNGEST = 0.003  # As a share of the span.
_USUAL_USERS = 4
_LEAST_REPEAT_SHARE = 0.02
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
            "neighbours": SparseSpec(ITEMS, ITEMS),
            "successors": SparseSpec(ITEMS, ITEMS),
            "item_signals": DenseSpec((ITEMS, _ITEM_SIGNALS), -100, 100),
            "newcomer_scores": DenseSpec((ITEMS,), -_LARGEST, _LARGEST),
            "audiences": DenseSpec((ITEMS,), -1e-30, _LARGEST),
            "clock": DenseSpec((3,), dtype=np.float64),
        }

    @classmethod
    def of(cls, data: TrainingData, params: Params, threads: int, items: Positions | None = None) -> "Statistics":
        """The two matrices have a row for each of the ascending `items`, by default all."""
        n_items = len(data.items)
        most = params["neighbours"]
        discounts = params["history_discount"], _POPULARITY_DISCOUNT
        signals = np.zeros((n_items, _ITEM_SIGNALS), np.float32)
        signals[:, 0] = relative_logarithm(data.popularity)
        audiences = data.rows.likes().column_counts().astype(np.float32)
        fans = audiences.clip(min=1).astype(np.float64)
        signals[:, 1] = np.log(fans.mean() / fans)
        if (timeline := data.timeline) is None:
            neighbours = nearest_items(bounded(data.rows.likes(), LONGEST_HISTORY), most, *discounts, threads, items)
            return cls(
                neighbours,
                SparseRows.empty(*neighbours.shape),
                signals,
                data.popularity,
                audiences,
                Clock.to_array(None),
            )

        clock = Clock.of(timeline)
        signals[:, 2:-1] = _trends_and_age(timeline, clock.ages(timeline.times), n_items)
        signals[:, -1] = _repeat_shares(timeline.counts(n_items))
        newcomer_scores = trend(data, best_half_life(timeline, n_items))
        return cls(
            nearest_items(timeline.latest(LONGEST_HISTORY).counts(n_items), most, *discounts, threads, items),
            next_items(timeline, n_items, most, threads, items),
            signals,
            newcomer_scores / newcomer_scores.max(),
            audiences,
            Clock.to_array(clock),
        )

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


def _trends_and_age(timeline: Timeline, ages: Floats, n_items: int) -> Floats:
    trends = [decayed_counts(timeline, ages, signal.half_life or 1, n_items) for signal in TRENDS]
    first = np.full(n_items, -1, np.float32)
    np.maximum.at(first, timeline.items, ages)
    first[first < 0] = 1  # An item with no event is no novelty.
    return np.column_stack([*map(relative_logarithm, trends), np.log(first + _YOUNGEST)])


def _repeat_shares(counts: SparseRows) -> Array:
    """Logarithms. Each item starts with a few users who come back as often as anyone does."""
    again = counts.where(counts.values > 1)
    usual = again.nnz / max(counts.nnz, 1)
    shares = (again.column_counts() + _USUAL_USERS * usual) / (counts.column_counts() + _USUAL_USERS)
    return np.asarray(np.log(shares + _LEAST_REPEAT_SHARE) - np.log(usual + _LEAST_REPEAT_SHARE))
