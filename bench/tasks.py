"""The tasks on which models are judged. Each has a twin inside its training data, for choosing settings."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import pandas as pd

import kithrec as kr


class Task(NamedTuple):
    train: kr.Interactions
    test: kr.Interactions  # Of the users who are in `train`.
    k: int = 20
    history: kr.Interactions | None = None  # What a model may read when it ranks, if that is more than `train`.
    has_repeats: bool = False

    def score(self, model: Any, repeats: bool | None = None) -> dict[str, float]:
        """Recall and NDCG. By default with the users' own items, if they have any again."""
        names = {"recall": f"recall@{self.k}", "ndcg": f"ndcg@{self.k}"}
        exclude_seen = not (self.has_repeats if repeats is None else repeats)
        options = {"history": self.history} if isinstance(model, kr.Model) else {"train": self.history or self.train}
        result = kr.evaluate(model, self.test, metrics=names.values(), exclude_seen=exclude_seen, **options)
        return {short: result[name] for short, name in names.items()}


def _of_known_users(test: kr.Interactions, train: kr.Interactions) -> kr.Interactions:
    frame = test.to_frame()
    return kr.Interactions.from_frame(frame[frame["user"].isin(train.to_frame()["user"])][["user", "item"]])


def _last_days(load: Callable[[], kr.Interactions], days: int, validation: bool, seed: int) -> Task:
    train = load()
    for _ in range(1 + validation):
        train, test = kr.split.by_time(train, cutoff=train.to_frame()["time"].max() - pd.Timedelta(days=days))
    return Task(train, _of_known_users(test, train), has_repeats=True)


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
}
NAMES = list(_TASKS)
RANDOM_SPLITS = [name for name, make in _TASKS.items() if make.func is _at_random]


@cache
def task(name: str, validation: bool = False, seed: int = 0) -> Task:
    return _TASKS[name](validation, seed)
