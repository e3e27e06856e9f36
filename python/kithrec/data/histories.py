"""What a model keeps of what each user did, and how later events join it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Mask, renumbering
from kithrec.data.clock import Clock
from kithrec.data.event_log import EventLog
from kithrec.data.events import ASSIGNED_TIME, Events, as_numbers, require_same_kind_of_times
from kithrec.data.graph import Graph
from kithrec.data.repeats import reconciled
from kithrec.data.sparse import SparseRows
from kithrec.data.time_units import in_seconds, latest_credible_second


class Histories(NamedTuple):
    """A row for each user. Where there is a log, the pairs follow from it."""

    pairs: SparseRows
    graph: Graph | None = None  # Only for models that use it.
    seen: SparseRows | None = None  # Other pairs that count as seen, as Events.seen_pairs finds them.
    log: EventLog | None = None  # Where the data has times, kinds, baskets or IDs of events.

    @classmethod
    def of_log(cls, log: EventLog, n_items: int, aggregate: str) -> "Histories":
        parts = list(log.by_block(lambda block: cls.of_events(block.events(), (block.n_rows, n_items), aggregate)))
        return (parts[0] if len(parts) == 1 else cls.stacked(parts))._replace(log=log)

    @classmethod
    def of_events(cls, events: Events, shape: tuple[int, int], aggregate: str) -> "Histories":
        """Derive the pairs from events that are in order, and keep no log."""
        pairs = events.pairs(shape, aggregate)
        return cls(pairs, seen=events.seen_pairs(pairs, aggregate))

    @classmethod
    def stacked(cls, parts: Sequence["Histories"]) -> "Histories":
        """Put the parts' users one below the other, with no graph."""
        has_seen = any(part.seen is not None for part in parts)
        logs = [part.log for part in parts if part.log is not None]
        return cls(
            SparseRows.stacked([part.pairs for part in parts]),
            seen=SparseRows.stacked([part.seen_or_empty() for part in parts]) if has_seen else None,
            log=EventLog.stacked(logs) if logs else None,
        )

    def seen_or_empty(self) -> SparseRows:
        return self.seen or SparseRows.empty(*self.pairs.shape)

    def take(self, rows: Array) -> "Histories":
        """Return the given rows, with no graph; -1 gives an empty one."""
        pairs, _, seen, log = self
        return Histories(pairs.take(rows), None, seen and seen.take(rows), log and log.take(rows))

    def rows_between(self, start: int, stop: int) -> "Histories":
        """Return a run of rows, with no graph, and with no copy of their entries."""
        pairs, _, seen, log = self
        span = start, stop
        return Histories(
            pairs.rows_between(*span), None, seen and seen.rows_between(*span), log and log.rows_between(*span)
        )

    def merged(self, later: Events, aggregate: str, n_items: int, now: float | None = None) -> "Histories":
        """Add later events of the same users. Where the log has times, those with none need `now`."""
        log = self.log
        if log is None:
            parts = [Events.of_pairs(self.pairs, self.seen), replace(later, times=None)]
        else:
            parts = [log.events(), later if log.times is None else _with_times(later, log, now)]
        events = Events.merge(parts, aggregate)
        merged = Histories.of_events(events, (self.pairs.n_rows, n_items), aggregate)
        return merged._replace(log=log and EventLog.of(events, log.n_rows))

    def ready_for(self, later: Events, aggregate: str, time_unit: int | None) -> tuple["Histories", Events, int]:
        """Return histories and later events for `merged` that hold each event once, and the count of repeats."""
        if self.log is None:
            return self, later, 0
        if self.log.times is not None:
            require_same_kind_of_times(later.times, self.log.are_dates)
        known, later, matched = reconciled(self.log.events(), later, aggregate, time_unit)
        if aggregate == "last":
            known = _with_future_overruled(known, later, time_unit)
        indptr = np.searchsorted(known.users, np.arange(self.log.n_rows + 1))
        return self._replace(log=EventLog(indptr=indptr, **known.columns())), later, matched

    def with_events(
        self, later: Events, aggregate: str, shape: tuple[int, int], time_unit: int | None = None
    ) -> "Addition":
        """Add later events of any users, old or new. Only those users' rows are derived again."""
        users, places = np.unique(later.users, return_inverse=True)
        clock = Clock.if_timed(self.log) if later.times is None and len(later) else None
        now = None if clock is None else clock.now
        theirs = self.take(np.where(users < self.pairs.n_rows, users, -1))
        theirs, new, matched = theirs.ready_for(replace(later, users=places.astype(np.int32)), aggregate, time_unit)
        histories = self.with_rows(users, theirs.merged(new, aggregate, shape[1], now), shape[0])
        is_outdated = theirs.outdates(new) if aggregate == "last" else np.zeros(len(new), bool)
        return Addition(histories, replace(new, users=users[new.users]), is_outdated, matched)

    def with_rows(self, rows: Array, new: "Histories", n_rows: int) -> "Histories":
        """Put the rows of `new` in place of the ascending `rows`, which may lie past the end."""
        seen = (self.seen or new.seen) and self.seen_or_empty().with_rows(rows, new.seen_or_empty(), n_rows)
        log = self.log and new.log and self.log.with_rows(rows, new.log, n_rows)
        return Histories(self.pairs.with_rows(rows, new.pairs, n_rows), self.graph, seen, log)

    def without(self, users: Mask, items: Mask) -> "Histories":
        """Remove the marked users and items, and number the others anew."""
        pairs, graph, seen, log = self
        return Histories(
            pairs.without(users, items),
            graph and graph._replace(links=graph.links.without(users, users)),
            seen and seen.without(users, items),
            log and log.take(np.flatnonzero(~users)).with_items(renumbering(~items)),
        )

    def outdates(self, later: Events) -> Mask:
        """Mark the later events that are older than the log's latest of the same pair."""
        if self.log is None or self.log.times is None or later.times is None:
            return np.zeros(len(later), bool)
        require_same_kind_of_times(later.times, self.log.are_dates)
        users, places = np.unique(later.users, return_inverse=True)
        theirs = self.log.take(np.where(users < self.log.n_rows, users, -1))
        keys = np.concatenate([theirs.row_numbers(), places]).astype(np.int64) << 32
        pairs, numbers = np.unique(keys | np.concatenate([theirs.items, later.items]), return_inverse=True)
        latest = np.full(len(pairs), -np.inf)
        np.maximum.at(latest, numbers[: len(theirs)], theirs.numeric_times())
        return np.asarray(as_numbers(later.times) < latest[numbers[len(theirs) :]])


