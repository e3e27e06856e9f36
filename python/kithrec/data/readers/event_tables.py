"""Reading the tables of a log: its columns checked, its guests found, and its orders' lines made whole."""

from dataclasses import replace
from typing import Any

from kithrec.data.ids import Ids
from kithrec.data.readers.columns import likely_columns
from kithrec.data.readers.guests import Census, rows_among, with_found_guests
from kithrec.data.readers.orders import Reader, require_key, with_whole_lines
from kithrec.data.readers.parsing import NO_ID
from kithrec.data.readers.schema import EventSchema
from kithrec.data.readers.shape_checks import check_columns
from kithrec.data.readers.table import Table


def read_events(read: Reader, schema: EventSchema, users: Ids | None = None) -> tuple[EventSchema, list[Table]]:
    """Return the schema with what the log shows of guests and orders, and its tables. A model's `users` are real."""
    tables = read(schema.wanted())
    if tables and (better := better_columns(tables, schema, read)):
        schema = replace(schema, **better)
        tables = read(schema.wanted())
    if not tables:
        return schema, tables
    schema = with_found_guests(schema, (Census.of(table.labels["user"]) for table in tables), tables[0], users)
    first, *_ = tables = with_whole_lines(tables, schema, read)
    for table in tables:
        require_key(table, schema)
    tested = [first.labels[role].distinct for role in schema.conditions if "order" in first.labels]
    if schema.order_fields is None and tested and all(map(len, tested)):  # A day's export has too few orders to tell.
        schema = replace(schema, order_fields=[name for table in tables for name in table.spread])
    return schema, tables


def better_columns(tables: list[Table], schema: EventSchema, read: Reader) -> dict[str, Any]:
    """Check the columns that were guessed. For any that has no ID at all, return the next likeliest, by role."""
    first = tables[0]
    roles = [role for role in ("user", "item") if getattr(schema, role) is None and schema.layout is None]
    better = {
        role: first.unused[likely[0][0]]
        for role in roles
        if (likely := likely_columns(role, first.unused))
        and all(len(one.labels[role].distinct) <= 3 and rows_among(one.labels[role], NO_ID).all() for one in tables)
    }
    if not better:
        check_columns(first, roles, lambda request: read([*schema.wanted(), request])[0].labels[request.role])
    return better
