"""How fit and update take a server's events."""

from collections import Counter
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from kithrec._util.messages import counted, note
from kithrec.data.dataset import Dataset
from kithrec.data.ids import Ids, as_whole_number
from kithrec.data.joining import joined
from kithrec.data.kinds import CLICK, kind_key
from kithrec.data.readers.kind_columns import KindRoles, is_plain_target
from kithrec.data.sparse import SparseRows
from kithrec.data.time_units import commonest_unit
from kithrec.errors import InputError
from kithrec.storage.events.access import opened
from kithrec.storage.events.decoding import EventDecoder, absorbable, of_known_kinds
from kithrec.storage.events.records import StoredEvent
from kithrec.training.state import FittedState


class Backlog(NamedTuple):
    """The events of a store that a model has not absorbed."""

    events: list[StoredEvent]
    absorbed: dict[str, int]  # What the model then records: the last number of each store, and of each writer.

    @classmethod
    def read(cls, address: str, state: FittedState[Any] | None = None) -> "Backlog":
        absorbed = {} if state is None else dict(state.absorbed)
        with opened(address) as store:
            identity, last = store.position()
            start = store.absorbed_through(absorbed)
            events = list(chain.from_iterable(store.between(start, last)))
            note(f"{store.name} has {counted(len(events), 'event')} that the model has not.")
        absorbed |= {f"{identity} {event.writer}": event.number for event in events if event.writer}
        return cls(events, absorbed | {identity: max(absorbed.get(identity, 0), last)})

    def for_update(self, state: FittedState[Any], places_new_items: bool) -> Dataset | None:
        if state.tokeniser is not None:
            raise InputError("A model of documents takes no events. Leave out --events.")
        decoder = EventDecoder.for_model(state)
        events = absorbable(of_known_kinds(self.events, decoder), state, places_new_items)
        return decoder.dataset(events) if events else None

    def for_fit(self, data: Dataset | None) -> Dataset:
        """Return the events as training data, joined to the `data` of the files if there is any."""
        if data is not None:
            decoder = EventDecoder.for_log(data.reading, data.log(), data.users, data.items)
            events = of_known_kinds(self.events, decoder)
            if not data.users.are_text:  # A guest's cookie must not turn every ID into text.
                events = [one for one in events if one.user != one.visitor or as_whole_number(one.user) is not None]
            return joined(data, decoder.dataset(events)) if events else data
        reading = self._own_kinds()
        nothing = Ids(np.empty(0, np.int64))
        decoder = EventDecoder.for_log(reading, None, nothing, nothing)
        if not (events := of_known_kinds(self.events, decoder)):
            raise InputError("The store has no events with values, and there is no file. Give one.")
        numbers = np.array([event.time for event in events if event.time is not None])
        schema = replace(decoder.schema, time_unit=commonest_unit(numbers))
        alone = decoder._replace(schema=schema, are_dates=not len(numbers)).dataset(events)
        of_log = {"time": "time"} | ({"basket": "basket"} if any(event.basket for event in events) else {})
        empty = Dataset(SparseRows.empty(0, 0), nothing, nothing, reading=reading, time_reading=of_log)
        assert alone.events is not None
        return joined(replace(empty, events=alone.events.select(np.empty(0, int))), alone)

    def _own_kinds(self) -> dict[str, Any]:
        """Return the `reading` of a fit with no file. It has the events' kinds, if one is plainly a purchase."""
        counts = Counter(event.kind for event in self.events if event.kind and kind_key(event.kind) != CLICK)
        if not any(map(is_plain_target, counts)):
            return {}
        kinds = KindRoles.checked(None, None).kinds(counts, "The store")
        note(f"The kinds of event are {kinds.describe()}.")
        return {"kind": "kind"} | kinds.recorded()
