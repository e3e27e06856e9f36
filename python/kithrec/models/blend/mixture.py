"""The weight of each signal. cpp/blend/signals.cpp works out each user's from these."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Floats
from kithrec.signals.base import Signal

# What a weight is linear in. cpp/blend/history.hpp lists them, and signals.hpp the next two groups.
CONTEXTS = 14
LIKES = 1
ABSENCE = 2

LIST = 0  # It serves for some time.
SESSION = 1  # It wants its very next event. A user whose history has only just begun is in one, by whatever route.
NEWCOMER = 2  # Only their features are known.
CART = 3
PURPOSES = 4

NEW = 0  # Items that the user has not had.
OWN = 1
BROWSED = 2  # Items with which they have only events of other kinds.
CLASSES = 3

VARIANCE = 4
MOMENTS = 5

LOW = 0
TYPICAL = 1
HIGH = 2

LARGEST_WEIGHT = 1e4


class Mixture(NamedTuple):
    weights: Floats  # Purposes × classes of items × contexts × signals.
    contexts: Floats  # (LOW, TYPICAL, HIGH) × contexts, of the users from whom they were learned.
    # (NEW, OWN, BROWSED, CART, VARIANCE) × signals, among a user's candidates: each one's covariance with a typical
    # user's scores, in their list and for new items in their cart; and its variance. Zeros where nothing was learned.
    moments: Floats

    @classmethod
    def usual(cls, signals: Sequence[Signal]) -> "Mixture":
        weights = np.zeros((PURPOSES, CLASSES, CONTEXTS, len(signals)), np.float32)
        weights[:, :, 0] = [signal.usual_weight for signal in signals]
        weights[:, BROWSED, 0] = [signal.usual_weight_of_browsed for signal in signals]
        contexts = np.zeros((3, CONTEXTS), np.float32)
        contexts[:, 0] = 1
        return cls(weights, contexts, np.zeros((MOMENTS, len(signals)), np.float32))

    def typical(self, items: int, purpose: int = LIST) -> Floats:
        """Return each signal's weight for a typical user, in one class of items."""
        weights: Floats = weights_at(self.contexts[[TYPICAL]], self.weights[purpose, items])[0]
        return weights

    def extremes(self) -> Floats:
        """Return the weights for new items at the ends of the contexts' range, for every purpose of a known user.

        Those are each end of each context, at each corner of the first two.
        """
        corners = np.array([self.contexts[TYPICAL]] * 4)
        corners[:, [LIKES, ABSENCE]] = list(product(*self.contexts[[LOW, HIGH]].T[[LIKES, ABSENCE]]))
        is_moved = np.eye(CONTEXTS, dtype=bool)[:, None]
        ends = np.vstack([np.where(is_moved, self.contexts[end], corners) for end in (LOW, HIGH)]).reshape(-1, CONTEXTS)
        found = [weights_at(ends, self.weights[purpose, NEW]) for purpose in (LIST, SESSION, CART)]
        return np.unique(np.vstack(found), axis=0)

    def with_moments(self, of_lists: Floats, of_carts: Floats) -> "Mixture":
        """Summarise the covariances of two purposes, which are classes of items × signals × signals."""
        pairs = [
            *((of_lists[items], self.typical(items)) for items in range(CLASSES)),
            (of_carts[NEW], self.typical(NEW, CART)),
        ]
        with_scores = [(covariance * weights.astype(np.float64)).sum(axis=1) for covariance, weights in pairs]
        variances = np.zeros(len(with_scores[0]))
        for covariance in of_carts[OWN], of_carts[NEW], of_lists[OWN], of_lists[BROWSED], of_lists[NEW]:
            variances = np.where(covariance.diagonal() > 0, covariance.diagonal(), variances)
        return self._replace(moments=np.array([*with_scores, variances], np.float32))


def weights_at(contexts: Floats, weights: Floats) -> Floats:
    """Return users × signals, from users × contexts and contexts × signals."""
    return np.asarray(np.einsum("uc,cs->us", contexts, weights))
