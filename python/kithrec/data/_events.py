"""A log of events, before repeated pairs are merged."""

from dataclasses import dataclass, replace

from .._arrays import Array, Floats, Positions
from ._sparse import SparseRows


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

    def renumbered(self, new_users: Positions, new_items: Positions) -> "Events":
        """Leaves out the events of users and items whose new number is -1."""
        moved = replace(self, users=new_users[self.users], items=new_items[self.items])
        return moved.select((moved.users >= 0) & (moved.items >= 0))

    def merged(self, shape: tuple[int, int]) -> SparseRows:
        return SparseRows.from_triplets(self.users, self.items, self.values, shape, self.aggregate)
