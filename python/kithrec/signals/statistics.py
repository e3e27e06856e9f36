"""What Blend has counted in a log, besides what its base model learns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats
from kithrec.training.array_specs import ITEMS, DenseSpec, Specs

_LARGEST = 1e14


class Statistics(NamedTuple):
    audiences: Floats  # How many users like each item.
    newcomer_scores: Floats  # The list of someone about whom nothing is known.
    clock: Array  # As Clock.to_array gives it.
    by_name: Mapping[str, Any]  # The signals' own: a value for each item, or items × items.

    @staticmethod
    def specs() -> Specs:
        return {
            "audiences": DenseSpec((ITEMS,), -1e-30, _LARGEST),
            "newcomer_scores": DenseSpec((ITEMS,), -_LARGEST, _LARGEST),
            "clock": DenseSpec((3,), dtype=np.float64),
        }


def relative_logarithm(values: Array) -> Floats:
    """Return log(1 + x / mean), with the mean of the values that are not zero, so the log's size does not matter."""
    mean = values.sum(dtype=np.float64) / max(np.count_nonzero(values), 1)
    logarithms: Floats = np.log1p(values / (mean or 1)).astype(np.float32)
    return logarithms
