"""Signals from the order of each user's events."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Positions
from kithrec.data.sparse import SparseRows
from kithrec.signals.base import CountedProductSignal, Needs
from kithrec.signals.blocks import UserBlock
from kithrec.signals.similarities import by_item, inverse_power
from kithrec.training.weights import Params

_MOST_EACH = 1.0  # What one user adds to a tie, and to an item's count.


class Successors(CountedProductSignal):
    """ties[i, j] = Σ 1 / distance wherever j comes within ten events after i, over √(count of i · count of j)."""

    needs = Needs.TIMES
    reason = "follows"
    shared_statistic = "successors"
    by_distance: ClassVar[Sequence[float]] = [1 / distance for distance in range(1, 11)]

    def count(self, users: UserBlock, params: Params) -> Array:
        events = users.events.sums(users.n_items)
        return np.bincount(events.indices, events.values.clip(max=_MOST_EACH), users.n_items)

    def rows(
        self, users: UserBlock, items: Positions | None, counts: Array, params: Params, threads: int
    ) -> SparseRows:
        log = users.events
        events = SparseRows(np.arange(len(log) + 1), log.items, np.ones(len(log), np.float32), users.n_items)
        places = by_item(events, items, threads)
        items = np.arange(users.n_items, dtype=np.int32) if items is None else items
        scales = inverse_power(counts, 0.5)
        found = kernels.successors(
            log.row_numbers(),
            log.items,
            places,
            np.array(self.by_distance, np.float32),
            _MOST_EACH,
            items,
            scales,
            params["neighbours"],
            threads,
        )
        return SparseRows(*found, users.n_items).scaled_rows(scales[items])


class NextItems(Successors):
    """Ties from each item to those that come in the very next event."""

    shared_statistic = "next items"
    by_distance = (1,)
