"""The weights of implicit's item-item models, on a dense matrix of users × items."""

import numpy as np


def cosine(counts):
    norms = np.linalg.norm(counts, axis=0)
    return counts / np.where(norms > 0, norms, 1)


def idf(counts):
    return np.log(counts.shape[1] / (1 + np.count_nonzero(counts, axis=1, keepdims=True)))


def tfidf(counts):
    return cosine(np.sqrt(counts) * idf(counts))


def bm25(counts, K1=1.2, B=0.75):
    totals = counts.sum(axis=0)
    divisors = counts + K1 * (1 - B + B * totals / totals.mean())
    return idf(counts) * counts * (K1 + 1) / np.where(counts > 0, divisors, 1)
