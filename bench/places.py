"""Two places on a site: what is bought with an item, and who should hear of it."""

import argparse
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import kithrec as kr
from kithrec.datasets.sources import SOURCES

from .catalogues import catalogue
from .measuring import measured, show
from .tasks import split_days

_LOGS = {"shop": (kr.datasets.online_retail, 30), "grocer": (kr.datasets.complete_journey, 14)}
_COMPANIONS = 5
_BESTSELLERS = 20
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
def _split(name: str, validation: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    load, days = _LOGS[name]
    train, test = split_days(load(), days, validation)
    return train.to_frame(), test.to_frame()


def _data(events: pd.DataFrame, **options: Any) -> kr.Interactions:
    return kr.Interactions.from_frame(events, user="user", item="item", time="time", basket="basket", **options)


@cache
def _blend(name: str, validation: bool) -> kr.Blend:
    data = _data(_split(name, validation)[0], item_features=_catalogue(name))
    return kr.Blend(random_state=0).fit(data, progress=False)


def _pair_recalls(lists: pd.DataFrame, lines: pd.DataFrame) -> dict[str, float]:
    """The share of the baskets' ordered pairs that `lists` has; and the mean of that over the baskets' lines."""
    found = lines.merge(lists[["item", "other"]]).merge(lines[["basket", "item"]].rename(columns={"item": "other"}))
    return {"pairs": len(found) / lines["others"].sum(), "by line": (1 / found["others"]).sum() / len(lines)}


def bought_with(name: str, validation: bool) -> None:
    train, test = _split(name, validation)
    model = _blend(name, validation)
    lines = test[test["item"].isin(train["item"])].drop_duplicates(["user", "basket", "item"])
    lines = lines.assign(basket=lines.groupby(["user", "basket"]).ngroup())
    lines = lines.assign(others=lines.groupby("basket")["item"].transform("size") - 1).query("others > 0")
    items = lines["item"].unique()
    best = train.drop_duplicates(["user", "basket", "item"])["item"].value_counts().index
    popular = pd.DataFrame({"item": items}).merge(pd.DataFrame({"other": best[: _COMPANIONS + 1]}), how="cross")
    no_baskets = kr.Popularity().fit(kr.Interactions.from_frame(train[["user", "item"]]))
    together, seconds, _ = measured(lambda: model.bought_with(items, _COMPANIONS))
    lists = {
        "bought_with": together,
        "bought_with, from histories": no_baskets.bought_with(items, _COMPANIONS),
        "similar_items": model.similar_items(items, _COMPANIONS).rename(columns={"similar": "other"}),
        "in most baskets": popular.query("item != other").groupby("item").head(_COMPANIONS),
    }
    rows = []
    for label, found in lists.items():
        as_shown = lines[["item"]].merge(found)["other"]
        bestsellers = as_shown.isin(best[:_BESTSELLERS]).mean()
        rows.append({"list": label} | _pair_recalls(found, lines) | {"bestsellers": bestsellers})
    show(f"{name}: {_COMPANIONS} others for each of {len(items):,} items, in {seconds:.1f} s", rows)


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


def _audiences(name: str, validation: bool, are_new: bool) -> Iterator[dict[str, Any]]:
    train, test = _split(name, validation)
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

    busiest = max(map(reached, _busiest(train)))  # Chosen in hindsight, which favours the rule.
    models = [_blend(name, validation), *([] if are_new else [kr.WMF(random_state=0).fit(_data(train))])]
    for model in models:
        found = len(model.audience(items, n).merge(later))
        yield {
            "items": f"{len(items):,} {'new' if are_new else 'old'}",
            "model": type(model).__name__,
            "n": n,
            "later buyers": len(later),
            "busiest": busiest,
            "audience": found,
            "ratio": found / busiest,
        }


def audience(name: str, validation: bool) -> None:
    rows = [row for are_new in (False, True) for row in _audiences(name, validation, are_new)]
    show(f"{name}: the later buyers that an audience reaches", rows)


def scale(users: int) -> None:
    data = kr.datasets.synthetic(users=users, items=50_000, events=10 * users, times=True, random_state=0)
    rows = []
    for model in kr.WMF(factors=64, epochs=1, random_state=0), kr.Blend(random_state=0):
        items = model.fit(data, progress=False).item_ids_
        for count in 1, 100:
            _, seconds, megabytes = measured(lambda: model.audience(items[:count]))  # noqa: B023
            rows.append({"model": type(model).__name__, "items": count, "seconds": seconds, "MB": megabytes})
    show(f"Audiences among {users:,} users", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", default=list(_LOGS), help=", ".join(_LOGS))
    parser.add_argument("--validation", action="store_true", help="Use the twins inside the training data.")
    parser.add_argument("--scale", type=int, metavar="USERS", help="Only time audiences, on generated data.")
    arguments = parser.parse_args()
    if arguments.scale:
        scale(arguments.scale)
        return
    for name in arguments.logs:
        bought_with(name, arguments.validation)
        audience(name, arguments.validation)


if __name__ == "__main__":
    main()