class Addition(NamedTuple):
    """Histories after later events, and what became of those."""

    histories: Histories
    events: Events  # Those that were added.
    is_outdated: Mask  # For each: whether aggregate="last" prefers an event that was there.
    matched: int  # The count of those that had come before.


def _with_future_overruled(known: Events, later: Events, time_unit: int | None) -> Events:
    """Date a pair's events from the future at its first later one. A wrong clock would else fix its value for good."""
    old = in_seconds(known.times, time_unit)
    new = in_seconds(later.times, time_unit)
    if old is None or new is None or not len(future := np.flatnonzero(old > (horizon := latest_credible_second()))):
        return known
    assert known.times is not None
    assert later.times is not None
    credible = np.flatnonzero(new <= horizon)[::-1]
    firsts = {(later.users[row], later.items[row]): row for row in credible.tolist()}
    times = known.times.astype(
        known.times.dtype if known.times.dtype.kind == "M" else np.result_type(known.times, later.times)
    )
    routes = known.column("routes").copy()
    for row in future.tolist():
        if (first := firsts.get((known.users[row], known.items[row]))) is not None:
            times[row] = later.times[first]
            routes[row] |= ASSIGNED_TIME
    return replace(known, times=times, routes=routes).select(np.lexsort((times, known.users))).compacted()


def _with_times(later: Events, log: EventLog, now: float | None) -> Events:
    """Give events that have no times the present, or their user's last time if that is later."""
    assert log.times is not None
    require_same_kind_of_times(later.times, log.are_dates)
    if not len(later):
        return replace(later, times=log.times[:0])
    if later.times is not None:
        return later
    assert now is not None
    present = np.datetime64(round(now * 1e6), "us") if log.are_dates else now
    times = np.full(len(later), present, log.times.dtype)
    is_known = log.lengths()[later.users] > 0
    times[is_known] = np.maximum(times[is_known], log.times[log.indptr[later.users[is_known] + 1] - 1])
    return replace(later, times=times, routes=later.column("routes") | ASSIGNED_TIME)
