"""The store's record of the lists that were served, and of the experiments that they were part of."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sql
from sqlalchemy.dialects import postgresql, sqlite

from kithrec.storage.events.tables import EXPERIMENTS, LISTS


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
        shares = [f"{share:.9f}" for share in self.shares]
        return hashlib.sha256(json.dumps([self.slot, self.variants, shares]).encode()).hexdigest()[:12]


def new_list_id(served: float) -> str:
    """Return 11 hex digits of milliseconds, so that new rows go at the end of the index, and then 80 random bits."""
    return f"{int(served * 1000):011x}{os.urandom(10).hex()}"


def insert_lists(connection: sql.Connection, lists: Sequence[ServedList]) -> None:
    """Insert the rows in bulk, by the driver's own quickest way."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"INSERT INTO {LISTS.name} VALUES ({', '.join('?' * len(LISTS.c))})", list(lists))
        return
    with connection.connection.cursor() as cursor, cursor.copy(f"COPY {LISTS.name} FROM STDIN") as copy:
        for row in lists:
            copy.write_row(row)


def insert_experiments(connection: sql.Connection, experiments: Iterable[Experiment], started: float) -> None:
    """Insert those that the store lacks."""
    insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(EXPERIMENTS)
    for experiment in experiments:
        variants = enumerate(zip(experiment.variants, experiment.shares, strict=True))
        rows = [(experiment.id, place, experiment.slot, name, share, started) for place, (name, share) in variants]
        connection.execute(insert.values(rows).on_conflict_do_nothing())
