"""The event store's tables, and the steps that bring an older store's up to date."""

import uuid
from typing import Any

import sqlalchemy as sql
from sqlalchemy.schema import CreateColumn

_SCHEMA_LOCK = 0x6B697468  # PostgreSQL's advisory lock, under which the tables are made and changed.

_TABLES = sql.MetaData()
STORE = sql.Table(
    "kithrec_store",
    _TABLES,
    sql.Column("only_row", sql.Integer, primary_key=True, autoincrement=False),
    sql.Column("schema_version", sql.Integer, nullable=False),
    sql.Column("identity", sql.Text, nullable=False),
    sql.Column("last_number", sql.BigInteger, nullable=False),
)
EVENTS = sql.Table(  # In the order of StoredEvent's fields.
    "kithrec_events",
    _TABLES,
    sql.Column("number", sql.BigInteger().with_variant(sql.Integer, "sqlite"), primary_key=True, autoincrement=False),
    sql.Column("event_id", sql.Text, unique=True),
    sql.Column("user_id", sql.Text, nullable=False),
    sql.Column("item_id", sql.Text, nullable=False),
    sql.Column("value", sql.Double),
    sql.Column("kind", sql.Text),
    sql.Column("time", sql.Double),
    sql.Column("date", sql.Double),
    sql.Column("received", sql.Double, nullable=False),
    sql.Column("basket", sql.Text),
    sql.Column("writer", sql.Text),
    sql.Column("list_id", sql.Text),  # The list that led to it. No row of LISTS need have it.
    sql.Column("visitor", sql.Text),  # The sender's ID of the browser. A guest's event has it as user_id too.
    sql.Column("revenue", sql.Double),  # Finite. It counts in the report, and in no model.
    sql.Index("kithrec_events_by_user", "user_id", "number"),
)
_BY_VISITOR = sql.Index("kithrec_events_by_visitor", EVENTS.c.visitor, postgresql_where=EVENTS.c.visitor.is_not(None))
_BY_VISITOR.ddl_if(dialect="postgresql")  # As those of the lists are.
# An erasure has a digest. A merge has a guest and an account.
USER_CHANGES = sql.Table(
    "kithrec_user_changes",
    _TABLES,
    sql.Column("number", sql.BigInteger().with_variant(sql.Integer, "sqlite"), primary_key=True, autoincrement=False),
    sql.Column("digest", sql.Text, unique=True),
    sql.Column("moment", sql.Double, nullable=False),
    sql.Column("guest", sql.Text, unique=True),
    sql.Column("account", sql.Text),
)
# A digest of the ID, user and item of each erased event that had an ID. A retry with no time would seem to be new.
ERASED_EVENTS = sql.Table("kithrec_erased_events", _TABLES, sql.Column("digest", sql.Text, primary_key=True))
ITEMS = sql.Table(  # In the order of ItemChange's fields.
    "kithrec_items",
    _TABLES,
    sql.Column("item_id", sql.Text, primary_key=True),
    sql.Column("field", sql.Text, primary_key=True),
    sql.Column("value", sql.Text, nullable=False),
    sql.Column("number", sql.BigInteger, nullable=False, index=True),
    sql.Column("received", sql.Double, nullable=False),
)
LISTS = sql.Table(  # In the order of ServedList's fields.
    "kithrec_lists",
    _TABLES,
    sql.Column("list_id", sql.Text, primary_key=True),  # It begins with the time, so IDs sort as `served` does.
    sql.Column("served", sql.Double, nullable=False),  # Seconds from 1970, as an event's `received` is.
    sql.Column("slot", sql.Text),  # NULL for a list that was asked for without one.
    sql.Column("variant", sql.Text),  # NULL where the slot has none.
    sql.Column("experiment", sql.Text),  # NULL also where nobody was named to split by: that is in no comparison.
    sql.Column("model", sql.Text),  # Its version. NULL for the site's own list.
    # The person is user_id, or else visitor, or else unknown. Both are spelled as an event's user_id is, and are
    # as they were sent: a reader follows the merges of USER_CHANGES.
    sql.Column("user_id", sql.Text),
    sql.Column("visitor", sql.Text),
    sql.Column("items", sql.Text, nullable=False),  # A JSON array of IDs as text, in order. Empty for the site's own.
    # For erasures. In SQLite an index would slow every insert, so there an erasure reads the table in parts.
    sql.Index("kithrec_lists_by_user", "user_id").ddl_if(dialect="postgresql"),
    sql.Index("kithrec_lists_by_visitor", "visitor").ddl_if(dialect="postgresql"),
    sqlite_with_rowid=False,
)
# A row for each variant of each split that has served a list.
EXPERIMENTS = sql.Table(
    "kithrec_experiments",
    _TABLES,
    sql.Column("experiment", sql.Text, primary_key=True),  # A digest of the slot, and of the names and shares in order.
    sql.Column("place", sql.Integer, primary_key=True, autoincrement=False),  # From 0, which is the control.
    sql.Column("slot", sql.Text, nullable=False),
    sql.Column("variant", sql.Text, nullable=False),
    sql.Column("share", sql.Double, nullable=False),  # As it was asked for. An experiment's add up to 1.
    sql.Column("started", sql.Double, nullable=False),  # When its first list was served, which may since be pruned.
)

# What each version added. A column goes at the end of its table and may be NULL, so that a reader needs no migration,
# and a server of the older version that is still running can go on writing.
ADDITIONS: dict[int, list[sql.Column[Any] | sql.Table | sql.Index]] = {
    2: [
        *(USER_CHANGES, ERASED_EVENTS, ITEMS, LISTS, EXPERIMENTS),
        *EVENTS.c["basket", "writer", "list_id", "visitor", "revenue"],
        _BY_VISITOR,
    ],
}
SCHEMA_VERSION = max(ADDITIONS)

# Writers take turns by this row's lock, which they keep until they commit.
TAKE_LOCK = sql.update(STORE).values(last_number=STORE.c.last_number)


def stored_version(connection: sql.Connection) -> int | None:
    return connection.execute(sql.select(STORE.c.schema_version)).scalar()


def has_lists(connection: sql.Connection) -> bool:
    """Return whether the store has a table of served lists, which version 1 lacks."""
    return sql.inspect(connection).has_table(LISTS.name)


def create(connection: sql.Connection) -> None:
    """Make the tables, whole or not at all, and once, though several servers may start together."""
    _lock(connection)
    if not sql.inspect(connection).has_table(STORE.name):
        _TABLES.create_all(connection)
        row = {"only_row": 1, "schema_version": SCHEMA_VERSION, "identity": uuid.uuid4().hex, "last_number": 0}
        connection.execute(sql.insert(STORE), row)


def migrate(connection: sql.Connection) -> None:
    """Add what the store's version lacks, in the same way."""
    _lock(connection)
    # Writers lock this row before they touch the events. The same order here rules out a deadlock with them.
    found = connection.execute(sql.select(STORE.c.schema_version).with_for_update()).scalar_one()
    for version in range(found + 1, SCHEMA_VERSION + 1):
        for added in ADDITIONS[version]:
            if isinstance(added, sql.Column):
                column = CreateColumn(added).compile(connection)
                connection.exec_driver_sql(f"ALTER TABLE {added.table.name} ADD COLUMN {column}")
            else:
                added.create(connection)
        connection.execute(sql.update(STORE).values(schema_version=version))


def _lock(connection: sql.Connection) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
