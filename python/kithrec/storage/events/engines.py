"""From the address of a store to an engine whose commits are durable and whose waits end."""

import os
import re
import sqlite3
import time
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import quote, urlencode

from sqlalchemy import URL, Connection, Engine, create_engine, event

from kithrec._util.extras import require_extra
from kithrec._util.paths import PathLike
from kithrec.errors import InputError

Location: TypeAlias = Path | dict[str, str]  # A SQLite file, or libpq's parameters.

_SECONDS = 4  # For a connection, a lock or the pool.
_SECRETS = "password", "sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key"
_NO_FILE_NAME = re.compile(
    r"^[\w+]{2,}:|://|:.*@|password\s*=|(^|[\s;'\"])(host|hostaddr|port|dbname|database|user|service)\s*=", re.I | re.S
)
_BAD_ADDRESS = (
    "The address of the events is a path, sqlite:///PATH, postgresql://USER:PASSWORD@HOST/DATABASE or "
    "'host=HOST dbname=DATABASE'. In a URL's password, write @ as %40, & as %26 and % as %25."
)


def parsed(address: PathLike) -> Location:
    """Parse an event store's address: a SQLite file or PostgreSQL. No error repeats it, as it may hold a password."""
    text = os.fspath(address)
    is_absolute = Path(text).is_absolute() and not text.startswith("//")
    if text.startswith("sqlite:///"):
        text = text.removeprefix("sqlite:///")
    elif not is_absolute and _NO_FILE_NAME.search(text):
        return _libpq_parameters(text)
    if text in ("", ":memory:"):
        raise InputError(_BAD_ADDRESS)
    return Path(text).absolute()


def _libpq_parameters(text: str) -> dict[str, str]:
    require_extra("psycopg", "serve", "PostgreSQL")
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    # After a bare / or @, libpq would take the rest of a password for the database or the host, which messages show.
    if url := re.fullmatch(r"postgres(?:ql)?(?:\+\w+)?://([^:/@]*:[^@]*@)?(.*)", text, re.S):
        if re.search("@.*@|password=.*@", text, re.I | re.S):
            raise InputError(_BAD_ADDRESS)
        text = f"postgresql://{quote(url[1] or '', safe=':@%')}{url[2]}"
    with suppress(ProgrammingError, UnicodeError):
        parameters = {name: str(value) for name, value in conninfo_to_dict(text).items()}
        ports = filter(None, parameters.get("port", "").split(","))
        if all(port.isdecimal() and int(port) < 65536 for port in ports) and "=" not in parameters.get("host", ""):
            return parameters
    raise InputError(_BAD_ADDRESS)


def shown_address(location: Location) -> str:
    """The file's path, or a URL with no user and no password."""
    if isinstance(location, Path):
        return str(location)
    servers = zip_longest(*(location.get(name, "").split(",") for name in ("host", "port")), fillvalue="")
    hosts = ",".join(f"{host}:{port}" if port else host for host, port in servers)
    return f"postgresql://{hosts}/{location.get('dbname', '')}"


def address_without_secrets(parameters: dict[str, str]) -> str:
    """Return a URL that is safe to write down. libpq then takes a password from PGPASSWORD or ~/.pgpass."""
    public = {name: value for name, value in parameters.items() if name not in _SECRETS}
    return f"postgresql://?{urlencode(public, quote_via=quote)}"


def without_secrets(text: str, location: Location) -> str:
    for name in _SECRETS:
        if isinstance(location, dict) and (secret := location.get(name)):
            text = text.replace(secret, "***")
    return text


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
