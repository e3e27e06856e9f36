"""The speed of Blend and its parts beside implicit and irspack, and how Blend's fit grows."""

import argparse
import warnings
from functools import partial

import numpy as np
from implicit.nearest_neighbours import CosineRecommender
from irspack import CosineKNNRecommender
from threadpoolctl import threadpool_limits

import kithrec as kr

from .libraries import Problem, implicit_model
from .measuring import alternating, in_new_process, measured, show
from .tasks import task

FACTORS = 128
NEIGHBOURS = 200


def against_peers(name: str, repeats: int) -> None:
    def fit() -> kr.Model:
        return kr.Blend(factors=FACTORS, threads=2, random_state=0).fit(train, progress=False)

    train = task(name).train
    blend = fit()
    problem = Problem.derived(train.matrix, FACTORS, 2)
    likes = problem.likes
    doubles = likes.astype(np.float64)
    theirs = implicit_model(problem, 15)
    theirs.fit(likes, False)
    rows = np.arange(likes.shape[0])

    def their_lists(blas_threads: int) -> None:
        with threadpool_limits(blas_threads, "blas"):
            theirs.recommend(rows, likes, N=20)

    races = {
        "Blend's fit": {
            "kithrec": fit,
            "implicit, 15 epochs of ALS": lambda: implicit_model(problem, 15).fit(likes, False),
        },
        "Everyone's top 20": {"kithrec": lambda: blend.recommend(n=20)}
        | {f"implicit, {count} BLAS threads": partial(their_lists, count) for count in (1, 2)},
        "ItemKNN's fit": {
            "kithrec": lambda: kr.ItemKNN(neighbours=NEIGHBOURS, threads=2).fit(train),
            "implicit": lambda: CosineRecommender(NEIGHBOURS, num_threads=2).fit(doubles, False),
            "irspack": lambda: CosineKNNRecommender(doubles, normalize=True, top_k=NEIGHBOURS, n_threads=2).learn(),
        },
    }
    for title, jobs in races.items():
        seconds = alternating(jobs, repeats, warm_up=False)
        ratios = [{"job": job, "seconds": own, "ratio": own / seconds["kithrec"]} for job, own in seconds.items()]
        show(f"{title}, on {name}", ratios)


def ease() -> dict[str, float]:
    job = task("gowalla")
    model, seconds, megabytes = measured(lambda: kr.EASE(threads=2).fit(job.train))
    return job.score(model) | {"seconds": seconds, "MB": megabytes}


def growth(events: int, times: bool) -> dict[str, float]:
    data = kr.datasets.synthetic(users=events // 50, items=events // 100, events=events, times=times, random_state=0)
    _, seconds, megabytes = measured(
        lambda: kr.Blend(factors=FACTORS, threads=2, random_state=0).fit(data, progress=False)
    )
    return {"events": events, "times": times, "seconds": seconds, "MB": megabytes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Method expects CSR")
    with threadpool_limits(1, "blas"):
        for name in "gowalla", "beauty", "shop":
            against_peers(name, options.repeats)
    show("EASE with no settings", [in_new_process(ease)])
    sizes = [(events, times) for times in (False, True) for events in (500_000, 5_000_000)]
    show("Blend's fit on generated data", [in_new_process(growth, *size) for size in sizes])


if __name__ == "__main__":
    main()
