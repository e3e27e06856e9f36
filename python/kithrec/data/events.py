"""A log of events, before repeated pairs are merged."""

from dataclasses import dataclass, replace

import numpy as np

from kithrec._util.arrays import Array, Floats, Positions
from kithrec.data.sparse import SparseRows


@dataclass(frozen=True)
class Events:
    """In order of time where there are times, and as they were read otherwise."""

    users: Positions
    items: Positions
    values: Floats
    times: Array | None
    aggregate: str

    def __len__(self) -> int:
        return len(self.users)

    def select(self, which: Array) -> "Events":
        times = None if self.times is None else self.times[which]
        return replace(self, users=self.users[which], items=self.items[which], values=self.values[which], times=times)

    def in_order(self) -> "Events":
        """From the order of reading. With "last", a zero stays, because it cancels what came before it."""
        events = self if self.times is None else self.select(np.argsort(self.times, kind="stable"))
        return events if self.aggregate == "last" or self.values.all() else events.select(events.values != 0)

    def renumbered(self, new_users: Positions, new_items: Positions) -> "Events":
        """Leaves out the events of users and items whose new number is -1."""
        moved = replace(self, users=new_users[self.users], items=new_items[self.items])
        return moved.select((moved.users >= 0) & (moved.items >= 0))

    def merged(self, shape: tuple[int, int]) -> SparseRows:
        return SparseRows.from_triplets(self.users, self.items, self.values, shape, self.aggregate)
