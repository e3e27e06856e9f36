"""Some users' histories, in the forms that statistics count. A large log is counted in many blocks."""

from dataclasses import dataclass, field

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats, Offsets, Positions
from kithrec._util.cache import lazy_property
from kithrec._util.resources import thread_count
from kithrec.data.clock import Clock, decay
from kithrec.data.event_log import EventLog
from kithrec.data.histories import Histories
from kithrec.data.kinds import TARGET
from kithrec.data.sparse import SparseRows, Terms
from kithrec.signals.baskets import basket_numbers, target_events
from kithrec.signals.similarities import bounded

_NOW = np.float32(1e-30)  # As an age. A sparse matrix holds no zero.
_LARGEST_BASKET = 500  # Of a larger one, a sample counts.
_LEAST_EVENTS = 1 << 19
_EVENTS_PER_ITEM = 8
_NO_TIMES = "A signal read the events of a log that has no times. Give its class `needs = Needs.TIMES`."


def least_ages(events: Terms) -> SparseRows:
    """Merge events whose values are their ages into the age of each pair's latest."""
    indptr, items, ages, n_items = events
    latest = SparseRows.from_terms((indptr, items, -_NOW - ages, n_items), "max")
    return latest.with_values(-latest.values)


def decayed_users(ages: SparseRows, half_life: float) -> Array:
    """Sum 2^(−age / half_life) over each item's users."""
    return ages.with_values(decay(ages.values, half_life)).column_sums()


def block_size(n_items: int) -> int:
    """Return how many events make a block worth counting by itself, since each gives some arrays over the items."""
    return max(_LEAST_EVENTS, _EVENTS_PER_ITEM * n_items)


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

    @lazy_property
    def likes(self) -> SparseRows:
        """Users × items: the pairs with a positive value."""
        return self.histories.pairs.likes()

    @lazy_property
    def events(self) -> EventLog:
        """The events of the likes, in each user's order."""
        if self.histories.log is None:
            raise ValueError(_NO_TIMES)
        return self.histories.log.of_likes(self.histories.pairs)

    @lazy_property
    def event_owners(self) -> Positions:
        """The user of each of `events`."""
        return self.events.row_numbers()

    @lazy_property
    def events_by_item(self) -> tuple[Offsets, Positions]:
        """The `indptr` and the `indices` of items × `events`."""
        return kernels.group(self.events.items, self.n_items, thread_count())

    @lazy_property
    def _basket_numbers(self) -> Array:
        return basket_numbers(self.only(TARGET).events)

    @lazy_property
    def basket_owners(self) -> Positions:
        """The user of each row of `baskets`."""
        owners = np.zeros(self._basket_numbers.max(initial=-1) + 1, np.int32)
        owners[self._basket_numbers] = self.only(TARGET).event_owners
        return owners

    @lazy_property
    def baskets(self) -> SparseRows:
        """Baskets × items, each user's in order. An entry is 1 over the number of its user's baskets with the item."""
        owners = self.basket_owners
        items = self.only(TARGET).events.items
        baskets = SparseRows.from_triplets(self._basket_numbers, items, None, (len(owners), self.n_items), "max")
        baskets = bounded(baskets, _LARGEST_BASKET)
        of_users = baskets.indptr[np.append(np.flatnonzero(np.diff(owners, prepend=-1)), len(owners))]
        repeats = kernels.count_repeats((of_users, baskets.indices, None, self.n_items), thread_count())
        return baskets.with_values(np.reciprocal(repeats, out=repeats))

    @lazy_property
    def ages(self) -> Floats:
        """The age of each of `events`, as a share of the log's span."""
        if self.clock is None:
            raise ValueError(_NO_TIMES)
        events = self.events
        return self.clock.ages(events.numeric_times() if events.times is None else events.times)

    @lazy_property
    def last_ages(self) -> SparseRows:
        """Users × items: the age of each like's latest event."""
        return least_ages((self.events.indptr, self.events.items, self.ages, self.n_items))

    def recent_users(self, half_life: float) -> Array:
        """Sum 2^(−age / half_life) over each item's users, by their latest event with it. A user adds at most 1."""
        if self.clock is None:
            return self.likes.column_counts()
        return decayed_users(self.last_ages, half_life)
