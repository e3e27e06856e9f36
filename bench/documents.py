"""Accuracy on 20 Newsgroups by date, and the quality of ExpoMF and NVDM as recommenders on Last.fm."""

import argparse
import warnings
from typing import Any

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import kithrec as kr

from .measuring import show, split

FACTORS = 100
DISTANT_GROUPS = ["comp.graphics", "misc.forsale", "rec.sport.hockey", "sci.med", "talk.politics.mideast"]


def _accuracies(old: Any, new: Any, names: list[str], factors: int | None, seeds: range) -> list[dict[str, Any]]:
    """With no `factors`, LSA gets as many as the model before it chose."""
    train = kr.Corpus.from_frame(old, label="label", max_words=10_000)
    test = kr.Corpus.from_frame(new, label="label", like=train)
    tfidf = TfidfTransformer(sublinear_tf=True).fit(train.matrix)
    weighted = [tfidf.transform(part.matrix) for part in (train, test)]

    def vectors(name: str, seed: int) -> list[Any]:
        if name == "LSA":
            svd = TruncatedSVD(factors or rows[-1]["factors"], random_state=seed).fit(weighted[0])
            return list(map(svd.transform, weighted))
        model = getattr(kr, name)(factors=factors, random_state=seed).fit(train, progress=False)
        return [model.user_embeddings_, model.transform(test)]

    rows: list[dict[str, Any]] = []
    for name in names:
        scores = []
        for seed in seeds:
            fit, held_out = map(normalize, vectors(name, seed))
            scores.append(LogisticRegression(C=10, max_iter=300).fit(fit, train.labels).score(held_out, test.labels))
        rows.append({"model": name, "factors": fit.shape[1], "accuracy": np.mean(scores), "deviation": np.std(scores)})
    return rows


def by_date(seeds: range) -> None:
    rows = _accuracies(*kr.datasets.newsgroups(), ["LSA", "MF", "WMF", "ExpoMF", "NVDM"], FACTORS, seeds)
    show("20 Newsgroups by date, no headers, 10,000 words", rows)


def defaults(seeds: range) -> None:
    old, new = kr.datasets.newsgroups()
    show("The same, with no settings", _accuracies(old, new, ["WMF", "LSA"], None, seeds))
    old, new = (part[part["label"].isin(DISTANT_GROUPS)] for part in (old, new))
    rows = _accuracies(old.sample(1000, random_state=0), new, ["WMF", "LSA"], None, seeds)
    show("1,000 posts of five distant groups", rows)


def lastfm(seeds: range) -> None:
    rows = []
    for model in (kr.ExpoMF, kr.NVDM):
        recalls = []
        for seed in seeds:
            train, test = split("lastfm", seed)
            recalls.append(kr.evaluate(model(random_state=seed).fit(train, progress=False), test)["recall@20"])
        rows.append({"model": model.__name__, "recall@20": np.mean(recalls), "deviation": np.std(recalls)})
    show("Last.fm, with no settings", rows)


def main() -> None:
    parts = {part.__name__: part for part in (lastfm, by_date, defaults)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "No word of the vocabulary")
    for name in arguments.parts:
        parts[name](range(arguments.seeds))


if __name__ == "__main__":
    main()
