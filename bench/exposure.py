"""ExpoMF's epochs beside exact EM solved row by row in NumPy from the same start, and their growth with the data."""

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
from .measuring import DATA_NAMES, alternating, in_new_process, measured, show, split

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
    total = -params["regularization"] / 2 * sum(np.square(side, dtype=np.float64).sum() for side in (users, items))
    for first in range(0, len(users), 64):
        scores = users[first : first + 64].astype(np.float64) @ items.T
        liked = likes[first : first + 64].nonzero()
        pairs = prior * density(scores, precision) + 1 - prior
        pairs[liked] = prior * density(1 - scores[liked], precision)
        total += np.log(pairs).sum()
    return float(total)


def own_fit(name: str, settings: dict[str, Any]) -> tuple[kr.ExpoMF, float, float]:
    train = split(name)[0]
    return measured(lambda: kr.ExpoMF(**settings).fit(train, progress=False))


def new_trainer(data: kr.Interactions, params: dict[str, Any]) -> Any:
    return ExposureEm("ExpoMF").start(Problem(TrainingData.of(as_dataset(data), False), params))


def against_exact_em(name: str, settings: dict[str, Any]) -> None:
    train, test = split(name)
    model, seconds, megabytes = in_new_process(own_fit, name, settings)
    whole, whole_seconds, _ = in_new_process(own_fit, name, settings | {"sample_size": max(train.matrix.shape)})
    params = model.params_
    likes = train.matrix
    by_item = train.matrix.T.tocsr()
    users, items = new_trainer(train, params)._state[:2]
    epochs = params["epochs"]
    start = log_posterior(likes, users, items, params)
    times = []
    with threadpool_limits(params["threads"]):
        for _ in range(epochs):
            started = perf_counter()
            users = half_epoch(likes, users, items, params)
            items = half_epoch(by_item, items, users, params)
            times.append(perf_counter() - started)
    results = {
        "NumPy, median epoch": ((users, items), float(np.median(times))),
        "ExpoMF on every pair, whole fit over its epochs": (
            (whole.user_embeddings_, whole.item_embeddings_),
            whole_seconds / epochs,
        ),
        "ExpoMF, whole fit over its epochs": ((model.user_embeddings_, model.item_embeddings_), seconds / epochs),
    }
    gains = [log_posterior(likes, *factors, params) - start for factors, _ in results.values()]
    rows = [
        {
            "method": method,
            "seconds": epoch,
            "times as fast": np.median(times) / epoch,
            "gain in log posterior": f"{gain:,.1f}",
            "of exact EM's": f"{gain / gains[0]:.3%}",
            "recall@20": recall_at_20(factors, train, test),
        }
        for (method, (factors, epoch)), gain in zip(results.items(), gains, strict=True)
    ]
    show(f"{name}: {epochs} epochs with {params['factors']} factors; ExpoMF's fit adds {megabytes:.0f} MB", rows)


def growth(settings: dict[str, Any]) -> None:
    params = kr.ExpoMF(**settings).get_params()
    jobs = {}
    for scale in 1, 10:
        size: dict[str, Any] = {"users": 2000 * scale, "items": 4000 * scale, "events": 100_000 * scale}
        trainer = new_trainer(kr.datasets.synthetic(**size, random_state=0), params)
        jobs[", ".join(f"{count:,} {name}" for name, count in size.items())] = trainer.run_epoch
    seconds = alternating(jobs, 5)
    rows = [{"data": data, "seconds": each, "growth": each / min(seconds.values())} for data, each in seconds.items()]
    show(f"The median of epochs 2 to 6 on generated data, with {params['factors']} factors", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", choices=DATA_NAMES, default="lastfm")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--factors", type=int, default=100)
    parser.add_argument("--precision", type=float, default=1.0)
    settings: dict[str, Any] = vars(parser.parse_args()) | {"random_state": 0}
    against_exact_em(settings.pop("data"), settings)
    growth(settings)


if __name__ == "__main__":
    main()
