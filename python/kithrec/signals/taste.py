"""Signals from the base model's vectors."""

from typing import Literal

from kithrec._util.arrays import Array
from kithrec.signals.base import ItemSignal, Needs, VectorSignal
from kithrec.signals.sources import ScaledRows, Sources
from kithrec.signals.statistics import relative_logarithm, usual_value


class Taste(VectorSignal):
    """The base model's score, without its bias."""

    is_in_base_units = True

    @property
    def direction(self) -> Literal["vector"]:
        return "vector"

    def targets(self, sources: Sources) -> ScaledRows:
        return sources.scored


class Cosine(VectorSignal):
    """The cosine of the item's vector to the user's, or with a half-life to those of their last items."""

    needs = Needs.TIMES  # Without them it adds too little to pay for doubling the search.

    def targets(self, sources: Sources) -> ScaledRows:
        return sources.unit


class BaseBias(ItemSignal):
    is_in_base_units = True

    def values(self, sources: Sources) -> Array:
        return sources.base.item_bias


class VectorLength(ItemSignal):
    def values(self, sources: Sources) -> Array:
        return relative_logarithm(sources.lengths, sources.norm(self.name, lambda: usual_value(sources.lengths)))
