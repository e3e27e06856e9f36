"""Two places on a site: what is bought with an item, and who should hear of it."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

import kithrec as kr
from kithrec.datasets.sources import SOURCES

from .catalogues import catalogue
from .measuring import IS_VALIDATION, shrunk
from .results import Cells, Row
from .tasks import split_days

_LOGS = {"shop": (kr.datasets.online_retail, 30), "grocer": (kr.datasets.complete_journey, 14)}
_COMPANIONS = 5
_AUDIENCE_SHARE = 0.05  # Of the customers.
_LEAST_BUYERS = 3
_MOST_ITEMS = 1000
_HALF_LIVES = 0.05, 0.1, 0.25, 0.5, np.inf  # Shares of the log's span.


@cache
def _catalogue(name: str) -> pd.DataFrame:
    if name == "grocer":
        return catalogue(name).rename(columns={"product_id": "item"})
    lines = pd.read_csv(SOURCES["online_retail"].locate()[0], dtype={"StockCode": str})
    lines = lines[lines["CustomerID"].notna() & (lines["Quantity"] > 0)].drop_duplicates("StockCode")
    return pd.DataFrame({"item": lines["StockCode"], "name": lines["Description"]})


@cache
def _split(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    load, days = _LOGS[name]
    train, test = split_days(shrunk(load()), days, IS_VALIDATION)
    return train.to_frame(), test.to_frame()


def _data(events: pd.DataFrame, **options: Any) -> kr.Interactions:
    return kr.Interactions.from_frame(events, user="user", item="item", time="time", basket="basket", **options)


@cache
def _blend(name: str) -> kr.Blend:
    data = _data(_split(name)[0], item_features=_catalogue(name))
    return kr.Blend(random_state=0).fit(data, progress=False)


def _pair_share(lists: pd.DataFrame, lines: pd.DataFrame) -> float:
    """Return the share of the baskets' ordered pairs that `lists` has."""
    found = lines.merge(lists[["item", "other"]]).merge(lines[["basket", "item"]].rename(columns={"item": "other"}))
    return float(len(found) / lines["others"].sum())


def _companions(name: str) -> Row:
    train, test = _split(name)
    model = _blend(name)
    lines = test[test["item"].isin(train["item"])].drop_duplicates(["user", "basket", "item"])
    lines = lines.assign(basket=lines.groupby(["user", "basket"]).ngroup())
    lines = lines.assign(others=lines.groupby("basket")["item"].transform("size") - 1).query("others > 0")
    items = lines["item"].unique()
    best = train.drop_duplicates(["user", "basket", "item"])["item"].value_counts().index
    popular = pd.DataFrame({"item": items}).merge(pd.DataFrame({"other": best[: _COMPANIONS + 1]}), how="cross")
    no_baskets = kr.Popularity().fit(kr.Interactions.from_frame(train[["user", "item"]]))
    lists = {
        "`bought_with`": model.bought_with(items, _COMPANIONS),
        "With no baskets or catalogue": no_baskets.bought_with(items, _COMPANIONS),
        "`similar_items`": model.similar_items(items, _COMPANIONS).rename(columns={"similar": "other"}),
        "Bestsellers": popular.query("item != other").groupby("item").head(_COMPANIONS),
    }
    return {"Data": name.title()} | {label: 100 * _pair_share(found, lines) for label, found in lists.items()}


def bought_with() -> Cells:
    return {name: partial(_companions, name) for name in _LOGS}


def _busiest(train: pd.DataFrame) -> Iterator[pd.Index]:
    """The customers in order of their lines, distinct items, first purchases or orders, at each of some half-lives."""
    ages = (train["time"].max() - train["time"]) / (train["time"].max() - train["time"].min())
    train = train.assign(age=ages)
    for events in (
        train,
        train.drop_duplicates(["user", "item"], keep="last"),
        train.drop_duplicates(["user", "item"]),
        train.drop_duplicates(["user", "basket"]),
    ):
        for half_life in _HALF_LIVES:
            yield np.exp2(-events["age"] / half_life).groupby(events["user"]).sum().sort_values(ascending=False).index


def _audience(name: str, are_new: bool) -> Row:
    train, test = _split(name)
    had = train[["user", "item"]].drop_duplicates()
    later = test.loc[test["user"].isin(train["user"]), ["user", "item"]].drop_duplicates()
    later = later.merge(had, how="left", indicator=True).query("_merge == 'left_only'")[["user", "item"]]
    counts = later["item"].value_counts().sort_index()
    counts = counts[(counts >= _LEAST_BUYERS) & counts.index.isin(_catalogue(name)["item"])]
    items = np.random.default_rng(0).permutation(counts.index[counts.index.isin(train["item"]) != are_new])
    items = items[:_MOST_ITEMS]
    later = later[later["item"].isin(items)]
    had = had[had["item"].isin(items)]
    n = round(_AUDIENCE_SHARE * train["user"].nunique())

    def reached(users: pd.Index) -> int:
        """The later buyers among the first `n` of `users` who do not have each item."""
        ranks = pd.concat([had.assign(is_later=False), later.assign(is_later=True)], ignore_index=True)
        ranks = ranks.assign(place=users.get_indexer(pd.Index(ranks["user"]))).sort_values("place")
        ranks["place"] -= (~ranks["is_later"]).groupby(ranks["item"]).cumsum()
        return int((ranks["is_later"] & (ranks["place"] < n)).sum())

    return {
        "Data": name.title(),
        "Items": f"{len(items):,} {'new' if are_new else 'old'}",
        "Later buyers": len(later),
        "Blend finds": len(_blend(name).audience(items, n).merge(later)) if len(items) else 0,
        "The busiest customers": max(map(reached, _busiest(train))),  # Chosen in hindsight, which favours the rule.
    }


def audiences() -> Cells:
    ages = {"old": False, "new": True}
    return {f"{name}, {age}": partial(_audience, name, are_new) for name in _LOGS for age, are_new in ages.items()}
