"""Whether the report's verdicts can be trusted, and how long it takes.

python -m bench.experiments winners coverage users
python -m bench.experiments size --lists 10000000 [--events postgresql://.../EMPTY_DATABASE]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sqlalchemy as sql

import kithrec as kr
from bench.measuring import show
from kithrec._util.arrays import Array
from kithrec.experiments.sequences import Difference, Sums, difference, growth_needed, is_split_wrong
from kithrec.storage.events.lists import Experiment, insert_experiments
from kithrec.storage.events.store import EventStore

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
    "three variants": Shop((1 / 3,) * 3),
    "50/50, Pareto": Shop(prices="Pareto"),
    "90/10, Pareto": Shop((0.9, 0.1), prices="Pareto"),
    "small, 90/10": Shop((0.9, 0.1), users=2000),
    "the same users for a year": Shop(users=2000, days=365, arrival_days=1),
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


def users_needed(runs: int) -> list[dict[str, Any]]:
    """Forecast from a pilot, as the report does, and then run experiments of that size with a gain of 5%."""
    rng = np.random.default_rng(0)
    pilot = Shop(users=200_000, days=28, arrival_days=28)
    pilots = [simulated(pilot, 0, rng)[0] for _ in range(20)]
    growth = np.median([growth_needed(sums.at(0).at(-1), sums.at(1).at(-1), 1) for sums in pilots])
    shop = pilot._replace(users=round(growth * pilot.users))
    found = [(_courses(simulated(shop, 0.05, rng)[0]).low > 0).any() for _ in range(runs)]
    purchases = growth * np.mean([sums.events[:, -1].sum() for sums in pilots])
    return [{"users": shop.users, "purchases": round(purchases), "runs": runs, "found": np.mean(found)}]


def fill(store: EventStore, lists: int) -> None:
    """Write 30 days of lists in three slots, of which two have variants, for a fifth as many people.

    A tenth of the lists are a guest's, and half of the guests are merged. There is an event for every 5 lists:
    of 20, 8 are clicks, 7 views, 4 orders and 1 a return.
    """
    people = lists // 5
    start = time.time() - 30 * 86_400
    splits = [Experiment(slot, ("a", "b"), (0.5, 0.5)) for slot in ("home", "cart")]
    hex_of = (
        "printf('%011x%020x', {0}, {0} * 48271)"
        if store.file
        else "lpad(to_hex({0}), 11, '0') || lpad(to_hex({0} * 48271), 20, '0')"
    )

    def numbers(count: int) -> str:
        if store.file:
            return (
                f"(WITH RECURSIVE c(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM c LIMIT {count}) SELECT i FROM c) AS c"
            )
        return f"generate_series(0::bigint, {count - 1}) AS i"

    def drawn(count: int, list_number: str) -> str:
        return (
            f"(SELECT i, n, {start} + n * {30 * 86_400 / lists} AS moment, "
            f"(n * 48271 % 2147483647) * (n % 1009 + 16807) % 2147483647 % {people} AS person "
            f"FROM (SELECT i, {list_number} AS n FROM {numbers(count)}) AS numbered) AS drawn"
        )

    items = '["' + '","'.join(f"item-{number}" for number in range(1000, 1010)) + '"]'
    statements = [
        # These serve only erasures and lists, and would take most of the time of filling.
        *(f"DROP INDEX IF EXISTS kithrec_{name}" for name in ("lists_by_user", "lists_by_visitor", "events_by_user")),
        f"""INSERT INTO kithrec_lists SELECT {hex_of.format("n")}, moment,
            CASE n % 3 WHEN 0 THEN 'home' WHEN 1 THEN 'cart' ELSE 'product' END,
            CASE WHEN n % 3 < 2 THEN CASE person / (1 + n % 3) % 2 WHEN 0 THEN 'a' ELSE 'b' END END,
            CASE n % 3 WHEN 0 THEN '{splits[0].id}' WHEN 1 THEN '{splits[1].id}' END, '0123456789ab',
            CASE WHEN n % 10 > 0 THEN 'customer-' || person END, 'visitor-' || person, '{items}'
            FROM {drawn(lists, "i")}""",
        f"""INSERT INTO kithrec_events (number, user_id, item_id, kind, received, list_id, revenue)
            SELECT i + 1, 'customer-' || person, 'item-' || (n % 1000),
            CASE WHEN i % 20 < 8 THEN 'click' WHEN i % 20 < 15 THEN 'view' WHEN i % 20 < 19 THEN 'order'
            ELSE 'return' END, moment + i % 20, CASE WHEN i % 20 < 8 THEN {hex_of.format("n")} END,
            CASE WHEN i % 20 BETWEEN 15 AND 18 THEN 5 + i % 97 END
            FROM {drawn(lists // 5, "i / 20 * 100 + (i % 20 - i % 20 / 19) % 12 * 7")}""",
        f"""INSERT INTO kithrec_user_changes (number, moment, guest, account)
            SELECT i + 1, {start}, 'visitor-' || i, 'customer-' || i FROM {numbers(people // 2)}""",
        "ANALYZE",
    ]
    with store.transaction() as connection:
        insert_experiments(connection, splits, start)
        for statement in statements:
            connection.execute(sql.text(statement))


def report_cost(lists: int, events: str | None) -> dict[str, Any]:
    """Fill a store, and run the command on it. The CPU time and the memory are the command's, and not PostgreSQL's."""
    with tempfile.TemporaryDirectory() as folder:
        kinds = ["view", "order", "return"]
        log = pd.DataFrame({"user": "a", "item": ["x", "y", "y"], "kind": kinds})
        kr.Popularity().fit(kr.Interactions.from_frame(log, kind="kind", undo="return")).save(f"{folder}/model.kith")
        with EventStore(address := events or f"{folder}/events.sqlite", creates=True) as store:
            fill(store, lists)
        command = ["report", f"{folder}/model.kith", "--events", address, "-o", str(Path(folder, "report.html"))]
        started = time.perf_counter()
        with subprocess.Popen([sys.executable, "-m", "kithrec", *command]) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        seconds = {"seconds": time.perf_counter() - started, "CPU seconds": usage.ru_utime + usage.ru_stime}
    return {"store": "SQLite" if store.file else "PostgreSQL", "lists": lists, **seconds, "MB": usage.ru_maxrss / 1024}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["winners", "coverage", "users", "size"])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--lists", type=int, default=10_000_000)
    parser.add_argument("--events", help="An empty database, which is left full. By default, a temporary SQLite file.")
    options = parser.parse_args()
    for part, gain in (("winners", 0.0), ("coverage", 0.2)):
        if part in options.parts:
            rows = [{"shop": name} | error_rates(shop, gain, options.runs) for name, shop in SHOPS.items()]
            show(f"{options.runs} experiments with a true gain of {gain:.0%}, and a look every day", rows)
    if "users" in options.parts:
        show("Finding a gain of 5% in 28 days", users_needed(options.runs // 10))
    if "size" in options.parts:
        show("kithrec report", [report_cost(options.lists, options.events)])


if __name__ == "__main__":
    main()
