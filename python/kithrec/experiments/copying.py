"""Copying what the report needs from a store into DuckDB, which spills to disk where it must.

SQLite's readers hold up its writers, so each part is read in a short transaction of its own. The database packs each
column of a part into one JSON array, so that Python never touches a row. IDs become 64-bit digests.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import pandas as pd
import sqlalchemy as sql

from kithrec.data.kinds import CLICK, kind_key
from kithrec.data.readers.kind_columns import is_plain_target
from kithrec.data.time_units import UNIX_SECONDS
from kithrec.storage.events.decoding import EventDecoder
from kithrec.storage.events.store import EventStore
from kithrec.storage.events.tables import EVENTS, LISTS, USER_CHANGES

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_ROWS_AT_ONCE = 50_000
_LONGEST_CHAIN = 64  # Each round halves every chain of merges.

# DuckDB's own hash() collides on IDs that count up, and its md5_number_lower() is five times slower.
_TABLES = """
CREATE MACRO digest(id) AS (md5_number(id) & 18446744073709551615)::UBIGINT;
CREATE MACRO end_of(time) AS time + CASE WHEN time % 86400 = 0 THEN 86399.999 WHEN time % 1 = 0 THEN 0.999 ELSE 0 END;
CREATE SEQUENCE source_numbers MINVALUE 0;
CREATE TABLE sources (slot TEXT, experiment TEXT, variant TEXT, has_sender BOOLEAN, source INTEGER);
CREATE TABLE sent_lists (source INTEGER, list UBIGINT, served DOUBLE, sender UBIGINT);
CREATE TABLE sent_events (
    number BIGINT, sender UBIGINT, item UBIGINT, list UBIGINT, moment DOUBLE, step TINYINT, revenue DOUBLE,
    visitor UBIGINT
);
CREATE TABLE merges (guest UBIGINT, account UBIGINT);
CREATE VIEW lists AS SELECT *, coalesce(account, sender) AS person FROM sent_lists LEFT JOIN merges ON sender = guest;
CREATE VIEW events AS SELECT *, coalesce(account, sender) AS person FROM sent_events LEFT JOIN merges ON sender = guest;
"""
_ADD_LISTS = """
INSERT INTO sources SELECT *, nextval('source_numbers')
FROM (SELECT slot, experiment, variant, sender IS NOT NULL FROM part EXCEPT SELECT * EXCLUDE (source) FROM sources);
INSERT INTO sent_lists SELECT source, digest(list_id), served, digest(sender)
FROM part JOIN sources ON part.slot IS NOT DISTINCT FROM sources.slot
    AND part.experiment IS NOT DISTINCT FROM sources.experiment AND part.variant IS NOT DISTINCT FROM sources.variant
    AND has_sender = (sender IS NOT NULL)
"""
# An event happened at its own time, if that is a date or a Unix time in any unit, and never after it was received.
# A bare date or a whole second stands for its end, or an order would seem to come before the list that led to it.
# Its step is 1 for a purchase, -1 for an undo, 2 for a refund or a discount, which is only revenue, and else 0.
_ADD_EVENTS = """
INSERT INTO sent_events
SELECT number, digest(user_id), digest(item_id), digest(list_id),
    least(received, end_of(coalesce(date, CASE WHEN $has_unix_times THEN CASE
        WHEN time BETWEEN $first AND $last THEN time
        WHEN time / 1e3 BETWEEN $first AND $last THEN time / 1e3
        WHEN time / 1e6 BETWEEN $first AND $last THEN time / 1e6
        WHEN time / 1e9 BETWEEN $first AND $last THEN time / 1e9 END END))),
    CASE WHEN list_contains($undos::TEXT[], kind) THEN -1
        WHEN kind IS NOT NULL AND NOT list_contains($targets::TEXT[], kind) THEN 0
        WHEN revenue < 0 THEN 2
        WHEN value <= 0 OR value < $least_value THEN 0 ELSE 1 END,
    revenue, CASE WHEN visitor <> user_id THEN digest(visitor) END
