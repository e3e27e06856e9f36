"""A generated shop with a catalogue, for the demo and the manual."""

import numpy as np
import pandas as pd

from kithrec.datasets.generated import synthetic

_ADJECTIVES = "Blue Late Quiet Golden Broken Northern Electric Slow Hidden Open Paper Velvet Distant Early Wild Glass"
_NOUNS = (
    "Hours Roads Rooms Rivers Signals Letters Lights Gardens Stations Tides Echoes Maps Windows Fields Sparks Nights"
)
_FORMATS = "Vinyl", "CD", "Download"
_NEW_ITEMS = 12
_IN_SEASON_CHANCE = 0.5
_SEASON = 0.15  # Of a year.
_SEQUEL_CHANCE = 0.3
_SEQUEL_WAIT = np.timedelta64(14 * 86_400, "s")


def record_shop(seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A year's orders, and the records' titles, genres, labels, prices and stock. A few records have no order yet."""
    events = synthetic(users=1000, items=600, events=16_000, tastes=10, times=True, names=True, random_state=seed)
    rng = np.random.default_rng(seed)
    products = _products(pd.Series(np.sort(events.item_ids)), rng)
    orders = events.to_frame().drop(columns="value").set_axis(["customer", "product", "date"], axis=1)
    orders["date"] = _with_fashions(orders, rng)
    orders = pd.concat([orders, _sequels(orders, products, rng)]).sort_values("date", kind="stable")
    is_new = orders["product"].isin(rng.choice(products["id"], _NEW_ITEMS, replace=False))
    return orders[~is_new].reset_index(drop=True), products


def _products(ids: pd.Series, rng: np.random.Generator) -> pd.DataFrame:
    genres = ids.str.rpartition("-")[0]
    titles = [f"{adjective} {noun}" for adjective in _ADJECTIVES.split() for noun in _NOUNS.split()]
    return pd.DataFrame(
        {
            "id": ids,
            "title": np.resize(rng.permutation(titles), len(ids)) + (" (" + genres + ")"),
            "genre": genres,
            "label": genres.str.title() + " " + rng.choice(["North", "South", "East", "West"], len(ids)),
            "format": rng.choice(_FORMATS, len(ids)),
            "price": rng.integers(5, 35, len(ids)) - 0.01,
            "stock": rng.poisson(2.5, len(ids)),
        }
    )


def _with_fashions(orders: pd.DataFrame, rng: np.random.Generator) -> pd.Series:
    """Return new dates, by which each record has a season in the charts when it gets some of its orders."""
    first = orders["date"].min()
    span = orders["date"].max() - first
    records, distinct = pd.factorize(orders["product"])
    share_of_year = (rng.random(len(distinct))[records] + rng.exponential(_SEASON, len(orders))) % 1
    in_season = (first + pd.Series(share_of_year) * span).dt.floor("s")
    return orders["date"].where(rng.random(len(orders)) > _IN_SEASON_CHANCE, in_season)


def _sequels(orders: pd.DataFrame, products: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Return more orders, by which some who order a record soon order the next of its genre."""
    following = products.set_index(products["id"]).groupby("genre")["id"].shift(-1)
    some = orders[rng.random(len(orders)) < _SEQUEL_CHANCE]
    later = some.assign(
        product=some["product"].map(following), date=some["date"] + rng.random(len(some)) * _SEQUEL_WAIT
    ).dropna()
    return later.loc[later["date"].le(orders["date"].max())]
