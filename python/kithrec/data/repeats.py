"""Finding the events that came before by another way, so that each counts once. Matching is one to one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask
from kithrec._util.messages import counted, note
from kithrec.data.events import ASSIGNED_TIME, NOT_EXPORTED, POSTED, Events, as_numbers
from kithrec.data.time_units import DAY, in_seconds

_SLACK = 300.0  # Seconds between the clocks of a post and of an export.
# How long after its exported time an event may be posted, the surest first; and whether only if that time is a bare
# date, which is read as midnight.
_WINDOWS = (0, np.nextafter(DAY, 0), True), (-_SLACK, _SLACK, False), (0, DAY + _SLACK, True)


class Reconciled(NamedTuple):
    """Known and new events that together hold each event once."""

    known: Events
    new: Events
    matched: int


def reconciled(known: Events, new: Events, aggregate: str, time_unit: int | None) -> Reconciled:
    """Match `new`, which are one export or else posts, with `known`. Of a post and its row, the export's row stays.

    The event that stays records both ways, so a post that has met its row never takes another.
    """
    has_times = known.times is not None and new.times is not None
    if not (len(known) and len(new) and (has_times or (known.event_ids is not None and new.event_ids is not None))):
        return Reconciled(known, new, 0)
    near = np.flatnonzero(pd.Index(_pair_keys(known)).isin(_pair_keys(new)))
    partners = _Matching(known.select(near), new, aggregate, time_unit).partners() if len(near) else near
    if not len(later := np.flatnonzero(partners >= 0)):
        return Reconciled(known, new, 0)
    earlier = near[partners[later]]
    own = new.column("routes")[later]
    their = known.column("routes")[earlier]
    replaces = ((own & NOT_EXPORTED) == 0) & ((their & NOT_EXPORTED) != 0) & (has_times or known.times is None)
    routes = (own | their) & POSTED | own & their & NOT_EXPORTED | np.where(replaces, own, their) & ASSIGNED_TIME
    ids = new.column("event_ids")[later]
    ids = np.where(ids == 0, known.column("event_ids")[earlier], ids)

    def updated(events: Events, rows: Array, are_dropped: Mask) -> Events:
        all_routes = events.column("routes").copy()
        all_ids = events.column("event_ids").copy()
        all_routes[rows] = routes
        all_ids[rows] = ids
        keep = np.ones(len(events), bool)
        keep[rows[are_dropped]] = False
        return replace(events, routes=all_routes, event_ids=all_ids).select(keep).compacted()

    return Reconciled(updated(known, earlier, replaces), updated(new, later, ~replaces), len(later))


def without_overlaps(given: Events, lengths: Sequence[int], aggregate: str, people: Array | None = None) -> Events:
    """Keep each event once, of exports with these `lengths` that lie end to end.

    Within one export, a row repeats another only if it has the same ID and the same content. Users who have the same
    number in `people` are one person: a shop may export a sale under a guest's ID, and again under their account's.
    """
    if given.event_ids is None and (len(lengths) < 2 or given.times is None):
        return given
    events = given if people is None else replace(given, users=people[given.users])
    times = np.zeros(len(events)) if events.times is None else as_numbers(events.times)
    keys = _pair_keys(events) if events.event_ids is not None else _hashed(_pair_keys(events), times)
    rows = np.flatnonzero(pd.Index(keys).duplicated(keep=False))
    keep = np.ones(len(events), bool)
    keep[rows] = False
    if events.event_ids is not None:
        labels = (events.column(name)[rows] for name in ("event_ids", "kinds", "values", "baskets"))
        is_copy = pd.Index(_hashed(keys[rows], times[rows], *labels)).duplicated()
        rows = rows[~is_copy | (events.event_ids[rows] == 0)]

    def united(parts: list[Array]) -> Array:
        if len(parts) == 1:
            return parts[0]
        first = united(parts[: len(parts) // 2])
        second = united(parts[len(parts) // 2 :])
        partners = _Matching(events.select(first), events.select(second), aggregate, None).partners()
        return np.concatenate([first, second[partners < 0]])

    keep[united([part for part in np.split(rows, rows.searchsorted(np.cumsum(lengths))) if len(part)] or [rows])] = True
    return given if keep.all() else given.select(keep)


def report_matched(count: int) -> None:
    if count:
        note(f"Matched {counted(count, 'event')} that had already come, so that each counts once.")


def _pair_keys(events: Events) -> Array:
    return events.users.astype(np.int64) << 32 | events.items


def _hashed(first: Array, *columns: Array) -> Array:
    """Return 64 bits for each row of the columns."""
    keys = first.view(np.uint64)
    for column in columns:
        bits = column.astype(np.float64 if column.dtype.kind == "f" else np.int64).view(np.uint64)
        keys = pd.util.hash_array(keys) ^ bits
    return np.asarray(pd.util.hash_array(keys))


class _Side:
    """One side of a matching."""

    def __init__(self, events: Events, aggregate: str, time_unit: int | None) -> None:
        self.values = events.column("values") + np.float32(0)  # No negative zero.
        # A return is not its sale, nor a changed vote the first one, though they have the same time.
        meaning = self.values if aggregate == "last" else np.sign(self.values)
        self.keys = _hashed(_pair_keys(events), events.column("kinds"), meaning)
        self.ids = events.column("event_ids")
        self.baskets = events.column("baskets")
        routes = events.column("routes")
        self.is_posted = (routes & POSTED) != 0
        self.is_exported = (routes & NOT_EXPORTED) == 0
        self.is_timed = ((routes & ASSIGNED_TIME) == 0) & (events.times is not None)
        self.times = np.where(self.is_timed, 0 if events.times is None else as_numbers(events.times), 0.0)
        self.seconds = in_seconds(events.times, time_unit)
        self.is_free = np.ones(len(events), bool)


class _Matching:
    """Pairs new events with known ones in rounds, from the surest evidence to the weakest."""

    def __init__(self, known: Events, new: Events, aggregate: str, time_unit: int | None) -> None:
        self._known = _Side(known, aggregate, time_unit)
        self._new = _Side(new, aggregate, time_unit)
        self._partners = np.full(len(new), -1)

    def partners(self) -> Array:
        """Return the known event that each new one repeats, or -1."""
        known = self._known
        new = self._new
        are_posts = bool(new.is_posted.any())
        has_id = new.ids != 0
        if has_id.any():
            if are_posts:  # A retry that reached another store.
                self._pair_equal(known.is_posted, has_id, "ids", "times", "values", "baskets")
            for fields in ("times", "values"), ():
                self._pair_equal(~(known.is_posted & are_posts), has_id, "ids", *fields)
        # Two events that each have an ID, and were not matched by it, are two.
        groups = [
            (known.is_timed & (known.ids == 0), new.is_timed & has_id),
            (known.is_timed, new.is_timed & ~has_id),
        ]

        def pair_same_time(candidates: Mask, seekers: Mask | bool = True, *fields: str) -> None:
            for value, (theirs, own) in product([("values",), ()], groups):
                self._pair_equal(theirs & candidates, own & seekers, "times", *fields, *value)

        if not are_posts:  # Exported rows of two baskets are two.
            pair_same_time(known.is_exported, True, "baskets")
            pair_same_time(known.is_exported & (known.baskets == 0))
            pair_same_time(known.is_exported, new.baskets == 0)
        is_open = ~known.is_posted if are_posts else ~known.is_exported  # To one that came the other way.
        if not is_open.any():
            return self._partners

        # An equal time is the best evidence. But where a clock lags by the gap between two sales, it leaves both of
        # the others unmatched. So each pair of a user and an item takes the way that matches more.
        before = self._partners.copy(), known.is_free.copy(), new.is_free.copy()
        outcomes = []
        for prefers_equal in (True, False):
            self._partners, known.is_free, new.is_free = (part.copy() for part in before)
            if prefers_equal:
                pair_same_time(is_open)
            for window, (theirs, own) in product(_WINDOWS, groups):
                self._pair_near(theirs & is_open, own, are_posts, *window)
            outcomes.append(self._partners)
        first, second = outcomes
        pairs = pd.factorize(new.keys)[0]
        return np.where((np.bincount(pairs, second >= 0) > np.bincount(pairs, first >= 0))[pairs], second, first)

    def _free(self, theirs: Mask, own: Mask) -> tuple[Array, Array]:
        """Return the unmatched events, among those marked, that share a user, item and kind with the other side."""
        earlier = np.flatnonzero(theirs & self._known.is_free)
        later = np.flatnonzero(own & self._new.is_free)
        if not (len(earlier) and len(later)):
            return earlier[:0], later[:0]
        earlier = earlier[np.isin(self._known.keys[earlier], self._new.keys[later])]
        return earlier, later[np.isin(self._new.keys[later], self._known.keys[earlier])]

    def _pair(self, earlier: Array, later: Array) -> None:
        self._partners[later] = earlier
        self._known.is_free[earlier] = self._new.is_free[later] = False

    def _pair_equal(self, theirs: Mask, own: Mask, *fields: str) -> None:
        """Pair the k-th known event with the k-th new one that has the same `fields`."""
        earlier, later = self._free(theirs, own)
        if not len(later):
            return

        def numbered(side: _Side, rows: Array) -> Array:
            keys = _hashed(side.keys[rows], *(getattr(side, name)[rows] for name in fields))
            order = np.argsort(keys, kind="stable")
            ranks = np.empty_like(order)
            ranks[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
            return _hashed(keys, ranks)

        _, first, second = np.intersect1d(numbered(self._known, earlier), numbered(self._new, later), False, True)
        self._pair(earlier[first], later[second])

    def _pair_near(self, theirs: Mask, own: Mask, are_posts: bool, low: float, high: float, only_days: bool) -> None:
        """Pair posts with rows that are `low` to `high` seconds earlier. The oldest first makes the most pairs."""
        known = self._known
        new = self._new
        if known.seconds is None or new.seconds is None:
            return
        if only_days:
            theirs = theirs & (known.seconds % DAY == 0) if are_posts else theirs
            own = own if are_posts else own & (new.seconds % DAY == 0)
        low, high = (low, high) if are_posts else (-high, -low)

        def in_order(keys: Array, seconds: Array, rows: Array) -> list[tuple[int, float, int]]:
            return sorted(zip(keys[rows].tolist(), seconds[rows].tolist(), rows.tolist(), strict=True))

        earlier, later = self._free(theirs, own)
        waiting = in_order(known.keys, known.seconds, earlier)[::-1]
        pairs = []
        for key, second, row in in_order(new.keys, new.seconds, later):
            while waiting and (waiting[-1][0] < key or (waiting[-1][0] == key and second - waiting[-1][1] > high)):
                waiting.pop()
            if waiting and waiting[-1][0] == key and second - waiting[-1][1] >= low:
                pairs.append((waiting.pop()[2], row))
        self._pair(*np.array(pairs, np.int64).reshape(-1, 2).T)
