"""Copying a live store, as it is at one moment, into a SQLite file; and that file into a new store."""

import stat
from pathlib import Path

import sqlalchemy as sql

from kithrec._util.outputs import replacing
from kithrec._util.paths import PathLike, as_path, is_url, shown
from kithrec.errors import FileError, InputError
from kithrec.storage.events.store import EventStore
from kithrec.storage.events.tables import EVENTS, SCHEMA_VERSION, STORE, TAKE_LOCK

_ROWS_AT_ONCE = 10_000
_PREFIX = "kithrec_"  # Of a store's tables, which may share a database with others.


def back_up(store: EventStore, path: PathLike) -> int:
    """Write a new file that is a store with the same identity and tables, and return its count of events."""
    if is_url(path):
        raise FileError(f"{shown(path)} is a URL, and a backup is a file. Write it here, and then copy it.")
    if as_path(path).exists():  # It may be the only copy of pruned events, or a store in use.
        raise FileError(f"{shown(path)} exists, and a backup replaces no file. Choose another name.")
    store.position()
    with replacing(path) as scratch:
        if store.file is None:
            with EventStore(scratch, creates=True) as copy:
                _copy_tables(store, copy)
        else:
            with store.transaction() as connection:
                connection.exec_driver_sql("VACUUM INTO ?", (str(scratch),))
        with EventStore(scratch) as copy:
            count = _count_events(copy)
    as_path(path).chmod(stat.S_IMODE(store.file.stat().st_mode) if store.file else 0o600)
    return count


def restore(path: Path, store: EventStore) -> int:
    """Copy a backup into a store that has never held anything, and return its count of events."""
    with EventStore(path) as backup:
        backup.position()
        _copy_tables(backup, store)
    return _count_events(store)


def _count_events(store: EventStore) -> int:
    with store.transaction() as connection:
        return connection.execute(sql.select(sql.func.count()).select_from(EVENTS)).scalar_one()


def _copy_tables(source: EventStore, target: EventStore) -> None:
    """Fill an unused store, in one commit, from one view of the source. An older version's rows fit the tables."""
    with target.transaction(migrates=True) as writer:
        writer.execute(TAKE_LOCK)
        others = (table for table in STORE.metadata.sorted_tables if table is not STORE)
        if writer.scalar(sql.select(STORE.c.last_number)) or any(
            writer.execute(sql.select(table).limit(1)).first() for table in others
        ):
            raise InputError(
                f"{target.name} is in use, and a restore would lose what it has. Restore into a new file or database; "
                "or give the backup itself to `kithrec update --events`."
            )
        writer.execute(sql.delete(STORE))
        with source.transaction() as reader:
            is_sqlite = reader.dialect.name == "sqlite"
            reader.exec_driver_sql("BEGIN" if is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            (found := sql.MetaData()).reflect(reader, only=lambda name, _: name.startswith(_PREFIX))
            for table in found.sorted_tables:
                columns = (sql.Column(one.name, one.type.as_generic(), primary_key=one.primary_key) for one in table.c)
                (copy := sql.Table(table.name, sql.MetaData(), *columns)).create(writer, checkfirst=True)
                rows = reader.execute(sql.select(table).execution_options(stream_results=True)).mappings()
                for part in rows.partitions(_ROWS_AT_ONCE):
                    writer.execute(sql.insert(copy), [dict(row) for row in part])
        writer.execute(sql.update(STORE).values(schema_version=SCHEMA_VERSION))
