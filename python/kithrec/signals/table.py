"""Every signal, with its name, its meaning and its usual weight. A new one is a line here."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, reduce
from operator import or_

from kithrec.data.kinds import MOST_KINDS, OTHER, TARGET, name_for_kind
from kithrec.signals import cart, features, funnel, habit, neighbours, sequence, taste, trend
from kithrec.signals.base import Counted, Needs, Signal
from kithrec.signals.baskets import has_baskets
from kithrec.signals.sources import Sources
from kithrec.training.data import TrainingData

_VISITS = "the user's events with the item"

# fmt: off
SIGNALS: tuple[Signal, ...] = (
    taste.Taste("taste", "the base model's score", 1.0),
    taste.Cosine("taste direction", "the cosine of the user's and the item's vectors", 1.0),
    taste.Cosine("recent taste", "the cosine to the user's last few items", 1.0, half_life=1),
    taste.BaseBias("base bias", "the base model's bias of the item", 1.0),
    taste.VectorLength("vector length", "the length of the item's vector"),
    neighbours.Crowding("crowding", "how much the item has in common with its neighbours"),

    trend.Popularity("popularity", "how many users like the item", 0.1),
    trend.Rarity("rarity", "how few users like the item, on a log scale"),
    trend.Trend("latest trend", "the item's users, halving every 0.2% of the log's span", 0.1, half_life=0.002),
    trend.Trend("short trend", "the item's users, halving every 1% of the log's span", 0.2, half_life=0.01),
    trend.Trend("medium trend", "the item's users, halving every 5% of the log's span", 0.2, half_life=0.05),
    trend.Trend("long trend", "the item's users, halving every 25% of the log's span", half_life=0.25),
    trend.ItemAge("item age", "the time since the item's first event"),
    habit.RepeatShare("repeat share", "the share of the item's users who came back to it"),
    habit.HadBefore("had before", "whether the user has had the item"),

    neighbours.Neighbours("neighbours", "items that go with the user's", 0.5),
    neighbours.Neighbours("close neighbours", "items with strong ties to the user's", 0.3, is_squared=True),
    neighbours.Neighbours("recent neighbours", "items that go with the user's last few dozen", 0.1, half_life=12),
    neighbours.Neighbours("latest neighbours", "items that go with the user's last few", 0.2, half_life=1),
    sequence.Successors("what follows", "items that often come after the user's last few", 0.3, half_life=1),

    habit.Visits("latest visits", f"{_VISITS}, halving every 2% of the span", 0.1, by="age", half_life=0.02),
    habit.Visits("recent visits", f"{_VISITS}, halving every 10% of the span", 0.3, by="age", half_life=0.1),
    habit.Visits("all visits", f"{_VISITS}, halving over the whole span", 1.0, by="age", half_life=1),
    habit.Visits("visit count", f"{_VISITS}, of any age", by="age", half_life=100, sharpness=10),

    features.FeatureTaste("feature taste", "the cosine to where the item's features place it", 1.0),
    features.FeatureTaste("recent feature taste", "the same, from the user's last few items", 1.0, half_life=1),
    features.SameKind("same kind", "the cosine of the features of the item and of the user's", 1.0),
    features.SameKind("recently the same kind", "the same, for the user's last few items", 1.0, half_life=1),
    features.TasteOfFeatures("taste of recent features", "the cosine to the features of the last few", half_life=1),
    features.SimilarFeatures("similar features", "items described like the user's", 0.2),
    features.SimilarFeatures("latest similar features", "items described like the user's last few", 0.1, half_life=1),

    features.FeatureTaste(
        "new item taste", "feature taste, of an item that nobody has used", 4.0, applies_to="unused"
    ),
    features.FeatureTaste(
        "new item recent taste", "recent feature taste, of such an item", 1.0, half_life=1, applies_to="unused"
    ),
    features.SameKind("new and the same kind", "same kind, of such an item", 2.0, applies_to="unused"),
    features.SimilarFeatures("new and similar", "similar features, of such an item", 0.8, applies_to="unused"),
    features.SimilarFeatures(
        "new and like the latest", "latest similar features, of such an item", 0.1, half_life=1, applies_to="unused"
    ),
    features.ExpectedPopularity(
        "expected popularity", "that of items described like such an item", 0.3, applies_to="unused"
    ),
    features.Unused("unused", "whether the item has features and no user yet", applies_to="unused"),
    features.Novelty("novelty", "how much more a new item is used than an old one", 1.0, applies_to="all"),
    features.Profile("profile", "the taste of users with features like the user's", 2.0),

    sequence.Successors("strong sequels", "items with strong ties from their last few", half_life=1, is_squared=True),
    sequence.Successors("what follows lately", "items that often come after the user's last dozen", half_life=4),
    sequence.Successors("strong sequels lately", "the same, by strong ties", half_life=4, is_squared=True),
    sequence.NextItems("what comes next", "items that come right after the user's last one", 0.1, half_life=1, span=1),
    sequence.NextItems("what comes next lately", "the same, from their last few", half_life=2),
    habit.Visits("last events", "the user's last few events with the item", half_life=1),
    habit.Visits("basket share", "the share of the user's baskets that had the item", by="basket", half_life=100),
    habit.Visits("recent baskets", "the same, halving every three baskets", by="basket", half_life=3),
    cart.NextBaskets("next basket", "items that come one basket after the user's latest", by="basket", half_life=0.7),
    cart.NextBaskets("strong next basket", "the same, by strong ties", by="basket", half_life=0.7, is_squared=True),

    cart.BasketMates("bought together", "items that share baskets with the cart's", 1.0, by="cart"),
    cart.BasketMates("often bought together", "items with strong ties to the cart's", 0.3, by="cart", is_squared=True),
    neighbours.Neighbours("cart neighbours", "items that have the same users as the cart's", 0.3, by="cart"),
    habit.Visits("like earlier baskets", "the user's own baskets, by their overlap with the cart", 0.3, by="overlap"),
)

_FULL_KINDS = 3  # Rarer ones have only the user's own events, since each matrix costs time and memory.


def _of_kind(kind: int, worth: float) -> list[Signal]:
    """Make the signals of one kind of event. `worth` is what the log suggests, from 0 to 1."""
    effect = 0 if kind == TARGET else math.log2(128 * worth)  # In log-odds: 1 for the least worth, and 6 for the most.
    lead = 4 * worth  # Of recent events over old ones.
    own = "the user's events of that kind with the item"
    signals: list[Signal] = [
        habit.Visits("own", "whether the user has such an event with the item", effect / math.log(2), kind=kind),
        habit.Visits("own recent", f"{own}, halving every 10% of the span", lead, by="age", half_life=0.1, kind=kind),
    ]
    if kind < OTHER + _FULL_KINDS:
        signals += [
            habit.Visits("own latest", f"{own}, halving every 1% of the span", by="age", half_life=0.01, kind=kind),
            habit.Visits("own last", f"{own}, halving with each later one", lead / 2, half_life=1, kind=kind),
            funnel.KindAudience("users", "how many users have such an event with the item", kind=kind),
            trend.Trend("trend", "those users, halving every 5% of the span", half_life=0.05, kind=kind),
            funnel.LeadsTo("leads to", "the target events of those with such events as the user's", 0.2, kind=kind),
        ]
    if OTHER <= kind < OTHER + _FULL_KINDS:
        signals.append(funnel.Conversion("conversion", "how often they lead to a target event with it", 0.3, kind=kind))
    return [replace(signal, name=name_for_kind(signal.name, kind)) for signal in signals]
# fmt: on


@cache
def _of_kinds(worths: tuple[float, ...]) -> tuple[Signal, ...]:
    codes = [(TARGET, 0.0), *enumerate(worths, OTHER)] if worths else []
    return tuple(signal for kind, worth in codes for signal in _of_kind(kind, worth))


def every_signal() -> tuple[Signal, ...]:
    """Return all the signals that a model file may have."""
    return SIGNALS + _of_kinds((0.5,) * MOST_KINDS)


def require_distinct_names(signals: Sequence[Signal]) -> None:
    """Files keep weights and statistics by name, so of two with one name the later would replace the earlier."""
    names = set()
    counters: dict[str, Signal] = {}
    for signal in signals:
        if signal.name in names:
            raise signal.mistake("an earlier line of the table has that name")
        names.add(signal.name)
        if isinstance(signal, Counted):
            first = counters.setdefault(signal.statistic_name, signal)
            methods = "count", "merge", "summarise", "rows"
            if any(getattr(type(signal), name, None) is not getattr(type(first), name, None) for name in methods):
                raise signal.mistake(
                    f'"{first.name}" counts the statistic "{signal.statistic_name}" in another way. '
                    "Give this one another name or shared_statistic"
                )


require_distinct_names(SIGNALS)


def available_signals(data: TrainingData) -> tuple[Signal, ...]:
    """Return the signals whose needs the data meets."""
    worths = () if data.kinds is None else data.kinds.values
    has = {
        Needs.TIMES: data.log is not None and data.log.times is not None,
        Needs.ITEM_FEATURES: data.item_features is not None,
        Needs.USER_FEATURES: data.user_features is not None,
        Needs.BASKETS: has_baskets(data.log),
        Needs.KINDS: bool(worths),
    }
    present = reduce(or_, (need for need, is_met in has.items() if is_met), Needs.NOTHING)
    return tuple(signal for signal in SIGNALS + _of_kinds(worths) if signal.is_available(present))


def with_sources(signals: Sequence[Signal], sources: Sources) -> tuple[Signal, ...]:
    """Leave out the signals of times or features that `sources` lack."""
    has = {
        Needs.TIMES: sources.clock is not None,
        Needs.ITEM_FEATURES: sources.content.is_present,
        Needs.USER_FEATURES: sources.profiles.is_present,
    }
    present = reduce(or_, (need for need in Needs if has.get(need, True)))
    return tuple(signal for signal in signals if signal.is_available(present))
