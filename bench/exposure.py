"""ExpoMF's epochs on Last.fm, beside exact EM solved row by row in NumPy from the same start."""

import argparse
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import kithrec as kr
from kithrec.data.interactions import as_dataset
from kithrec.models.expomf.training import ExposureEm
from kithrec.training.algorithm import Problem
from kithrec.training.data import TrainingData

from .libraries import recall_at_20
from .measuring import in_new_process, measured, show, split

Floats = NDArray[np.float32]


def density(residuals: NDArray[Any], precision: float) -> Any:
    return float(np.sqrt(precision / (2 * np.pi))) * np.exp(-precision / 2 * residuals**2)


def half_epoch(likes: Any, old: Floats, fixed: Floats, params: dict[str, Any]) -> Floats:
    prior = params["mean_exposure"]
    precision = params["precision"]
    new = np.empty_like(old)
    ridge = params["regularization"] / precision * np.eye(old.shape[1], dtype=np.float32)
    for row, vector in enumerate(old):
        liked = likes.indices[likes.indptr[row] : likes.indptr[row + 1]]
        exposed = prior * density(fixed @ vector, precision)
        exposed /= exposed + 1 - prior
        exposed[liked] = 1
        new[row] = np.linalg.solve(fixed.T @ (exposed[:, None] * fixed) + ridge, fixed[liked].sum(axis=0))
    return new


def log_posterior(likes: Any, users: Floats, items: Floats, params: dict[str, Any]) -> float:
    prior = params["mean_exposure"]
    precision = params["precision"]
    scores = users.astype(np.float64) @ items.T
    pairs = prior * density(scores, precision) + 1 - prior
    pairs[likes.nonzero()] = prior * density(1 - scores[likes.nonzero()], precision)
    return float(np.log(pairs).sum() - params["regularization"] / 2 * ((users**2).sum() + (items**2).sum()))


def own_fit(epochs: int, threads: int) -> tuple[kr.ExpoMF, float, float]:
    train = split("lastfm")[0]
    model = kr.ExpoMF(factors=100, epochs=epochs, threads=threads, random_state=0)
    return measured(lambda: model.fit(train, progress=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    train, test = split("lastfm")
    model, seconds, megabytes = in_new_process(own_fit, options.epochs, options.threads)
    params = model.params_
    likes = train.matrix
    by_item = train.matrix.T.tocsr()
    trainer: Any = ExposureEm("ExpoMF").start(Problem(TrainingData.of(as_dataset(train), False), params))
    users = trainer._state.users
    items = trainer._state.items
    start = log_posterior(likes, users, items, params)
    times = []
    with threadpool_limits(options.threads):
        for _ in range(options.epochs):
            started = perf_counter()
            users = half_epoch(likes, users, items, params)
            items = half_epoch(by_item, items, users, params)
            times.append(perf_counter() - started)
    results = {
        "NumPy, median epoch": ((users, items), float(np.median(times))),
        "ExpoMF, whole fit over its epochs": (
            (model.user_embeddings_, model.item_embeddings_),
            seconds / options.epochs,
        ),
    }
    rows = [
        {
            "method": name,
            "seconds": epoch,
            "times as fast": np.median(times) / epoch,
            "gain in log posterior": f"{log_posterior(likes, *factors, params) - start:,.1f}",
            "recall@20": recall_at_20(factors, train, test),
        }
        for name, (factors, epoch) in results.items()
    ]
    show(f"{options.epochs} epochs with 100 factors; ExpoMF's fit adds {megabytes:.0f} MB", rows)


if __name__ == "__main__":
    main()
