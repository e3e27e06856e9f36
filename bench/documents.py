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


def by_date(seeds: range) -> None:
    old, new = kr.datasets.newsgroups()
    train = kr.Corpus.from_frame(old, label="label", max_words=10_000)
    test = kr.Corpus.from_frame(new, label="label", like=train)
    tfidf = TfidfTransformer(sublinear_tf=True).fit(train.matrix)
    weighted = [tfidf.transform(part.matrix) for part in (train, test)]

    def vectors(name: str, seed: int) -> list[Any]:
        if name == "LSA":
            return list(map(TruncatedSVD(FACTORS, random_state=seed).fit(weighted[0]).transform, weighted))
        model = getattr(kr, name)(factors=FACTORS, random_state=seed).fit(train, progress=False)
        return [model.user_embeddings_, model.transform(test)]

    rows = []
    for name in ("LSA", "MF", "WMF", "ExpoMF", "NVDM"):
        accuracies = []
        for seed in seeds:
            fit, held_out = map(normalize, vectors(name, seed))
            accuracies.append(
                LogisticRegression(C=10, max_iter=300).fit(fit, train.labels).score(held_out, test.labels)
            )
        rows.append({"model": name, "accuracy": np.mean(accuracies), "deviation": np.std(accuracies)})
    show("20 Newsgroups by date, no headers, 10,000 words, 100 factors", rows)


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    warnings.filterwarnings("ignore", "No word of the vocabulary")
    lastfm(seeds)
    by_date(seeds)


if __name__ == "__main__":
    main()
