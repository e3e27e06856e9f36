"""All that signals read: the base model, the log's statistics, and what was learned from features."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Floats, Mask
from kithrec._util.cache import Cache
from kithrec.data.clock import Clock
from kithrec.signals.content.items import Content
from kithrec.signals.content.profiles import Profiles
from kithrec.signals.statistics import Statistics
from kithrec.training.weights import Factors

_ESTABLISHED = 5  # Users.


class ScaledRows(NamedTuple):
    """A vector for each item: its row times its scale. So no copy of a large catalogue's vectors is ever made."""

    vectors: Floats
    scales: Floats


@dataclass(frozen=True, eq=False)
class Sources:
    base: Factors
    statistics: Statistics
    content: Content
    profiles: Profiles
    cache: Cache = field(default_factory=Cache, init=False)  # For what several signals derive.

    @cached_property
    def clock(self) -> Clock | None:
        return Clock.from_array(self.statistics.clock)

    @cached_property
    def coldness(self) -> Floats:
        """How far each item goes by its features rather than its users: 1 / (1 + its number of users)."""
        return np.asarray(1 / (1 + self.statistics.audiences), np.float32)

    @cached_property
    def is_unused(self) -> Mask:
        """The items that have features, and that the fit saw no user of. Their first few later ones tell too little."""
        audiences = self.statistics.audiences
        is_new = (self.content.novelty != 0) & (audiences < _ESTABLISHED)
        return np.asarray(self.content.is_placed & ((audiences == 0) | is_new))

    @cached_property
    def lengths(self) -> Floats:
        """The length of each item's vector in the base model."""
        vectors = self.base.item_vectors
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)), np.float32)

    @cached_property
    def usual_length(self) -> np.float32:
        """The mean of `lengths`. Queries are divided by it, so vectors that are all but erased count as zeros."""
        mean = self.lengths.mean(dtype=np.float64)
        return np.float32(mean if mean > 1e-12 else 1)

    @cached_property
    def unit(self) -> ScaledRows:
        """The base model's vectors of the items, at unit length."""
        inverses = np.divide(1, self.lengths, out=np.zeros_like(self.lengths), where=self.lengths > 1e-30)
        return ScaledRows(self.base.item_vectors, inverses)

    @cached_property
    def described(self) -> ScaledRows:
        """The items' unit vectors as predicted from their features alone."""
        return ScaledRows(self.content.directions, np.ones_like(self.lengths))

    @cached_property
    def placed(self) -> list[ScaledRows]:
        """The terms of a sum that moves `unit` towards `described`, the more so the fewer users an item has."""
        if not self.content.is_present:
            return [self.unit]
        share = np.square(self.coldness)
        return [self.unit._replace(scales=self.unit.scales * (1 - share)), self.described._replace(scales=share)]

    @cached_property
    def scored(self) -> ScaledRows:
        """The base model's vectors of the items, in units of their usual length."""
        return ScaledRows(self.base.item_vectors, np.full_like(self.lengths, 1 / self.usual_length))
