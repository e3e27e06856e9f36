"""A fitted Blend's weights, as a table for a person."""

import math

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec.models.blend.mixture import LIST, NEW, OWN
from kithrec.models.blend.signals import COLUMN, SIGNALS
from kithrec.models.blend.weights import BlendWeights


def weights_table(weights: BlendWeights) -> pd.DataFrame:
    mixture = weights.mixture
    is_used = np.isin(np.arange(len(SIGNALS)), weights.sources.columns)
    is_used[COLUMN["base bias"]] = weights.item_bias.any()
    is_used[COLUMN["had before"]] = False  # It is the same for all new items, and for all of the user's own.
    is_used[COLUMN["novelty"]] = False  # It is not learned.
    of_new, of_own = mixture.covariances
    of_new = of_new if of_new.any() else np.diag(is_used)
    spreads = np.sqrt(np.abs(of_new.diagonal(), dtype=np.float64))
    slopes = mixture.signal_weights[LIST, NEW, 1:] * spreads * math.log(2)
    table = pd.DataFrame(
        {
            "signal": [signal.name for signal in SIGNALS],
            "new_items": _shares(mixture.typical(NEW), of_new),
            "own_items": _shares(mixture.typical(OWN), of_own if of_own.any() else of_new),
            "weight": mixture.typical(NEW) * spreads,
            "by_history": slopes[0],
            "by_absence": slopes[1],
            "meaning": [signal.meaning for signal in SIGNALS],
        }
    )[is_used]
    strength = table[["new_items", "own_items"]].max(axis=1)
    return table.loc[strength.sort_values(ascending=False, kind="stable").index].reset_index(drop=True)


def _shares(weights: Array, covariance: Array) -> Array:
    """Each term's covariance with the score, over the score's variance. Large terms that cancel get little."""
    parts: Array = weights * (covariance * weights.astype(np.float64)).sum(axis=1)
    return np.asarray(parts / (parts.sum() or 1))
