"""Ranked items, as the kernel gives them and as a table's columns."""

from typing import Any, NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats, Mask, Positions
from kithrec.data.sparse import SparseRows


class Results(NamedTuple):
    """One entry for each ranked item, by query and then by rank, which starts at 1."""

    queries: Array
    items: Positions
    ranks: Array
    scores: Floats

    @classmethod
    def of_rows(cls, scores: SparseRows, n: int) -> "Results":
        """The `n` highest entries of each row."""
        owners = scores.row_numbers()
        order = np.lexsort((-scores.values, owners))  # Stable, so ties stay in item order.
        ranks = np.arange(scores.nnz) - scores.indptr[owners] + 1
        kept = ranks <= min(n, scores.nnz)
        return cls(owners[kept], scores.indices[order[kept]], ranks[kept], scores.values[order[kept]])

    def take(self, entries: Array) -> "Results":
        return Results(self.queries[entries], self.items[entries], self.ranks[entries], self.scores[entries])


class TopN(NamedTuple):
    """Queries × n. Row q holds counts[q] results, best first, and then items of -1."""

    items: Positions
    scores: Floats
    counts: Positions

    @classmethod
    def empty(cls, queries: int, n: int) -> "TopN":
        """Return lists whose arrays are still to be filled."""
        return cls(np.empty((queries, n), np.int32), np.empty((queries, n), np.float32), np.empty(queries, np.int32))

    def merged(self, other: "TopN", n: int) -> "TopN":
        """The best `n` of both, which have no item in common."""
        items = np.hstack([self.items, other.items])
        scores = np.hstack([self.scores, other.scores])
        best = np.lexsort((items, -scores, items < 0))[:, :n]
        counts = np.minimum(self.counts + other.counts, n)
        return TopN(np.take_along_axis(items, best, 1), np.take_along_axis(scores, best, 1), counts)

    def flattened(self) -> Results:
        if self.counts.size == 1:  # A single request needs no search.
            count = self.counts.item()
            return Results(np.zeros(count, int), self.items[0, :count], np.arange(1, count + 1), self.scores[0, :count])
        is_filled = self.items >= 0
        ranks = np.broadcast_to(np.arange(1, is_filled.shape[1] + 1), is_filled.shape)[is_filled]
        queries = np.arange(len(self.counts)).repeat(self.counts)
        return Results(queries, self.items[is_filled], ranks, self.scores[is_filled])


class Reasons(NamedTuple):
    """The strongest cause of each of some results."""

    words: Array
    causes: Positions  # The item behind it; the user, if the word is "friend"; or -1.


class ListReasons(NamedTuple):
    """Reasons as lists give them. A word may be a kind of event, of any name, so it does not tell a cause's type."""

    words: Array
    causes: Positions
    are_friends: Mask  # Whether each cause is a user, and not an item.


class Lists(NamedTuple):
    """What a Recommender returns. A candidate that the model does not know has the item -1, and a score of NaN."""

    found: Results
    reasons: ListReasons | None = None
    new_ids: Array | None = None  # The caller's ID for each item of -1, in order.

    @classmethod
    def joined(cls, parts: list["Lists"], batches: list[Array]) -> "Lists":
        """Join the lists of `batches` of users, which all had one request."""
        found = (
            part.found._replace(queries=rows[part.found.queries]) for part, rows in zip(parts, batches, strict=True)
        )
        reasons = [part.reasons for part in parts if part.reasons is not None]
        new_ids = [part.new_ids for part in parts if part.new_ids is not None]
        return cls(
            Results(*map(np.concatenate, zip(*found, strict=True))),
            ListReasons(*map(np.concatenate, zip(*reasons, strict=True))) if reasons else None,
            np.concatenate(new_ids) if new_ids else None,
        )

    def by_query(self) -> "Lists":
        """Return the lists in the order of their queries."""
        order = np.argsort(self.found.queries, kind="stable")
        of_new = np.argsort(self.found.queries[self.found.items < 0], kind="stable")
        return Lists(
            self.found.take(order),
            self.reasons and ListReasons._make(column[order] for column in self.reasons),
            None if self.new_ids is None else self.new_ids[of_new],
        )

    def with_new_items(self, queries: Array, ranks: Array, ids: Array) -> "Lists":
        """Add items that the model does not know, each at the end of its query's list. `queries` ascend."""
        ends = np.searchsorted(self.found.queries, queries, "right")
        added: list[Any] = [queries, -1, ranks, np.nan]
        columns = (np.insert(column, ends, values) for column, values in zip(self.found, added, strict=True))
        return Lists(Results._make(columns), None, ids)

    def page(self, offset: int, last_rank: int) -> "Lists":
        """Return the ranks after `offset`, up to `last_rank`, of lists that have no reasons yet."""
        is_kept = (self.found.ranks > offset) & (self.found.ranks <= last_rank)
        new_ids = None if self.new_ids is None else self.new_ids[is_kept[self.found.items < 0]]
        return Lists(self.found.take(is_kept), None, new_ids)
