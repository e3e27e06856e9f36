"""The store's record of the lists that were served, and of the experiments that they were part of."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import sqlalchemy as sql
from sqlalchemy.dialects import postgresql, sqlite

from kithrec.data.user_changes import Erasures
from kithrec.storage.events.barring import erasures_of, is_erased_since
from kithrec.storage.events.store import EventStore
from kithrec.storage.events.tables import EVENTS, EXPERIMENTS, LISTS, TAKE_LOCK, USER_CHANGES, has_lists

_HAS_ERASURES = sql.select(sql.exists().where(USER_CHANGES.c.digest > ""))  # A range, which the index answers.

# All the rows are one JSON parameter. Row by row, the driver would wait for Python's lock each time, and on a busy
# worker keep the store's for seconds.
_PLACES = range(len(LISTS.c))
_SQLITE_CELLS = ", ".join(f"json_extract(value, '$[{place}]')" for place in _PLACES)
_POSTGRESQL_CELLS = ", ".join(f"(value ->> {place})::{'float8' if place == 1 else 'text'}" for place in _PLACES)
_INSERT = {
    "sqlite": f"INSERT OR IGNORE INTO {LISTS.name} SELECT {_SQLITE_CELLS} FROM json_each(?)",
    "postgresql": f"INSERT INTO {LISTS.name} SELECT {_POSTGRESQL_CELLS} FROM jsonb_array_elements(%s::jsonb) "
    "ON CONFLICT DO NOTHING",
}


class ServedList(NamedTuple):
    """A row of the table of lists, which says what each field means."""

    list_id: str
    served: float
    slot: str | None
    variant: str | None
    experiment: str | None
    model: str | None
    user: str | None
    visitor: str | None
    items: str


class Experiment(NamedTuple):
    """How one slot splits its people. The first variant is the control, and the shares add up to 1."""

    slot: str
    variants: tuple[str, ...]
    shares: tuple[float, ...]

    @property
    def id(self) -> str:
        """The same for the same split, on any host and with any model."""
        return _digest_of(self)


@lru_cache(1024)
def _digest_of(experiment: Experiment) -> str:
    shares = [f"{share:.9f}" for share in experiment.shares]
    return hashlib.sha256(json.dumps([experiment.slot, experiment.variants, shares]).encode()).hexdigest()[:12]


def new_list_id(served: float) -> str:
    """Return 11 hex digits of milliseconds, so that new rows go at the end of the index, and then 80 random bits."""
    return f"{int(served * 1000):011x}{os.urandom(10).hex()}"


def insert_lists(connection: sql.Connection, lists: Sequence[ServedList]) -> None:
    """Insert the rows in bulk, but for any whose ID the store has."""
    connection.exec_driver_sql(_INSERT[connection.dialect.name], (json.dumps(lists, ensure_ascii=False),))


def insert_experiments(connection: sql.Connection, experiments: Iterable[Experiment], started: float) -> None:
    """Insert those that the store lacks."""
    insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(EXPERIMENTS)
    for experiment in experiments:
        variants = enumerate(zip(experiment.variants, experiment.shares, strict=True))
        rows = [(experiment.id, place, experiment.slot, name, share, started) for place, (name, share) in variants]
        connection.execute(insert.values(rows).on_conflict_do_nothing())


def record(store: EventStore, lists: Sequence[ServedList], experiments: Iterable[Experiment]) -> None:
    """Store the lists and their experiments in one commit, less what was erased while they waited. A repeat is safe."""
    with store.transaction(migrates=True) as connection:
        lock_giving_way(connection)
        insert_experiments(connection, experiments, min(one.served for one in lists))
        people = (id for one in lists for id in (one.user, one.visitor))
        if connection.scalar(_HAS_ERASURES) and (erasures := erasures_of(connection, people)):
            lists = _without_erased(connection, lists, erasures)
        insert_lists(connection, lists)


def _without_erased(connection: sql.Connection, lists: Sequence[ServedList], erasures: Erasures) -> list[ServedList]:
    """Return the lists that no erasure came after. An erased ID is in none until a new event brings it back."""
    ids = {id for one in lists for id in (one.user, one.visitor) if is_erased_since(id, 0, erasures)}
    gone = {id for id in ids if not connection.scalar(sql.select(sql.exists().where(EVENTS.c.user_id == id)))}

    def cleared(one: ServedList) -> ServedList:
        if (one.user or one.visitor) in gone:
            return one._replace(user=None, visitor=None, experiment=None)
        is_visitor_erased = one.visitor in gone or is_erased_since(one.visitor, one.served, erasures)
        return one._replace(visitor=None) if is_visitor_erased else one

    return [cleared(one) for one in lists if not is_erased_since(one.user or one.visitor, one.served, erasures)]


def people_in(store: EventStore) -> set[str]:
    """Return every user and visitor that a list names."""
    people: set[str] = set()
    with store.transaction() as connection:
        if not has_lists(connection):
            return people
    for within in store.ranges(LISTS.c.list_id):
        with store.transaction() as connection:
            both = (sql.select(one).where(within, one.is_not(None)) for one in LISTS.c["user_id", "visitor"])
            people.update(connection.scalars(sql.union(*both)).all())
    return people


def lock_giving_way(connection: sql.Connection) -> None:
    """Take the writers' lock, in a way that holds up nobody while it waits.

    A SQLite commit that waits for a long reader, such as a report, bars new readers. This waits before it begins.
    """
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN EXCLUSIVE")
    else:
        connection.execute(TAKE_LOCK)
