"""Reading the tables of a log: its columns checked, its guests found, and its orders' lines made whole."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from kithrec._util.messages import mid_sentence
from kithrec.data.ids import Ids
from kithrec.data.readers.columns import likely_columns
from kithrec.data.readers.guests import NO_ID_WORDS, Census, rows_among, unknown_to
from kithrec.data.readers.orders import Reader, has_orders, with_whole_lines
from kithrec.data.readers.parsing import DUMPED_NULL
from kithrec.data.readers.schema import EventSchema, wants_text
from kithrec.data.readers.shape_checks import check_columns
from kithrec.data.readers.table import Categorical, Table


def read_events(read: Reader, schema: EventSchema, users: Ids | None = None) -> tuple[EventSchema, list[Table]]:
    """Return the schema with the log's placeholders for guests, and its tables. A model's `users` are none of those."""
    tables = read(schema.wanted())
    if tables and (better := better_columns(tables, schema)):
        schema = replace(schema, **better)
        tables = read(schema.wanted())
    if tables:
        schema = with_found_guests(schema, (Census.of(table.labels["user"]) for table in tables), tables[0], users)
    return schema, with_whole_lines(tables, schema, schema.wanted(), read)


def better_columns(tables: list[Table], schema: EventSchema) -> dict[str, Any]:
    """Check the columns that were guessed. For any that has no ID at all, return the next likeliest, by role."""
    first = tables[0]
    roles = [role for role in ("user", "item") if getattr(schema, role) is None and schema.layout is None]
    better = {
        role: first.unused[likely[0][0]]
        for role in roles
        if all(_has_no_id(table.labels[role]) for table in tables) and (likely := likely_columns(role, first.unused))
    }
    if not better:
        check_columns(first, roles)
    return better


def _has_no_id(column: Categorical) -> bool:
    return len(column.distinct) <= 3 and bool(rows_among(column, ["", DUMPED_NULL, *NO_ID_WORDS]).all())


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
