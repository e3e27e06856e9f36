"""Erasures and merges in a store of events.

Each is a row, numbered under the writers' lock, so a worker follows them by the last number that it saw.
Events keep the user that they were sent with, and a reader gives a guest's to the account.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import sqlalchemy as sql

from kithrec._util.messages import quoted
from kithrec.data.user_changes import Erasures, digest_of, missing_from
from kithrec.errors import InputError
from kithrec.storage.events.barring import earliest_moment, event_digest, in_parts, is_erased_since
from kithrec.storage.events.lists import people_in
from kithrec.storage.events.records import is_storable
from kithrec.storage.events.store import EventStore, sent_key
from kithrec.storage.events.tables import ERASED_EVENTS, EVENTS, LISTS, TAKE_LOCK, USER_CHANGES

_CHANGE = USER_CHANGES.c
_LAST = sql.select(sql.func.coalesce(sql.func.max(_CHANGE.number), 0))


class MergeConflictError(InputError):
    """The guest belongs to another account."""


class StoredUsers:
    """A store's erasures and merges, as of the last `catch_up`. Other threads may look them up meanwhile."""

    def __init__(self, store: EventStore) -> None:
        self._store = store
        self._has_table = False
        self.erased: dict[str, float] = {}
        self.accounts: dict[str, str] = {}  # By guest.
        self.guests: dict[str, tuple[str, ...]] = {}  # By account.
        self.first_ids: dict[str, str] = {}  # By account: its first guest, or that one's, by which it is split.
        self.through = 0

    def catch_up(self) -> "StoredUsers":
        with self._store.transaction() as connection:
            self._has_table = self._has_table or sql.inspect(connection).has_table(USER_CHANGES.name)
            if not self._has_table or (last := connection.execute(_LAST).scalar_one()) == self.through:
                return self
            since = sql.select(USER_CHANGES).where(_CHANGE.number > sql.bindparam("after")).order_by(_CHANGE.number)
            rows = connection.execute(since, {"after": self.through}).all()
            if last < self.through or any(row.digest for row in rows):  # An erasure deletes merges.
                rows = connection.execute(since, {"after": 0}).all()
                fresh = StoredUsers(self._store)
                fresh._add(rows)
                vars(self).update(vars(fresh), _has_table=True)
            else:
                self._add(rows)
        return self

    def _add(self, rows: Sequence[sql.Row[Any]]) -> None:
        for row in rows:
            if row.digest is not None:
                self.erased[row.digest] = row.moment
            else:
                moved = (row.guest, *self.guests.get(row.guest, ()))
                self.guests[row.account] = self.guests.get(row.account, ()) + moved
                self.first_ids.setdefault(row.account, self.first_ids.get(row.guest, row.guest))
                self.accounts.update(dict.fromkeys(moved, row.account))
                self.guests.pop(row.guest, None)
            self.through = row.number


def merge(store: EventStore, guest: str, account: str, moment: float) -> None:
    """Record that the guest's events are the account's. A repeat changes nothing."""
    with store.transaction(migrates=True) as connection:
        connection.execute(TAKE_LOCK)
        if (own := _account_of(connection, guest)) == (account := _account_of(connection, account)):
            return
        if own != guest:  # Following the chain would join two customers who only shared a browser.
            raise MergeConflictError(
                f"{quoted(guest)} was merged into another account. Give each visit a new guest ID."
            )
        number = connection.execute(_LAST).scalar_one() + 1
        connection.execute(sql.insert(USER_CHANGES).values(number=number, moment=moment, guest=guest, account=account))


def _account_of(connection: sql.Connection, user: str) -> str:
    while (
        account := connection.execute(sql.select(_CHANGE.account).where(_CHANGE.guest == user)).scalar()
    ) is not None:
        user = account
    return user


def erase(store: EventStore, erasures: Erasures, users: Collection[str] = ()) -> tuple[int, Erasures]:
    """Apply the erasures that the store lacks to each user, and to all who are merged with them.

    Returns the count of events deleted, and all the store's erasures. `users` may name those whom the digests stand
    for, which spares reading every ID. Call `store.wipe` afterwards.

    Events go in the commit that records the erasure. Lists may be millions, so they go afterwards, without the writers'
    lock; a call with no `users` finishes that for any that was killed.
    """
    with store.transaction(migrates=True) as connection:
        connection.execute(TAKE_LOCK)
        last = connection.execute(_LAST).scalar_one()  # Before merges are deleted, so that no number comes twice.
        stored = connection.execute(sql.select(_CHANGE.digest, _CHANGE.moment).where(_CHANGE.digest.is_not(None)))
        known = {row.digest: row.moment for row in stored}
        new = missing_from(known, erasures)
        named = {*users, *(_unmerge(connection, new) if new else ())}
        are_all_named = new.keys() <= set(map(digest_of, named))
        count = _erase_events(connection, _erased_among(named if are_all_named else _senders(connection), new), new)
        new = missing_from(known, new)
        for part in in_parts(new):
            connection.execute(sql.delete(USER_CHANGES).where(_CHANGE.digest.in_(part)))
        if rows := [{"number": last + n, "digest": one, "moment": new[one]} for n, one in enumerate(new, 1)]:
            connection.execute(sql.insert(USER_CHANGES), rows)
    known |= new
    theirs = _erased_among(named, new) if users and are_all_named else _erased_among(people_in(store), known)
    _erase_lists(store, theirs, known)
    return count, known


