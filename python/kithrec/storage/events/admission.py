"""Which posted events the training data would have had: its retired items, placeholders and conditions apply."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from kithrec._util.messages import collected_warnings
from kithrec.data.ids import Ids
from kithrec.data.kinds import CLICK, kind_key
from kithrec.data.readers.columns import Layout
from kithrec.data.readers.conditions import Condition, Spelling, passing
from kithrec.data.readers.guests import unknown_to
from kithrec.data.readers.parsing import DUMPED_NULL, NULL_WORDS
from kithrec.data.readers.schema import EventSchema
from kithrec.data.readers.table import Categorical, Table
from kithrec.errors import InputError
from kithrec.storage.events.records import StoredEvent

Reason = Literal["placeholder", "retired", "condition"]

_FIELDS = "user", "item", "value", "time", "kind", "basket", "event_id"
_MOST_REMEMBERED = 200  # Cells of one test. A user's pending events are tested again for each of their lists.


class Admission(NamedTuple):
    """The parts of a schema that leave out whole events."""

    placeholders: frozenset[tuple[str, str]] = frozenset()  # Each is a role and a text that means no ID.
    retired: frozenset[str] = frozenset()
    conditions: tuple[tuple[str, str, tuple[Any, ...]], ...] = ()  # Each is a field, an operator and its values.

    @classmethod
    def of(cls, schema: EventSchema, reading: Mapping[str, Any], users: Ids, items: Ids) -> "Admission":
        words = [DUMPED_NULL, *NULL_WORDS * (schema.guests != []), *[""] * schema.skip_missing]
        guests = [] if schema.guests == [] else ["anonymous", *(schema.guests or ())]
        sides = ("user", users, words + guests), ("item", items, words)
        places = reading.get("layout", {}).get("positions", {})
        # The cells of a column of kinds come as the kind, even where value_map reads that column too.
        fields = {places[field]: field for field in _FIELDS if field in places}
        return cls(
            frozenset((role, word) for role, ids, texts in sides for word in unknown_to(ids, texts)),
            frozenset(schema.retired),
            tuple(
                ("type" if field == "value" and schema.value_map else field, test.operator, tuple(test.values))
                for role, test in schema.conditions.items()
                if (field := fields.get(places.get(role))) is not None
            ),
        )

    def reasons(self, events: Sequence[StoredEvent]) -> list[Reason | None]:
        """Return why each event is left out, or None. It meets any condition on a field that it does not carry."""
        found: list[Reason | None] = [
            "placeholder"
            if ("user", event.user) in self.placeholders or ("item", event.item) in self.placeholders
            else ("retired" if event.item in self.retired else None)
            for event in events
        ]
        for field, operator, values in self.conditions:
            cells = [_cell(event, field) for event in events]
            distinct = tuple(dict.fromkeys(cell for cell in cells if cell is not None))
            test = _failing if len(distinct) <= _MOST_REMEMBERED else _failing.__wrapped__
            failing = test(distinct, field, operator, values)
            found = [why or ("condition" if cell in failing else None) for why, cell in zip(found, cells, strict=True)]
        return found


def _cell(event: StoredEvent, field: str) -> str | None:
    """Return a field as a file would have it."""
    if field in ("kind", "type"):
        return None if event.kind is None or kind_key(event.kind) == CLICK else event.kind
    if field == "time" and event.date is not None:
        return str(np.datetime64(round(event.date * 1e6), "us"))
    cell = event.key if field == "event_id" else getattr(event, field)
    return None if cell is None else str(cell).removesuffix(".0" if isinstance(cell, float) else "")


@lru_cache(maxsize=1024)
def _failing(cells: tuple[str, ...], field: str, operator: str, values: tuple[Any, ...]) -> frozenset[str]:
    """Return the cells that fail a condition, or that cannot be compared with its values."""
    if not cells:
        return frozenset()
    column = Categorical(np.arange(len(cells)), np.array(cells, object))
    table = Table("The events", Layout({field: field}, {field: 0}, 1, True), {field: column}, {}, [])
    try:
        with collected_warnings():
            holds = passing(table, field, Condition(field, operator, list(values)), Spelling("."))
    except InputError:
        if (half := len(cells) // 2) == 0:
            return frozenset(cells)
        return _failing.__wrapped__(cells[:half], field, operator, values) | _failing.__wrapped__(
            cells[half:], field, operator, values
        )
    return frozenset(column.distinct[~holds])
