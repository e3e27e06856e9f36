"""Ranking metrics. Each maps hits (users × ranks, cut at k) and the sizes of the held-out sets to a value a user."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Mask
from kithrec._util.messages import listed, quoted
from kithrec.errors import InputError


def _ranks(hits: Mask) -> Array:
    return np.arange(1, hits.shape[1] + 1)


def _average_precision(hits: Mask, sizes: Array, k: int) -> Array:
    result: Array = (hits * hits.cumsum(axis=1) / _ranks(hits)).sum(axis=1) / np.minimum(sizes, k)
    return result


def _ndcg(hits: Mask, sizes: Array, k: int) -> Array:
    ideal_lengths = np.minimum(sizes, k)
    discounts = 1 / np.log2(np.arange(max(hits.shape[1], ideal_lengths.max(initial=0))) + 2)
    result: Array = (hits * discounts[: hits.shape[1]]).sum(axis=1) / discounts.cumsum()[ideal_lengths - 1]
    return result


PER_USER: dict[str, Callable[[Mask, Array, int], Array]] = {
    "recall": lambda hits, sizes, k: hits.sum(axis=1) / sizes,
    "capped_recall": lambda hits, sizes, k: hits.sum(axis=1) / np.minimum(sizes, k),
    "precision": lambda hits, sizes, k: hits.sum(axis=1) / k,
    "map": _average_precision,
    "ndcg": _ndcg,
    "hit_rate": lambda hits, sizes, k: hits.max(axis=1).astype(float),
    "mrr": lambda hits, sizes, k: (hits / _ranks(hits)).max(axis=1),
}
COVERAGE = "coverage"  # A property of all the lists together.


class Metric(NamedTuple):
    kind: str
    k: int

    def __str__(self) -> str:
        return f"{self.kind}@{self.k}"

    @classmethod
    def parse(cls, name: object) -> "Metric":
        found = re.fullmatch(r"(\w+)@([1-9][0-9]{0,8})", name.strip().lower()) if isinstance(name, str) else None
        if found is None or found[1] not in (*PER_USER, COVERAGE):
            raise InputError(
                f'{quoted(name)} is not a metric. Write a name and a list length, as in "recall@20". '
                f"The names are {listed([*PER_USER, COVERAGE])}."
            )
        return cls(found[1], int(found[2]))
