"""WMF's whole fit at equal loss and recall, beside the fastest peer's, at WMF's derived settings."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from statistics import mean
from typing import TypeAlias

import kithrec as kr

from .equal_loss import REFERENCE_EPOCHS, Plan, epochs_to_loss, fit, race
from .libraries import FITS, SET_UPS, Factors, Problem, likes_of, recall_at_20
from .measuring import IS_QUICK, SEEDS, THREADS, alternating, shrunk, sized
from .results import Cells, Row
from .tasks import task

FACTORS = sized((64, 128, 256), (8, 16))
RECALL_SLACK = 0.01
REPEATS = 3
_LONG_FIT_SECONDS = 2  # A peer that takes longer keeps the time with which it won the race.
_MOST_EPOCHS = 12  # For the recall. Each number of them is a fit on every split.
# A full search from 32 to 256 factors never found these the fastest, so only the fewest factors try them.
_UNLIKELY_SET_UPS = [{"cg_steps": 5}, {"max_cg_steps": 5}, {"solver_type": "IALSPP"}]
Split: TypeAlias = tuple[kr.Interactions, kr.Interactions]


def _random_splits(data: kr.Interactions) -> list[Split]:
    return [kr.split.per_user(shrunk(data), random_state=seed) for seed in SEEDS[:3]]


def _gowalla() -> list[Split]:
    job = task("gowalla")
    return _random_splits(job.train) if IS_QUICK else [(job.train, job.test)]


_DATA: dict[str, Callable[[], list[Split]]] = {
    "Last.fm": cache(lambda: _random_splits(kr.datasets.lastfm())),
    "Yelp": cache(lambda: _random_splits(kr.datasets.yelp())),
    "20 Newsgroups": cache(
        lambda: _random_splits(kr.Corpus.from_frame(kr.datasets.newsgroups()[0][: sized(None, 200)]))
    ),
    "Gowalla": _gowalla,
}


def _measure(name: str, factors: int) -> Row:
    """Times and losses are of the first split, and recall is the mean of all. A peer need only reach the loss."""
    splits = _DATA[name]()
    problem = Problem.derived(splits[0][0].matrix, factors, THREADS)
    problems = [problem]
    problems += [
        replace(problem, likes=likes_of(train.matrix), seed=seed) for seed, (train, _) in enumerate(splits[1:], 1)
    ]
    skipped = [] if factors == FACTORS[0] else _UNLIKELY_SET_UPS
    peers = race(problem, {peer: [one for one in own if one not in skipped] for peer, own in SET_UPS.items()})

    def mean_recall(fitted: Iterable[Factors]) -> float:
        return mean(recall_at_20(own, *part) for own, part in zip(fitted, splits, strict=True))

    @cache
    def own_recall(epochs: int) -> float:
        return mean_recall(FITS["kithrec"](one, epochs) for one in problems)

    others = (fit(peers.better_peer, one, Plan(0, REFERENCE_EPOCHS, {})) for one in problems[1:])
    recall = mean_recall([peers.its_factors, *others])
    to_loss = epochs_to_loss(problem, peers.goal)
    counts = range(to_loss, max(to_loss, _MOST_EPOCHS) + 1)
    to_recall = next((count for count in counts if own_recall(count) >= recall * (1 - RECALL_SLACK)), None)
    epochs = to_recall or to_loss
    jobs = {"kithrec": partial(FITS["kithrec"], problem, epochs)}
    if peers.its_plan.seconds < _LONG_FIT_SECONDS:
        jobs["peer"] = partial(fit, peers.fastest_peer, problem, peers.its_plan)
    seconds = {"peer": peers.its_plan.seconds} | alternating(jobs, REPEATS, warm_up=False)
    return {
        "Data": name if to_recall else f"{name}, short of the recall",
        "Factors": factors,
        "`WMF`, s": seconds["kithrec"],
        "Fastest peer": peers.fastest_peer,
        "Its seconds": seconds["peer"],
        "Times as fast": seconds["peer"] / seconds["kithrec"],
        "details": {
            "pairs": problem.likes.nnz,
            "peer's set-up": peers.its_plan.settings,
            "peer's epochs": peers.its_plan.epochs,
            "peer with the lowest loss": peers.better_peer,
            "its recall": recall,
            "epochs to the loss": to_loss,
            "epochs": epochs,
            "recall": own_recall(epochs),
        },
    }


def grid() -> Cells:
    warnings.filterwarnings("ignore", "No word of the vocabulary")
    return {f"{name}, {factors}": partial(_measure, name, factors) for name in _DATA for factors in FACTORS}
