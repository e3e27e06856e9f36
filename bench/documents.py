"""How well the vectors of 20 Newsgroups' posts classify them."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import kithrec as kr

from .measuring import SEEDS, sized
from .results import Cells, Row


def _accuracies(factors: int, names: list[str]) -> Row:
    old, new = (posts.iloc[:: sized(1, 50)] for posts in kr.datasets.newsgroups())
    train = kr.Corpus.from_frame(old, label="label", max_words=sized(10_000, 300))
    test = kr.Corpus.from_frame(new, label="label", like=train)
    tfidf = TfidfTransformer(sublinear_tf=True).fit(train.matrix)
    weighted = [tfidf.transform(part.matrix) for part in (train, test)]

    def vectors(name: str, seed: int) -> list[Any]:
        if name == "LSA":
            return list(map(TruncatedSVD(factors, random_state=seed).fit(weighted[0]).transform, weighted))
        model = getattr(kr, name)(factors=factors, random_state=seed, **sized({}, {"epochs": 1}))
        return [model.fit(train, progress=False).user_embeddings_, model.transform(test)]

    def accuracy(name: str, seed: int) -> Any:
        fit, held_out = map(normalize, vectors(name, seed))
        return LogisticRegression(C=10, max_iter=300).fit(fit, train.labels).score(held_out, test.labels)

    return {"Factors": factors} | {name: np.mean([accuracy(name, seed) for seed in SEEDS]) for name in names}


def accuracy() -> Cells:
    return {
        "100 factors": partial(_accuracies, sized(100, 8), ["LSA", "WMF", "MF", "ExpoMF", "NVDM"]),
        "256 factors": partial(_accuracies, sized(256, 16), ["LSA", "WMF"]),
    }
