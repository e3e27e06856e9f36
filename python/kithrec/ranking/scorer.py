"""score(q, i) = vectors[q] · item_vectors[i] + item_bias[i] + sparse[q, i], for a query q and an item i."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._native.search_index import Index, with_bias
from kithrec._util.arrays import Array, Floats, Mask, Positions
from kithrec._util.cache import Cache
from kithrec._util.messages import counted
from kithrec._util.patched import Parts, as_patched, patchable
from kithrec._util.resources import require_memory
from kithrec.data.sparse import SparseRows
from kithrec.ranking.queries import Queries
from kithrec.ranking.results import TopN

ABOVE_ALL = 1e33  # A bias that no score reaches. Pinned items have multiples of it.
BATCH_QUERIES = 2048
_BYTES_PER_RESULT = 64  # In the kernel's arrays, and then in a table.


class OneGroupEach(NamedTuple):
    """A cap on the items of each group in a list, where no item is in two groups."""

    groups: Positions  # Of each item, or -1.
    most: int


@dataclass(frozen=True, eq=False)
class Scorer:
    """The items' side of the score. Lists are exact, ties go by item number, and every method gives the same bits."""

    item_vectors: Floats  # Items × factors. There may be no factors. It may be a JoinedRows, so index only its rows.
    if not TYPE_CHECKING:  # To a type checker it looks like a default.
        item_vectors = patchable()
    item_bias: Floats
    popularity: Floats  # Takes the place of the first two terms, for a query that is `by_popularity`.
    subset: Positions | None = None  # The only items that the dense search looks at.
    # Holds the index of the vectors less their patch, for the scorers of later updates. Their bias must be the same.
    lasting: Cache = field(default_factory=Cache)
    origin: "Scorer | None" = None  # One with the same vectors, whose indexes serve this one too.
    folded: int = 0  # How many of each item's first factors are a multiple of as many after them. It only saves time.
    _indexes: Cache = field(default_factory=Cache, init=False)

    @classmethod
    def without_vectors(cls, item_bias: Floats, popularity: Floats) -> "Scorer":
        return cls(np.empty((len(item_bias), 0), np.float32), item_bias, popularity)

    def restricted(self, allowed: Mask) -> "Scorer":
        """Return a scorer that searches only the `allowed` items, which is quicker once it has built its index."""
        return replace(self, lasting=Cache(), origin=None, subset=np.flatnonzero(allowed).astype(np.int32))

    def with_bias(self, item_bias: Floats, popularity: Floats) -> "Scorer":
        """Return a scorer with other terms for the items, which builds no index of its own."""
        return Scorer(self.item_vectors, item_bias, popularity, self.subset, origin=self.origin or self)

    def with_items(self, items: Array, vectors: Floats, bias: Floats, popularity: Floats) -> "Scorer":
        """Return a scorer with other terms for a few `items`, old or new. It shares this one's index of the rest."""
        item_bias = np.pad(self.item_bias, (0, len(popularity) - self.n_items))
        item_bias[items] = bias
        patched = as_patched(self, "item_vectors").with_rows(items, vectors).settled()
        return Scorer(patched.deferred(), item_bias, popularity, lasting=Cache(self.lasting), folded=self.folded)

    @property
    def n_items(self) -> int:
        return len(self.item_bias)

    def top_n(
        self,
        queries: Queries,
        n: int,
        excluded: SparseRows,
        allowed: Mask | None,
        threads: int,
        cap: OneGroupEach | None = None,
    ) -> TopN:
        """Each query's best `n` items, of those that are `allowed` and not in its row of `excluded`."""
        vectors, by_popularity, sparse = queries
        n = self.list_length(len(vectors), n, allowed)
        if not (popular := np.count_nonzero(by_popularity)):
            if _index_of_vectors not in self._indexes and cap is None:
                parts = as_patched(self, "item_vectors").parts
                if len(parts.rows):
                    return self._patched_top_n(parts, queries, n, excluded, allowed, threads)
            index = self._indexes.get_or_build(_index_of_vectors, self, threads)
            return TopN(*kernels.top_n(vectors, index, excluded, allowed, n, threads, sparse, *cap or ()))
        if popular == len(vectors):
            index = self._indexes.get_or_build(_index_of_popularity, self, threads)
            return TopN(*kernels.top_n(vectors[:, :0], index, excluded, allowed, n, threads, sparse, *cap or ()))

        found = TopN.empty(len(vectors), n)
        for rows in map(np.flatnonzero, (~by_popularity, by_popularity)):
            part = self.top_n(queries.take(rows), n, excluded.take(rows), allowed, threads, cap)
            found.items[rows], found.scores[rows], found.counts[rows] = part
        return found

    def _patched_top_n(
        self, parts: Parts, queries: Queries, n: int, excluded: SparseRows, allowed: Mask | None, threads: int
    ) -> TopN:
        """Merge two searches: of the old index without the patched items, and of those alone."""
        base, rows, values = parts
        vectors, _, sparse = queries
        is_patched = np.zeros(self.n_items, bool)
        is_patched[rows] = True

        def of_base(pairs: SparseRows) -> SparseRows:
            return pairs.where(pairs.indices < len(base))._replace(n_columns=len(base))

        def of_patch(pairs: SparseRows) -> SparseRows:
            pairs = pairs.where(is_patched[pairs.indices])
            return pairs._replace(indices=np.searchsorted(rows, pairs.indices).astype(np.int32), n_columns=len(rows))

        def search(index: Index, is_open: Mask, cut: Callable[[SparseRows], SparseRows]) -> TopN:
            length = min(n, len(is_open))
            return TopN(*kernels.top_n(vectors, index, cut(excluded), is_open, length, threads, sparse and cut(sparse)))

        is_open = np.ones(self.n_items, bool) if allowed is None else allowed
        old = search(_lasting_index(self, base, threads), (is_open & ~is_patched)[: len(base)], of_base)
        if (index := self._indexes.get(Parts)) is None:
            index = self._indexes[Parts] = kernels.build_catalogue(values, self.item_bias[rows], threads)
        new = search(index, is_open[rows], of_patch)
        return old.merged(new._replace(items=np.where(new.items >= 0, rows[new.items], -1).astype(np.int32)), n)

    def list_length(self, count: int, n: int, allowed: Mask | None) -> int:
        n = min(n, len(self.item_bias) if allowed is None else max(int(np.count_nonzero(allowed)), 1))
        if count > 1:
            job = f"Making {counted(count, 'list')} of {n:,}"
            require_memory(count * n * _BYTES_PER_RESULT, job, "Ask for shorter lists, or for fewer at a time.")
        return n

    def score_pairs(self, queries: Queries, query_numbers: Positions, items: Positions, threads: int) -> Floats:
        """The score of items[j] for query query_numbers[j], for each j."""
        vectors, by_popularity, sparse = queries
        pairs = query_numbers, items
        scores = kernels.score_pairs(vectors, self.item_vectors, self.item_bias, *pairs, threads, sparse)
        if not by_popularity.any():
            return scores
        no_factors = vectors[:, :0], np.empty((self.n_items, 0), np.float32)
        popular = kernels.score_pairs(*no_factors, self.popularity, *pairs, threads, sparse)
        return np.where(by_popularity[query_numbers], popular, scores)

    def score_candidates(
        self, queries: Queries, candidates: SparseRows, excluded: SparseRows, threads: int
    ) -> SparseRows:
        """The score of each entry of `candidates` that is not `excluded`."""
        candidates = candidates.where(~excluded.contains(candidates.row_numbers(), candidates.indices))
        return candidates.with_values(self.score_pairs(queries, candidates.row_numbers(), candidates.indices, threads))


def query_batches(count: int) -> list[Array]:
    return np.array_split(np.arange(count), count // BATCH_QUERIES + 1)


def _index_of_vectors(scorer: Scorer, threads: int) -> Index:
    if (origin := scorer.origin) is not None:
        return with_bias(origin._indexes.get_or_build(_index_of_vectors, origin, threads), scorer.item_bias)
    return _lasting_index(scorer, scorer.item_vectors, threads)


def _lasting_index(scorer: Scorer, vectors: Floats, threads: int) -> Index:
    index: Index | None = scorer.lasting.get(_lasting_index)
    if index is None or index[0] is not vectors:
        index = kernels.build_catalogue(
            vectors, scorer.item_bias[: len(vectors)], threads, scorer.subset, scorer.folded
        )
        scorer.lasting[_lasting_index] = index
    return index


def _index_of_popularity(scorer: Scorer, threads: int) -> Index:
    if (origin := scorer.origin) is not None:
        return with_bias(origin._indexes.get_or_build(_index_of_popularity, origin, threads), scorer.popularity)
    return kernels.build_catalogue(np.empty((scorer.n_items, 0), np.float32), scorer.popularity, threads, scorer.subset)
