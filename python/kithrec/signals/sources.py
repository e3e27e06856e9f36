"""All that signals read: the base model, the log's statistics, and what was learned from features."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats, Mask, Positions
from kithrec._util.cache import Cache
from kithrec._util.patched import as_patched
from kithrec.data.clock import Clock
from kithrec.data.sparse import SparseRows
from kithrec.signals.content.items import Content
from kithrec.signals.content.profiles import Profiles
from kithrec.signals.statistics import Statistics
from kithrec.training.array_specs import ITEMS, DenseSpec
from kithrec.training.weights import Factors

USUAL_LENGTH = "search.length"  # The name of its norm.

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
    norms: dict[str, Array] = field(default_factory=dict, init=False)  # Those that have been asked for.

    def held(self, name: str) -> Array | None:
        """Return a norm as it was before the small updates, if there have been any since the last full count."""
        backlog = self.statistics.backlog
        return None if backlog is None else backlog.norms.get(name)

    def norm(self, name: str, measure: Callable[[], Any]) -> np.float64:
        """Return a positive number that `measure` takes from the whole catalogue, such as a mean.

        Small updates leave it as it was, so they change the values of no items but their own.
        """
        held = self.held(name)
        norm = self.norms[name] = np.array([measure()], np.float64) if held is None else held
        return np.float64(norm[0])

    def around(self, items: Positions) -> "tuple[Sources, Positions, Positions]":
        """Cut the catalogue down to the ascending `items` and those that they are tied to. The norms must be held.

        Return its sources, in which only `items` have their ties and so their right values; the ascending items that
        it has; and, for each of those, at its old number, its new one.
        """
        statistics = self.statistics
        matrices = {name: one for name, one in statistics.by_name.items() if not isinstance(one, np.ndarray)}
        ties = {name: one.take(items) for name, one in matrices.items()}
        similar = self.content.feature_neighbours.take(items)
        is_kept = np.zeros(len(statistics.audiences), bool)
        for some in (items, similar.indices, *(rows.indices for rows in ties.values())):
            is_kept[some] = True
        kept = np.flatnonzero(is_kept).astype(np.int32)
        numbers = np.empty(len(is_kept), np.int32)
        numbers[kept] = np.arange(len(kept))

        def square(rows: SparseRows) -> SparseRows:
            lengths = np.zeros(len(kept) + 1, np.int64)
            lengths[numbers[items] + 1] = rows.lengths()
            return SparseRows(lengths.cumsum(), numbers[rows.indices], rows.values, len(kept))

        by_name = {name: square(ties[name]) if name in ties else one[kept] for name, one in statistics.by_name.items()}
        of_content = {
            name: getattr(self.content, name)[kept]
            for name, spec in Content.specs().items()
            if isinstance(spec, DenseSpec) and spec.shape[0] == ITEMS
        }
        base = replace(
            self.base,
            user_vectors=as_patched(self.base, "user_vectors").deferred(),
            item_vectors=as_patched(self.base, "item_vectors").take(kept),
            item_bias=self.base.item_bias[kept],
        )
        statistics = statistics._replace(
            audiences=statistics.audiences[kept], newcomer_scores=statistics.newcomer_scores[kept], by_name=by_name
        )
        content = self.content._replace(feature_neighbours=square(similar), **of_content)
        return Sources(base, statistics, content, self.profiles), kept, numbers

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
        return np.float32(self.norm(USUAL_LENGTH, lambda: mean if mean > 1e-12 else 1))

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
