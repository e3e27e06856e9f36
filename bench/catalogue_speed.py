"""What rules and reasons add to a batch of lists, and how a fit with titles grows with the catalogue."""

import argparse
import json
import resource
import subprocess
import sys
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

import kithrec as kr

from .catalogues import catalogue, events, with_features
from .measuring import show

_RULES: dict[str, dict[str, Any]] = {
    "none": {},
    "where, max_per": {"where": [("stock", ">", 0), ("price", "<", 20)], "max_per": ("brand", 2)},
    "1% allowed, max_per": {"where": [("price", "<", 1)], "max_per": ("brand", 2)},
    "max_per category": {"where": [("stock", ">", 0)], "max_per": ("category", 2)},
    "diversity": {"diversity": 0.3},
    "reasons": {"reasons": True},
}


def rules() -> None:
    """On Beauty. A title's first word stands for its brand; stock and prices are random."""
    table = catalogue("beauty").fillna("")
    rng = np.random.default_rng(0)
    table["brand"] = table["title"].str.split().str[0]
    table["category"] = table["categories"].str.split("|").str[2]
    table["price"] = rng.lognormal(2.5, 1.1, len(table)).round(2)
    table["stock"] = rng.poisson(2, len(table))
    data = with_features(events("beauty"), item_features=table)
    rows = []
    for model in (kr.WMF(random_state=0).fit(data, progress=False), kr.Blend(random_state=0).fit(data, progress=False)):
        seconds = dict.fromkeys(_RULES, np.inf)
        for repeat in range(3):
            for label in list(_RULES)[: 4 if repeat else None]:
                model.update(item_features=table[["item", "stock"]][:1])  # So that nothing is kept from the last run.
                model.recommend(model.user_ids_[:1])
                started = perf_counter()
                model.recommend(n=20, **_RULES[label])
                seconds[label] = min(seconds[label], perf_counter() - started)
        ratios = {label: seconds[label] / seconds["none"] for label in list(_RULES)[1:]}
        rows.append({"model": type(model).__name__, "seconds": seconds["none"]} | ratios)
    show("The top 20 of every user, and how many times as long it takes with rules", rows)


def _shop(n_items: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Five events for each item, and a user for every five. A title has 8 of 50,000 words, 3 of them its topic's."""
    rng = np.random.default_rng(0)
    topics = n_items // 500
    words = np.hstack([rng.zipf(1.3, (n_items, 5)) % 50_000, rng.integers(20, size=(n_items, 3))])
    words[:, 5:] = (words[:, 5:] + np.arange(n_items)[:, None] % topics * 20) % 50_000
    spellings = np.array([f"word{number}" for number in range(50_000)], object)
    titles = pd.DataFrame({"item": np.arange(n_items), "title": [" ".join(spellings[row]) for row in words]})
    users = rng.integers(n_items // 5, size=5 * n_items)
    topic = (users * 7 + rng.integers(3, size=len(users)) ** 5) % topics
    items = topic + topics * (500 * rng.random(len(users)) ** 2).astype(int)
    return pd.DataFrame({"user": users, "item": items, "time": np.arange(len(users))}), titles


def _one_fit(n_items: int) -> None:
    log, titles = _shop(n_items)
    started = perf_counter()
    model = kr.Blend(random_state=0).fit(with_features(log, item_features=titles), progress=False)
    seconds = perf_counter() - started
    model.recommend(model.user_ids_[:1000])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(json.dumps({"items": n_items, "seconds": seconds, "peak GB": peak}))


def growth() -> None:
    command = [sys.executable, "-m", "bench.catalogue_speed", "--one-fit"]
    rows = [json.loads(subprocess.check_output([*command, str(count)])) for count in (100_000, 1_000_000)]
    show("Reading and fitting Blend with titles and times; the memory includes a first batch of lists", rows)


def main() -> None:
    parts = {"rules": rules, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--one-fit", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one_fit:
        _one_fit(arguments.one_fit)
    for name in [] if arguments.one_fit else arguments.parts:
        parts[name]()


if __name__ == "__main__":
    main()
