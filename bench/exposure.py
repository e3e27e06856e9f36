"""ExpoMF's gain beside that of exact EM from the same start, and how its epoch grows with the data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import kithrec as kr
from kithrec.data.interactions import as_dataset
from kithrec.models.expomf.training import ExposureEm
from kithrec.training.algorithm import Problem
from kithrec.training.data import TrainingData

from .measuring import THREADS, alternating, sized, timed
from .results import Cells, Row
from .tasks import task

Floats = NDArray[np.float32]
SETTINGS: dict[str, Any] = {
    "factors": sized(100, 8),
    "epochs": 3,
    "precision": 1.0,
    "threads": THREADS,
    "random_state": 0,
}
_BLOCK_ROWS = 512


def density(residuals: NDArray[Any], precision: float) -> Any:
    return float(np.sqrt(precision / (2 * np.pi))) * np.exp(-precision / 2 * residuals**2)


def half_epoch(likes: Any, old: Floats, fixed: Floats, params: dict[str, Any]) -> Floats:
    """Solve (Σ_j p_ij y_j y_jᵀ + λ/λ_y I) x_i = Σ_liked y_j for each row, with p from the exact E-step."""
    prior = params["mean_exposure"]
    precision = params["precision"]
    factors = old.shape[1]
    first, second = np.triu_indices(factors)
    products = fixed[:, first] * fixed[:, second]  # So that a block's sums are one product of matrices.
    places = np.empty((factors, factors), np.intp)
    places[first, second] = places[second, first] = np.arange(len(first))
    ridge = params["regularization"] / precision * np.eye(factors, dtype=np.float32)
    new = np.empty_like(old)
    for start in range(0, len(old), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        exposed = prior * density(old[block] @ fixed.T, precision)
        exposed /= exposed + 1 - prior
        exposed[likes[block].nonzero()] = 1
        grams = (exposed @ products).take(places, axis=1)
        new[block] = np.linalg.solve(grams + ridge, (likes[block] @ fixed)[..., None])[..., 0]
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


def new_trainer(data: kr.Interactions, params: dict[str, Any]) -> Any:
    return ExposureEm("ExpoMF").start(Problem(TrainingData.of(as_dataset(data), False), params))


def _against_exact_em() -> Row:
    train = task("lastfm").train
    model, seconds = timed(lambda: kr.ExpoMF(**SETTINGS).fit(train, progress=False))
    params = model.params_
    likes = train.matrix.sign()
    by_item = likes.T.tocsr()
    users, items = new_trainer(train, params)._state[:2]
    start = log_posterior(likes, users, items, params)
    for _ in range(params["epochs"]):
        users = half_epoch(likes, users, items, params)
        items = half_epoch(by_item, items, users, params)
    exact = log_posterior(likes, users, items, params) - start
    own = log_posterior(likes, model.user_embeddings_, model.item_embeddings_, params) - start
    return {"`ExpoMF`'s fit, s": seconds, "Its gain": own, "Exact EM's": exact, "Ratio": f"{own / exact:.4f}"}


def gain() -> Cells:
    return {"lastfm": _against_exact_em}


def _epochs() -> list[Row]:
    params = kr.ExpoMF(**SETTINGS).get_params()
    sizes: list[dict[str, Any]] = [
        {"users": 20 * scale, "items": 40 * scale, "events": 1000 * scale} for scale in sized((100, 1000), (1, 10))
    ]
    jobs = {str(size): new_trainer(kr.datasets.synthetic(**size, random_state=0), params).run_epoch for size in sizes}
    seconds = list(alternating(jobs, 5).values())
    return [
        {name.title(): count for name, count in size.items()} | {"An epoch, s": own, "Times as long": own / seconds[0]}
        for size, own in zip(sizes, seconds, strict=True)
    ]


def growth() -> Cells:
    return {"generated": _epochs}
