"""From the address of a store to an engine whose commits are durable and whose waits end."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from kithrec._util.extras import require_extra
from kithrec._util.paths import PathLike
from kithrec.errors import InputError

_SECONDS = 4  # For a connection, a lock or the pool.
_BAD_ADDRESS = (
    "The address of the events is a path, sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE. "
    "In a password, write @ as %40, & as %26 and % as %25."
)


def parsed(address: PathLike) -> URL:
    """No message repeats the address, which may hold a password."""
    text = os.fspath(address)
    is_absolute = Path(text).is_absolute() and not text.startswith("//")
    if text.startswith("sqlite:///"):
        text = text.removeprefix("sqlite:///")
    elif not is_absolute and re.search(r"^[\w+]{2,}:|://|:.*@|password\s*=", text, re.I | re.S):
        return _of_postgresql(text)
    if text in ("", ":memory:"):
        raise InputError(_BAD_ADDRESS)
    return URL.create("sqlite", database=str(Path(text).absolute()))


def _of_postgresql(text: str) -> URL:
    """After a bare @, the rest of a password would be taken for the host, which messages show."""
    scheme = re.match(r"postgres(ql)?(\+\w+)?://", text)
    if scheme and not re.search("@.*@|password=.*@", text, re.I | re.S):
        require_extra("psycopg", "serve", "PostgreSQL")
        from psycopg import ProgrammingError
        from psycopg.conninfo import make_conninfo

        with suppress(ArgumentError, ProgrammingError, ValueError):
            url = make_url("postgresql+psycopg://" + text[scheme.end() :])
            make_conninfo(**url.get_dialect()().create_connect_args(url)[1])  # It refuses an unknown option.
            if (url.port or 0) in range(65536):
                return url
    raise InputError(_BAD_ADDRESS)


def file_of(url: URL) -> Path | None:
    return Path(str(url.database)) if url.get_backend_name() == "sqlite" else None


def shown_address(url: URL) -> str:
    return str(file_of(url) or URL.create("postgresql", None, None, url.host, url.port, url.database))


def without_secrets(text: str, url: URL) -> str:
    for secret in (
        url.password,
        *url.normalized_query.get("password", ()),
        *url.normalized_query.get("sslpassword", ()),
    ):
        text = text.replace(secret, "***") if secret else text
    return text


def engine_for(url: URL) -> Engine:
    options: dict[str, Any] = {"pool_timeout": _SECONDS, "hide_parameters": True}
    if file_of(url) is not None:
        engine = create_engine(url, connect_args={"timeout": _SECONDS}, **options)
        settings = ["PRAGMA synchronous = FULL", "PRAGMA secure_delete = ON"]
    else:
        waits = {"connect_timeout": _SECONDS, "tcp_user_timeout": 2000 * _SECONDS, "keepalives_idle": 30}
        # Whatever the database's defaults: writers wait their turn at the counter, and text comes back as text.
        options |= {"isolation_level": "READ COMMITTED", "pool_pre_ping": True}
        engine = create_engine(url, connect_args={**waits, "client_encoding": "utf8"}, **options)
        # A writer whose host has gone must not keep the others waiting for its lock.
        settings = [f"SET lock_timeout = '{_SECONDS}s'", f"SET idle_in_transaction_session_timeout = '{4 * _SECONDS}s'"]
        settings.append("SET synchronous_commit = on")

    @event.listens_for(engine, "connect")
    def set_up(connection: Any, _: object) -> None:
        cursor = connection.cursor()
        for setting in settings:
            cursor.execute(setting)
        cursor.close()
        connection.commit()

    return engine
