"""The rows of a query of PostgreSQL or SQLite, streamed to a scratch file that is then read like any other."""

import json
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from kithrec._util.database_addresses import Location, is_database, parsed, shown_address, without_secrets
from kithrec._util.messages import listed, option, printable, quoted
from kithrec._util.paths import is_paths, readable
from kithrec._util.scratch import scratch_folder
from kithrec.data.ids import as_text
from kithrec.data.readers.listing import DataFile
from kithrec.errors import InputError

_BATCH_ROWS = 10_000
_SECRET = re.compile(r"(?i)password\s*=|://[^\s/]*:\S*@")  # As in a query that calls dblink.


@contextmanager
def queried(paths: Any, query: str | None, own: str | None = None, name: str = "query") -> Iterator[list[Any]]:
    """Yield the paths, with a file of the query's rows in place of each database. `own` is a model's query."""
    if query is not None and not (isinstance(query, str) and is_paths(paths) and paths):
        raise InputError(f"{option(name)} takes a SELECT, for a database: a SQLite file or postgresql://...")
    files = list(paths) if isinstance(paths, list | tuple) else [paths]
    places = [j for j, path in enumerate(files) if is_database(path)]
    if query is not None and not places and not any(isinstance(path, DataFile) for path in files):
        places = [0]  # Its error says why it is none.
    text = query or own or ""
    with ExitStack() as held:
        for j in places:
            location = parsed(files[j])
            source = printable(shown_address(location))
            file = held.enter_context(scratch_folder()) / "rows.jsonl"
            if (cause := _export(location, text, file)) is not None:  # Outside `except`, so nothing is chained.
                cause = printable(without_secrets(cause, location).partition("\n")[0][:400]).rstrip(".")
                raise InputError(f"Cannot read {source}: {cause}. {option(name)} takes one SELECT, and only reads.")
            files[j] = DataFile(file, source, {}, query="" if _SECRET.search(text) else text)
        yield files


def saved_query(files: Iterable[Any]) -> dict[str, str]:
    """Return the entry for a model's `reading` that holds the query, if one of the files came from `queried`."""
    return next(({"query": file.query} for file in files if isinstance(file, DataFile) and file.query is not None), {})


def _export(location: Location, query: str, file: Path) -> str | None:
    """Write the query's rows as JSON Lines, which keeps texts, NULLs, arrays and records apart; or return why not."""
    encode = json.JSONEncoder(default=as_text, ensure_ascii=False, separators=(",", ":")).encode
    try:
        with _sqlite(location) if isinstance(location, Path) else _postgresql(location) as (cursor, list_tables):
            if not query:
                tables = [table for (table,) in cursor.execute(list_tables).fetchall()]
                return f"a database needs a query. Its tables are {listed(tables, 20) or 'none'}"
            if not (names := [column[0] for column in cursor.execute(query).description or ()]):
                return "the query gives no columns"
            for twice in (name for j, name in enumerate(names) if name in names[:j]):
                return f"the query gives two columns named {quoted(twice)}. Rename one with AS"
            with file.open("w", encoding="utf-8") as stream:
                while rows := cursor.fetchmany(_BATCH_ROWS):
                    stream.writelines(encode(dict(zip(names, row, strict=True))) + "\n" for row in rows)
    except (ConnectionError, sqlite3.Error, UnicodeError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
            raise KeyboardInterrupt from None
        return str(error)
    return None


@contextmanager
def _sqlite(file: Path) -> Iterator[tuple[Any, str]]:
    with closing(sqlite3.connect(f"{readable(file).as_uri()}?mode=ro", uri=True)) as connection:
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # ATTACH and VACUUM INTO would make other files.
        connection.set_progress_handler(lambda: None, 100_000)  # Python sees Ctrl-C only while its own code runs.
        tables = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        yield connection.cursor(), tables


@contextmanager
def _postgresql(parameters: dict[str, str]) -> Iterator[tuple[Any, str]]:
    import psycopg
    from psycopg.types.string import TextLoader

    settings: dict[str, Any] = {"connect_timeout": 10} | parameters | {"client_encoding": "utf8"}
    try:
        with closing(psycopg.connect(**settings, prepare_threshold=None)) as connection:  # Nothing is committed.
            connection.read_only = True
            connection.execute("SET LOCAL DateStyle = ISO; SET LOCAL cursor_tuple_fraction = 1")
            for kind in "date", "timestamp", "timestamptz", "uuid":
                connection.adapters.register_loader(kind, TextLoader)
            # A named cursor streams, and is declared for just one statement, which must be a SELECT.
            with connection.cursor("kithrec_rows") as cursor:
                yield (
                    cursor,
                    "SELECT table_name FROM information_schema.tables WHERE table_schema !~ '^(pg_|information_)'",
                )
    except psycopg.Error as error:
        raise ConnectionError(str(error)) from None
