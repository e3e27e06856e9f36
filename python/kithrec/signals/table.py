"""Every signal, with its name, its meaning and its usual weight. A new one is a line here."""

from collections.abc import Sequence

from kithrec.signals import features, habit, neighbours, sequence, taste, trend
from kithrec.signals.base import Counted, Needs, Signal
from kithrec.signals.sources import Sources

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

    habit.Visits("latest visits", "the user's events with the item, halving every 2% of the span", 0.1, half_life=0.02),
    habit.Visits("recent visits", "the user's events with the item, halving every 10% of the span", 0.3, half_life=0.1),
    habit.Visits("all visits", "the user's events with the item, halving over the whole span", 1.0, half_life=1),
    habit.Visits("visit count", "the user's events with the item, of any age", half_life=100, sharpness=10),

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
)
# fmt: on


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


def available_signals(has_times: bool, has_item_features: bool, has_user_features: bool) -> tuple[Signal, ...]:
    present = Needs.NOTHING
    for need, is_met in zip(Needs, (has_times, has_item_features, has_user_features), strict=True):
        present |= need if is_met else Needs.NOTHING
    return tuple(signal for signal in SIGNALS if signal.is_available(present))


def signals_of(sources: Sources) -> tuple[Signal, ...]:
    return available_signals(sources.clock is not None, sources.content.is_present, sources.profiles.is_present)
