"""Business rules for lists: which items may appear, how many of a group, and how unlike each other they must be."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats, Mask, Positions, gather
from kithrec.data.sparse import SparseRows
from kithrec.ranking.cells import Cells
from kithrec.ranking.queries import Queries
from kithrec.ranking.results import Results, TopN
from kithrec.ranking.scorer import ABOVE_ALL, OneGroupEach, Scorer

_LEAST_POOL = 100
_POOL_PER_PICK = 5
_DEEPENING = 4
_DIVERSE_DEEPENING = 2
_KEPT_SCORE = 4  # Above 1 + 2, the most that relevance and likeness can tell two items apart by.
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
    pins: int = 0  # How many items score ABOVE_ALL.
    _restricted: dict[Scorer, Scorer] = field(default_factory=dict, init=False)

    @property
    def only_filters(self) -> bool:
        return self.caps is None and not self.diversity

    def top_n(
        self, scorer: Scorer, queries: Queries, n: int, excluded: SparseRows, threads: int, cells: Cells | None = None
    ) -> TopN:
        """Return each query's list, which is full while enough items qualify, and exact without `diversity`.

        Given `cells` of the allowed items, that holds only among each query's candidates in them.
        """
        if len(queries.vectors) >= _QUERIES_FOR_AN_INDEX and self.allowed is not None and self.allowed.mean() < 0.8:
            scorer = self._restricted.setdefault(scorer, scorer.restricted(self.allowed))

        def search(asked: Queries, depth: int, barred: SparseRows, cap: OneGroupEach | None = None) -> TopN:
            if cells is None:
                return scorer.top_n(asked, depth, barred, self.allowed, threads, cap)
            return cells.top_n(asked, scorer.list_length(len(asked.vectors), depth, self.allowed), barred, threads, cap)

        if self.only_filters:
            return search(queries, n, excluded)
        n = self.list_length(scorer, len(queries.vectors), n)
        if not self.diversity and n <= _LONGEST_CAPPED_SEARCH and self._one_group_each is not None:
            return search(queries, n, excluded, self._one_group_each)

        def best(rows: Array, depth: int) -> Results:
            return search(queries.take(rows), depth, excluded.take(rows)).flattened()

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
        if self.diversity:
            return self._pick_diverse(best, count, n_items, n, threads)
        found = TopN.empty(count, n)
        unfilled = np.arange(count)
        depth = max(_POOL_PER_PICK * n, _LEAST_POOL)
        while len(unfilled):
            deeper = []
            for rows in _in_parts(unfilled, depth):
                pools = best(rows, depth)
                picked = _at_places(pools, self._select(pools, len(rows), n_items, n, 0, threads))
                found.items[rows], found.scores[rows], found.counts[rows] = picked
                may_have_more = np.bincount(pools.queries, minlength=len(rows)) == depth
                deeper.append(rows[(picked.counts < n) & may_have_more])
            unfilled = np.concatenate(deeper)
            depth *= _DEEPENING
        return found

    def _pick_diverse(
        self, best: Callable[[Array, int], Results], count: int, n_items: int, n: int, threads: int
    ) -> TopN:
        """Pick the first 20 of each list from its best 100, the first 40 from its best 200, and so on.

        Earlier picks stay, and no pool depends on `n`. So a list is the start of every longer one, and pages join up.
        """
        found = TopN.empty(count, n)
        found.items[:] = -1
        found.scores[:] = 0
        unfilled = np.arange(count)
        depth = _LEAST_POOL
        while len(unfilled):
            deeper = []
            length = min(depth // _POOL_PER_PICK + self.pins, n)
            for rows in _in_parts(unfilled, depth):
                pools = best(rows, depth + self.pins)
                if depth == _LEAST_POOL and not self.pins:
                    places = self._select(pools, len(rows), n_items, length, self.diversity, threads)
                else:
                    earlier = self._heads(pools, len(rows), n_items, threads) if depth == _LEAST_POOL else None
                    kept = found.items[rows, :length] if earlier is None else earlier
                    pools, places = self._select_after(pools, kept, n_items, length, threads)
                picked = _at_places(pools, places)
                found.items[rows, :length], found.scores[rows, :length], found.counts[rows] = picked
                is_full = np.bincount(pools.queries, minlength=len(rows)) == depth + self.pins
                deeper.append(rows[(picked.counts < n) & (is_full | (picked.counts == length))])
            unfilled = np.concatenate(deeper)
            depth *= _DIVERSE_DEEPENING
        return found

    def _heads(self, pools: Results, count: int, n_items: int, threads: int) -> Positions:
        """Return the items with which each diverse list must begin: the pins that the caps allow, or else its best."""
        heads = pools.take((pools.scores >= ABOVE_ALL) | (pools.ranks == 1))
        return _at_places(heads, self._select(heads, count, n_items, self.pins, 0, threads)).items

    def _select_after(
        self, pools: Results, kept: Positions, n_items: int, n: int, threads: int
    ) -> tuple[Results, Positions]:
        """Return the pools in a new order, and the places in them of the `kept` items and then of the next picks."""
        owners, columns = (kept >= 0).nonzero()
        places = SparseRows.from_triplets(owners, kept[owners, columns], columns + 1, (len(kept), n_items))
        place = places.values_at(pools.queries, pools.items)
        # First the kept items; then the pins that a cap bars for good; and last the open ones, still in order.
        is_open = (place == 0) & (pools.scores < ABOVE_ALL)
        order = np.lexsort((np.where(place > 0, place, np.inf), is_open, pools.queries))
        pools = pools.take(order)
        is_open = is_open[order]
        scores = pools.scores[is_open].astype(np.float64)
        queries = pools.queries[is_open]
        lowest = scores[queries.searchsorted(queries, "right") - 1]
        spread = scores[queries.searchsorted(queries)] - lowest
        # The kernel scales a pool's scores to begin at 1 and end at 0. With these scores and this weight, it takes the
        # kept items first, and then its gain is in proportion to (1 − diversity) · relevance − diversity · likeness.
        given = np.where(place[order] > 0, np.float32(_KEPT_SCORE), np.float32(0))
        given[is_open] = (1 - self.diversity) * (scores - lowest) / np.where(spread > 0, spread, 1)
        weight = self.diversity / (_KEPT_SCORE + self.diversity)
        picks = self._select(pools._replace(scores=given), len(kept), n_items, n, weight, threads)
        return pools, np.where(np.arange(n) < places.lengths()[:, None], np.arange(n, dtype=np.int32), picks)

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

    def _select(self, pools: Results, count: int, n_items: int, n: int, diversity: float, threads: int) -> Positions:
        """Return count × n places in the pools, picked under the caps, and then -1."""
        indptr = np.searchsorted(pools.queries, np.arange(count + 1))
        groups, limits = self.caps or Caps(SparseRows.empty(n_items, 0), np.empty(0, np.int32))
        directions = np.empty((n_items, 0), np.float32) if self.directions is None else self.directions
        rows = indptr, pools.items, pools.scores, n_items
        return kernels.select(rows, groups, limits, directions, diversity, n, threads)


def _in_parts(rows: Array, depth: int) -> list[Array]:
    return np.array_split(rows, min(len(rows) * depth // _POOL_ENTRIES + 1, len(rows)))


def _at_places(pools: Results, places: Positions) -> TopN:
    starts = np.searchsorted(pools.queries, np.arange(len(places)))
    entries = np.where(places >= 0, places + starts[:, None], -1).ravel()
    items = gather(pools.items, entries, -1).reshape(places.shape)
    return TopN(items, gather(pools.scores, entries).reshape(places.shape), (places >= 0).sum(axis=1, dtype=np.int32))
