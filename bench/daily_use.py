"""Updating, and the adapter for implicit."""

import argparse
import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares as Implicit
from threadpoolctl import threadpool_limits

import kithrec as kr
from kithrec.compat.implicit import AlternatingLeastSquares as Adapter

from .libraries import recall_at_20
from .measuring import alternating, measured, show, split


def _updates(seed: int) -> Iterator[dict[str, Any]]:
    (train, test) = split("gowalla")
    rng = np.random.default_rng(seed)
    pairs = train.to_frame()
    held = test.to_frame()
    chosen = rng.choice(train.user_ids, len(train.user_ids) // 100, replace=False)
    theirs = pairs["user"].isin(chosen)
    asked = kr.Interactions.from_frame(held[held["user"].isin(chosen)])
    for case, late in (("half the events", theirs & (rng.random(len(pairs)) < 0.5)), ("new users", theirs)):
        old = kr.WMF(random_state=seed).fit(kr.Interactions.from_frame(pairs[~late]))
        events = pairs[late]
        jobs: dict[str, Callable[[], kr.Model]] = {
            "update": lambda old=old, events=events: copy.copy(old).update(events),  # type: ignore[misc]
            "refit": lambda: kr.WMF(random_state=seed).fit(train),
        }
        row: dict[str, Any] = {"case": case} | {f"{job} s": time for job, time in alternating(jobs, 1).items()}
        for name, model in {"before": old, "update": jobs["update"](), "refit": jobs["refit"]()}.items():
            row[name] = kr.evaluate(model, asked, exclude=kr.Interactions.from_frame(events))["recall@20"]
        yield row


def updates(seeds: range) -> None:
    means = pd.DataFrame([row for seed in seeds for row in _updates(seed)]).groupby("case").mean()
    means["times as fast"] = means["refit s"] / means["update s"]
    means["share of the gain"] = (means["update"] - means["before"]) / (means["refit"] - means["before"])
    show("Recall@20 of 1% of Gowalla's users", means.reset_index())


def adapter(seeds: range) -> None:
    train, test = split("gowalla")
    likes = sp.csr_matrix(train.matrix)
    rows = []
    for seed in seeds[:3]:
        for name, kind in (("kithrec", Adapter), ("implicit", Implicit)):
            with threadpool_limits(1, "blas"):
                model = kind(factors=128, alpha=50, regularization=50, num_threads=2, random_state=seed)
                seconds = measured(partial(model.fit, likes, show_progress=False))[1]
            recall = recall_at_20((model.user_factors, model.item_factors), train, test)
            rows.append({"library": name, "seconds": seconds, "recall@20": recall})
    show("15 iterations, 128 factors", pd.DataFrame(rows).groupby("library").median().reset_index())


def main() -> None:
    parts = {part.__name__: part for part in (updates, adapter)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](range(options.seeds))


if __name__ == "__main__":
    main()
