"""Tuning, comparing, updating, and the adapter for implicit."""

import argparse
import copy
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter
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


def tuning(seeds: range) -> None:
    rows = []
    for name in ("lastfm", "delicious"):
        for seed in seeds:
            (train, test) = split(name, seed)
            started = perf_counter()
            model = kr.tune(kr.WMF(factors=100), train, trials=30, random_state=seed).model
            rows.append({"data": name, "seconds": perf_counter() - started, **kr.evaluate(model, test)})
    summary = pd.DataFrame(rows).groupby("data").agg(recall=("recall@20", "mean"), longest=("seconds", "max"))
    show("30 trials of WMF(factors=100)", summary.reset_index())


def gowalla(seeds: range) -> None:
    """One search, and then the chosen settings with each seed."""
    (train, test) = split("gowalla")
    started = perf_counter()
    found = kr.tune(kr.WMF(factors=1024, epochs=4), train, trials=25, metric="recall@20", random_state=0)
    print(f"{found!r} in {perf_counter() - started:.0f} s")
    recalls = [kr.evaluate(found.model.set_params(random_state=seed).fit(train), test)["recall@20"] for seed in seeds]
    show("Gowalla, tuned", [{"recall@20": np.mean(recalls), "deviation": np.std(recalls)}])


def comparison(seeds: range) -> None:
    data = kr.datasets.lastfm()
    with tempfile.TemporaryDirectory() as folder:
        data.to_frame().to_csv(Path(folder, "plays.csv"), index=False)
        assert data.friends is not None
        pd.DataFrame(data.user_ids[np.column_stack(data.friends.nonzero())], columns=["user", "friend"]).to_csv(
            Path(folder, "friends.csv"), index=False
        )
        command = [sys.executable, "-m", "kithrec", "compare", "plays.csv"]
        started = perf_counter()
        subprocess.run([*command, "--friends", "friends.csv"], cwd=folder, check=True)
        print(f"kithrec compare took {perf_counter() - started:.0f} s")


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
    cases: list[dict[str, Any]] = [{}, {"alpha": 50, "regularization": 50}]
    for settings in cases:
        for seed in seeds:
            for name, kind in (("kithrec", Adapter), ("implicit", Implicit)):
                with threadpool_limits(1, "blas"):
                    model = kind(factors=128, num_threads=2, random_state=seed, **settings)
                    seconds = measured(partial(model.fit, likes, show_progress=False))[1]
                recall = recall_at_20((model.user_factors, model.item_factors), train, test) if not seed else None
                rows.append({"settings": str(settings), "library": name, "seconds": seconds, "recall@20": recall})
    show("15 iterations, 128 factors", pd.DataFrame(rows).groupby(["settings", "library"]).median().reset_index())


def main() -> None:
    parts = {part.__name__: part for part in (updates, adapter, comparison, tuning, gowalla)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](range(options.seeds))


if __name__ == "__main__":
    main()
