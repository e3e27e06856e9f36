"""Simulated visitors of the generated record shop, who answer to a list by their hidden taste alone."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

_CUSTOMER_SHARE = 0.5  # Of visits. The rest are by guests, who have viewed one record of their taste.
# The chance that a visitor...
_CLICKS_OWN_GENRE = 0.2  # ...clicks a listed record,
_CLICKS_OTHER = 0.02
_CAME_TO_BUY = 0.15  # buys whatever the list shows: what they clicked, or else a record that they find themselves,
_IS_TEMPTED = 0.3  # and buys a clicked record though they had not meant to.

Fields = dict[str, Any]


def visits(
    customers: Sequence[str], products: pd.DataFrame, list_for: Callable[[Fields], Fields], seed: int
) -> Iterator[list[Fields]]:
    """Yield the events of one visit after another. `list_for` answers a request for a list, as a server does."""
    rng = np.random.default_rng(seed)
    genres = dict(zip(products["id"], products["genre"], strict=True))
    prices = dict(zip(products["id"], products["price"], strict=True))
    shelves = products.groupby("genre")["id"].agg(list)
    while True:
        customer = str(rng.choice(customers))
        taste = customer.partition("-fan")[0]
        viewed, found = map(str, rng.choice(shelves[taste], 2))
        is_customer = rng.random() < _CUSTOMER_SHARE
        who = {"user": customer} if is_customer else {"visitor": f"guest-{rng.bytes(6).hex()}"}
        shown = list_for(who if is_customer else who | {"session": [viewed]})
        items = [row["item"] for row in shown["items"]]
        clicked = [
            one for one in items if rng.random() < (_CLICKS_OWN_GENRE if genres[one] == taste else _CLICKS_OTHER)
        ]
        events = [who | {"item": item, "kind": "click", "list_id": shown["list_id"]} for item in clicked]
        if rng.random() < _CAME_TO_BUY or (clicked and rng.random() < _IS_TEMPTED):
            item = clicked[-1] if clicked else found
            events.append(who | {"item": item, "kind": "order", "revenue": prices[item]})
        yield events
