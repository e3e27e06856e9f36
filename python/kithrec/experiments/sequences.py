"""Intervals and a check of the split that stay valid however often someone looks.

The interval is the asymptotic confidence sequence of Waudby-Smith and others (2024), from a normal mixture. All is
elementwise, so one call covers every day of an experiment.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from kithrec._util.arrays import Array

ALPHA = 0.05  # The chance that any of one experiment's intervals for a measure ever misses.
SPLIT_ALPHA = 0.001  # The chance that a fair split is ever flagged.
GAIN = 0.05  # What the forecast is for, as a share of the control's value.
POWER = 0.8
LEAST_USERS = 50  # In each of the two variants.
LEAST_ACTIVE = 10  # The buyers, or users who click, that the smaller one would have at the rate of both together.

# The mixture's scale, in events. Intervals are tightest, at 3.0 standard errors, at 8 times as many, and are within
# 3.7 from 100 events to 200,000. Events and not users are the clock, since users who return add information too.
_EVENTS_SCALE = 100
_SPLIT_PRIOR = 100  # The weight, in users, of the Dirichlet prior on the true shares.


class Sums(NamedTuple):
    """Sums over one variant's users, of a measure Σy / Σx. For a measure per user, each x is 1."""

    users: Array
    active: Array  # Users whose y is not 0.
    events: Array  # The purchases, or clicked lists, behind y.
    y: Array
    yy: Array
    x: Array
    xx: Array
    xy: Array

    @classmethod
    def per_user(cls, users: Array, active: Array, events: Array, y: Array, yy: Array) -> "Sums":
        return cls(users, active, events, y, yy, users, users, y)

    def at(self, index: int) -> "Sums":
        """Select along the first axis."""
        return Sums(*(part[index] for part in self))

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*map(np.add, self, other))

    @np.errstate(all="ignore")
    def value(self) -> Array:
        return np.asarray(self.y / self.x)

    @np.errstate(all="ignore")
    def variance(self) -> Array:
        """Return one user's share of the value's variance, by the delta method: var(y − value · x) / mean(x)²."""
        value = self.value()
        squares = self.yy - 2 * value * self.xy + value**2 * self.xx
        squares = np.where(squares < 1e-9 * self.yy, 0, squares)  # All that rounding leaves of equal values.
        return np.asarray(squares / (self.users - 1) * (self.users / self.x) ** 2)


class Difference(NamedTuple):
    """A variant's value less the control's. The bounds are NaN while there is too little to go on."""

    estimate: Array
    low: Array
    high: Array


def _error_and_information(control: Sums, variant: Sums) -> tuple[Array, Array]:
    """Return the difference's standard error, and its precision over that of the mixture."""
    both = control.plus(variant)
    # A small variant that has met no big spender yet has a low mean and a low variance together, and would look
    # surely worse. So neither variance counts as less than that of both together.
    error = np.sqrt(sum(np.maximum(one.variance(), both.variance()) / one.users for one in (control, variant)))
    balance = 4 * control.users * variant.users / both.users**2
    return error, both.events * balance / _EVENTS_SCALE


def _width(information: Array, comparisons: int) -> Array:
    """Return half an interval in standard errors. Each comparison with the control gets an equal part of ALPHA."""
    return np.asarray(np.sqrt((1 + 1 / information) * np.log((1 + information) * (comparisons / ALPHA) ** 2)))


@np.errstate(all="ignore")
def difference(control: Sums, variant: Sums, comparisons: int) -> Difference:
    both = control.plus(variant)
    fewer = np.minimum(control.users, variant.users)
    error, information = _error_and_information(control, variant)
    radius = error * _width(information, comparisons)
    has_enough = (fewer >= LEAST_USERS) & (both.active * fewer >= LEAST_ACTIVE * both.users)
    radius = np.where(has_enough & (radius > 0) & np.isfinite(radius), radius, np.nan)
    estimate = variant.value() - control.value()
    return Difference(estimate, estimate - radius, estimate + radius)


@np.errstate(all="ignore")
def growth_needed(control: Sums, variant: Sums, comparisons: int) -> float:
    """Return how many times as much data would show a gain of GAIN, with chance POWER. NaN if nothing tells."""
    error, information = _error_and_information(control, variant)
    gain = GAIN * control.plus(variant).value() / error  # In standard errors.

    def shortfall(log_growth: float) -> float:
        growth = np.exp(log_growth)
        return float(_width(information * growth, comparisons) + special.ndtri(POWER) - gain * np.sqrt(growth))

    return float(np.exp(optimize.brentq(shortfall, -20, 30))) if shortfall(-20) > 0 > shortfall(30) else np.nan


def is_split_wrong(users: Array, shares: Sequence[float]) -> Array:
    """Test the counts of users, whose last axis is the variants, against the shares that were asked for.

    Under those shares the Bayes factor of a Dirichlet prior is a martingale, so by Ville's inequality the chance
    that it ever reaches 1 / SPLIT_ALPHA is at most SPLIT_ALPHA.
    """
    is_open = np.array(shares) > 0
    counts = users[..., is_open]
    asked = np.array(shares)[is_open]
    mixture = _log_beta(_SPLIT_PRIOR * asked + counts) - _log_beta(_SPLIT_PRIOR * asked)
    return np.asarray((mixture - counts @ np.log(asked) > -np.log(SPLIT_ALPHA)) | users[..., ~is_open].any(axis=-1))


def _log_beta(weights: Array) -> Array:
    return np.asarray(special.gammaln(weights).sum(axis=-1) - special.gammaln(weights.sum(axis=-1)))
