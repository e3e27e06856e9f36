"""The weight of each signal. cpp/blend/signals.cpp works out each user's from these."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Floats
from kithrec.signals.base import Signal

CONTEXTS = 3  # A weight is linear in 1, the log of the history's length, and the log of the time since its last event.

LIST = 0  # It serves for some time.
SESSION = 1  # It wants its very next event. A user whose history has only just begun is in one, by whatever route.
NEWCOMER = 2  # Only their features are known.
NEW = 0  # Items that the user has not had.
OWN = 1
VARIANCE = 2
LOW = 0
TYPICAL = 1
HIGH = 2

LARGEST_WEIGHT = 1e4


class Mixture(NamedTuple):
    weights: Floats  # (LIST, SESSION, NEWCOMER) × (NEW, OWN) × contexts × signals.
    contexts: Floats  # (LOW, TYPICAL, HIGH) × contexts, of the users from whom they were learned.
    # (NEW, OWN, VARIANCE) × signals, among a user's candidates: each one's covariance with a typical user's scores, and
    # its variance among new items. Zeros where nothing was learned.
    moments: Floats

    @classmethod
    def usual(cls, signals: Sequence[Signal]) -> "Mixture":
        weights = np.zeros((3, 2, CONTEXTS, len(signals)), np.float32)
        weights[:, :, 0] = [signal.usual_weight for signal in signals]
        contexts = np.zeros((3, CONTEXTS), np.float32)
        contexts[:, 0] = 1
        return cls(weights, contexts, np.zeros((3, len(signals)), np.float32))

    def typical(self, items: int) -> Floats:
        """Return each signal's weight in the list of a typical user, for NEW or OWN items."""
        weights: Floats = weights_at(self.contexts[[TYPICAL]], self.weights[LIST, items])[0]
        return weights

    def extremes(self) -> Floats:
        """Return the weights for new items at each corner of the contexts' range, in lists and in sessions."""
        corners = np.unique(np.array(list(product(*self.contexts[[LOW, HIGH]].T))), axis=0)
        return np.vstack([weights_at(corners, self.weights[purpose, NEW]) for purpose in (LIST, SESSION)])

    def with_moments(self, covariances: Floats) -> "Mixture":
        """Summarise `covariances`, which are (NEW, OWN) × signals × signals."""
        with_scores = [
            (covariances[items] * self.typical(items).astype(np.float64)).sum(axis=1) for items in (NEW, OWN)
        ]
        return self._replace(moments=np.array([*with_scores, covariances[NEW].diagonal()], np.float32))


def weights_at(contexts: Floats, weights: Floats) -> Floats:
    """Return users × signals, from users × contexts and contexts × signals."""
    return np.asarray(np.einsum("uc,cs->us", contexts, weights))
