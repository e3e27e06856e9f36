"""A user's history, weighted by how recent each event is."""

from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Floats
from kithrec.data.clock import Clock, decay
from kithrec.data.sparse import SparseRows, Terms
from kithrec.data.timeline import Timeline
from kithrec.ranking.user_batch import UserBatch

_HALF_LIVES_KEPT = 6  # Earlier events would add under 2% to a sum by place.
_LARGEST_COUNT = 1e9


class Visits(NamedTuple):
    """Each user's row is in one of the two, and empty in the other."""

    timeline: Timeline
    ages: Floats  # Of its events.
    unordered: SparseRows  # The likes of users whose events have no order. A value counts as so many events, now.

    @classmethod
    def of(cls, rows: UserBatch, clock: Clock | None, most: int | None = None) -> "Visits":
        """Of each user's `most` latest events. A model without a clock sees no order."""
        likes = rows.history.likes()
        if clock is None or rows.timeline is None:
            timeline = Timeline.empty(likes.n_rows)
            return cls(timeline, np.empty(0, np.float32), likes)
        rows.timeline.require_like_training(clock.are_dates)
        timeline = rows.timeline if most is None else rows.timeline.latest(most)
        return cls(
            timeline, clock.ages(timeline.times), likes.where(np.repeat(timeline.lengths() == 0, likes.lengths()))
        )

    def by_age(self, half_life: float) -> Terms:
        counts = self.unordered.with_values(self.unordered.values.clip(max=_LARGEST_COUNT))
        return _joined(self.timeline.weighted(decay(self.ages, half_life), counts.n_columns), counts)

    def by_place(self, half_life: float) -> Terms:
        """The last event counts 1, and one `half_life` events before it a half. Without order, all share that sum."""
        timeline = self.timeline.latest(round(_HALF_LIVES_KEPT * half_life) + 1)
        weights = decay(timeline.places_from_end().astype(np.float32), half_life)
        lengths = self.unordered.lengths()
        ratio = 0.5 ** (1 / half_life)
        shares = np.repeat((1 - ratio**lengths) / (1 - ratio) / np.maximum(lengths, 1), lengths)
        return _joined(timeline.weighted(weights, self.unordered.n_columns), self.unordered.with_values(shares))


def merged(*parts: Terms) -> SparseRows:
    """Their sum, with sorted rows."""
    owners = [np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr)) for indptr, *_ in parts]
    columns = np.concatenate([part[1] for part in parts])
    values = np.concatenate([part[2] for part in parts])
    return SparseRows.from_triplets(np.concatenate(owners), columns, values, (len(parts[0][0]) - 1, parts[0][3]))


def _joined(ordered: Terms, unordered: SparseRows) -> Terms:
    """Each row is as in the one that has it, so that a user's sums do not depend on who else is asked for."""
    indptr, items, weights, n_items = ordered
    if not (unordered.nnz and len(items)):
        return unordered if unordered.nnz else ordered
    places = indptr[unordered.row_numbers()]
    items = np.insert(items, places, unordered.indices)
    return indptr + unordered.indptr, items, np.insert(weights, places, unordered.values), n_items
