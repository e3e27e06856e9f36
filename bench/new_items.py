"""Blend with features: new items, titles, useless features, and new users; and LightFM beside it."""

import argparse
import itertools
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

import kithrec as kr

from .catalogues import NewItems, beside, catalogue, new_items, recall, with_features
from .measuring import show
from .tasks import task

_LIGHTFM_GRID = list(itertools.product((64, 200), (0.02, 0.05)))
_LIGHTFM_EPOCHS = 5, 10, 20, 40


def _fitted(frame: pd.DataFrame, seed: int = 0, **features: Any) -> tuple[kr.Blend, float]:
    started = perf_counter()
    model = kr.Blend(random_state=seed).fit(with_features(frame, **features), progress=False)
    return model, perf_counter() - started


def among_new(seeds: range) -> None:
    rows = []
    for name in ("citeulike", "beauty"):
        split = new_items(name)
        runs = []
        for seed in seeds:
            model, seconds = _fitted(split.train, seed, item_features=catalogue(name))
            runs.append(
                (recall(model.recommend(split.held["user"].unique(), 20, allow=split.new), split.held), seconds)
            )
        rows.append({"data": name, "recall@20": np.mean(runs, axis=0)[0], "seconds": np.mean(runs, axis=0)[1]})
    show("New items among themselves", rows)


def among_all(seeds: range) -> None:
    rows = []
    for name, seed in itertools.product(("citeulike", "beauty"), seeds):
        split = new_items(name, old_share=0.2, seed=seed)
        users = split.held["user"].unique()
        lists = _fitted(split.train, seed, item_features=catalogue(name))[0].recommend(users, 20)
        rows.append(
            {
                "data": name,
                "share of events": split.held["item"].isin(split.new).mean(),
                "share of lists": lists["item"].isin(split.new).mean(),
                "recall@20": recall(lists, split.held),
                "without features": recall(_fitted(split.train, seed)[0].recommend(users, 20), split.held),
            }
        )
    show("New items among all", pd.DataFrame(rows).groupby("data", as_index=False).mean())


def old_items(seeds: range) -> None:
    rows = []
    for name, source in (("beauty-next", "beauty"), ("citeulike", "citeulike")):
        for seed in seeds if name == "citeulike" else seeds[:1]:
            split = task(name, seed=seed)
            real = catalogue(source)[catalogue(source)["item"].isin(split.train.item_ids)]
            shuffled = real.assign(item=np.random.default_rng(seed).permutation(real["item"]))
            for label, table in (("none", None), ("real", real), ("shuffled", shuffled)):
                model = _fitted(split.train.to_frame(), seed, item_features=table)[0]
                rows.append({"task": name, "features": label} | split.score(model))
    show("Old items", pd.DataFrame(rows).groupby(["task", "features"], as_index=False).mean())


def new_users(seeds: range) -> None:
    split = task("grocer")
    households = pd.read_parquet(beside("complete_journey", "demographics.parquet"))
    new = households["household_id"][households["household_id"] % 3 == 1]
    train, test = (part.to_frame() for part in (split.train, split.test))
    data = with_features(train[~train["user"].isin(new)], user_features=households)
    test = test[test["user"].isin(new)]
    models = kr.Popularity(), kr.Trending(), kr.Blend(random_state=0)
    scores = {type(one).__name__: recall(one.fit(data).recommend(test["user"].unique(), 20), test) for one in models}
    show("Recall@20 of a third of the grocer's described households, with no events", [scores])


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


def lightfm(seeds: range) -> None:
    rows = []
    for name in ("citeulike", "beauty"):
        tried = {
            (factors, rate, epochs): score
            for factors, rate in _LIGHTFM_GRID
            for epochs, (score, _) in _lightfm_recalls(
                name, new_items(name, True), factors, rate, _LIGHTFM_EPOCHS[-1]
            ).items()
        }
        factors, rate, epochs = max(tried, key=tried.__getitem__)
        found = _lightfm_recalls(name, new_items(name), factors, rate, epochs)
        score, seconds = found[max(found)]
        rows.append(
            {
                "data": name,
                "factors": factors,
                "rate": rate,
                "epochs": max(found),
                "recall@20": score,
                "seconds": seconds,
            }
        )
    show("LightFM (WARP), tuned on validation: new items among themselves", rows)


def main() -> None:
    parts = {part.__name__: part for part in (among_new, among_all, old_items, new_users, lightfm)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](range(arguments.seeds))


if __name__ == "__main__":
    main()
