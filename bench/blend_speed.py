"""Blend's fit and its lists for everyone, beside implicit's plain ALS."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import kithrec as kr

from .libraries import Problem, implicit_model
from .measuring import THREADS, alternating
from .results import Cells, Row
from .tasks import task

FACTORS = 128
PEER_EPOCHS = 15
LENGTH = 20
REPEATS = 3
_TITLES = {"beauty": "Beauty, with times", "shop": "Shop, with times", "gowalla": "Gowalla"}


def _race(name: str) -> list[Row]:
    train = task(name).train
    problem = Problem.derived(train.matrix, FACTORS, THREADS)
    users = np.arange(problem.likes.shape[0])
    latest: dict[str, Any] = {}

    def fit() -> None:
        latest["Blend"] = kr.Blend(factors=FACTORS, threads=THREADS, random_state=0).fit(train, progress=False)

    def their_fit() -> None:
        latest["implicit"] = implicit_model(problem, PEER_EPOCHS)
        latest["implicit"].fit(problem.likes, False)

    def their_lists(blas_threads: int) -> None:
        with threadpool_limits(blas_threads, "blas"):
            latest["implicit"].recommend(users, problem.likes, N=LENGTH)

    def row(job: str, own: float, theirs: float) -> Row:
        return {"Data": _TITLES[name], "Job": job, "Seconds": own, "implicit's": theirs, "Times as fast": theirs / own}

    with threadpool_limits(1, "blas"):  # As implicit asks.
        fits = alternating({"Blend": fit, "implicit": their_fit}, REPEATS, warm_up=False)
        models = {"Blend's lists": latest["Blend"]}
        if name == "gowalla":
            models["WMF's lists"] = kr.WMF(factors=FACTORS, threads=THREADS, random_state=0).fit(train, progress=False)
        peers = {f"{count} BLAS threads": partial(their_lists, count) for count in (1, THREADS)}
        own = {job: partial(model.recommend, n=LENGTH) for job, model in models.items()}
        lists = alternating(own | peers, REPEATS, warm_up=False)
    quicker = min(lists[job] for job in peers)
    return [row("Blend's fit", fits["Blend"], fits["implicit"]), *(row(job, lists[job], quicker) for job in own)]


def against_implicit() -> Cells:
    warnings.filterwarnings("ignore", "Method expects CSR")
    return {name: partial(_race, name) for name in _TITLES}
