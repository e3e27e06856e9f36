"""Tuning and comparing."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

import kithrec as kr

from .measuring import show, split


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


def main() -> None:
    parts = {part.__name__: part for part in (comparison, tuning, gowalla)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](range(options.seeds))


if __name__ == "__main__":
    main()