def _senders(connection: sql.Connection) -> Sequence[str]:
    both = (sql.select(one).where(one.is_not(None)) for one in EVENTS.c["user_id", "visitor"])
    return connection.scalars(sql.union(*both)).all()


def _erased_among(users: Iterable[str], erasures: Erasures) -> list[str]:
    return [user for user in users if is_storable(user) and digest_of(user) in erasures]


def _erase_events(connection: sql.Connection, users: list[str], erasures: Erasures) -> int:
    """Delete the users' events and return their count. Where one is only the visitor beside a user, blank that."""
    events = sql.select(*EVENTS.c["number", "event_id", "user_id", "item_id", "time", "date", "received"])
    found = (row for part in in_parts(users) for row in connection.execute(events.where(EVENTS.c.user_id.in_(part))))
    barred = [row for row in found if earliest_moment(row) <= erasures[digest_of(row.user_id)]]
    for part in in_parts(row.number for row in barred):
        connection.execute(sql.delete(EVENTS).where(EVENTS.c.number.in_(part)))
    digests = {event_digest(sent_key(row.event_id), row.user_id, row.item_id) for row in barred if row.event_id}
    for part in in_parts(digests):
        connection.execute(sql.delete(ERASED_EVENTS).where(ERASED_EVENTS.c.digest.in_(part)))
        connection.execute(sql.insert(ERASED_EVENTS), [{"digest": digest} for digest in part])
    for part in in_parts(users):
        visits = sql.select(*EVENTS.c["number", "visitor", "received"]).where(EVENTS.c.visitor.in_(part))
        _blank_visitors(connection, EVENTS.c.number, connection.execute(visits).all(), erasures)
    return len(barred)


def _erase_lists(store: EventStore, users: list[str], erasures: Erasures) -> None:
    """Delete the users' lists. Where one is only the visitor beside a user, blank that."""
    lists = sql.select(*LISTS.c["list_id", "visitor", "served", "user_id"])
    for part in in_parts(users):
        is_named = LISTS.c.user_id.in_(part) | LISTS.c.visitor.in_(part)
        for within in store.ranges(LISTS.c.list_id) if store.file else [sql.true()]:  # PostgreSQL has indexes.
            with store.transaction() as connection:
                found = connection.execute(lists.where(within, is_named)).all()
                own = (
                    one.list_id for one in found if is_erased_since(one.user_id or one.visitor, one.served, erasures)
                )
                for ids in in_parts(own):
                    connection.execute(sql.delete(LISTS).where(LISTS.c.list_id.in_(ids)))
                _blank_visitors(connection, LISTS.c.list_id, found, erasures)


def _blank_visitors(
    connection: sql.Connection, key: sql.Column[Any], rows: Sequence[Sequence[Any]], erasures: Erasures
) -> None:
    """Clear the visitor of each row whose visitor was erased. A row begins with its key, its visitor and its time."""
    for part in in_parts(id for id, visitor, moment, *_ in rows if is_erased_since(visitor, moment, erasures)):
        connection.execute(sql.update(key.table).where(key.in_(part)).values(visitor=None))


def _unmerge(connection: sql.Connection, erasures: dict[str, float]) -> list[str]:
    """Delete the earlier merges of erased users, add all whom they joined to `erasures`, and return their IDs."""
    merges = defaultdict(list)
    for row in connection.execute(sql.select(USER_CHANGES).where(_CHANGE.guest.is_not(None))):
        merges[row.guest].append((row.account, row))
        merges[row.account].append((row.guest, row))
    reached = [user for user in merges if digest_of(user) in erasures]
    numbers = set()
    for user in reached:  # It grows as it goes.
        moment = erasures[digest_of(user)]
        for other, row in merges[user]:
            if row.moment <= moment and row.number not in numbers:
                numbers.add(row.number)
                digest = digest_of(other)
                erasures[digest] = max(moment, erasures.get(digest, moment))
                reached.append(other)
    for part in in_parts(numbers):
        connection.execute(sql.delete(USER_CHANGES).where(_CHANGE.number.in_(part)))
    return reached
