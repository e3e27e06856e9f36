"""A fitted Blend's weights, as a table for a person."""

import math

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec.data.kinds import TARGET, Kinds, shown_name
from kithrec.models.blend.mixture import ABSENCE, BROWSED, CART, LIKES, LIST, NEW, OWN, TYPICAL, VARIANCE
from kithrec.models.blend.weights import BlendWeights
from kithrec.signals.base import ItemSignal, Signal
from kithrec.signals.habit import Visits


def weights_table(weights: BlendWeights, kinds: Kinds | None) -> pd.DataFrame:
    """Make the table of `weights_`, without the signals that are not learned or that tell no items apart."""
    mixture = weights.mixture
    signals = weights.signals
    is_shown = np.array(
        [
            signal.applies_to != "all" and not (isinstance(signal, ItemSignal) and signal.is_constant)
            for signal in signals
        ]
    ) & [signal.name != "base bias" or weights.item_bias.any() for signal in signals]
    reads_cart = np.array([signal.reads_cart for signal in signals])
    typical = np.array([*map(mixture.typical, (NEW, OWN, BROWSED)), mixture.typical(NEW, CART)], np.float64)
    moments = mixture.moments.astype(np.float64)
    if not moments[VARIANCE].any():  # The signals then count as independent.
        moments = np.vstack([typical[:CART] * ~reads_cart, typical[CART], np.ones(len(signals))]) * is_shown

    def shares(row: int) -> Array:
        """A signal's share is its term's covariance with the score, over the score's variance."""
        terms: Array = typical[row] * moments[row] if moments[row].any() else typical[NEW] * moments[NEW]
        return np.asarray(terms / (terms.sum() or 1))

    columns = {"new_items": shares(NEW), "own_items": shares(OWN)}
    if any(signal.kind is not None for signal in signals):
        columns["browsed_items"] = shares(BROWSED)
    if reads_cart.any():
        columns["cart"] = shares(CART)
    spreads = np.where(list(map(_is_yes_or_no, signals)), np.log1p(weights.scales), np.sqrt(np.abs(moments[VARIANCE])))
    slopes = np.stack([mixture.weights[*_chief_use(signal), :, j] for j, signal in enumerate(signals)], 1) * spreads
    table: pd.DataFrame = pd.DataFrame(
        {
            "signal": [shown_name(signal.name, kinds) for signal in signals],
            **columns,
            "weight": mixture.contexts[TYPICAL] @ slopes,
            "by_history": slopes[LIKES] * math.log(2),
            "by_absence": slopes[ABSENCE] * math.log(2),
            "meaning": [signal.meaning for signal in signals],
        }
    )[is_shown]
    strength = table[list(columns)].max(axis=1)
    return table.loc[strength.sort_values(ascending=False, kind="stable").index].reset_index(drop=True)


def _is_yes_or_no(signal: Signal) -> bool:
    return isinstance(signal, Visits) and signal.by == "place" and signal.half_life is None


def _chief_use(signal: Signal) -> tuple[int, int]:
    """Return the purpose and the class of items whose weight stands for the signal."""
    own = OWN if signal.kind in (None, TARGET) else BROWSED
    return CART if signal.reads_cart else LIST, own if isinstance(signal, Visits) else NEW
