"""The tasks on which models are judged. Each has a twin inside its training data, for choosing settings."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import kithrec as kr

from .measuring import IS_QUICK, IS_VALIDATION, QUICK_USERS, restricted

NEXT_EVENT = MappingProxyType({"horizon": 0})
TARGET = "buy"
LATEST_PURCHASES = 0.12
LEAST_BASKET = 4
MOST_CARTS = 2000


class Task(NamedTuple):
    train: kr.Interactions
    test: kr.Interactions  # Of the users who are in `train`, or else in `history`.
    k: int = 20
    history: kr.Interactions | None = None  # What a model may read when it ranks, if that is more than `train`.
    has_repeats: bool = False
    measures: tuple[str, ...] = ("recall", "ndcg")  # The first decides.
    settings: Mapping[str, Any] = MappingProxyType({})  # What Blend is told of the task.
    carts: pd.DataFrame | None = None  # Of user and item. `test` is then the rest of each basket.

    def score(self, model: Any, repeats: bool | None = None) -> dict[str, float]:
        """Return the `measures` at `k`. By default with the users' own items, if they have any again."""
        names = {measure: f"{measure}@{self.k}" for measure in self.measures}
        exclude_seen = not (self.has_repeats if repeats is None else repeats)
        if self.carts is not None and isinstance(model, kr.Model):
            model = model.recommend(self.carts["user"].unique(), self.k, cart=self.carts, exclude_seen=exclude_seen)
        options = {"history": self.history} if isinstance(model, kr.Model) else {"train": self.history or self.train}
        result = kr.evaluate(model, self.test, metrics=names.values(), exclude_seen=exclude_seen, **options)
        return {short: result[name] for short, name in names.items()}

    def sampled(self, users: int) -> "Task":
        """Return the task for at most so many of its test users, always the same ones, for a quicker look."""
        pairs = self.test.to_frame()[["user", "item"]]
        chosen = np.random.default_rng(0).permutation(pairs["user"].unique())[:users]
        carts = None if self.carts is None else self.carts[self.carts["user"].isin(chosen)]
        return self._replace(test=kr.Interactions.from_frame(pairs[pairs["user"].isin(chosen)]), carts=carts)


def _of_known_users(test: kr.Interactions, train: kr.Interactions) -> kr.Interactions:
    frame = test.to_frame()
    return kr.Interactions.from_frame(frame[frame["user"].isin(train.to_frame()["user"])][["user", "item"]])


def split_days(train: kr.Interactions, days: int, validation: bool) -> tuple[kr.Interactions, kr.Interactions]:
    for _ in range(1 + validation):
        train, test = kr.split.by_time(train, cutoff=train.to_frame()["time"].max() - pd.Timedelta(days=days))
    return train, test


def _last_days(load: Callable[[], kr.Interactions], days: int, validation: bool, seed: int) -> Task:
    train, test = split_days(load(), days, validation)
    return Task(train, _of_known_users(test, train), has_repeats=True)


def _rest_of_cart(load: Callable[[], kr.Interactions], days: int, validation: bool, seed: int) -> Task:
    """A random half of each known customer's first held-out basket that is large enough, and the other half."""
    train, test = split_days(load(), days, validation)
    lines = test.to_frame().drop_duplicates(["user", "basket", "item"])
    lines = lines.assign(size=lines.groupby(["user", "basket"])["item"].transform("size"))
    lines = lines[(lines["size"] >= LEAST_BASKET) & lines["user"].isin(train.to_frame()["user"])]
    lines = lines[lines["basket"] == lines.groupby("user")["basket"].transform("first")]
    rng = np.random.default_rng(seed)
    lines = lines[lines["user"].isin(rng.permutation(lines["user"].unique())[:MOST_CARTS])]
    lines = lines.sample(frac=1, random_state=rng)
    in_cart = lines.groupby("user").cumcount() < lines["size"] // 2
    pairs = lines[["user", "item"]]
    return Task(train, kr.Interactions.from_frame(pairs[~in_cart]), 10, has_repeats=True, carts=pairs[in_cart])


def _next_basket(load: Callable[[], kr.Interactions], validation: bool, seed: int) -> Task:
    train = load()
    for last in range(1 + validation):
        train, test = kr.split.by_time(train, cutoff=-last)
    return Task(train, _of_known_users(test, train), 10, has_repeats=True)


def _purchases(data: kr.Interactions) -> pd.DataFrame:
    events = data.to_frame()
    return events[events["kind"] == TARGET]


def _latest_purchases(load: Callable[[], kr.Interactions], validation: bool, seed: int) -> Task:
    """Every kind is cut at one time. Only those who bought before it are scored."""
    train = load()
    for _ in range(1 + validation):
        cutoff = _purchases(train)["time"].quantile(1 - LATEST_PURCHASES, interpolation="higher")
        train, test = kr.split.by_time(train, cutoff=cutoff)
    truth = _purchases(test)[["user", "item"]]
    return Task(train, kr.Interactions.from_frame(truth[truth["user"].isin(_purchases(train)["user"])]), 10)


