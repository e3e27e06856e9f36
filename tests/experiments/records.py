"""Rows of a store, written directly, for an experiment that began some days ago."""

import time

import sqlalchemy as sql

from kithrec.storage.events import tables
from kithrec.storage.events.lists import Experiment, insert_experiments
from kithrec.storage.events.store import EventStore

DAY = 86_400
START = (time.time() // DAY - 20) * DAY
HOME = Experiment("home", ("b", "a"), (0.5, 0.5))
CART = Experiment("cart", ("x", "y", "z"), (0.5, 0.25, 0.25))
OLD = Experiment("home", ("a", "c"), (0.5, 0.5))


def served(list_id, user, day=0.0, split=HOME, place=0, **more):
    row = {"list_id": list_id, "served": START + day * DAY, "user_id": user, "items": "[]"}
    named = {"slot": split.slot, "variant": split.variants[place], "experiment": split.id} if split else {}
    return row | named | more


def event(user, kind="buy", day=1.0, item="p", **more):
    return {"user_id": user, "item_id": item, "kind": kind, "received": START + day * DAY} | more


def filled(where, lists, events=(), merges=(), splits=(HOME, CART, OLD)):
    changes = [{"guest": guest, "account": account, "moment": START} for guest, account in merges]
    with EventStore(where, creates=True) as store, store.transaction() as connection:
        insert_experiments(connection, splits, START)
        for table, rows in (tables.LISTS, lists), (tables.EVENTS, events), (tables.USER_CHANGES, changes):
            whole = [{key: (row | {"number": n}).get(key) for key in table.c.keys()} for n, row in enumerate(rows, 1)]  # noqa: SIM118
            if whole:
                connection.execute(sql.insert(table), whole)
    return where


def trial(buyers, split=HOME, users=(1000, 1000), **more):
    """Each variant's first `buyers` buy once, and its users come over the last ten days."""
    people = [(f"{place}-{n}", place, n) for place, count in enumerate(users) for n in range(count)]
    lists = [served(name, name, 10 + n % 10, split, place) for name, place, n in people]
    return lists, [event(name, day=10.5 + n % 10, **more) for name, place, n in people if n < buyers[place]]
