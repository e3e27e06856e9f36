"""From the address of a store to an engine whose commits are durable and whose waits end."""

import os
import re
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from kithrec._util.extras import require_extra
from kithrec._util.paths import PathLike
from kithrec.errors import InputError

_SECONDS = 4  # For a connection, a lock or the pool.


def parsed(address: PathLike) -> URL:
    """No message repeats the address, which may hold a password."""
    text = os.fspath(address)
    if not re.match(r"[\w+]{2,}:", text) and "password=" not in text.lower():
        return URL.create("sqlite", database=str(Path(text).absolute()))
    try:
        url = make_url(re.sub("^postgres(ql)?:", "postgresql+psycopg:", text))
    except (ArgumentError, ValueError):
        url = URL.create("unknown")
    is_file = url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:")
    if not is_file and (url.get_backend_name() != "postgresql" or "@" in (url.host or "")):
        raise InputError(
            "The address of the events is a path, sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE. "
            "In a password, write @ as %40."
        )
    return url.set(database=str(Path(str(url.database)).absolute())) if is_file else url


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
        settings = ["PRAGMA journal_mode = WAL", "PRAGMA synchronous = FULL", "PRAGMA secure_delete = ON"]
    else:
        require_extra(url.get_driver_name(), "serve", "PostgreSQL")
        waits = {"connect_timeout": _SECONDS, "tcp_user_timeout": 2000 * _SECONDS, "keepalives_idle": 30}
        engine = create_engine(url, connect_args=waits, pool_pre_ping=True, **options)
        # A writer whose host has gone must not keep the others waiting for its lock.
        settings = [f"SET lock_timeout = '{_SECONDS}s'", f"SET idle_in_transaction_session_timeout = '{4 * _SECONDS}s'"]

    @event.listens_for(engine, "connect")
    def set_up(connection: Any, _: object) -> None:
        cursor = connection.cursor()
        for setting in settings:
            cursor.execute(setting)
        cursor.close()
        connection.commit()

    return engine
