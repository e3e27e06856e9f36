"""Events as they arrive: a row each, before repeated pairs are merged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self

import numpy as np

from kithrec._util.arrays import Array, Floats, Mask, Positions
from kithrec.data.kinds import is_other, is_target, is_undo
from kithrec.data.sparse import SparseRows
from kithrec.data.time_units import concatenated_times
from kithrec.errors import InputError

# The bits of an event's `routes`. One with none came in an export, with its own time.
POSTED = np.uint8(1)
NOT_EXPORTED = np.uint8(2)
ASSIGNED_TIME = np.uint8(4)


def as_numbers(times: Array) -> Array:
    """Return the times as float64, with dates as seconds from 1970."""
    if times.dtype.kind == "M":
        return np.asarray(times.astype("datetime64[us]", copy=False).view(np.int64) / 1e6)
    return times.astype(np.float64, copy=False)


def require_same_kind_of_times(times: Array | None, are_dates: bool) -> None:
    if times is not None and len(times) and (times.dtype.kind == "M") != are_dates:
        raise InputError("Of the training data and the new events, only one has dates for times. Make them alike.")


@dataclass(frozen=True, eq=False, kw_only=True)
class EventColumns:
    """What is known of each event. An optional column is None, and takes no memory, while it has only its usual value.

    Selecting, merging, saving and a cluster treat all the optional columns alike, so another is one field here.
    """

    items: Positions
    times: Array | None = None  # Numbers or dates. Without them, the events have only their order.
    values: Floats | None = field(default=None, metadata={"usual": np.float32(1)})
    # Below min_value: its value is 0, and its item counts as seen.
    is_low: Mask | None = field(default=None, metadata={"usual": np.False_})
    kinds: Array | None = field(default=None, metadata={"usual": np.uint8(0)})  # As the codes of kinds.py.
    # One user's events with the same number belong together. Those with 0 do if they have the same time.
    baskets: Array | None = field(default=None, metadata={"usual": np.int64(0)})
    # Neither a target event nor an undo, but with a value from value_map, which merges as a target event's does.
    is_mapped: Mask | None = field(default=None, metadata={"usual": np.False_})
    # The sender's name for the event, numbered as a basket is; 0 for none.
    event_ids: Array | None = field(default=None, metadata={"usual": np.int64(0)})
    routes: Array | None = field(default=None, metadata={"usual": np.uint8(0)})  # How it came, for repeats.py.

    def __len__(self) -> int:
        return len(self.items)

    def __bool__(self) -> Literal[True]:
        """Be true even when empty, so that `log and ...` only tells it from None."""
        return True

    def column(self, name: str) -> Array:
        """Return an optional column, filled with its usual value if it is absent."""
        found: Array | None = getattr(self, name)
        return np.full(len(self), USUAL_VALUES[name]) if found is None else found

    def columns(self) -> dict[str, Any]:
        """Return the columns that are present, by name."""
        return {name: found for name in COLUMNS if (found := getattr(self, name)) is not None}

    def mapped_columns(self, function: Callable[[Array], Array]) -> dict[str, Any]:
        return {name: function(column) for name, column in self.columns().items()}

    def compacted(self) -> Self:
        """Drop the optional columns that hold only their usual value."""
        usual: dict[str, Any] = {
            name: None
            for name, column in self.columns().items()
            if name in USUAL_VALUES and (column == USUAL_VALUES[name]).all()
        }
        return replace(self, **usual) if usual else self

    def row_numbers(self) -> Positions:
        """Return the user of each event."""
        raise NotImplementedError

    def is_browsing(self) -> Mask:
        """Mark the events that have their kind's value, such as views: not target events, undos or dislikes."""
        return is_other(self.column("kinds")) & (self.column("values") > 0) & ~self.column("is_mapped")

    def is_undone(self) -> Mask | None:
        """Mark the undos, and the target events that they took back; or return None if there is no undo.

        An undo takes back the latest standing target event of its pair that is before it.
        """
        if self.kinds is None or not (undone := is_undo(self.kinds)).any():
            return None
        events = np.flatnonzero(undone | (is_target(self.kinds) & (self.column("values") > 0)))
        pairs = self.row_numbers()[events].astype(np.int64) << 32 | self.items[events]
        with_undo = np.flatnonzero(np.isin(pairs, pairs[undone[events]]))
        order = with_undo[np.argsort(pairs[with_undo], kind="stable")]
        events = events[order]
        pairs = pairs[order]
        # Target events push and undos pop, so an event is taken back if the stack is ever lower afterwards.
        # Each pair starts above all that came before it, so that no later pair is lower.
        heights = np.cumsum(np.where(undone[events], -1, 1) + (np.diff(pairs, prepend=-1) != 0) * (len(events) + 1))
        undone[events[np.minimum.accumulate(heights[::-1])[::-1] < heights]] = True
        return undone

    def standing_values(self) -> Floats | None:
        """Return `values`, with 0 for the undos and for the target events that they took back."""
        undone = self.is_undone()
        return self.values if undone is None else np.where(undone, np.float32(0), self.column("values"))

    def is_standing_target(self) -> Mask:
        """Mark the target events that have a positive value and were not taken back."""
        is_marked = np.ones(len(self), bool) if self.kinds is None else is_target(self.kinds)
        return is_marked if (values := self.standing_values()) is None else is_marked & (values > 0)

    def is_browsed(self, pairs: SparseRows) -> Mask | None:
        """Mark the likes among `pairs` that have only other kinds of event; or return None if there are no such kinds.

        Those pairs do not count as seen.
        """
        if self.kinds is None or not (is_open := is_other(self.kinds) & ~self.column("is_low")).any():
            return None
        marks = np.where(is_open, np.float32(1), np.float32(2))
        highest = SparseRows.from_triplets(self.row_numbers(), self.items, marks, pairs.shape, "max")
        return np.asarray((highest.values_at(pairs.row_numbers(), pairs.indices) == 1) & (pairs.values > 0))


