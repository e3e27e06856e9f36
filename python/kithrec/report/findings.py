"""What a comparison measured, as plain data."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from kithrec._util.arrays import Array
from kithrec._util.messages import counted
from kithrec.evaluation.metrics import Metric


class Group(NamedTuple):
    label: str
    size: int
    score: float


class Measures(NamedTuple):
    """One model's scores on the test data."""

    curve: dict[int, float]  # Recall, by the length of the list.
    by_history: list[Group]  # The metric, for groups of users.
    by_popularity: list[Group]  # Recall, for groups of items.


class CartQuality(NamedTuple):
    """How well each model and plain rule finds the rest of a basket."""

    table: pd.DataFrame
    carts: int

    def in_words(self) -> str:
        return (
            f"These figures are for {counted(self.carts, 'cart')}. Each is half of a held-out basket, and the list "
            "should find the other half, repeats included."
        )


class Breakdown(NamedTuple):
    """One metric for kinds of events and users, with the plain rules beside the models."""

    table: pd.DataFrame
    metric: str
    held_out: str  # In words.
    users: int  # Of the held-out users, those who have training events.
    longest_short: int  # The most items in a short history.
    new_users: float  # The share of the held-out users who have no training event.
    new_items: float  # The same, of the held-out items.
    repeats: float  # The share of the held-out pairs that are in the training part too.
    browsed: float | None = None  # With kinds: the share of the other pairs that the user had browsed.
    carts: CartQuality | None = None

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Breakdown":
        carts = plain.get("carts")
        return cls(**plain)._replace(carts=carts and CartQuality(**carts))

    def in_words(self) -> list[str]:
        sentences = [f"The figures are {self.metric}. Of the held-out users, {self.users:,} had training events."]
        if "long_history" in self.table:
            sentences.append(f"A short history has up to {counted(self.longest_short, 'item')}.")
        if self.repeats:
            sentences.append(f"{self.repeats:.0%} of the held-out pairs are repeats, which only 'all events' counts.")
        if self.browsed is not None:
            sentences.append(browsing_in_words(self.browsed, 1 - self.browsed, "the new items"))
        cold = f"{self.new_users:.1%} of the held-out users and {self.new_items:.1%} of the held-out items"
        return [*sentences, f"{cold} have no training event."]


def browsing_in_words(browsed: float, discovered: float, whole: str) -> str:
    return (
        f"Only target events count. Of {whole}, the user had already browsed {browsed:.0%}, "
        f"and {discovered:.0%} are discoveries."
    )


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
    breakdown: Breakdown | None = None  # A pickle of the first release has none.

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Findings":
        """Return the findings in a pickle, whose keys are the names that the fields had when it was written."""
        friends = plain["friends"]
        breakdown = plain.get("breakdown")
        parts: dict[str, Any] = {
            "metric": Metric(**plain["metric"]),
            "measures": {
                label: Measures(one["curve"], _groups(one["by_history"]), _groups(one["by_popularity"]))
                for label, one in plain["measures"].items()
            },
            "friends": friends and [FriendsEffect(**effect) for effect in friends],
            "samples": [Sample(**sample) for sample in plain["samples"]],
            "breakdown": breakdown and Breakdown.from_plain(breakdown),
        }
        return cls(**plain | parts)


def _groups(plain: list[dict[str, Any]]) -> list[Group]:
    return [Group(**group) for group in plain]
