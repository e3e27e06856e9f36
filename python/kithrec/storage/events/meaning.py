"""What stored events mean to one model: their values, their times, and the data that they make."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Floats, Mask, Positions
from kithrec._util.messages import counted, listed, note, warn
from kithrec.data.clock import Clock
from kithrec.data.dataset import Dataset
from kithrec.data.events import Events
from kithrec.data.ids import Ids, as_whole_number, merge
from kithrec.data.readers.row_filter import with_thresholds
from kithrec.data.sparse import as_values
from kithrec.data.time_units import in_unit, unix_unit
from kithrec.data.timeline import as_numbers
from kithrec.storage.events.records import StoredEvent
from kithrec.training.state import FittedState


class Meaning(NamedTuple):
    reading: Mapping[str, Any]  # The model's.
    are_dates: bool | None  # None where the model keeps no times.
    now: float = 0  # The model's latest time.

    @classmethod
    def to_model(cls, state: FittedState[Any]) -> "Meaning":
        histories = state.histories
        if histories is not None and histories.timeline is not None:
            return cls(state.reading, bool(histories.timeline.are_dates), Clock.of(histories.timeline).now)
        return cls.to_times(state.reading, histories.latest.times if histories and histories.latest else None)

    @classmethod
    def to_times(cls, reading: Mapping[str, Any], times: Array | None) -> "Meaning":
        if times is None or not len(times):
            return cls(reading, None)
        return cls(reading, times.dtype.kind == "M", float(as_numbers(times).max()))

    @property
    def aggregate(self) -> str:
        return str(self.reading.get("aggregate", "sum"))

    def values(self, events: Sequence[StoredEvent]) -> tuple[Floats, Mask | None]:
        """And which are below `min_value`. One with no value is a like."""
        least = self.reading.get("min_value"), self.reading.get("dislike_below")
        usual = max([1.0, *(bound for bound in least if bound is not None)])
        kinds = self.reading.get("value_map") or {}
        values = [
            kinds.get(event.kind, 0.0) if event.kind is not None else usual if event.value is None else event.value
            for event in events
        ]
        is_event = np.array(
            [event.kind is None or value != 0 for event, value in zip(events, values, strict=True)], bool
        )
        return with_thresholds(as_values(np.array(values, np.float64)), is_event, *least)

    def seconds(self, events: Sequence[StoredEvent]) -> Array | None:
        """As a timeline has them. An event with no time of the model's kind happened when it came, or else now."""
        if self.are_dates is None:
            return None
        if self.are_dates:
            return np.array([max(one.received, self.now) if one.date is None else one.date for one in events], float)
        given = np.array([-np.inf if one.time is None else one.time for one in events], float)
        given = in_unit(given, unix_unit(self.now))
        return np.where(np.isfinite(given), given, np.maximum.accumulate(given.clip(min=self.now)))

    def events(self, stored: Sequence[StoredEvent], users: Positions, items: Positions) -> tuple[Events, Events | None]:
        """In order; and those below `min_value`."""
        values, is_low = self.values(stored)
        times = self.seconds(stored)
        if times is not None and self.are_dates:
            times = np.round(times * 1e6).astype(np.int64).view("datetime64[us]")
        events = Events(users, items, values, times, self.aggregate)
        is_known = np.array([_has_value(event, self.reading) for event in stored], bool)  # A zero might cancel a pair.
        return events.select(is_known).in_order(), None if is_low is None else events.select(is_low)

    def dataset(self, stored: Sequence[StoredEvent]) -> Dataset:
        """With text for IDs."""
        (users, user_rows), (items, item_rows) = (
            _numbered([getattr(event, noun) for event in stored], noun) for noun in ("user", "item")
        )
        events, low = self.events(stored, user_rows, item_rows)
        return Dataset(events.merged((len(users), len(items))), users, items, None, events, self.reading, low)


def _numbered(texts: list[str], noun: str) -> tuple[Ids, Positions]:
    codes, distinct = pd.factorize(np.array(texts, object))
    ids, (positions,) = merge([distinct], noun, as_text_always=True)
    return ids, positions[codes]


def absorbable(events: list[StoredEvent], state: FittedState[Any], places_new_items: bool) -> list[StoredEvent]:
    """No stored event may block an update, so those that this model cannot take are left for the next fit."""

    def fits(ids: Ids, text: str) -> bool:
        return ids.are_text or as_whole_number(text) is not None

    items = {event.item for event in events}
    waiting = {
        item for item in items if state.items.find_one(item) < 0 and not (places_new_items and fits(state.items, item))
    }
    kept = [event for event in events if event.item not in waiting and fits(state.users, event.user)]
    if len(kept) < len(events):
        whose = f" (such as {listed(sorted(waiting), 3)})" if waiting else ""
        note(
            f"Left {counted(len(events) - len(kept), 'stored event')} for the next fit, "
            f"with IDs that this model cannot add{whose}."
        )
    return kept


def _has_value(event: StoredEvent, reading: Mapping[str, Any]) -> bool:
    return event.kind is None or event.kind in (reading.get("value_map") or {})


def of_known_kinds(events: list[StoredEvent], reading: Mapping[str, Any]) -> list[StoredEvent]:
    if unknown := [str(event.kind) for event in events if not _has_value(event, reading)]:
        warn(
            f"Left out {counted(len(unknown), 'stored event')} of types with no value: {listed(sorted(set(unknown)))}."
        )
    return [event for event in events if _has_value(event, reading)]
