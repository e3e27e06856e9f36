"""What a comparison measured, as plain data."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from kithrec._util.arrays import Array
from kithrec.evaluation.metrics import Metric


class Group(NamedTuple):
    label: str
    size: int
    score: float


class Measures(NamedTuple):
    """Of one model, on the test data."""

    curve: dict[int, float]  # Recall, by the length of the list.
    by_history: list[Group]  # The metric, for groups of users.
    by_popularity: list[Group]  # Recall, for groups of items.


class FriendsEffect(NamedTuple):
    history: str
    users: int
    alone: float
    with_friends: float
    p_value: float


class Sample(NamedTuple):
    user: object
    likes: int
    liked: Array
    recommended: Array


@dataclass(frozen=True)
class Findings:
    metric: Metric
    split: str
    pairs: tuple[int, int, int]  # For training, validation and the test.
    table: pd.DataFrame
    baseline: str  # The label of Popularity.
    measures: dict[str, Measures]  # In the order of the table.
    history_lengths: Array
    item_counts: Array
    links: int | None
    top_items: tuple[Array, Array]  # IDs, and their numbers of users.
    friends: list[FriendsEffect] | None  # None if that was not tested.
    samples: list[Sample]
