"""One Dataset with the events of another."""

from dataclasses import replace

import numpy as np

from kithrec._util.arrays import Array, Positions
from kithrec.data.catalog.features import Features
from kithrec.data.dataset import Dataset
from kithrec.data.events import Events
from kithrec.data.ids import Ids, as_integers_if_whole, merge
from kithrec.data.repeats import reconciled, report_matched
from kithrec.data.time_units import unix_unit


def joined(data: Dataset, later: Dataset) -> Dataset:
    """Add the events of `later`, which has text for IDs, and times of the kind that `data` has."""
    users, old_users, new_users = _united(data.users, later.users, "user")
    items, old_items, new_items = _united(data.items, later.items, "item")
    data = data.with_users(users, old_users, _moved(data.user_features, old_users, len(users)))
    data = data.with_items(items, old_items, _moved(data.item_features, old_items, len(items)))
    known = data.all_events()
    new = later.all_events().renumbered(new_users, new_items)
    known, new, matched = reconciled(known, new, data.aggregate, unix_unit(known.times))
    report_matched(matched)
    return replace(data.with_events(Events.merge([known, new], data.aggregate)).revalued(), files=data.files)


def with_more_users(data: Dataset, texts: Array) -> tuple[Dataset, Positions, Positions]:
    """Return the data with a row for each of `texts` too, and the new row of each old user and of each text."""
    users, old, new = _united(data.users, Ids(texts), "user")
    return data.with_users(users, old, _moved(data.user_features, old, len(users))), old, new


def _united(known: Ids, texts: Ids, noun: str) -> tuple[Ids, Positions, Positions]:
    """Return the IDs of both, and the position there of each one's."""
    groups = [known.values, texts.values]
    ids, (old, new) = merge(groups if known.are_text else as_integers_if_whole(groups), noun)
    return ids, old, new


def _moved(features: Features | None, new_numbers: Positions, count: int) -> Features | None:
    old_numbers = np.full(count, -1)
    old_numbers[new_numbers] = np.arange(len(new_numbers))
    return features and features.take(old_numbers)
