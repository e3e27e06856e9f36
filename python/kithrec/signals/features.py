"""Signals from the features of items and of users."""

from typing import Literal

import numpy as np

from kithrec._util.arrays import Array
from kithrec.data.sparse import SparseRows
from kithrec.signals.base import ItemSignal, Needs, ProductSignal, VectorSignal
from kithrec.signals.sources import ScaledRows, Sources


class FeatureTaste(VectorSignal):
    """The cosine of the user's taste to where the item's features place it."""

    needs = Needs.ITEM_FEATURES

    def targets(self, sources: Sources) -> ScaledRows:
        return sources.described


class SameKind(FeatureTaste):
    """The cosine between where features place the user's items and this one."""

    @property
    def direction(self) -> Literal["described"]:
        return "described"


class TasteOfFeatures(SameKind):
    """The cosine of the item's own vector to where features place the user's items."""

    def targets(self, sources: Sources) -> ScaledRows:
        return sources.unit


class SimilarFeatures(ProductSignal):
    """The cosines of the items' descriptions, to the power 1.5."""

    needs = Needs.ITEM_FEATURES

    def ties(self, sources: Sources) -> SparseRows:
        if (key := (SimilarFeatures, self.applies_to)) not in sources.cache:
            ties = sources.content.feature_neighbours
            ties = ties.where(sources.is_unused[ties.indices] == (self.applies_to == "unused"))
            sources.cache[key] = ties.mapped(lambda block: block.values * np.sqrt(block.values))
        found: SparseRows = sources.cache[key]
        return found


class ExpectedPopularity(ItemSignal):
    needs = Needs.ITEM_FEATURES

    def values(self, sources: Sources) -> Array:
        return sources.content.expected_popularity


class Unused(ItemSignal):
    """1 for an unused item. Its weight sets their level beside the used ones."""

    needs = Needs.ITEM_FEATURES

    def values(self, sources: Sources) -> Array:
        return np.ones_like(sources.lengths)


class Novelty(ItemSignal):
    """The logarithm of how much more a new item is used than an unused one of the holdout. It fades with its users."""

    needs = Needs.ITEM_FEATURES

    def values(self, sources: Sources) -> Array:
        return sources.content.novelty * np.where(sources.is_unused, 1, sources.coldness)


class Profile(VectorSignal):
    needs = Needs.USER_FEATURES
    reason = "profile"

    @property
    def direction(self) -> Literal["profile"]:
        return "profile"

    def targets(self, sources: Sources) -> ScaledRows:
        return sources.scored
