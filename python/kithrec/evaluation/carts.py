"""Held-out baskets cut in two: a cart to show a model, and the rest for it to find."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec.data.dataset import Dataset
from kithrec.data.events import Events
from kithrec.data.sparse import SparseRows
from kithrec.evaluation.holdout import random_entries

LEAST_BASKET = 4  # Distinct items.
MOST_CARTS = 2000
_LEAST_SHARE_TOGETHER = 0.5  # Of the items, in baskets of two or more. With fewer, equal times may be chance.


class Baskets(NamedTuple):
    items: SparseRows  # Baskets × items, in the order of their first events.
    users: Array  # Of each basket.

    @classmethod
    def of(cls, data: Dataset) -> "Baskets | None":
        """Return the baskets of the target events, if the data names them or its times plainly make them."""
        events = data.counted_events
        if events is None or (events.baskets is None and events.times is None):
            return None
        events = events.select(events.is_standing_target() & (data.rows.values_at(events.users, events.items) > 0))
        numbers = _basket_numbers(events)
        users = events.users[np.unique(numbers, return_index=True)[1]]
        items = SparseRows.from_triplets(numbers, events.items, None, (len(users), data.shape[1]), "max")
        sizes = items.lengths()
        is_plain = events.baskets is not None or sizes[sizes > 1].sum() >= _LEAST_SHARE_TOGETHER * items.nnz
        return cls(items, users) if is_plain else None


def _basket_numbers(events: Events) -> Array:
    """Number the baskets from 0. An event that names none goes with its user's others of the same time."""
    named = events.column("baskets")
    moments = np.arange(len(events)) if events.times is None else pd.factorize(events.times)[0]
    keys = pd.DataFrame({"user": events.users, "basket": named, "moment": np.where(named == 0, moments, -1)})
    return keys.groupby(list(keys), sort=False).ngroup().to_numpy(np.int32)


def cut_baskets(train: Dataset, held: Dataset, seed: int) -> tuple[Dataset, Dataset] | None:
    """Return the carts and their other halves, or None if there are none.

    Each is cut at random from a known user's first held-out basket that is large enough. A cart has the smaller half.
    """
    if (baskets := Baskets.of(held)) is None:
        return None
    is_known = train.rows.likes().take(train.users.find(held.users.values)).lengths() > 0
    large = np.flatnonzero((baskets.items.lengths() >= LEAST_BASKET) & is_known[baskets.users])
    if not len(large):
        return None
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(large[np.unique(baskets.users[large], return_index=True)[1]])[:MOST_CARTS]
    of_users = np.full(held.shape[0], -1)
    of_users[baskets.users[chosen]] = chosen
    whole = baskets.items.take(of_users)
    in_cart = random_entries(whole.indptr, whole.lengths() // 2, rng)
    cart, rest = (Dataset(whole.where(half), held.users, held.items) for half in (in_cart, ~in_cart))
    return cart, rest
