"""The event store, in a SQLite file or in PostgreSQL.

A writer numbers its events from a counter, whose row it keeps locked until it commits. So numbers are in the order of
the commits, whoever began first, and one number tells exactly which events a model or a worker has. Copies of a
store give one number to different events, so a model also records the last that it has of each writer.
"""

import hashlib
import os
import secrets
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError, OperationalError, SQLAlchemyError

from kithrec._util.database_addresses import parsed, shown_address, without_secrets
from kithrec._util.messages import note, printable, warn
from kithrec._util.paths import PathLike
from kithrec._util.version import UPGRADE_ADVICE
from kithrec.errors import EventStoreError, InputError
from kithrec.storage.events import barring, engines, tables
from kithrec.storage.events.records import StoredEvent, is_storable
from kithrec.storage.events.tables import EVENTS, SCHEMA_VERSION, STORE

_ROWS_AT_ONCE = 10_000
_REUSED = "\x1f"  # In the column of IDs, between one that came again with other content and that content's digest.
_QUICK_TO_REWRITE = 64 << 20  # Bytes.

_NUMBER = EVENTS.c.number
_IS_BETWEEN = sql.and_(sql.bindparam("after") < _NUMBER, sql.bindparam("through") >= _NUMBER)
_POSITION = sql.select(STORE.c.identity, STORE.c.last_number)
_ADVANCE = sql.update(STORE).values(last_number=STORE.c.last_number + sql.bindparam("count"))
_WITH_KEYS = sql.select(EVENTS).where(EVENTS.c.event_id.in_(sql.bindparam("keys", expanding=True)))
_ROWS: sql.Select[Any] = (
    sql.select(sql.text("*")).select_from(EVENTS).where(_IS_BETWEEN)
)  # An older store has fewer columns.
_BETWEEN = _ROWS.order_by(_NUMBER).limit(_ROWS_AT_ONCE)
_LAST = _ROWS.order_by(_NUMBER.desc()).limit(1)
_OF_USER = _ROWS.where(EVENTS.c.user_id == sql.bindparam("user")).order_by(_NUMBER.desc())


