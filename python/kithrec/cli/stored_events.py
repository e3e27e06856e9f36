"""How fit and update take a server's events."""

from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from kithrec._util.messages import counted, note
from kithrec.data.dataset import Dataset
from kithrec.data.ids import Ids
from kithrec.data.joining import joined
from kithrec.data.readers.schema import EventSchema
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError
from kithrec.storage.events.access import opened
from kithrec.storage.events.decoding import EventDecoder, absorbable, of_known_kinds
from kithrec.storage.events.records import StoredEvent
from kithrec.training.state import FittedState


class Backlog(NamedTuple):
    """The events of a store that a model has not absorbed."""

    events: list[StoredEvent]
    absorbed: dict[str, int]  # What the model records once it has: by a store's identity, the number of the last.

    @classmethod
    def read(cls, address: str, state: FittedState[Any] | None = None) -> "Backlog":
        absorbed = {} if state is None else dict(state.absorbed)
        with opened(address) as store:
            identity, last = store.position()
            start = absorbed.get(identity, 0)
            events = list(chain.from_iterable(store.between(start, last)))
            note(f"{store.name} has {counted(len(events), 'event')} that the model has not.")
        return cls(events, absorbed | {identity: max(start, last)})

    def for_update(self, state: FittedState[Any], places_new_items: bool) -> Dataset | None:
        if state.tokeniser is not None:
            raise InputError("A model of documents takes no events. Leave out --events.")
        events = absorbable(of_known_kinds(self.events, state.reading), state, places_new_items)
        return EventDecoder.for_model(state).dataset(events) if events else None

    def for_fit(self, data: Dataset | None) -> Dataset:
        """Return the events as training data, joined to the `data` of the files if there is any."""
        events = of_known_kinds(self.events, {} if data is None else data.reading)
        if data is not None:
            return joined(data, EventDecoder.for_log(data.reading, data.log()).dataset(events)) if events else data
        if not events:
            raise InputError("The store has no events with values, and there is no file. Give one.")
        are_dates = all(event.time is None for event in events)
        alone = EventDecoder({}, EventSchema(), are_dates).dataset(events)
        nothing = Ids(np.empty(0, np.int64))
        empty = Dataset(SparseRows.empty(0, 0), nothing, nothing, time_reading={"time": "time"})
        assert alone.events is not None
        return joined(replace(empty, events=alone.events.select(np.empty(0, int))), alone)
