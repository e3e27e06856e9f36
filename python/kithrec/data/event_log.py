"""Each user's events in order, as a model keeps them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from kithrec._native import kernels
from kithrec._util.array_files import checksum
from kithrec._util.arrays import Array, Mask, Offsets, Positions, gather
from kithrec._util.cache import Cache, lazy_property
from kithrec._util.resources import thread_count
from kithrec._util.threads import as_they_come, taken
from kithrec.data import ragged
from kithrec.data.events import EventColumns, Events, as_numbers, stacked_columns
from kithrec.data.sparse import SparseRows, spans_of

_Result = TypeVar("_Result")

_HEAVY_SHARE = 0.04  # Of all the events.
_HEAVY_MULTIPLE = 10  # Of the median user's.


@dataclass(frozen=True, eq=False, kw_only=True)
class EventLog(EventColumns):
    """A row for each user: their events, oldest first, and at one time in the order read. Dates are in microseconds."""

    indptr: Offsets

    @classmethod
    def of(cls, events: Events, n_users: int) -> "EventLog":
        """Group events that are in order by their users."""
        indptr, order = kernels.group(np.ascontiguousarray(events.users, np.int32), n_users, thread_count())
        if events.times is not None and events.times.dtype.kind == "M":
            events = replace(events, times=events.times.astype("datetime64[us]", copy=False))
        return cls(indptr=indptr, **events.mapped_columns(lambda column: taken(column, order)))

    @classmethod
    def stacked(cls, parts: Sequence["EventLog"]) -> "EventLog":
        """Put the parts' users one below the other."""
        return cls(indptr=ragged.offsets(np.concatenate([part.lengths() for part in parts])), **stacked_columns(parts))

    @lazy_property
    def cache(self) -> Cache:
        """Small facts that take a pass over the events to find."""
        return Cache()

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def are_dates(self) -> bool:
        return self.times is not None and self.times.dtype.kind == "M"

    def numeric_times(self) -> Array:
        """Return the times as `as_numbers` does. Events with none happen in the present, for which infinity stands."""
        return np.full(len(self), np.inf) if self.times is None else as_numbers(self.times)

    def lengths(self) -> Offsets:
        return np.diff(self.indptr)

    def row_numbers(self) -> Positions:
        return ragged.row_numbers(self.indptr)

    def places_from_end(self) -> Offsets:
        """Count, for each event, how many of its user's come after it."""
        return np.repeat(self.indptr[1:] - 1, self.lengths()) - np.arange(len(self))

    def checksum(self) -> str:
        labels = [column for column in (self.kinds, self.baskets) if column is not None]
        return checksum(self.indptr, self.items, self.numeric_times(), self.column("values"), *labels)

    def events(self) -> Events:
        return Events(users=self.row_numbers(), **self.columns())

    def sums(self, n_items: int, weights: Array | None = None) -> SparseRows:
        """Add up a weight for each event, by default 1, over each pair of a user and an item."""
        terms = np.ones(len(self), np.float32) if weights is None else weights.astype(np.float32, copy=False)
        return SparseRows.from_terms((self.indptr, self.items, terms, n_items))

    def take(self, rows: Array) -> "EventLog":
        """Return the given rows, in that order; -1 gives an empty one."""
        if len(rows) == 1 and (row := rows[0]) >= 0:  # One request must not pay for the general way.
            begin, end = self.indptr[row : row + 2].tolist()
            return EventLog(indptr=np.array([0, end - begin]), **self.mapped_columns(lambda column: column[begin:end]))
        return self.runs(gather(self.indptr, rows), gather(self.indptr[1:], rows))

    def rows_between(self, start: int, stop: int) -> "EventLog":
        events = slice(self.indptr[start], self.indptr[stop])
        indptr = self.indptr[start : stop + 1] - events.start
        return EventLog(indptr=indptr, **self.mapped_columns(lambda column: column[events]))

    def by_block(self, function: Callable[["EventLog"], _Result], least: int = 0) -> Iterator[_Result]:
        """Call a function on blocks of users, as `spans_of` cuts them, on all threads. The results are in order."""
        return as_they_come(lambda span: function(self.rows_between(*span)), spans_of(self.indptr, least))

    def runs(self, starts: Offsets, ends: Offsets) -> "EventLog":
        """Make a row of each range of events."""
        indptr, events = ragged.entries_between(starts, ends)
        return EventLog(indptr=indptr, **self.mapped_columns(lambda column: taken(column, events)))

    def where(self, keep: Mask) -> "EventLog":
        if keep.all():
            return self
        columns = self.columns()
        indptr, kept = ragged.where(self.indptr, list(columns.values()), keep)
        return self._with_arrays(indptr, dict(zip(columns, kept, strict=True)))

    @staticmethod
    def _with_arrays(indptr: Offsets, columns: dict[str, Any]) -> "EventLog":
        return EventLog(indptr=indptr, **columns)

    def latest(self, most: int) -> "EventLog":
        """Keep each user's last `most` events."""
        if self.lengths().max(initial=0) <= most:
            return self
        return self.runs(np.maximum(self.indptr[:-1], self.indptr[1:] - most), self.indptr[1:])

    def of_likes(self, pairs: SparseRows) -> "EventLog":
        """Keep the standing, positive events of the pairs that ended as likes. `pairs` are the merged events."""
        if (values := self.standing_values()) is None or (is_positive := values > 0).all():
            return self
        return self.where(is_positive & (pairs.values_at(self.row_numbers(), self.items) > 0))

    def without_heavy_users(self) -> "EventLog":
        """Leave out the events of anyone who has so many that they alone could move a quantile of the times."""
        lengths = self.lengths()
        if lengths.max(initial=0) <= _HEAVY_SHARE * len(self):
            return self
        most = max(_HEAVY_SHARE * len(self), _HEAVY_MULTIPLE * float(np.median(lengths[lengths > 0])))
        return self.where(np.repeat(lengths <= most, lengths))

    def with_items(self, new_numbers: Positions) -> "EventLog":
        """Give item j the number new_numbers[j], and leave out its events if that is -1."""
        moved = replace(self, items=new_numbers[self.items])
        return moved.where(moved.items >= 0)

    def with_rows(self, rows: Array, new: "EventLog", n_rows: int) -> "EventLog":
        """Put the rows of `new` in place of the ascending `rows`, which may lie past the end."""
        pairs = {name: (self.column(name), new.column(name)) for name in self.columns() | new.columns()}
        indptr, arrays = ragged.with_rows(self.indptr, rows, new.indptr, list(pairs.values()), n_rows)
        return self._with_arrays(indptr, dict(zip(pairs, arrays, strict=True)))
