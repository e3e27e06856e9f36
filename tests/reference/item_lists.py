"""What is bought together, and audiences, by plain loops over a table of events."""

from collections import Counter

import numpy as np


def bought_with(lines, item):
    """Return the score of each item that goes with `item`. `lines` has user, basket and item."""
    baskets = lines.groupby(["user", "basket"])["item"].agg(frozenset)
    own_counts = Counter(user for (user, _), basket in baskets.items() if item in basket)
    usual = Counter()
    together = Counter()
    for (user, _), basket in baskets.items():
        for other in basket:
            usual[other] += len(basket) ** -0.25
            if item in basket:
                together[other] += len(basket) ** -0.25 / own_counts[user]
    total = sum(len(basket) ** -0.25 for basket in baskets)
    shares = {other: (votes / together[item], usual[other] / total) for other, votes in together.items()}
    return {
        other: share - chance for other, (share, chance) in shares.items() if other != item and share > 1.25 * chance
    }


def activity(events, start=None, now=None):
    """Return each user's count of items, which fade with age if the log's `start` and `now` are given."""
    latest = events.groupby(["user", "item"])["time"].max()
    weights = latest * 0 + 1 if now is None else 0.5 ** ((now - latest.clip(start, now)) / (now - start) / 0.25)
    return weights.groupby("user").sum() + 0.05


def rates(scores, is_seen, activities, are_log_odds):
    """Return users × items, from the model's scores of users × items."""
    if not are_log_odds:
        return scores.clip(min=1e-12) * activities[:, None] ** 0.25
    odds = np.exp(scores.astype(float))
    return activities[:, None] * odds / (odds + (odds * ~is_seen).sum(axis=1, keepdims=True))
