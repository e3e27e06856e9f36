"""How much a new item will be used, beside an unused item of the holdout, whose level the mixture has learned."""

import math
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats, Mask

_LEAST_LEAD = 1e-3
_HALF_CONFIDENCE_COUNT = 10  # New items.


class ArrivalRate(NamedTuple):
    lead: float = 1  # How many times as much.
    arrivals: float = 1  # How many items arrived within the holdout's horizon.

    def lead_among(self, count: float) -> float:
        """Return the lead of each of `count` new items. Far more than usual compete with each other for attention.

        The lead is a mean over arrivals, of which a few hits have most. It says little of one item or two.
        """
        lead = self.lead * math.sqrt(min(self.arrivals / max(count, 1), 1))
        return float(min(lead, lead ** (count / (count + _HALF_CONFIDENCE_COUNT))))


def novelty_of(lead: float) -> float:
    """Return the logarithm of `lead`, but never 0, which marks an item that the fit saw used."""
    return math.log(max(lead, _LEAST_LEAD)) or 1e-9


def novelty_at_fit(is_unused: Mask, audiences: Array, rate: ArrivalRate) -> Floats:
    """Return the logarithm of each item's lead. One that a fit finds unused may be new, or may be a dud.

    Duds are the tail of the same distribution as the items with one user or two, from which Chao (1984) estimates how
    many there are, and Good and Turing how much they will be used. Only the others count as new.
    """
    unused = max(int(is_unused.sum()), 1)
    once, twice = (int((audiences == count).sum()) for count in (1, 2))
    new_share = max(1 - once * (once - 1) / (2 * twice + 2) / unused, 0)
    unpopular_lead = min(once / unused / float(audiences[audiences > 0].mean()), 1)
    lead = new_share * rate.lead_among(new_share * unused) + (1 - new_share) * unpopular_lead
    return np.where(is_unused, novelty_of(lead), 0).astype(np.float32)
