"""A generated shop with a catalogue, for the demo."""

import numpy as np
import pandas as pd

from kithrec.data.datasets.synthetic import synthetic
from kithrec.data.interactions import Interactions

_ADJECTIVES = "Blue Late Quiet Golden Broken Northern Electric Slow Hidden Open Paper Velvet Distant Early Wild Glass"
_NOUNS = (
    "Hours Roads Rooms Rivers Signals Letters Lights Gardens Stations Tides Echoes Maps Windows Fields Sparks Nights"
)
_FORMATS = "Vinyl", "CD", "Download"
_NEW_ITEMS = 12


def record_shop(seed: int) -> Interactions:
    """Orders of records with titles, genres, labels, prices and stock. A few records have no order yet."""
    orders = synthetic(users=1500, items=1200, events=40_000, times=True, names=True, random_state=seed).to_frame()
    rng = np.random.default_rng(seed)
    ids = pd.Series(np.sort(orders["item"].unique()))
    genres = ids.str.rpartition("-")[0]
    adjectives, nouns = (rng.choice(words.split(), len(ids)) for words in (_ADJECTIVES, _NOUNS))
    catalogue = pd.DataFrame(
        {
            "item": ids,
            "title": [f"{one} {other} ({genre})" for one, other, genre in zip(adjectives, nouns, genres, strict=True)],
            "genre": genres,
            "label": genres.str.title() + " " + rng.choice(["North", "South", "East", "West"], len(ids)),
            "format": rng.choice(_FORMATS, len(ids)),
            "price": rng.integers(5, 35, len(ids)) - 0.01,
            "stock": rng.poisson(2.5, len(ids)),
        }
    )
    orders = orders[~orders["item"].isin(rng.choice(ids, _NEW_ITEMS, replace=False))]
    return Interactions.from_frame(orders.drop(columns="value"), time="time", item_features=catalogue)
