"""Times the whole fit of kithrec, implicit and irspack, each for the fewest epochs that reach the same loss."""

import argparse
from itertools import islice
from statistics import median
from typing import Any

import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import kithrec as kr

from .libraries import FITS, SET_UPS, Factors, Problem, recall_at_20
from .measuring import DATA_NAMES, in_new_process, measured, show, split

SLACK = 0.003
MOST_EPOCHS = 20


def timed_fit(library: str, problem: Problem, epochs: int, settings: dict[str, Any]) -> tuple[Factors, float, float]:
    with threadpool_limits(1, "blas"):  # As implicit asks.
        return measured(lambda: next(FITS[library](problem, epochs, **settings)))


def fastest_set_up(library: str, problem: Problem, goal: float) -> tuple[int, dict[str, Any]]:
    reached = []
    for settings in SET_UPS[library]:
        for epochs, factors in enumerate(islice(FITS[library](problem, 1, **settings), MOST_EPOCHS), 1):
            if problem.loss(factors) <= goal:
                reached.append((timed_fit(library, problem, epochs, settings)[1], epochs, settings))
                break
    if not reached:
        raise SystemExit(f"{library} did not reach the loss in {MOST_EPOCHS} epochs.")
    return min(reached, key=lambda result: result[0])[1:]


def compare(problem: Problem, train: kr.Interactions, test: kr.Interactions, repeats: int) -> list[dict[str, Any]]:
    with threadpool_limits(1, "blas"):
        reference = min(problem.loss(next(FITS[peer](problem, 10))) for peer in ("implicit", "irspack"))
        plans = {library: fastest_set_up(library, problem, reference * (1 + SLACK)) for library in FITS}
    runs: dict[str, list[tuple[float, float]]] = {library: [] for library in FITS}
    factors = {}
    for _ in range(repeats):
        for library, plan in plans.items():
            factors[library], seconds, megabytes = in_new_process(timed_fit, library, problem, *plan)
            runs[library].append((seconds, megabytes))
    times = {library: median(seconds for seconds, _ in runs[library]) for library in FITS}
    return [
        {
            "library": library,
            "set-up": settings or "default",
            "epochs": epochs,
            "seconds": times[library],
            "× kithrec's": times[library] / times["kithrec"],
            "loss": f"{problem.loss(factors[library]):,.0f}",
            "over ten epochs'": f"{problem.loss(factors[library]) / reference - 1:+.2%}",
            "recall@20": recall_at_20(factors[library], train, test),
            "peak MB": round(median(megabytes for _, megabytes in runs[library])),
        }
        for library, (epochs, settings) in plans.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", choices=DATA_NAMES, default="gowalla")
    parser.add_argument("--factors", type=int, nargs="+", default=[64, 128, 256])
    parser.add_argument("--alpha", type=float, default=49)
    parser.add_argument("--ridge", type=float, default=50)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    train, test = split(options.data)
    likes = sp.csr_matrix(train.matrix)
    likes.data[:] = 1
    for factors in options.factors:
        problem = Problem(likes, factors, options.alpha, options.ridge, options.threads)
        show(f"{options.data}, {factors} factors", compare(problem, train, test, options.repeats))


if __name__ == "__main__":
    main()
