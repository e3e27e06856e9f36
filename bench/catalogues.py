"""The catalogues of the public logs, and the tasks in which items or users are known only by their features."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import kithrec as kr
from kithrec.datasets.sources import SOURCES

from .measuring import IS_VALIDATION, shrunk


@cache
def events(name: str) -> pd.DataFrame:
    load = {"citeulike": kr.datasets.citeulike, "beauty": kr.datasets.amazon_beauty}.get(name)
    load = load or {"movielens": kr.datasets.movielens, "grocer": kr.datasets.complete_journey}[name]
    return shrunk(load()).to_frame().drop(columns="value")


def beside(source: str, name: str) -> Any:
    return SOURCES[source].locate()[0].with_name(name)


@cache
def catalogue(name: str) -> pd.DataFrame:
    if name == "citeulike":
        rows = [line.split()[1:] for line in beside("citeulike", "mult.dat").read_text().splitlines()]
        texts = ["".join(f"w{word} " * int(count) for word, count in (one.split(":") for one in row)) for row in rows]
        return pd.DataFrame({"item": range(len(texts)), "text": texts})
    if name == "grocer":
        return pd.read_parquet(beside("complete_journey", "products.parquet"))
    return pd.read_csv(
        beside(*{"beauty": ("amazon_beauty", "items.csv"), "movielens": ("movielens", "movies.csv")}[name])
    )


def with_features(frame: pd.DataFrame, **features: Any) -> kr.Interactions:
    return kr.Interactions.from_frame(
        frame, user="user", item="item", time="time" if "time" in frame else None, **features
    )


def recall(lists: pd.DataFrame, truth: pd.DataFrame) -> float:
    """The mean over the users of `truth`."""
    truth = truth[["user", "item"]].drop_duplicates()
    found = truth.merge(lists[["user", "item"]].assign(hit=1), how="left").fillna({"hit": 0})
    return float(found.groupby("user")["hit"].mean().mean())


class NewItems(NamedTuple):
    train: pd.DataFrame
    held: pd.DataFrame  # Of the users in `train`.
    new: Any  # The IDs of the items that lost all their events.


def new_items(name: str, validation: bool = IS_VALIDATION, old_share: float = 0, seed: int = 0) -> NewItems:
    """Every fifth item loses its events, and the others a random `old_share` of theirs.

    The twin for validation does the same to another fifth, in the training part.
    """
    frame = events(name)
    remainder = int(validation)
    frame = frame[frame["item"] % 5 != 0] if validation else frame
    is_old_held = np.random.default_rng([seed, remainder]).random(len(frame)) < old_share
    is_held = (frame["item"] % 5 == remainder) | is_old_held
    train = frame[~is_held]
    ids = catalogue(name).iloc[:, 0]
    return NewItems(train, frame[is_held & frame["user"].isin(train["user"])], ids[ids % 5 == remainder].to_numpy())
