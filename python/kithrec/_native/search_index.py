"""The index that `kernels.top_n` searches, in the layout of cpp/rank/catalogue.hpp."""

from typing import TypeAlias

import numpy as np

from kithrec._util.arrays import Array, Floats

Index: TypeAlias = tuple[Array, ...]

# Columns of the terms, as in Catalogue::Term.
_PANEL_ITEMS = 32
_BIASES = slice(_PANEL_ITEMS, 2 * _PANEL_ITEMS)
_MOST_BIAS = 2 * _PANEL_ITEMS + 1
_OWN_BIAS = 2 * _PANEL_ITEMS + 3


def with_bias(index: Index, bias: Floats) -> Index:
    """Return an index that shares the vectors of `index`, and has another bias. It takes a few bytes for each item."""
    vectors, _, panels, terms, order = index
    terms = terms.copy()
    own = bias[order.take(np.arange(len(terms) * _PANEL_ITEMS), mode="clip")].reshape(-1, _PANEL_ITEMS)
    terms[:, _BIASES] = own + np.float32(1e-6) * np.abs(own) + np.float32(1e-30)  # Past what rounding can add.
    terms[:, _OWN_BIAS] = terms[:, _BIASES].max(axis=1)
    terms[::-1, _MOST_BIAS] = np.maximum.accumulate(terms[::-1, _OWN_BIAS])
    return vectors, bias, panels, terms, order