class EventStore:
    """A store at one address, for any thread. It connects when first needed; a failure is an EventStoreError."""

    def __init__(self, address: PathLike, *, creates: bool = False, file_mode: int = 0o600) -> None:
        self._location = parsed(address)
        self._engine = engines.engine_for(self._location)
        self._creates = creates
        self._file_mode = file_mode
        self._is_checked = False
        self.may_be_outdated = False  # Known once a transaction has begun. Another process may have migrated it since.
        self._inode: int | None = None
        self._writer = ""
        self._written = 0, 0  # The process that last wrote through this object, and its last number.
        self.name = printable(shown_address(self._location))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def file(self) -> Path | None:
        return self._location if isinstance(self._location, Path) else None

    def close(self) -> None:
        """Close the connections. It makes new ones if it is used again, as in a forked child."""
        self._engine.dispose()

    @contextmanager
    def transaction(self, migrates: bool = False) -> Iterator[sql.Connection]:
        """Begin a transaction. Only one that `migrates` is sure of the present version's tables."""
        try:
            if not self._is_checked:
                self._check()
            if migrates and self.may_be_outdated:
                with self._engine.begin() as connection:
                    tables.migrate(connection)
                self.may_be_outdated = False
            with self._engine.begin() as connection:
                self._require_same_file()
                yield connection
        except (SQLAlchemyError, OSError) as error:
            if (
                not self._is_checked
                and getattr(getattr(error, "orig", None), "sqlite_errorname", "") == "SQLITE_NOTADB"
            ):
                raise InputError(f"{self.name} is not a store of events. Check the path.") from None
            cause = str(error.orig if isinstance(error, DBAPIError) else error)
            cause = printable(without_secrets(cause, self._location).partition("\n")[0][:200]).rstrip(".")
            raise EventStoreError(f"Cannot use the events in {self.name}: {cause}.") from None

    def _require_same_file(self) -> None:
        """Refuse a file that has lost its name. An open connection would go on writing what nobody would read."""
        if (file := self.file) is not None and not (file.exists() and file.stat().st_ino == self._inode):
            raise OSError("the file was removed or replaced while in use. Start the server again")

    def _check(self) -> None:
        if (file := self.file) is not None and not file.is_file():
            if not self._creates or file.is_dir() or not file.parent.is_dir():
                raise InputError(f"There is no store of events at {self.name}. Check the path.")
            os.close(os.open(file, os.O_CREAT | os.O_WRONLY, self._file_mode))
        with self._engine.begin() as connection:
            if not sql.inspect(connection).has_table(STORE.name):
                if not self._creates:
                    raise InputError(f"{self.name} has no events of kithrec's. Check the address.")
                tables.create(connection)
            version = tables.stored_version(connection)
        if version not in range(1, SCHEMA_VERSION + 1):
            raise InputError(
                f"The events in {self.name} have schema version {version}, and this kithrec reads up to "
                f"{SCHEMA_VERSION}. {UPGRADE_ADVICE}"
            )
        if file is not None:
            self._leave_write_ahead_log()
            self._inode = file.stat().st_ino
        self.may_be_outdated = version != SCHEMA_VERSION
        self._is_checked = True

    def _leave_write_ahead_log(self) -> None:
        """Changes a store that is in WAL mode to a rollback journal, unless another program has it open.

        The log holds commits that a copy of the file lacks, and its index is in memory that two hosts cannot share.
        """
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = DELETE")
        except OperationalError as error:
            note(f"{self.name} keeps its -wal file for now ({error.orig}). A copy of the store needs that file too.")

    def position(self) -> tuple[str, int]:
        """The store's identity, and the number of its last event. Every event up to that is committed."""
        with self.transaction() as connection:
            identity, last = connection.execute(_POSITION).one()
        return identity, last

    def try_writing(self) -> None:
        """Commit a change that comes to nothing. It fails as a post would, on a lock, a full disk or a standby."""
        with self.transaction() as connection:
            for count in (1, -1):  # SQLite does not write a row that is as it was.
                connection.execute(_ADVANCE, {"count": count})

    def absorbed_through(self, absorbed: Mapping[str, int]) -> int:
        """Return the number up to which a model that records `absorbed` has all of this store's events.

        A copy or a backup shares its first events with the original, and a model has the first events of each. So the
        absorbed ones come before all the others, and a bisection finds where they end.
        """
        with self.transaction() as connection:
            identity, _ = connection.execute(_POSITION).one()

            def has_all(through: int) -> bool:
                last = _events(connection.execute(_LAST, {"after": 0, "through": through}))
                return all(
                    one.writer is None or one.number <= absorbed.get(f"{identity} {one.writer}", 0) for one in last
                )

            highest = absorbed.get(identity, 0)
            if not any(name.startswith(f"{identity} ") for name in absorbed) or has_all(highest):
                return highest  # A model that names no writer goes by the number alone.
            return bisect_left(range(highest), True, key=lambda n: not has_all(n)) - 1

    def skip_past(self, number: int) -> None:
        """Number later events past `number`, which a model has absorbed, though a restored store may lack it."""
        with self.transaction() as connection:
            connection.execute(sql.update(STORE).where(STORE.c.last_number < number).values(last_number=number))

    def append(self, *batches: Sequence[StoredEvent], absorbed: Mapping[str, int] | None = None) -> list[int]:
        """Store the batches in one durable commit, and return each one's count of events that were no retries.

        They are numbered past what a model has `absorbed`, even in a store that was restored a moment ago.
        """
        events = list(chain.from_iterable(batches))
        counts = [0] * len(batches)
        with self.transaction(migrates=True) as connection:
            connection.execute(_ADVANCE, {"count": len(events)})  # First, since it takes the lock.
            identity, reserved = connection.execute(_POSITION).one()
            last = max(reserved - len(events), (absorbed or {}).get(identity, 0))
            if self._written[0] != os.getpid() or self._written[1] > last:  # A fork, or a store that was restored.
                self._writer = secrets.token_hex(6)
            keys = (key for event in events if event.key is not None for key in (event.key, _reused_key(event)))
            parts = barring.in_parts(filter(is_storable, keys))
            found = (row for part in parts for row in connection.execute(_WITH_KEYS, {"keys": part}))
            earlier = {row.event_id: StoredEvent(*row) for row in found}
            erasures = barring.erasures_of(connection, (event.user for event in events))
            rows: list[dict[str, object]] = []
            for place, batch in enumerate(batches):
                for event in batch:
                    if barring.is_barred(event, erasures) or barring.is_retry_of_erased(connection, event, erasures):
                        continue
                    if (key := event.key) is not None:
                        reused = _reused_key(event)
                        if reused in earlier or (key in earlier and event.is_retry_of(earlier[key])):
                            continue
                        key = reused if key in earlier else key
                        earlier[key] = event
                    last += 1
                    counts[place] += 1
                    row = event._replace(number=last, key=key, writer=self._writer)
                    rows.append(dict(zip(EVENTS.c.keys(), row, strict=True)))
            self._written = os.getpid(), last
            if rows:
                connection.execute(sql.insert(EVENTS), rows)
            if last != reserved:
                connection.execute(_ADVANCE, {"count": last - reserved})
        return counts

    def between(self, after: int, through: int) -> Iterator[list[StoredEvent]]:
        """Yield the events numbered past `after` and up to `through`, in order, some at a time."""
        while after < through:
            with self.transaction() as connection:
                events = _events(connection.execute(_BETWEEN, {"after": after, "through": through}))
            yield events
            after = events[-1].number if len(events) == _ROWS_AT_ONCE else through

    def users_between(self, after: int, through: int) -> Iterator[str]:
        """Yield the users of the events past `after` and up to `through`, some more than once."""
        users = sql.select(EVENTS.c.user_id).where(_IS_BETWEEN).distinct()
        for start in range(after, through, 10 * _ROWS_AT_ONCE):
            with self.transaction() as connection:
                bounds = {"after": start, "through": min(start + 10 * _ROWS_AT_ONCE, through)}
                found = connection.execute(users, bounds).scalars().all()
            yield from found

    def latest_of(
        self, user: str, after: int, through: int, most: int, ignored_kind: str | None = None
    ) -> list[StoredEvent]:
        """Return the user's last `most` events past `after` and up to `through`, oldest first."""
        query = _OF_USER if ignored_kind is None else _OF_USER.where(EVENTS.c.kind.is_distinct_from(ignored_kind))
        with self.transaction() as connection:
            events = _events(connection.execute(query.limit(most), {"user": user, "after": after, "through": through}))
        return events[::-1]

    def ranges(self, key: sql.ColumnElement[Any], rows: int = 50_000) -> Iterator[sql.ColumnElement[bool]]:
        """Yield conditions that cut a table into parts by its key. One long read would hold up SQLite's writers."""
        rest: sql.ColumnElement[bool] = sql.true()
        while True:
            with self.transaction() as connection:
                end = connection.scalar(sql.select(key).where(rest).order_by(key).offset(rows).limit(1))
            if end is None:
                yield rest
                return
            yield rest & (key < end)
            rest = key >= end

    def wipe(self, only_if_quick: bool = False) -> bool:
        """Clear the copies of deleted rows that SQLite leaves in the gaps of pages, and in a -wal file.

        That rewrites the file, and no event can be stored meanwhile. Return False if it was put off for that reason.
        """
        if self.file is None:
            return True
        if only_if_quick and self.file.stat().st_size > _QUICK_TO_REWRITE:
            return False
        try:
            with self.transaction() as connection:
                connection.exec_driver_sql("VACUUM")
                if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    raise OSError("another program is reading them")
        except EventStoreError as error:
            warn(f"{error} The erased events are deleted, but their bytes may remain until the file has a VACUUM.")
        return True


def _events(rows: sql.Result[Any]) -> list[StoredEvent]:
    names = list(rows.keys())
    fields = itemgetter(*(names.index(column.name) for column in EVENTS.c if column.name in names))
    events = (StoredEvent(*fields(row)) for row in rows.all())
    return [one._replace(key=sent_key(one.key)) if one.key and _REUSED in one.key else one for one in events]


def sent_key(stored: str) -> str:
    """Return an event's ID as it was sent."""
    return stored.rpartition(_REUSED)[0] or stored


def _reused_key(event: StoredEvent) -> str:
    """Return what the column of IDs, which is unique, holds for an event whose ID another has taken."""
    content = [float(field) if isinstance(field, int) else field for field in event.content]
    content += [field for field in (event.list_id, event.revenue) if field is not None]
    return f"{event.key}{_REUSED}{hashlib.sha256(ascii(content).encode()).hexdigest()[:20]}"
