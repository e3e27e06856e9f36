"""The table of Blend's signals. A column of its weights belongs to each, in this order, so files depend on it."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

Source: TypeAlias = Literal[
    "taste", "profile", "cosine", "feature cosine", "unused cosine",  # These compare vectors.
    "item",  # It is the same for everyone.
    "neighbours", "close neighbours", "successors", "visits", "features", "unused features",  # Sparse products.
]  # fmt: skip

TIMES = frozenset({"times"})
ITEM_FEATURES = frozenset({"item features"})
USER_FEATURES = frozenset({"user features"})
NOTHING: frozenset[str] = frozenset()
_BOTH = TIMES | ITEM_FEATURES


class Signal(NamedTuple):
    name: str
    meaning: str
    source: Source
    # The weight without any data to learn from, and what little data pulls towards.
    usual_weight: float
    # In events where the signal reads a history by place; a share of the log's span for visits and trends.
    half_life: float | None = None
    needs: frozenset[str] = TIMES
    sharpness: float = 1  # A sparse signal is log(1 + sharpness · x / mean).
    reads_features: bool = False  # Whether a cosine sees the user's items where their features place them.

    @property
    def reads_vector(self) -> bool:
        """Whether it compares the base model's vector of the user."""
        return self.source.endswith(("taste", "cosine")) and self.half_life is None and not self.reads_features


SIGNALS = (
    Signal("taste", "the base model's score", "taste", 1.0, needs=NOTHING),
    Signal("taste direction", "the cosine of the user's and the item's vectors", "cosine", 1.0),
    Signal("recent taste", "the cosine to the user's last few items", "cosine", 1.0, 1),
    Signal("base bias", "the base model's bias of the item", "item", 1.0, needs=NOTHING),
    Signal("vector length", "the length of the item's vector", "item", 0.0, needs=NOTHING),
    Signal("crowding", "how much the item has in common with its neighbours", "item", 0.0, needs=NOTHING),
    Signal("popularity", "how many users like the item", "item", 0.1, needs=NOTHING),
    Signal("rarity", "how few users like the item, on a log scale", "item", 0.0, needs=NOTHING),
    Signal("latest trend", "the item's events, halving every 0.2% of the log's span", "item", 0.1, 0.002),
    Signal("short trend", "the item's events, halving every 1% of the log's span", "item", 0.2, 0.01),
    Signal("medium trend", "the item's events, halving every 5% of the log's span", "item", 0.2, 0.05),
    Signal("long trend", "the item's events, halving every 25% of the log's span", "item", 0.0, 0.25),
    Signal("item age", "the time since the item's first event", "item", 0.0),
    Signal("repeat share", "the share of the item's users who came back to it", "item", 0.0),
    Signal("had before", "whether the user has had the item", "item", 0.0),
    Signal("neighbours", "items that go with the user's", "neighbours", 0.5, needs=NOTHING),
    Signal("close neighbours", "items with strong ties to the user's", "close neighbours", 0.3, None, NOTHING),
    Signal("recent neighbours", "items that go with the user's last few dozen", "neighbours", 0.1, 12),
    Signal("latest neighbours", "items that go with the user's last few", "neighbours", 0.2, 1),
    Signal("what follows", "items that often come after the user's last few", "successors", 0.3, 1),
    Signal("latest visits", "the user's events with the item, halving every 2% of the span", "visits", 0.1, 0.02),
    Signal("recent visits", "the user's events with the item, halving every 10% of the span", "visits", 0.3, 0.1),
    Signal("all visits", "the user's events with the item, halving over the whole span", "visits", 1.0, 1.0),
    Signal("visit count", "the user's events with the item, of any age", "visits", 0.0, 100, sharpness=10),
    Signal(
        "feature taste", "the cosine to where the item's features place it", "feature cosine", 1.0, None, ITEM_FEATURES
    ),
    Signal("recent feature taste", "the same, from the user's last few items", "feature cosine", 1.0, 1, _BOTH),
    Signal(
        "same kind",
        "the cosine of the features of the item and of the user's",
        "feature cosine",
        1.0,
        None,
        ITEM_FEATURES,
        reads_features=True,
    ),
    Signal(
        "recently the same kind",
        "the same, for the user's last few items",
        "feature cosine",
        1.0,
        1,
        _BOTH,
        reads_features=True,
    ),
    Signal(
        "taste of recent features",
        "the cosine to the features of the last few",
        "cosine",
        0.0,
        1,
        _BOTH,
        reads_features=True,
    ),
    Signal("similar features", "items described like the user's", "features", 0.2, None, ITEM_FEATURES),
    Signal("latest similar features", "items described like the user's last few", "features", 0.1, 1, _BOTH),
    Signal(
        "new item taste", "feature taste, of an item that nobody has used", "unused cosine", 4.0, None, ITEM_FEATURES
    ),
    Signal("new item recent taste", "recent feature taste, of such an item", "unused cosine", 1.0, 1, _BOTH),
    Signal(
        "new and the same kind",
        "same kind, of such an item",
        "unused cosine",
        2.0,
        None,
        ITEM_FEATURES,
        reads_features=True,
    ),
    Signal("new and similar", "similar features, of such an item", "unused features", 0.8, None, ITEM_FEATURES),
    Signal("new and like the latest", "latest similar features, of such an item", "unused features", 0.1, 1, _BOTH),
    Signal("expected popularity", "that of items described like such an item", "item", 0.3, None, ITEM_FEATURES),
    Signal("unused", "whether the item has features and no user yet", "item", 0.0, None, ITEM_FEATURES),
    Signal("novelty", "how much more a new item is used than an old one", "item", 1.0, None, ITEM_FEATURES),
    Signal("profile", "the taste of users with features like the user's", "profile", 2.0, None, USER_FEATURES),
)

COLUMN = {signal.name: column for column, signal in enumerate(SIGNALS)}
TRENDS = tuple(signal for signal in SIGNALS if signal.source == "item" and signal.half_life)
# An item that has features and no user has these signals, and novelty, in place of all the others.
OF_UNUSED = range(COLUMN["new item taste"], COLUMN["unused"] + 1)
OF_FEATURES_OF_USED = range(COLUMN["feature taste"], COLUMN["new item taste"])
CONTEXTS = 3  # A weight is linear in 1, the log of the history's length, and the log of the time since its last event.


def columns_of(present: frozenset[str], *sources: str) -> list[int]:
    """Of the signals whose needs are `present`, from the given sources or from any."""
    return [
        column
        for column, signal in enumerate(SIGNALS)
        if signal.needs <= present and (signal.source in sources or not sources)
    ]


def usual_weights() -> np.ndarray[tuple[int, ...], np.dtype[np.float32]]:
    """Contexts × signals."""
    weights = np.zeros((CONTEXTS, len(SIGNALS)), np.float32)
    weights[0] = [signal.usual_weight for signal in SIGNALS]
    return weights
