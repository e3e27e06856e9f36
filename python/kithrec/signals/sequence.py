"""Signals from the order of each user's events."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Positions
from kithrec._util.threads import taken
from kithrec.data.sparse import SparseRows
from kithrec.signals.base import CountedProductSignal, Needs
from kithrec.signals.blocks import UserBlock
from kithrec.signals.similarities import inverse_power
from kithrec.training.weights import Params

_MOST_EACH = 1.0  # What one user adds to a tie.


class Successors(CountedProductSignal):
    """ties[i, j] = Σ 1 / distance wherever j comes within ten events after i, over √(count of i · count of j)."""

    needs = Needs.TIMES
    reason = "follows"
    shared_statistic = "successors"
    by_distance: ClassVar[Sequence[float]] = [1 / distance for distance in range(1, 11)]

    def count(self, users: UserBlock, params: Params) -> Array:
        return users.likes.column_counts()

    def rows(
        self, users: UserBlock, items: Positions | None, counts: Array, params: Params, threads: int
    ) -> SparseRows:
        log = users.events
        if items is None:
            indptr, places = users.events_by_item
        else:
            is_wanted = np.zeros(users.n_items, bool)
            is_wanted[items] = True
            theirs = np.flatnonzero(taken(is_wanted, log.items)).astype(np.int32)
            rows = np.searchsorted(items, log.items[theirs]).astype(np.int32)
            indptr, order = kernels.group(rows, len(items), threads)
            places = theirs[order]
        items = np.arange(users.n_items, dtype=np.int32) if items is None else items
        scales = inverse_power(counts, 0.5)
        found = kernels.successors(
            users.event_owners,
            log.items,
            (indptr, places, None, len(log)),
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
