"""Some users' histories, in the forms that statistics count. A fit has one block, and a cluster many."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kithrec._util.arrays import Array, Positions
from kithrec.data.clock import Clock, decay
from kithrec.data.event_log import EventLog
from kithrec.data.histories import Histories
from kithrec.data.kinds import TARGET
from kithrec.data.sparse import SparseRows
from kithrec.signals.baskets import basket_numbers, target_events
from kithrec.signals.similarities import bounded

_NOW = np.float32(1e-30)  # As an age. A sparse matrix holds no zero.
_LARGEST_BASKET = 500  # Of a larger one, a sample counts.
_NO_TIMES = "A signal read the events of a log that has no times. Give its class `needs = Needs.TIMES`."


@dataclass(frozen=True, eq=False)
class UserBlock:
    """Each form is made once, on first use. Those from `events` on need times."""

    histories: Histories
    clock: Clock | None  # Everyone's.
    _of_kinds: dict[int, "UserBlock"] = field(default_factory=dict, init=False)

    @classmethod
    def of_events(cls, log: EventLog, n_items: int, clock: Clock | None) -> "UserBlock":
        return cls(Histories(log.sums(n_items), log=log), clock)

    def only(self, kind: int | None) -> "UserBlock":
        """Return the block of one kind of event, or of all the target kinds. None stands for every kind."""
        log = self.histories.log
        if kind is None or (kind == TARGET and (log is None or log.kinds is None)):
            return self
        if kind not in self._of_kinds:
            events = self.events
            events = target_events(events) if kind == TARGET else events.where(events.column("kinds") == kind)
            self._of_kinds[kind] = UserBlock.of_events(events, self.n_items, self.clock)
        return self._of_kinds[kind]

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
    def _basket_numbers(self) -> Array:
        return basket_numbers(self.only(TARGET).events)

    @cached_property
    def basket_owners(self) -> Positions:
        """The user of each row of `baskets`."""
        owners = np.zeros(self._basket_numbers.max(initial=-1) + 1, np.int32)
        owners[self._basket_numbers] = self.only(TARGET).events.row_numbers()
        return owners

    @cached_property
    def baskets(self) -> SparseRows:
        """Baskets × items, each user's in order. An entry is 1 over the number of its user's baskets with the item."""
        owners = self.basket_owners
        items = self.only(TARGET).events.items
        baskets = SparseRows.from_triplets(self._basket_numbers, items, None, (len(owners), self.n_items), "max")
        baskets = bounded(baskets, _LARGEST_BASKET)
        users = owners[baskets.row_numbers()]
        counts = SparseRows.from_triplets(users, baskets.indices, None, self.histories.pairs.shape)
        return baskets.with_values(1 / counts.values_at(users, baskets.indices))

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
