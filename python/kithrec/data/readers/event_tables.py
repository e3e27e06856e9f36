"""Reading the tables of a log: its columns checked, its guests found, and its orders' lines made whole."""

from collections.abc import Iterable
from dataclasses import replace

from kithrec._util.messages import mid_sentence
from kithrec.data.ids import Ids
from kithrec.data.readers.guests import Census, unknown_to
from kithrec.data.readers.orders import Reader, has_orders, with_whole_lines
from kithrec.data.readers.schema import EventSchema, wants_text
from kithrec.data.readers.shape_checks import check_columns
from kithrec.data.readers.table import Table


def read_events(read: Reader, schema: EventSchema, users: Ids | None = None) -> tuple[EventSchema, list[Table]]:
    """Return the schema with the log's placeholders for guests, and its tables. A model's `users` are none of those."""
    wanted = schema.wanted()
    if tables := read(wanted):
        check_guessed(tables[0], schema)
        schema = with_found_guests(schema, (Census.of(table.labels["user"]) for table in tables), tables[0], users)
    return schema, with_whole_lines(tables, schema, wanted, read)


def check_guessed(table: Table, schema: EventSchema) -> None:
    if schema.layout is None:
        check_columns(table, [role for role in ("user", "item") if getattr(schema, role) is None])


def with_found_guests(
    schema: EventSchema, parts: Iterable[Census], first: Table, users: Ids | None = None
) -> EventSchema:
    """Return the schema with the placeholders that the `parts` of a log show, unless it names its own."""
    if schema.guests is not None:
        return schema
    census = Census.total(parts)
    for text in census.counts.keys() - census.others().keys() - set(unknown_to(users, census.counts)):
        del census.counts[text]
    is_filtered = first.layout.positions["user"] in map(first.layout.positions.get, schema.conditions)
    found = census.guests(has_orders(first), is_filtered, mid_sentence(first.source))
    found += [] if wants_text(schema.ids) else census.null_words()
    return replace(schema, guests=sorted(found)) if found else schema