COLUMNS = tuple(column.name for column in fields(EventColumns))
USUAL_VALUES = {column.name: column.metadata["usual"] for column in fields(EventColumns) if column.metadata}


def stacked_columns(parts: Sequence[EventColumns]) -> dict[str, Any]:
    """Join the parts' columns end to end. The result has times only if every part has."""
    times = [part.times for part in parts if part.times is not None]
    stacked = {
        "items": np.concatenate([part.items for part in parts]),
        "times": concatenated_times(times) if len(times) == len(parts) else None,
    }
    present = [name for name in USUAL_VALUES if any(getattr(part, name) is not None for part in parts)]
    return stacked | {name: np.concatenate([part.column(name) for part in parts]) for name in present}


@dataclass(frozen=True, eq=False, kw_only=True)
class Events(EventColumns):
    """Events of any users, in row and column numbers. Each user's are in order, once `merge` has made them."""

    users: Positions

    @classmethod
    def of_pairs(cls, pairs: SparseRows, seen: SparseRows | None = None) -> "Events":
        """Make one event of each pair, for data whose own events were not kept. Those of `seen` are low."""
        events = cls(users=pairs.row_numbers(), items=pairs.indices, values=pairs.values)
        if seen is None:
            return events
        zeros = np.zeros(seen.nnz, np.float32)
        low = cls(users=seen.row_numbers(), items=seen.indices, values=zeros, is_low=zeros == 0)
        return cls.stacked([low, events])  # Under aggregate="last", a later zero would cancel the pair.

    @classmethod
    def stacked(cls, parts: Sequence["Events"]) -> "Events":
        if len(parts) == 1:
            return parts[0]
        return cls(users=np.concatenate([part.users for part in parts]), **stacked_columns(parts))

    @classmethod
    def merge(cls, parts: Sequence["Events"], aggregate: str) -> "Events":
        """Put the parts' events in order of time, and at one time in the order given. Every route merges by this.

        A plain zero is no event, except with aggregate="last", where it cancels what came before it.
        """
        events = cls.stacked(parts).compacted()
        if aggregate != "last" and events.values is not None and not events.values.all():
            events = events.select((events.values != 0) | events.column("is_low"))
        return events if events.times is None else events.select(np.argsort(events.times, kind="stable"))

    def row_numbers(self) -> Positions:
        return self.users

    def select(self, which: Array) -> "Events":
        return Events(users=self.users[which], **self.mapped_columns(lambda column: column[which]))

    def renumbered(self, new_users: Positions, new_items: Positions) -> "Events":
        """Give the users and items new numbers, and leave out the events of those whose number is -1."""
        moved = replace(self, users=new_users[self.users], items=new_items[self.items])
        return moved.select((moved.users >= 0) & (moved.items >= 0))

    def is_counted(self, aggregate: str) -> Mask:
        """Mark the events that bear on their pair's value."""
        return np.asarray(~self.column("is_low") | (aggregate == "last"))

    def pairs(self, shape: tuple[int, int], aggregate: str) -> SparseRows:
        """Merge each pair's events into its value.

        Browsing counts only in a pair that has nothing else, and then once, by its best kind. So no number of views
        outweighs a purchase, and a later view does not replace one.
        """
        if self.kinds is None:
            counted = self if self.is_low is None else self.select(self.is_counted(aggregate))
            return SparseRows.from_triplets(counted.users, counted.items, counted.values, shape, aggregate)
        values = self.column("values")
        is_browsing = self.is_browsing()
        is_merged = ~is_browsing & self.is_counted(aggregate)
        if (undone := self.is_undone()) is not None:
            is_merged &= ~undone
        pairs = SparseRows.from_triplets(
            self.users[is_merged], self.items[is_merged], values[is_merged], shape, aggregate
        )
        above_all = np.float32(2) * values.max(initial=1, where=is_browsing)
        best = SparseRows.from_triplets(self.users, self.items, np.where(is_browsing, values, above_all), shape, "max")
        return pairs.plus(best.where(best.values < above_all))

    def seen_pairs(self, pairs: SparseRows, aggregate: str) -> SparseRows | None:
        """Return the pairs that `pairs` lacks and that still count as seen, or None if there are none.

        They are those with a low event, and those whose values add up to zero, as a sale and its return do.
        With kinds, they are also those with an undo.
        """
        may_cancel = self.values is not None and aggregate == "sum"
        if self.is_low is None and self.kinds is None and not may_cancel:
            return None
        is_seen = self.column("is_low") | (may_cancel and self.column("values") < 0)
        if self.kinds is not None:
            is_seen |= is_undo(self.kinds)
        is_seen[is_seen] = pairs.values_at(self.users[is_seen], self.items[is_seen]) == 0
        if not is_seen.any():
            return None
        return SparseRows.from_triplets(self.users[is_seen], self.items[is_seen], None, pairs.shape, "max")
