"""A fitted Blend's weights, as a table for a person."""

import math

import numpy as np
import pandas as pd

from kithrec.models.blend.mixture import LIST, NEW, OWN, VARIANCE
from kithrec.models.blend.weights import BlendWeights
from kithrec.signals.base import ItemSignal


def weights_table(weights: BlendWeights) -> pd.DataFrame:
    """Make the table of `weights_`, without the signals that are not learned or that tell no items apart."""
    mixture = weights.mixture
    signals = weights.signals
    is_shown = np.array(
        [
            signal.applies_to != "all" and not (isinstance(signal, ItemSignal) and signal.is_constant)
            for signal in signals
        ]
    ) & [signal.name != "base bias" or weights.item_bias.any() for signal in signals]
    moments = mixture.moments.astype(np.float64)
    if not moments[VARIANCE].any():  # The signals then count as independent.
        moments = np.array([mixture.typical(NEW), mixture.typical(OWN), np.ones(len(signals))]) * is_shown
    # A signal's share is its term's covariance with the score, over the score's variance. Terms that cancel get little.
    of_new = mixture.typical(NEW) * moments[NEW]
    of_own = mixture.typical(OWN) * moments[OWN] if moments[OWN].any() else of_new
    spreads = np.sqrt(np.abs(moments[VARIANCE]))
    slopes = mixture.weights[LIST, NEW, 1:] * spreads * math.log(2)
    table: pd.DataFrame = pd.DataFrame(
        {
            "signal": [signal.name for signal in signals],
            "new_items": of_new / (of_new.sum() or 1),
            "own_items": of_own / (of_own.sum() or 1),
            "weight": mixture.typical(NEW) * spreads,
            "by_history": slopes[0],
            "by_absence": slopes[1],
            "meaning": [signal.meaning for signal in signals],
        }
    )[is_shown]
    strength = table[["new_items", "own_items"]].max(axis=1)
    return table.loc[strength.sort_values(ascending=False, kind="stable").index].reset_index(drop=True)
