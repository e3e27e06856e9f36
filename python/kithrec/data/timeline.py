"""Each user's events in order, for the models that use times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Offsets, Positions, gather
from kithrec._util.resources import thread_count
from kithrec._util.threads import taken
from kithrec.data.events import Events
from kithrec.data.sparse import SparseRows, Terms
from kithrec.errors import InputError


def as_numbers(times: Array) -> Array:
    """float64. Dates become seconds from 1970."""
    if times.dtype.kind == "M":
        return np.asarray(times.astype("datetime64[us]").view(np.int64) / 1e6)
    return times.astype(np.float64)


class Timeline(NamedTuple):
    """A row for each user, of their events with a positive value: oldest first, and at one time in the order read."""

    indptr: Offsets
    items: Positions
    times: Array  # As `as_numbers` gives them. Infinity stands for the model's present.
    are_dates: bool | None  # None where there is only an order.

    @classmethod
    def empty(cls, n_rows: int) -> "Timeline":
        return cls(np.zeros(n_rows + 1, np.int64), np.empty(0, np.int32), np.empty(0), None)

    @classmethod
    def of(cls, events: Events | None, pairs: SparseRows) -> "Timeline | None":
        """`pairs` are the merged events. Those of a pair that did not end as a like are left out."""
        if events is None or events.times is None:
            return None
        timeline = cls.in_order(events, pairs.n_rows)
        return timeline if len(timeline.items) == len(events) else timeline.of_likes(pairs)

    @classmethod
    def in_order(cls, events: Events, n_users: int) -> "Timeline":
        """Events without times are all in the present."""
        if not (is_like := events.values > 0).all():
            events = events.select(is_like)
        count = len(events)
        users = np.ascontiguousarray(events.users, np.int32)
        by_event = SparseRows(np.arange(count + 1), users, np.ones(count, np.float32), n_users)
        indptr, order, *_ = by_event.transposed(thread_count())
        if events.times is None:
            return cls(indptr, taken(events.items, order), np.full(len(order), np.inf), None)
        return cls(
            indptr, taken(events.items, order), taken(as_numbers(events.times), order), events.times.dtype.kind == "M"
        )

    @classmethod
    def stacked(cls, parts: Sequence["Timeline"]) -> "Timeline":
        """One below the other."""
        items, times = (np.concatenate([part[j] for part in parts]) for j in (1, 2))
        return cls(_offsets(np.concatenate([part.lengths() for part in parts])), items, times, parts[0].are_dates)

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    def lengths(self) -> Offsets:
        return np.diff(self.indptr)

    def row_numbers(self) -> Positions:
        return np.repeat(np.arange(self.n_rows, dtype=np.int32), self.lengths())

    def places_from_end(self) -> Offsets:
        """For each event, how many of its user's come after it."""
        return np.repeat(self.indptr[1:] - 1, self.lengths()) - np.arange(len(self.items))

    def last_times(self) -> Array:
        """Infinity for a user with no event."""
        return gather(self.times, np.where(self.lengths() > 0, self.indptr[1:] - 1, -1), np.inf)

    def weighted(self, weights: Array, n_items: int) -> Terms:
        return self.indptr, self.items, weights.astype(np.float32, copy=False), n_items

    def counts(self, n_items: int) -> SparseRows:
        return SparseRows.from_terms(self.weighted(np.ones(len(self.items), np.float32), n_items))

    def take(self, rows: Array) -> "Timeline":
        """The given rows, in that order; -1 gives an empty one."""
        return self.runs(gather(self.indptr, rows), gather(self.indptr[1:], rows))

    def latest(self, most: int) -> "Timeline":
        if self.lengths().max(initial=0) <= most:
            return self
        return self.runs(np.maximum(self.indptr[:-1], self.indptr[1:] - most), self.indptr[1:])

    def runs(self, starts: Offsets, ends: Offsets) -> "Timeline":
        """A row for each range of events."""
        indptr = _offsets(ends - starts)
        events = np.repeat(starts - indptr[:-1], ends - starts) + np.arange(indptr[-1])
        return Timeline(indptr, taken(self.items, events), taken(self.times, events), self.are_dates)

    def where(self, keep: Array) -> "Timeline":
        events = np.flatnonzero(keep)
        return Timeline(
            np.searchsorted(events, self.indptr), taken(self.items, events), taken(self.times, events), self.are_dates
        )

    def of_likes(self, pairs: SparseRows) -> "Timeline":
        """Less the events of the pairs that are not likes."""
        return self.where(pairs.likes().contains(self.row_numbers(), self.items))

    def with_items(self, new_numbers: Positions) -> "Timeline":
        """Item j becomes item new_numbers[j], or is left out if that is -1."""
        moved = self._replace(items=new_numbers[self.items])
        return moved.where(moved.items >= 0)

    def require_like_training(self, are_dates: bool | None) -> None:
        if len(self.items) and self.are_dates is not None and self.are_dates != are_dates:
            raise InputError("Of the training data and the new events, only one has dates for times. Make them alike.")

    def merged(self, later: "Timeline") -> "Timeline":
        """`later` may have more rows. Each of its events goes after those of its user that are not newer."""
        later.require_like_training(self.are_dates)
        indptr = np.pad(self.indptr, (0, later.n_rows - self.n_rows), mode="edge")
        users = np.flatnonzero(later.lengths())
        theirs = self._replace(indptr=indptr).take(users)
        owners = later.row_numbers()
        local_owners = np.searchsorted(users, owners)
        found = np.searchsorted(_keys(theirs.row_numbers(), theirs.times), _keys(local_owners, later.times), "right")
        places = indptr[owners] + found - theirs.indptr[local_owners]
        return Timeline(
            indptr + later.indptr,
            np.insert(self.items, places, later.items),
            np.insert(self.times, places, later.times),
            self.are_dates,
        )


def _keys(users: Array, times: Array) -> Array:
    """Complex numbers sort by their real part first, so these sort by user and then by time."""
    keys = users.astype(np.complex128)
    keys.imag = times  # 1j · ∞ would have NaN for its real part.
    return keys


def _offsets(lengths: Array) -> Offsets:
    return np.concatenate([[0], np.cumsum(lengths)], dtype=np.int64)
