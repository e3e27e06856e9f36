"""How MF and WMF choose the parameters left to the data. docs/reference/models.md has the rules and source."""

import math
from typing import Any

import numpy as np

from kithrec._util.arrays import Array
from kithrec._util.messages import warn
from kithrec.data.blocks import BlockedMatrix
from kithrec.data.sparse import SparseRows
from kithrec.models.common.rules_of_thumb import effective_count, rounded
from kithrec.training.algorithm import with_defaults

_FIXED = {"epochs": 6, "regularization_exponent": 0.0}
_MOST_FACTORS = 128
_MOST_TEXT_FACTORS = 256
_ALPHA_SCALE = 2.5
_RIDGE_SCALE = 1.3
_UNWEIGHTED_RIDGE_SCALE = 6.0
_MOST_UNWEIGHTED_RIDGE = 1.5
_SINGLETON_SHARES = 0.2, 0.5  # Between them, the logarithm of the tightness rises by _TIGHTENING times the share.
_TIGHTENING = 8.0
_UNEQUAL_HISTORIES_SHARE = 0.3  # The effective number of users, as a share of all.
_BM25_RIDGE = 1.25


class Defaults:
    def __init__(self, rows: SparseRows | BlockedMatrix, is_text: bool) -> None:
        self._is_text = is_text
        users, pairs, squares = rows.length_sums().tolist()
        by_item = rows.column_counts()
        self._density = pairs / users / int(np.count_nonzero(by_item))
        self._effective_items = effective_count(by_item)
        self._effective_rank = min(self._effective_items, pairs**2 / squares)
        self._are_histories_unequal = pairs**2 / squares < _UNEQUAL_HISTORIES_SHARE * users
        self._useful_factors = math.ceil(self._effective_rank / 2)  # Those past it have little left to learn.
        # Where most pairs are an item's only one, the few shared items must bind tightly to tell anything.
        singleton_share = np.count_nonzero(by_item == 1) / int(by_item.sum())
        self._tightness = math.exp(
            _TIGHTENING * (min(max(singleton_share, _SINGLETON_SHARES[0]), _SINGLETON_SHARES[1]) - _SINGLETON_SHARES[0])
        )

    def factors(self) -> int:
        return min(8 * math.ceil(self._useful_factors / 8), _MOST_TEXT_FACTORS if self._is_text else _MOST_FACTORS)

    def before_weighting(self, params: dict[str, Any]) -> dict[str, Any]:
        return with_defaults(params, _FIXED | {"factors": self.factors(), "weighting": self._weighting(params)})

    def _weighting(self, params: dict[str, Any]) -> str:
        """Choose the weighting. BM25 keeps a few long histories from ruling; a given alpha or ridge assumes no BM25."""
        is_free = params.get("alpha") is None and params.get("regularization") is None
        if self._is_text:
            return "scaled-tfidf" if is_free else "tfidf"
        return "bm25" if self._are_histories_unequal and is_free else "log"

    def alpha(self, mean_weight: float) -> float:
        return rounded(_ALPHA_SCALE * self._tightness / math.sqrt(self._density) / max(mean_weight, 1e-30), 0, 1e9)

    def regularization(self, singular_values: Array, alpha: float, weighting: str = "log") -> float:
        """Return the ridge: a share of the last factor's singular value, which must pass it for the factor to survive.

        The more factors there are for the effective rank, the more of them would fit noise, and the larger the share.
        """
        factors = min(len(singular_values), self._useful_factors)
        if alpha:
            share = min(_RIDGE_SCALE * math.sqrt(factors / self._effective_rank), 1) / self._tightness
            share *= _BM25_RIDGE if weighting == "bm25" else 1
        else:
            share = min(_UNWEIGHTED_RIDGE_SCALE * math.sqrt(factors / self._effective_items), _MOST_UNWEIGHTED_RIDGE)
        return rounded(min(share * singular_values[factors - 1], singular_values[0] / 2), 1e-9, 1e12)

    @staticmethod
    def warn_of_collapse(regularization: float, ceiling: float) -> None:
        if regularization >= ceiling:
            warn(
                f"regularization={regularization:g} shrinks every factor to zero on this data, so the rankings will "
                f"mean little. Leave it unset, or keep it well below {ceiling:.3g}."
            )
