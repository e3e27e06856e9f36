"""The whole fit at equal loss and recall on several data sets, at WMF's derived settings. It redraws docs/speed.png."""

import argparse
import json
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any, TypeAlias

import pandas as pd
from matplotlib.figure import Figure

import kithrec as kr

from .equal_loss import REFERENCE_EPOCHS, Plan, epochs_to_loss, fewest_epochs, fit, race
from .libraries import FITS, SET_UPS, Factors, Problem, likes_of, recall_at_20
from .measuring import alternating, show

RESULTS = Path(__file__).parents[1] / "docs/speed.json"
LARGE = "Generated"
RECALL_SLACK = 0.01
Split: TypeAlias = tuple[kr.Interactions, kr.Interactions]


def _random_splits(data: kr.Interactions, count: int = 5) -> list[Split]:
    return [kr.split.per_user(data, random_state=seed) for seed in range(count)]


DATA: dict[str, Callable[[], list[Split]]] = {
    "Last.fm": lambda: _random_splits(kr.datasets.lastfm()),
    "Yelp": lambda: _random_splits(kr.datasets.yelp()),
    "20 Newsgroups": lambda: _random_splits(kr.Corpus.from_frame(kr.datasets.newsgroups()[0])),
    "Gowalla": lambda: [kr.datasets.gowalla()],
    LARGE: lambda: _random_splits(
        kr.datasets.synthetic(users=400_000, items=100_000, events=27_000_000, random_state=0), 1
    ),
}


def measure(name: str, splits: list[Split], factors: int, earlier: list[dict[str, Any]]) -> dict[str, Any]:
    """Times and losses are of the first split, and recall is the mean of all. A peer need only reach the loss.

    The large set gets one run, with each peer's default and the set-up that was fastest on Gowalla.
    """
    problem = Problem.derived(splits[0][0].matrix, factors, 2)
    problems = [problem]
    problems += [
        replace(problem, likes=likes_of(train.matrix), seed=seed) for seed, (train, _) in enumerate(splits[1:], 1)
    ]
    set_ups = SET_UPS
    if name == LARGE:
        guide = next(case for case in earlier if (case["data"], case["factors"]) == ("Gowalla", factors))
        set_ups = {peer: [guide["set-up"]] * (peer == guide["peer"]) for peer in SET_UPS}
    peers = race(problem, set_ups)

    def mean_recall(fitted: Iterable[Factors]) -> float:
        return mean(recall_at_20(own, *part) for own, part in zip(fitted, splits, strict=True))

    @cache
    def own_recall(epochs: int) -> float:
        return mean_recall(FITS["kithrec"](one, epochs) for one in problems)

    others = (fit(peers.better_peer, one, Plan(0, REFERENCE_EPOCHS, {})) for one in problems[1:])
    recall = mean_recall([peers.its_factors, *others])
    to_loss = epochs_to_loss(problem, peers.goal)
    epochs = fewest_epochs(lambda count: own_recall(count) >= recall * (1 - RECALL_SLACK), to_loss)
    jobs = {"kithrec": partial(FITS["kithrec"], problem, epochs or to_loss)}
    if name != LARGE:
        jobs["peer"] = partial(fit, peers.fastest_peer, problem, peers.its_plan)
    seconds = {"peer": peers.its_plan.seconds} | alternating(jobs, 1 if name == LARGE else 3, warm_up=False)
    return {
        "data": name,
        "pairs": problem.likes.nnz,
        "factors": factors,
        "peer": peers.fastest_peer,
        "set-up": peers.its_plan.settings,
        "peer's epochs": peers.its_plan.epochs,
        "peer's seconds": round(seconds["peer"], 4),
        "peer's recall": round(recall, 4),
        "epochs to the loss": to_loss,
        "epochs": epochs,  # None if no number of them gives the recall. The time is then that to the loss.
        "seconds": round(seconds["kithrec"], 4),
        "recall": round(own_recall(epochs or to_loss), 4),
    }


def ratio(case: dict[str, Any]) -> float:
    return float(case["peer's seconds"] / case["seconds"])


def draw(cases: list[dict[str, Any]]) -> None:
    table = pd.DataFrame(cases).assign(ratio=list(map(ratio, cases)))
    ratios = table.pivot_table("ratio", "data", "factors", sort=False)
    axes = (figure := Figure(figsize=(8, 3.2), layout="constrained")).subplots()
    ratios.plot.bar(ax=axes, rot=0, width=0.8, xlabel="", color=["#9ecae1", "#4292c6", "#08519c"], legend=False)
    for bars in axes.containers:
        axes.bar_label(bars, fmt=lambda own: f"{own:.1f}" if own else "", fontsize=9)  # type: ignore[arg-type]
    figure.legend(title="Factors", loc="outside right center", frameon=False)
    axes.axhline(1, color="black", linewidth=0.8, linestyle="--")
    axes.set(
        ylabel="Times as fast", title="WMF against the faster of implicit and irspack, to the same loss and recall"
    )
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
        splits = load() if set(options.factors) - done else []
        for factors in sorted(set(options.factors) - done):
            cases.append(measure(name, splits, factors, cases))
            RESULTS.write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")
    rows = [case | {"ratio": ratio(case)} for case in cases]
    show(f"Seconds; the geometric mean of the ratios is {geometric_mean(map(ratio, cases)):.2f}", rows)
    draw(cases)


if __name__ == "__main__":
    main()
