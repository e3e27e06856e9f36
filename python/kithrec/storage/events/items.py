"""The store's changes to items: for each item and column, the last value that was posted."""

import json
import time
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sql

from kithrec.storage.events.store import EventStore
from kithrec.storage.events.tables import ITEMS, TAKE_LOCK
from kithrec.training.posted_items import ItemChange

_LAST = sql.select(sql.func.coalesce(sql.func.max(ITEMS.c.number), 0))
_AFTER = sql.select(ITEMS).where(ITEMS.c.number > sql.bindparam("after")).order_by(ITEMS.c.number)
_REMOVAL = sql.delete(ITEMS).where(ITEMS.c.item_id == sql.bindparam("item"), ITEMS.c.field == sql.bindparam("name"))


def store_changes(store: EventStore, cells: Mapping[tuple[str, str], Any]) -> None:
    """Store a value for each item and field, in one durable commit."""
    if not cells:
        return
    with store.transaction(migrates=True) as connection:
        connection.execute(TAKE_LOCK)  # So that numbers are in the order of the commits.
        # Numbers follow the clock, so that a store that was restored does not give one again.
        now = time.time()
        post = {"number": max(connection.execute(_LAST).scalar_one() + 1, int(now * 1e6)), "received": now}
        connection.execute(_REMOVAL, [{"item": item, "name": field} for item, field in cells])
        rows = [{"item_id": item, "field": field, "value": json.dumps(cells[item, field])} for item, field in cells]
        connection.execute(sql.insert(ITEMS), [row | post for row in rows])


def changes_after(store: EventStore, number: int) -> list[ItemChange]:
    """Return the changes of the posts past that `number`, oldest first."""
    with store.transaction() as connection:
        if store.may_be_outdated and not sql.inspect(connection).has_table(ITEMS.name):  # Version 1 has none.
            return []
        rows = connection.execute(_AFTER, {"after": number}).all()
    return [ItemChange(item, field, json.loads(value), *post) for item, field, value, *post in rows]
