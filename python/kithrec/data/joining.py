"""One Dataset with the events of another."""

from dataclasses import replace

import numpy as np

from kithrec._util.arrays import Positions
from kithrec.data.catalog.features import Features
from kithrec.data.dataset import Dataset
from kithrec.data.events import Events
from kithrec.data.ids import Ids, as_integers_if_whole, merge
from kithrec.data.readers.times import joined_times


def joined(data: Dataset, later: Dataset) -> Dataset:
    """`later` has events, text for IDs, and times of the kind that `data` has."""
    users, old_users, new_users = _united(data.users, later.users, "user")
    items, old_items, new_items = _united(data.items, later.items, "item")
    data = data.with_users(users, old_users, _moved(data.user_features, old_users, len(users)))
    data = data.with_items(items, old_items, _moved(data.item_features, old_items, len(items)))
    assert later.events is not None
    rows = data.rows
    old = data.events
    if old is None:
        old = Events(rows.row_numbers(), rows.indices, rows.values, None, later.events.aggregate)
    events = _stacked(old, later.events.renumbered(new_users, new_items)).in_order()
    low = later.low and later.low.renumbered(new_users, new_items)
    low = _stacked(data.low, low) if data.low and low else data.low or low
    return replace(data, rows=events.merged(rows.shape), events=events, low=low)


def _united(known: Ids, texts: Ids, noun: str) -> tuple[Ids, Positions, Positions]:
    """And the position there of each of the two's."""
    groups = [known.values, texts.values]
    ids, (old, new) = merge(groups if known.are_text else as_integers_if_whole(groups), noun)
    return ids, old, new


def _moved(features: Features | None, new_numbers: Positions, count: int) -> Features | None:
    old_numbers = np.full(count, -1)
    old_numbers[new_numbers] = np.arange(len(new_numbers))
    return features and features.take(old_numbers)


def _stacked(first: Events, second: Events) -> Events:
    users, items, values = (
        np.concatenate([getattr(one, name) for one in (first, second)]) for name in ("users", "items", "values")
    )
    times = None if first.times is None or second.times is None else joined_times([first.times, second.times])
    return Events(users, items, values, times, first.aggregate)
