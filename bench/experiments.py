"""Whether the report's verdicts can be trusted, and how much traffic they need."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec.experiments.sequences import Difference, Sums, difference, growth_needed, is_split_wrong

from .measuring import sized
from .results import Cells, Row

RUNS = sized(1000, 10)
_FIRST_DAY_RATE = 0.04  # Purchases of the average user, on the day of their first list,
_LATER_RATE = 0.004  # and on each later day.


class Shop(NamedTuple):
    """Users differ in how often they buy (gamma, shape 0.5) and in what they spend (log-normal, sigma 0.7)."""

    shares: tuple[float, ...] = (0.5, 0.5)
    users: int = 20_000
    days: int = 60
    arrival_days: int = 60  # After these, only those who came before return.
    prices: str = "log-normal"  # With sigma 1.2; or "Pareto", with index 1.5 and so no finite variance.


SHOPS = {
    "50/50": Shop(),
    "90/10": Shop((0.9, 0.1)),
    "10/90": Shop((0.1, 0.9)),
    "Three variants": Shop((1 / 3,) * 3),
    "50/50, Pareto prices": Shop(prices="Pareto"),
    "90/10, Pareto prices": Shop((0.9, 0.1), prices="Pareto"),
    "90/10, 2,000 users": Shop((0.9, 0.1), users=2000),
    "The same 2,000 for a year": Shop(users=2000, days=365, arrival_days=1),
}


def simulated(shop: Shop, gain: float, rng: np.random.Generator) -> tuple[Sums, Array]:
    """Return the sums of revenue by variant and day, and each day's true value for the control.

    All but the control buy `gain` more often.
    """
    shape = len(shop.shares), shop.days
    variants = rng.choice(shape[0], shop.users, p=shop.shares)
    arrivals = rng.integers(shop.arrival_days, size=shop.users)
    later = _LATER_RATE * (shop.days - 1 - arrivals)
    keenness = rng.gamma(0.5, 2, shop.users) * np.where(variants, 1 + gain, 1)
    buyers = np.repeat(np.arange(shop.users), rng.poisson(keenness * (_FIRST_DAY_RATE + later)))
    is_later = rng.random(len(buyers)) * (_FIRST_DAY_RATE + later[buyers]) > _FIRST_DAY_RATE
    days = arrivals[buyers] + is_later * np.ceil(rng.random(len(buyers)) * (shop.days - 1 - arrivals[buyers]))
    days = days[np.lexsort((days, buyers))].astype(int)
    size = len(buyers)
    prices = (1 + rng.pareto(1.5, size)) / 3 if shop.prices == "Pareto" else rng.lognormal(-(1.2**2) / 2, 1.2, size)
    spent = prices * rng.lognormal(-(0.7**2) / 2, 0.7, shop.users)[buyers]  # Its mean is 1.
    totals = pd.Series(spent).groupby(buyers).cumsum().to_numpy()

    def running(cells: Array, weights: Array | None = None) -> Array:
        return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape).cumsum(axis=1).astype(float)

    cells = variants[buyers] * shop.days + days
    users = running(variants * shop.days + arrivals)
    active = running(cells, np.diff(buyers, prepend=-1) > 0)
    sums = Sums.per_user(
        users, active, running(cells), running(cells, spent), running(cells, spent * (2 * totals - spent))
    )
    today = np.arange(shop.days)
    return sums, _FIRST_DAY_RATE + _LATER_RATE * (today - np.minimum(today, shop.arrival_days - 1) / 2)


def _courses(sums: Sums) -> Difference:
    others = range(1, len(sums.users))
    return Difference(*np.stack([difference(sums.at(0), sums.at(place), len(others)) for place in others], axis=1))


def error_rates(shop: Shop, gain: float, runs: int, seed: int = 0) -> dict[str, float]:
    """Return the shares of experiments in which each thing happened on any day."""
    rng = np.random.default_rng(seed)
    outcomes = []
    for _ in range(runs):
        sums, control = simulated(shop, gain, rng)
        _, low, high = _courses(sums)
        first, second = map(sums.at, (0, 1))
        error = np.sqrt(first.variance() / first.users + second.variance() / second.users)
        is_past = np.abs(second.value() - first.value() - gain * control) > 1.96 * error
        outcomes.append(
            {
                "has an interval": np.isfinite(low).any(),
                "better": (low > 0).any(),
                "worse": (high < 0).any(),
                "interval misses": ((low > gain * control) | (high < gain * control)).any(),
                "a daily z-test misses": (is_past & np.isfinite(low[0])).any(),
                "split flagged": is_split_wrong(sums.users.T, shop.shares).any(),
            }
        )
    return {str(name): float(share) for name, share in pd.DataFrame(outcomes).mean().items()}


def _users_needed() -> Row:
    """Forecast from a pilot, as the report does, and then run experiments of that size with a gain of 5%."""
    rng = np.random.default_rng(0)
    pilot = Shop(users=200_000, days=28, arrival_days=28)
    pilots = [simulated(pilot, 0, rng)[0] for _ in range(20)]
    growth = np.median([growth_needed(sums.at(0).at(-1), sums.at(1).at(-1), 1) for sums in pilots])
    shop = pilot._replace(users=round(growth * pilot.users))
    found = [(_courses(simulated(shop, 0.05, rng)[0]).low > 0).any() for _ in range(RUNS // 10)]
    purchases = growth * np.mean([sums.events[:, -1].sum() for sums in pilots])
    return {"Users": shop.users, "Purchases": round(purchases), "Experiments that found it": f"{np.mean(found):.0%}"}


def traffic() -> Cells:
    return {"5%": _users_needed}


def _verdict_rates(name: str) -> Row:
    same = error_rates(SHOPS[name], 0, RUNS)
    return {
        "Split": name,
        "Ever a false winner": f"{same['interval misses']:.1%}",
        "By a daily z-test": f"{same['a daily z-test misses']:.0%}",
        "A gain of 20% is always covered": f"{1 - error_rates(SHOPS[name], 0.2, RUNS)['interval misses']:.1%}",
        "details": same,
    }


def verdicts() -> Cells:
    return {name: partial(_verdict_rates, name) for name in SHOPS}
