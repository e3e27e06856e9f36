"""Business rules for lists: which items may appear, how many of a group, and how unlike each other they must be."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats, Mask, Positions, gather
from kithrec.data.sparse import SparseRows
from kithrec.ranking.queries import Queries
from kithrec.ranking.results import Results, TopN
from kithrec.ranking.scorer import OneGroupEach, Scorer

_LEAST_POOL = 100
_POOL_PER_PICK = 5
_DEEPENING = 4
_POOL_ENTRIES = 1 << 22  # In memory at once.
_LONGEST_CAPPED_SEARCH = 500  # The search looks through a whole list for each item that enters it.
_QUERIES_FOR_AN_INDEX = 1000  # So many repay an index of the allowed items alone.


class Caps(NamedTuple):
    groups: SparseRows  # Items × groups.
    limits: Positions  # For each group, the most of it in a list.


@dataclass(frozen=True, eq=False)
class Rules:
    allowed: Mask | None = None
    caps: Caps | None = None
    diversity: float = 0
    directions: Floats | None = None  # The items' unit vectors, for `diversity`.
    _restricted: dict[Scorer, Scorer] = field(default_factory=dict, init=False)

    @property
    def only_filters(self) -> bool:
        return self.caps is None and not self.diversity

    def among(self, items: Array) -> "Rules":
        """Return the rules for a catalogue of these items alone, which are all allowed."""
        caps = self.caps and self.caps._replace(groups=self.caps.groups.take(items))
        return Rules(None, caps, self.diversity, None if self.directions is None else self.directions[items])

    def top_n(self, scorer: Scorer, queries: Queries, n: int, excluded: SparseRows, threads: int) -> TopN:
        """Return each query's list, which is full while enough items qualify, and exact without `diversity`."""
        if len(queries.vectors) >= _QUERIES_FOR_AN_INDEX and self.allowed is not None and self.allowed.mean() < 0.8:
            scorer = self._restricted.setdefault(scorer, scorer.restricted(self.allowed))
        if self.only_filters:
            return scorer.top_n(queries, n, excluded, self.allowed, threads)
        n = self.list_length(scorer, len(queries.vectors), n)
        if not self.diversity and n <= _LONGEST_CAPPED_SEARCH and self._one_group_each is not None:
            return scorer.top_n(queries, n, excluded, self.allowed, threads, self._one_group_each)

        def best(rows: Array, depth: int) -> Results:
            return scorer.top_n(queries.take(rows), depth, excluded.take(rows), self.allowed, threads).flattened()

        return self._pick_from_pools(best, len(queries.vectors), scorer.n_items, n, threads)

    def best_of(self, scores: SparseRows, n: int, threads: int) -> Results:
        """Return the lists that `top_n` would, if each row's entries were the whole catalogue."""
        if self.allowed is not None:
            scores = scores.where(self.allowed[scores.indices])
        if self.only_filters:
            return Results.of_rows(scores, n)

        def best(rows: Array, depth: int) -> Results:
            return Results.of_rows(scores.take(rows), depth)

        n = min(n, int(scores.lengths().max(initial=1)))
        return self._pick_from_pools(best, *scores.shape, n, threads).flattened()

    def _pick_from_pools(
        self, best: Callable[[Array, int], Results], count: int, n_items: int, n: int, threads: int
    ) -> TopN:
        """Pick each of `count` lists from its `best` items, going deeper until it is full or there are no more."""
        found = TopN.empty(count, n)
        unfilled = np.arange(count)
        depth = max(_POOL_PER_PICK * n, _LEAST_POOL)
        while len(unfilled):
            deeper = []
            for rows in np.array_split(unfilled, min(len(unfilled) * depth // _POOL_ENTRIES + 1, len(unfilled))):
                pools = best(rows, depth)
                picked = self._picked(pools, len(rows), n_items, n, threads)
                found.items[rows], found.scores[rows], found.counts[rows] = picked
                may_have_more = np.bincount(pools.queries, minlength=len(rows)) == depth
                deeper.append(rows[(picked.counts < n) & may_have_more])
            unfilled = np.concatenate(deeper)
            depth *= _DEEPENING
        return found

    def list_length(self, scorer: Scorer, count: int, n: int) -> int:
        return scorer.list_length(count, n if self._longest is None else min(n, self._longest), self.allowed)

    @cached_property
    def _one_group_each(self) -> OneGroupEach | None:
        """The caps in the form that the search itself can keep, or None if they are not so simple."""
        if self.caps is None or not len(self.caps.limits):
            return None
        groups, limits = self.caps
        lengths = groups.lengths()
        if lengths.max() > 1 or limits.min() != limits.max():
            return None
        return OneGroupEach(gather(groups.indices, np.where(lengths > 0, groups.indptr[:-1], -1), -1), int(limits[0]))

    @cached_property
    def _longest(self) -> int | None:
        """The most items that the caps let a list have. A search for more would have no threshold to prune by."""
        if self._one_group_each is None:
            return None
        groups, most = self._one_group_each
        sizes = np.bincount(1 + (groups if self.allowed is None else groups[self.allowed]), minlength=1)
        return max(int(sizes[0] + sizes[1:].clip(max=most).sum()), 1)

    def _picked(self, pools: Results, count: int, n_items: int, n: int, threads: int) -> TopN:
        indptr = np.searchsorted(pools.queries, np.arange(count + 1))
        groups, limits = self.caps or Caps(SparseRows.empty(n_items, 0), np.empty(0, np.int32))
        directions = np.empty((n_items, 0), np.float32) if self.directions is None else self.directions
        rows = indptr, pools.items, pools.scores, n_items
        places = kernels.select(rows, groups, limits, directions, self.diversity, n, threads)
        entries = np.where(places >= 0, places + indptr[:-1, None], -1).ravel()
        items = gather(pools.items, entries, -1).reshape(places.shape)
        return TopN(
            items, gather(pools.scores, entries).reshape(places.shape), (places >= 0).sum(axis=1, dtype=np.int32)
        )
