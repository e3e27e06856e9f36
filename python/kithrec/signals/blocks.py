"""Some users' histories, in the forms that statistics count. A fit has one block, and a cluster many."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kithrec._util.arrays import Array
from kithrec.data.clock import Clock, decay
from kithrec.data.event_log import EventLog
from kithrec.data.histories import Histories
from kithrec.data.sparse import SparseRows

_NOW = np.float32(1e-30)  # As an age. A sparse matrix holds no zero.
_NO_TIMES = "A signal read the events of a log that has no times. Give its class `needs = Needs.TIMES`."


@dataclass(frozen=True, eq=False)
class UserBlock:
    """Each form is made once, on first use. Those from `events` on need times."""

    histories: Histories
    clock: Clock | None  # Everyone's.

    @property
    def n_items(self) -> int:
        return self.histories.pairs.n_columns

    @cached_property
    def likes(self) -> SparseRows:
        """Users × items: the pairs with a positive value."""
        return self.histories.pairs.likes()

    @cached_property
    def events(self) -> EventLog:
        """The events of the likes, in each user's order."""
        if self.histories.log is None:
            raise ValueError(_NO_TIMES)
        return self.histories.log.of_likes(self.histories.pairs)

    @cached_property
    def ages(self) -> Array:
        """The age of each of `events`, as a share of the log's span."""
        if self.clock is None:
            raise ValueError(_NO_TIMES)
        return self.clock.ages(self.events.numeric_times())

    @cached_property
    def last_ages(self) -> SparseRows:
        """Users × items: the age of each like's latest event."""
        latest = SparseRows.from_triplets(
            self.events.row_numbers(), self.events.items, -(self.ages + _NOW), self.histories.pairs.shape, "max"
        )
        return latest.with_values(-latest.values)

    def recent_users(self, half_life: float) -> Array:
        """Sum 2^(−age / half_life) over each item's users, by their latest event with it. A user adds at most 1."""
        if self.clock is None:
            return self.likes.column_counts()
        return np.bincount(self.last_ages.indices, decay(self.last_ages.values, half_life), self.n_items)
