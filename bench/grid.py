"""The whole fit at equal loss over data sets and sizes, at WMF's derived settings. It redraws docs/speed.png."""

import argparse
import json
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import kithrec as kr

from .equal_loss import plans
from .libraries import FITS, SET_UPS, Problem
from .measuring import alternating, show, split

RESULTS = Path(__file__).parents[1] / "docs/speed.json"
LARGE = "Generated"
DATA: dict[str, Callable[[], kr.Interactions]] = {
    "Last.fm": lambda: split("lastfm")[0],
    "Yelp": lambda: split("yelp")[0],
    "20 Newsgroups": lambda: kr.Corpus.from_frame(kr.datasets.newsgroups()[0]),
    "Gowalla": lambda: split("gowalla")[0],
    LARGE: lambda: kr.datasets.synthetic(users=400_000, items=100_000, events=21_500_000, random_state=0),
}


def measure(name: str, matrix: Any, factors: int, earlier: list[dict[str, Any]]) -> dict[str, Any]:
    """The large set gets one run, with each peer's default and the set-up that was its best on Gowalla."""
    problem = Problem.derived(matrix, factors, 2)
    set_ups = SET_UPS
    if name == LARGE:
        guide = next(case["set-ups"] for case in earlier if (case["data"], case["factors"]) == ("Gowalla", factors))
        set_ups = {peer: [own for own in SET_UPS[peer] if own in ({}, guide.get(peer))] for peer in SET_UPS}
    best = plans(problem, set_ups)[1]
    seconds = {library: plan.seconds for library, plan in best.items()}
    if name != LARGE:
        with threadpool_limits(1, "blas"):
            jobs = {own: partial(FITS[own], problem, plan.epochs, **plan.settings) for own, plan in best.items()}
            seconds = alternating(jobs, 3, warm_up=False)
    return {
        "data": name,
        "pairs": problem.likes.nnz,
        "factors": factors,
        "seconds": {library: round(time, 4) for library, time in seconds.items()},
        "epochs": {library: plan.epochs for library, plan in best.items()},
        "set-ups": {library: plan.settings for library, plan in best.items()},
    }


def ratio(case: dict[str, Any]) -> float:
    return float(min(time for own, time in case["seconds"].items() if own != "kithrec") / case["seconds"]["kithrec"])


def draw(cases: list[dict[str, Any]]) -> None:
    table = pd.DataFrame(cases).assign(ratio=list(map(ratio, cases)))
    ratios = table.pivot_table("ratio", "data", "factors", sort=False)
    axes = (figure := Figure(figsize=(8, 3.2), layout="constrained")).subplots()
    ratios.plot.bar(ax=axes, rot=0, width=0.8, xlabel="", color=["#9ecae1", "#4292c6", "#08519c"], legend=False)
    for bars in axes.containers:
        axes.bar_label(bars, fmt="%.1f", fontsize=9)  # type: ignore[arg-type]
    figure.legend(title="Factors", loc="outside right center", frameon=False)
    axes.axhline(1, color="black", linewidth=0.8, linestyle="--")
    axes.set(ylabel="Times as fast", title="WMF against the faster of implicit and irspack, to the same loss")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(y=0.1)
    figure.savefig(RESULTS.with_suffix(".png"), dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--factors", type=int, nargs="+", default=[32, 90, 256])
    parser.add_argument("--resume", action="store_true", help="keep the cases already in docs/speed.json")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "No word of the vocabulary")
    cases = json.loads(RESULTS.read_text()) if options.resume else []
    for name, load in DATA.items():
        done = {case["factors"] for case in cases if case["data"] == name}
        matrix = load().matrix if set(options.factors) - done else None
        for factors in sorted(set(options.factors) - done):
            cases.append(measure(name, matrix, factors, cases))
            RESULTS.write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")
    rows = [
        {"data": case["data"], "factors": case["factors"], **case["seconds"], "ratio": ratio(case)} for case in cases
    ]
    show(f"Seconds; the geometric mean of the ratios is {geometric_mean(map(ratio, cases)):.2f}", rows)
    draw(cases)


if __name__ == "__main__":
    main()
