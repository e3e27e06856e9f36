"""Blend with an item's words: for new items beside LightFM, and for old ones."""

import itertools
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

import kithrec as kr

from .catalogues import NewItems, catalogue, new_items, recall, with_features
from .measuring import SEEDS, sized
from .results import Cells, Row
from .tasks import task

_LIGHTFM_GRID = list(itertools.product(sized((64, 200), (4,)), (0.02, 0.05)))
_LIGHTFM_EPOCHS = sized((5, 10, 20, 40), (1,))
_TITLES = {"citeulike": "CiteULike", "beauty": "Beauty"}


def _fitted(frame: pd.DataFrame, seed: int = 0, **features: Any) -> tuple[kr.Blend, float]:
    started = perf_counter()
    model = kr.Blend(random_state=seed).fit(with_features(frame, **features), progress=False)
    return model, perf_counter() - started


def _blend_on_new(name: str) -> tuple[float, float]:
    split = new_items(name)
    runs = []
    for seed in SEEDS:
        model, seconds = _fitted(split.train, seed, item_features=catalogue(name))
        runs.append((recall(model.recommend(split.held["user"].unique(), 20, allow=split.new), split.held), seconds))
    return tuple(np.mean(runs, axis=0))


def _lightfm_recalls(
    name: str, split: NewItems, factors: int, rate: float, most: int
) -> dict[int, tuple[float, float]]:
    """The recall and the seconds after some epochs. Items have no ID feature, which serves new ones best."""
    from lightfm import LightFM
    from scipy.sparse import hstack
    from sklearn.feature_extraction.text import TfidfVectorizer

    table = catalogue(name).fillna("")
    started = perf_counter()
    patterns = {"categories": r"[^|]+"}
    blocks = [
        TfidfVectorizer(sublinear_tf=True, min_df=2, token_pattern=patterns.get(column, r"\w\w+")).fit_transform(
            table[column]
        )
        for column in table.columns[1:]
    ]
    features = hstack(blocks, "csr", np.float32)
    data = kr.Interactions.from_frame(split.train[["user", "item"]])
    places = pd.Index(table["item"])
    used = features[places.get_indexer(pd.Index(data.item_ids))]
    model = LightFM(factors, loss="warp", learning_rate=rate, max_sampled=30, random_state=0)
    seconds = perf_counter() - started
    users = split.held["user"].unique()
    found = {}
    for epoch in range(1, most + 1):
        started = perf_counter()
        model.fit_partial(data.matrix.tocoo(), item_features=used, num_threads=2)
        seconds += perf_counter() - started
        if epoch in _LIGHTFM_EPOCHS:
            bias, vectors = model.get_item_representations(features[places.get_indexer(split.new)])
            scores = model.user_embeddings[np.searchsorted(data.user_ids, users)] @ vectors.T + bias
            best = split.new[np.argpartition(-scores, 20, axis=1)[:, :20]]
            found[epoch] = recall(pd.DataFrame({"user": users.repeat(20), "item": best.ravel()}), split.held), seconds
            if found[epoch][0] < max(score for score, _ in found.values()):
                break
    return found


def _lightfm_on_new(name: str) -> tuple[float, float]:
    twin = new_items(name, validation=True)
    tried = {
        (factors, rate, epochs): score
        for factors, rate in _LIGHTFM_GRID
        for epochs, (score, _) in _lightfm_recalls(name, twin, factors, rate, _LIGHTFM_EPOCHS[-1]).items()
    }
    found = _lightfm_recalls(name, new_items(name), *max(tried, key=tried.__getitem__))
    return found[max(found)]


def among_new() -> Cells:
    methods = {"Blend": _blend_on_new, "LightFM": _lightfm_on_new}

    def row(name: str, model: str) -> Row:
        score, seconds = methods[model](name)
        return {"Data": _TITLES[name], "Model": model, "Recall@20": score, "Fit, s": seconds}

    return {f"{name}, {model}": partial(row, name, model) for name in _TITLES for model in methods}


def _with_words(name: str, source: str, seeds: range) -> Row:
    scores: dict[str, list[float]] = {"No words": [], "Their own": [], "Shuffled": []}
    for seed in seeds:
        job = task(name, seed=seed)
        real = catalogue(source)[catalogue(source)["item"].isin(job.train.item_ids)]
        shuffled = real.assign(item=np.random.default_rng(seed).permutation(real["item"]))
        for own, table in zip(scores.values(), (None, real, shuffled), strict=True):
            own.append(job.score(_fitted(job.train.to_frame(), seed, item_features=table)[0])["recall"])
    return {"Data": _TITLES[source]} | {words: np.mean(own) for words, own in scores.items()}


def old_items() -> Cells:
    return {
        "citeulike": partial(_with_words, "citeulike", "citeulike", SEEDS),
        "beauty": partial(_with_words, "beauty-next", "beauty", SEEDS[:1]),
    }
