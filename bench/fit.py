"""The whole fit of kithrec, implicit and irspack on Gowalla at equal loss, with recall and memory."""

import argparse
from statistics import median
from typing import Any

import scipy.sparse as sp

import kithrec as kr

from .equal_loss import plans, timed_fit
from .libraries import Problem, recall_at_20
from .measuring import in_new_process, show, split


def compare(problem: Problem, train: kr.Interactions, test: kr.Interactions, repeats: int) -> list[dict[str, Any]]:
    reference, best = plans(problem)
    runs: dict[str, list[tuple[float, float]]] = {library: [] for library in best}
    factors = {}
    for _ in range(repeats):
        for library, plan in best.items():
            factors[library], seconds, megabytes = in_new_process(timed_fit, library, problem, plan)
            runs[library].append((seconds, megabytes))
    times = {library: median(seconds for seconds, _ in own) for library, own in runs.items()}
    return [
        {
            "library": library,
            "set-up": plan.settings or "default",
            "epochs": plan.epochs,
            "seconds": times[library],
            "× kithrec's": times[library] / times["kithrec"],
            "loss over ten epochs'": f"{problem.loss(factors[library]) / reference - 1:+.2%}",
            "recall@20": recall_at_20(factors[library], train, test),
            "peak MB": round(median(megabytes for _, megabytes in runs[library])),
        }
        for library, plan in best.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--factors", type=int, nargs="+", default=[64, 128, 256])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    train, test = split("gowalla")
    for factors in options.factors:
        problem = Problem(sp.csr_matrix(train.matrix), factors, alpha=49, ridge=50, threads=2)
        show(f"{factors} factors", compare(problem, train, test, options.repeats))


if __name__ == "__main__":
    main()
