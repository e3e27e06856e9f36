"""What stored events mean to one model: their kinds, values and times, and the data that they make."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask, Positions
from kithrec._util.messages import counted, listed, note, warn
from kithrec.data.clock import Clock
from kithrec.data.dataset import Dataset
from kithrec.data.event_log import EventLog
from kithrec.data.events import ASSIGNED_TIME, NOT_EXPORTED, POSTED, Events
from kithrec.data.ids import Ids, as_whole_number, merge
from kithrec.data.kinds import CLICK, kind_key
from kithrec.data.readers.schema import EventSchema
from kithrec.data.sparse import SparseRows
from kithrec.data.time_units import DAY, in_unit, latest_credible_second, unix_unit
from kithrec.storage.events.admission import Admission
from kithrec.storage.events.records import StoredEvent
from kithrec.training.state import FittedState


class EventDecoder(NamedTuple):
    """Turns stored events into those of one model, or of one fit's data."""

    reading: Mapping[str, Any]
    schema: EventSchema
    admission: Admission
    are_dates: bool | None = None  # None where the model keeps no times.
    now: float = 0  # The model's latest time.

    @classmethod
    def for_model(cls, state: FittedState[Any]) -> "EventDecoder":
        return cls.for_log(state.reading, state.histories and state.histories.log, state.users, state.items)

    @classmethod
    def for_log(cls, reading: Mapping[str, Any], log: EventLog | None, users: Ids, items: Ids) -> "EventDecoder":
        schema = EventSchema.of_model(reading, log)
        decoder = cls(reading, schema, Admission.of(schema, reading, users, items))
        if log is None or not len(log) or (clock := Clock.if_timed(log)) is None:
            return decoder
        decoder = decoder._replace(are_dates=clock.are_dates, now=clock.now)
        if decoder.per_second is not None and clock.start <= (horizon := latest_credible_second() * decoder.per_second):
            times = log.numeric_times()  # Among a few users, one wrong clock can be the log's.
            return decoder._replace(now=min(clock.now, float(times[times <= horizon].max())))
        return decoder

    @property
    def per_second(self) -> float | None:
        """The model's units of time in a second, or None if its times are neither dates nor Unix times."""
        unit = 0 if self.are_dates else self.schema.time_unit
        return None if unit is None else 1000.0**unit

    def own_time(self, event: StoredEvent) -> float:
        """Return the time that was sent, in the model's unit, or NaN if there is none that can be right."""
        if (per_second := self.per_second) is None:
            return np.nan if event.time is None else event.time
        if event.date is not None:
            time = event.date * per_second
        elif event.time is None or (self.are_dates and unix_unit(event.time) is None):
            return np.nan
        else:
            time = in_unit(np.array([event.time]), self.schema.time_unit or 0).item()
        return time if time <= max(latest_credible_second() * per_second, self.now + DAY * per_second) else np.nan

    def times(self, events: Sequence[StoredEvent], users: Positions) -> tuple[Array | None, Mask]:
        """Return the times, of the model's kind, and which were assigned.

        An event with none happened when it came. On a scale of the log's own, that is now or its user's latest time.
        """
        if self.are_dates is None:
            return None, np.ones(len(events), bool)
        given = np.array([self.own_time(event) for event in events], float)
        if self.per_second is None:
            present = pd.Series(np.fmax(given, self.now)).groupby(users).cummax().to_numpy()
        else:
            present = np.maximum(np.array([event.received for event in events]) * self.per_second, self.now)
        times = np.where(is_assigned := np.isnan(given), present, given)
        return np.round(times * 1e6).astype(np.int64).view("datetime64[us]") if self.are_dates else times, is_assigned

    def takes(self, kind: str | None) -> bool:
        """Return whether events of this kind count. Others are left out, since a zero might cancel a pair."""
        return kind is None or self.own_kind(kind) is not None or kind in (self.schema.value_map or ())

    def own_kind(self, word: object) -> str | None:
        """Return the model's spelling of a kind, or None if it has no such kind."""
        kinds = self.schema.kinds.codes() if self.schema.kinds else {}
        return {kind_key(own): own for own in kinds}.get(kind_key(word))

    def known(self, stored: Sequence[StoredEvent]) -> list[StoredEvent]:
        """Return the events that count."""
        taken = set(filter(self.takes, {event.kind for event in stored}))
        reasons = self.admission.reasons(stored)
        return [event for event, why in zip(stored, reasons, strict=True) if event.kind in taken and why is None]

    def events(self, stored: Sequence[StoredEvent], users: Positions, items: Positions) -> Events:
        """Return `known` events in order."""
        words = {event.kind for event in stored} - {None}
        types = {word: (self.schema.value_map or {})[word] for word in words if self.own_kind(word) is None}
        values = np.array([types.get(event.kind, event.value) for event in stored], float)
        is_typed = np.array([event.kind in types for event in stored], bool)
        kinds = [None if event.kind in types else event.kind for event in stored] if self.schema.kinds else None
        baskets = [event.basket for event in stored] if any(event.basket for event in stored) else None
        ids = [event.key for event in stored] if any(event.key for event in stored) else None
        times, is_assigned = self.times(stored, users)
        routes = POSTED | NOT_EXPORTED | is_assigned * ASSIGNED_TIME
        return self.schema.events(users, items, values, times, (values != 0) | ~is_typed, kinds, baskets, ids, routes)

    def dataset(self, stored: Sequence[StoredEvent]) -> Dataset:
        """Return `known` events as data with text for IDs."""
        (users, user_rows), (items, item_rows) = (
            _numbered([getattr(event, noun) for event in stored], noun) for noun in ("user", "item")
        )
        nothing = Dataset(SparseRows.empty(0, 0), users, items, reading=self.reading)
        events = self.events(stored, user_rows, item_rows)
        return replace(nothing.with_events(events), events=events)


def _numbered(texts: list[str], noun: str) -> tuple[Ids, Positions]:
    codes, distinct = pd.factorize(np.array(texts, object))
    ids, (positions,) = merge([distinct], noun, as_text_always=True)
    return ids, positions[codes]


def absorbable(events: list[StoredEvent], state: FittedState[Any], places_new_items: bool) -> list[StoredEvent]:
    """Return the events that an update of this model can take. The rest wait for a fit, and block nothing."""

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


def of_known_kinds(events: list[StoredEvent], decoder: EventDecoder) -> list[StoredEvent]:
    """Return the events that count, and warn of any others but clicks."""
    counts = Counter(str(event.kind) for event in events if event.kind is not None)
    if unknown := sorted(word for word in counts if not decoder.takes(word) and kind_key(word) != CLICK):
        count = counted(sum(counts[word] for word in unknown), "stored event")
        warn(f"Left out {count} of kinds that the training data lacks: {listed(unknown)}.")
    if reasons := Counter(filter(None, decoder.admission.reasons(events))):
        causes = ", ".join(f"{why}: {count:,}" for why, count in reasons.items())
        note(f"Left out {counted(reasons.total(), 'stored event')}, as the training data would have ({causes}).")
    return decoder.known(events)