def _taobao(validation: bool, seed: int) -> Task:
    """The twin holds out one more purchase of each user who has two, and like the test leaves its views and carts."""
    train, test = kr.datasets.taobao()
    if validation:
        purchases = _purchases(train).sample(frac=1, random_state=seed)
        held = purchases[purchases.duplicated("user", keep=False)].drop_duplicates("user")
        train = kr.Interactions.from_frame(train.to_frame().drop(held.index), kind="kind", target=TARGET)
        test = kr.Interactions.from_frame(held[["user", "item"]])
    return Task(train, test, 10)


def _next_film(validation: bool, seed: int) -> Task:
    job = _next_item(kr.datasets.movielens_1m, validation, seed)
    return job._replace(measures=("hit_rate", "ndcg"), settings=NEXT_EVENT)


def _next_click(validation: bool, seed: int) -> Task:
    """Each prefix of a test session is a user of its own. The twin tests on as many of the latest training sessions."""
    train, test = kr.datasets.diginetica()
    clicks = test.to_frame()
    if validation:
        earlier = train.to_frame()
        is_held = earlier["user"] >= train.user_ids[-test.shape[0]]
        clicks = earlier[is_held & earlier["item"].isin(earlier["item"][~is_held])]  # As the published test is.
        train = kr.Interactions.from_frame(earlier[~is_held], time="time")
    clicks = clicks.assign(prefix=train.user_ids[-1] + 1 + np.arange(len(clicks)))
    before = clicks[["user", "prefix"]].merge(clicks, on="user", suffixes=("", "_of_click"))
    before = before[before["prefix_of_click"] < before["prefix"]]
    history = kr.Interactions.from_frame(before, user="prefix", item="item", time="time")
    truth = kr.Interactions.from_frame(clicks[clicks.duplicated("user")], user="prefix", item="item")
    return Task(train, truth, 20, history, has_repeats=True, measures=("hit_rate", "mrr"), settings=NEXT_EVENT)


def _last_share(load: Callable[[], kr.Interactions], validation: bool, seed: int) -> Task:
    train = load()
    for _ in range(1 + validation):
        train, test = kr.split.by_time(train, test_size=0.1)
    return Task(train, _of_known_users(test, train))


def _next_item(load: Callable[[], kr.Interactions], validation: bool, seed: int) -> Task:
    history = load()
    for _ in range(1 + validation):
        history, test = kr.split.leave_last(history)
    train = history if validation else kr.split.leave_last(history)[0]
    return Task(train, test, 10, history)


def _at_random(load: Callable[[], kr.Interactions], validation: bool, seed: int) -> Task:
    train = load()
    for _ in range(1 + validation):
        train, test = kr.split.per_user(train, random_state=seed)
    return Task(train, _of_known_users(test, train))


def _published(load: Callable[[], tuple[kr.Interactions, kr.Interactions]], validation: bool, seed: int) -> Task:
    train, test = load()
    return Task(*kr.split.per_user(train, test_size=0.1, random_state=seed)) if validation else Task(train, test)


_TASKS = {
    "shop": partial(_last_days, kr.datasets.online_retail, 30),
    "grocer": partial(_last_days, kr.datasets.complete_journey, 14),
    "beauty-next": partial(_next_item, kr.datasets.amazon_beauty),
    "beauty": partial(_last_share, kr.datasets.amazon_beauty),
    "movielens": partial(_last_share, kr.datasets.movielens),
    "gowalla": partial(_published, kr.datasets.gowalla),
    "yelp2018": partial(_published, kr.datasets.yelp2018),
    "lastfm": partial(_at_random, kr.datasets.lastfm),
    "delicious": partial(_at_random, kr.datasets.delicious),
    "filmtrust": partial(_at_random, kr.datasets.filmtrust),
    "yelp": partial(_at_random, kr.datasets.yelp),
    "citeulike": partial(_at_random, kr.datasets.citeulike),
    "taobao": partial(_taobao),
    "tmall": partial(_latest_purchases, kr.datasets.tmall),
    "retailrocket": partial(_latest_purchases, kr.datasets.retailrocket),
    "shop-cart": partial(_rest_of_cart, kr.datasets.online_retail, 30),
    "grocer-cart": partial(_rest_of_cart, kr.datasets.complete_journey, 14),
    "tafeng": partial(_next_basket, kr.datasets.tafeng),
    "ml-1m": partial(_next_film),
    "diginetica": partial(_next_click),
}
NAMES = list(_TASKS)
RANDOM_SPLITS = [name for name, make in _TASKS.items() if make.func is _at_random]


def _shrunk(job: Task) -> Task:
    """Return the task for a few of its test users, trained on those and a few others."""
    job = job.sampled(QUICK_USERS)
    users = np.union1d(job.test.user_ids, job.train.user_ids[:QUICK_USERS])
    train = restricted(job.train, users)
    return job._replace(train=train, history=job.history and restricted(job.history, users, train.item_ids))


@cache
def _task(name: str, validation: bool, seed: int) -> Task:
    job = _TASKS[name](validation, seed)
    return _shrunk(job) if IS_QUICK else job


def task(name: str, validation: bool = IS_VALIDATION, seed: int = 0) -> Task:
    return _task(name, validation, seed)
