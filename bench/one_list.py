"""One user's list from Blend on one thread, beside implicit's from plain factors; and what options add to it."""

import argparse
from functools import partial
from time import process_time
from typing import Any

import numpy as np
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

import kithrec as kr

from .measuring import alternating, show
from .tasks import task

REQUESTS = 500
LENGTH = 10


def measure(blend: kr.Blend, train: kr.Interactions, repeats: int) -> dict[str, float]:
    theirs = AlternatingLeastSquares(blend.params_["factors"], num_threads=1)
    theirs.user_factors = blend.user_embeddings_.copy()
    theirs.item_factors = blend.item_embeddings_.copy()
    seen = sp.csr_matrix(train.matrix)
    rows = np.random.default_rng(0).choice(np.flatnonzero(np.diff(seen.indptr)), REQUESTS)
    requests = [(int(row), seen[row]) for row in rows]  # Cutting the row out is not charged to implicit.
    users = train.user_ids[rows].tolist()

    def tables(reasons: bool) -> None:
        for user in users:
            blend.recommend(user, LENGTH, reasons=reasons)

    seconds = alternating(
        {
            "implicit": lambda: [theirs.recommend(row, history, N=LENGTH) for row, history in requests],
            "arrays": lambda: [blend.recommend_arrays(user, LENGTH) for user in users],
            "table": partial(tables, False),
            "with reasons": partial(tables, True),
        },
        repeats,
    )
    ratios = {
        "implicit / arrays": seconds["implicit"] / seconds["arrays"],
        "with reasons / table": seconds["with reasons"] / seconds["table"],
    }
    return {job: 1000 * own / REQUESTS for job, own in seconds.items()} | ratios


def campaign_ratios(blend: kr.Blend, repeats: int) -> dict[str, float]:
    """Return the CPU time of a list with boosts, pins, a filter and a cap over a plain one's, on random columns."""
    rng = np.random.default_rng(0)
    items = blend.item_ids_
    brands = [f"brand {number}" for number in rng.integers(50, size=len(items))]
    blend.update(item_features={"item": items, "margin": rng.random(len(items)), "maker": brands})
    users = rng.choice(blend.user_ids_, REQUESTS).tolist()
    campaign: dict[str, Any] = {
        "boost": [(("margin", ">", 0.7), 2), (("maker", "==", "brand 0"), 0.5)],
        "pin": dict(zip(rng.choice(items, 2, replace=False).tolist(), (2, 5), strict=True)),
        "where": [("margin", ">", 0.1)],
        "max_per": ("maker", 2),
    }
    kinds = {"plain": {}, "campaign": campaign, "diverse too": campaign | {"diversity": 0.3}}
    methods = {"table": blend.recommend, "arrays": blend.recommend_arrays}

    def lists(method: Any, options: dict[str, Any]) -> None:
        for user in users:
            method(user, LENGTH, **options)

    jobs = {f"{form}, {kind}": partial(lists, methods[form], kinds[kind]) for form in methods for kind in kinds}
    seconds = alternating(jobs, repeats, clock=process_time)
    return {job: own / seconds[f"{job.partition(',')[0]}, plain"] for job, own in seconds.items() if "plain" not in job}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=["gowalla", "grocer"])
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    times = []
    ratios = []
    for name in options.tasks:
        train = task(name).train
        blend = kr.Blend(random_state=0).fit(train, progress=False).set_params(threads=1)
        with threadpool_limits(1, "blas"):
            times.append({"data": name, **measure(blend, train, options.repeats)})
            ratios.append({"data": name, **campaign_ratios(blend, options.repeats)})
    show("Milliseconds for one list", times)
    show("CPU time over that of a plain list", ratios)


if __name__ == "__main__":
    main()
