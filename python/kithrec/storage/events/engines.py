"""From the address of a store to an engine whose commits are durable and whose waits end."""

import sqlite3
import time
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event

from kithrec._util.database_addresses import Location

_SECONDS = 4  # For a connection, a lock or the pool.


def engine_for(location: Location) -> Engine:
    options = {"pool_timeout": _SECONDS, "hide_parameters": True}
    return _sqlite_engine(location, options) if isinstance(location, Path) else _postgresql_engine(location, options)


def _sqlite_engine(file: Path, options: dict[str, Any]) -> Engine:
    engine = create_engine(URL.create("sqlite", database=str(file)), connect_args={"timeout": _SECONDS}, **options)

    @event.listens_for(engine, "connect")
    def set_up(connection: Any, _: object) -> None:
        # A commit is the removal of the journal, which only EXTRA makes durable.
        connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON")

    @event.listens_for(engine, "do_execute")
    def execute_when_unlocked(cursor: sqlite3.Cursor, statement: str, parameters: Any, _: object) -> bool:
        """Tries each millisecond. SQLite itself backs off to 100, and a reader then misses the gaps between commits."""
        deadline = time.monotonic() + _SECONDS
        cursor.connection.execute("PRAGMA busy_timeout = 0")
        try:
            while True:
                try:
                    cursor.execute(statement, parameters)
                    return True
                except sqlite3.OperationalError as error:
                    if str(error) != "database is locked" or time.monotonic() > deadline:
                        raise
                time.sleep(0.001)
        finally:
            cursor.connection.execute(f"PRAGMA busy_timeout = {1000 * _SECONDS:.0f}")  # For the commit.

    return engine


def _postgresql_engine(parameters: dict[str, str], options: dict[str, Any]) -> Engine:
    """An engine that leaves nothing in a session, since a pooler may give each transaction another."""
    defaults: dict[str, Any] = {"connect_timeout": _SECONDS, "tcp_user_timeout": 2000 * _SECONDS, "keepalives_idle": 30}
    if "," in parameters.get("host", "") + parameters.get("hostaddr", ""):
        defaults["target_session_attrs"] = "read-write"  # Otherwise libpq stops at a standby that is listed first.
    # Whatever the database's defaults: writers wait their turn at the counter, and text comes back as text.
    engine = create_engine(
        "postgresql+psycopg://",
        connect_args=defaults | parameters | {"client_encoding": "utf8", "prepare_threshold": None},
        isolation_level="READ COMMITTED",
        pool_pre_ping=True,
        **options,
    )

    @event.listens_for(engine, "begin")
    def set_up(connection: Connection) -> None:
        # A writer whose host has gone must not keep the others waiting for its lock.
        connection.exec_driver_sql(
            f"SET LOCAL lock_timeout = '{_SECONDS}s'; SET LOCAL synchronous_commit = on; "
            f"SET LOCAL idle_in_transaction_session_timeout = '{4 * _SECONDS}s'"
        )

    return engine
