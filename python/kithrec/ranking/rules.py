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
from kithrec.ranking.scorer import OneGroupEach, Scorer, query_batches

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
        """For a catalogue of these items alone, which are all allowed."""
        caps = self.caps and self.caps._replace(groups=self.caps.groups.take(items))
        return Rules(None, caps, self.diversity, None if self.directions is None else self.directions[items])

    def top_n(self, scorer: Scorer, queries: Queries, n: int, excluded: SparseRows, threads: int) -> TopN:
        """A list is full while enough items qualify. Without `diversity`, it is the best that the rules allow."""
        if len(queries.vectors) >= _QUERIES_FOR_AN_INDEX and self.allowed is not None and self.allowed.mean() < 0.8:
            scorer = self._restricted.setdefault(scorer, scorer.restricted(self.allowed))
        if self.only_filters:
            return scorer.top_n(queries, n, excluded, self.allowed, threads)
        n = self.list_length(scorer, len(queries.vectors), n)
        if not self.diversity and n <= _LONGEST_CAPPED_SEARCH and self._one_group_each is not None:
            return scorer.top_n(queries, n, excluded, self.allowed, threads, self._one_group_each)

        found = TopN.empty(len(queries.vectors), n)
        unfilled = np.arange(len(queries.vectors))
        depth = max(_POOL_PER_PICK * n, _LEAST_POOL)
        while len(unfilled):
            deeper = []
            for rows in np.array_split(unfilled, min(len(unfilled) * depth // _POOL_ENTRIES + 1, len(unfilled))):
                pools = scorer.top_n(queries.take(rows), depth, excluded.take(rows), self.allowed, threads)
                picked = self._picked(pools.flattened(), len(rows), scorer.n_items, n, threads)
                found.items[rows], found.scores[rows], found.counts[rows] = picked
                deeper.append(rows[(picked.counts < n) & (pools.counts == depth)])
            unfilled = np.concatenate(deeper)
            depth *= _DEEPENING
        return found

    def top_n_in_batches(
        self, scorer: Scorer, queries_of: Callable[[Array], Queries], n: int, excluded: SparseRows, threads: int
    ) -> TopN:
        """As `top_n`, where `queries_of` makes the queries of some rows, so that only a few are in memory at once."""
        found = TopN.empty(excluded.n_rows, self.list_length(scorer, excluded.n_rows, n))
        for rows in query_batches(excluded.n_rows):
            part = self.top_n(scorer, queries_of(rows), n, excluded.take(rows), threads)
            found.items[rows], found.scores[rows], found.counts[rows] = part
        return found

    def best_of(self, scores: SparseRows, n: int, threads: int) -> Results:
        """As `top_n`, of the entries of each row alone."""
        if self.allowed is not None:
            scores = scores.where(self.allowed[scores.indices])
        if self.only_filters:
            return Results.of_rows(scores, n)
        longest = int(scores.lengths().max(initial=1))
        pools = Results.of_rows(scores, longest)
        return self._picked(pools, scores.n_rows, scores.n_columns, max(min(n, longest), 1), threads).flattened()

    def list_length(self, scorer: Scorer, count: int, n: int) -> int:
        return scorer.list_length(count, n if self._longest is None else min(n, self._longest), self.allowed)

    @cached_property
    def _one_group_each(self) -> OneGroupEach | None:
        """Where the caps are simple enough for the search to keep."""
        if self.caps is None or not len(self.caps.limits):
            return None
        groups, limits = self.caps
        lengths = groups.lengths()
        if lengths.max() > 1 or limits.min() != limits.max():
            return None
        return OneGroupEach(gather(groups.indices, np.where(lengths > 0, groups.indptr[:-1], -1), -1), int(limits[0]))

    @cached_property
    def _longest(self) -> int | None:
        """No list can be longer. A search for a longer one would never have a threshold to prune by."""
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