FROM part
"""
_FOLLOW_MERGES = "UPDATE merges SET account = later.account FROM merges AS later WHERE merges.account = later.guest"


def copy_store(store: EventStore, decoder: EventDecoder, duck: "DuckDBPyConnection") -> None:
    """Make the views `lists` and `events`, which give each row's person, and the lists' `sources`."""
    duck.execute(_TABLES)
    sender = sql.func.coalesce(LISTS.c.user_id, LISTS.c.visitor).label("sender")
    source = list(LISTS.c["slot", "experiment", "variant"])
    for _ in _parts(store, duck, [*LISTS.c["list_id", "served"], sender], repeated=source):
        duck.execute(_ADD_LISTS)
    _copy_events(store, decoder, duck)
    changes = USER_CHANGES.c
    for _ in _parts(store, duck, list(changes["number", "guest", "account"]), changes.guest.is_not(None)):
        duck.execute("INSERT INTO merges SELECT digest(guest), digest(account) FROM part")
    for _ in range(_LONGEST_CHAIN):
        if duck.execute(_FOLLOW_MERGES).fetchone() == (0,):
            break


def _copy_events(store: EventStore, decoder: EventDecoder, duck: "DuckDBPyConnection") -> None:
    schema = decoder.schema
    steps = _steps(decoder)
    browsing = [*([] if CLICK in steps else [CLICK]), *(schema.kinds.others if schema.kinds else ())]
    matters = sql.or_(EVENTS.c.list_id.is_not(None), EVENTS.c.kind.is_(None), EVENTS.c.kind.not_in(browsing))
    names = "number", "user_id", "item_id", "kind", "list_id", "value", "time", "date", "received", "revenue", "visitor"
    settings = {
        "has_unix_times": decoder.are_dates is None or decoder.per_second is not None,
        "first": UNIX_SECONDS[0],
        "last": UNIX_SECONDS[1],
        "least_value": max(schema.min_value or 0, schema.dislike_below or 0),
    }
    for _ in _parts(store, duck, list(EVENTS.c[names]), matters):
        kinds = [kind for (kind,) in duck.execute("SELECT DISTINCT kind FROM part").fetchall()]
        targets, undos = ([kind for kind in kinds if steps.get(kind_key(kind)) == step] for step in (1, -1))
        duck.execute(_ADD_EVENTS, settings | {"targets": targets, "undos": undos})


def _steps(decoder: EventDecoder) -> dict[str, int]:
    """Return 1 for the key of each kind that is a purchase, and -1 for each that takes one back.

    A click is one only where lists are to lead to nothing else.
    """
    if (kinds := decoder.schema.kinds) is not None:
        steps = dict.fromkeys(kinds.targets, 1) | dict.fromkeys(kinds.undos, -1)
        if list(map(kind_key, kinds.targets)) == [CLICK]:
            return {kind_key(word): step for word, step in steps.items()}
    else:  # A value_map names no target.
        values = decoder.schema.value_map or {}
        highest = [word for word in values if values[word] == max(values.values())]
        steps = dict.fromkeys(list(filter(is_plain_target, values)) or highest, 1)
    return {kind_key(word): step for word, step in steps.items() if kind_key(word) != CLICK}


def _parts(
    store: EventStore,
    duck: "DuckDBPyConnection",
    columns: Sequence[sql.ColumnElement[Any]],
    *conditions: sql.ColumnElement[bool],
    repeated: Sequence[sql.ColumnElement[str]] = (),
) -> Iterator[None]:
    """Put each part of a table in turn into DuckDB's table `part`. The first of the columns is the table's key.

    The `repeated` columns have few values, which PostgreSQL sends once for all the rows that share them.
    """
    if store.file is not None:  # SQLite would sort to group them, which costs more than it saves.
        columns = [*columns, *repeated]
        repeated = ()
    pack = sql.func.json_agg if store.file is None else sql.func.json_group_array
    packed = (sql.cast(pack(column), sql.Text) for column in columns)
    query = sql.select(*packed, *repeated).where(*conditions).group_by(*repeated)
    names = [one.name for one in (*columns, *repeated)]
    unpacked = [f"""unnest(from_json({one.name}::TEXT, '["{one.type}"]')) AS {one.name}""" for one in columns]
    unpacked += [f"{one.name}::TEXT AS {one.name}" for one in repeated]

    def fetch(within: sql.ColumnElement[bool]) -> pd.DataFrame:
        with store.transaction() as connection:
            return pd.DataFrame(list(map(tuple, connection.execute(query.where(within)))), columns=names, dtype=object)

    parts = map(fetch, store.ranges(columns[0], _ROWS_AT_ONCE))
    with ThreadPoolExecutor(1) as reader:  # It reads one part ahead.
        following = reader.submit(lambda: next(parts, None))
        while (arrays := following.result()) is not None:
            following = reader.submit(lambda: next(parts, None))
            duck.register("packed", arrays)
            duck.execute(f"CREATE OR REPLACE TABLE part AS SELECT {', '.join(unpacked)} FROM packed")
            yield
