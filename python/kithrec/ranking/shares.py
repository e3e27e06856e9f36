"""Scores as sums over their users' likes and friends, for many pairs of a user and an item at once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Positions
from kithrec.data.sparse import SparseRows
from kithrec.ranking.user_batch import UserBatch


class Shares(NamedTuple):
    items: Array  # For each entry of the pairs' `likes`.
    friends: Array = np.empty(0)  # For each entry of their `links`, where the model uses friends.
    others: Mapping[str, Array] = MappingProxyType({})  # For each pair: those of no one item or friend, by kind.


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pair p is of row users[p] of `rows`, and of items[p]. Each user's pairs are together."""

    rows: UserBatch
    users: Positions
    items: Positions
    are_stored: bool  # Whether the rows are the model's own, so that its stored vectors hold for them.

    @cached_property
    def likes(self) -> SparseRows:
        """A row for each pair."""
        return self.rows.history.likes().take(self.users)

    @cached_property
    def links(self) -> SparseRows:
        return self.rows.links.take(self.users)

    @cached_property
    def owners(self) -> Positions:
        """The pair of each entry of `likes`."""
        return self.likes.row_numbers()

    @cached_property
    def is_the_item(self) -> Array:
        """For each entry of `likes`, whether it is its pair's own item."""
        return np.asarray(self.likes.indices == self.items[self.owners])

    def ties(self, related: SparseRows) -> Array:
        """related[like, item], for each entry of `likes`."""
        likes = self.rows.history.likes()
        theirs, places = np.unique(likes.indices, return_inverse=True)
        of_entries = likes._replace(indices=places.astype(np.int32)).take(self.users).indices
        return related.take(theirs).values_at(of_entries, self.items[self.owners])

    def by_user(self, shares_of: Callable[[int, Positions], Array]) -> Array:
        """Joins what `shares_of` gives for each user's row number and items: a row of shares for each item."""
        starts = np.flatnonzero(np.diff(self.users, prepend=-1))
        parts = zip(self.users[starts].tolist(), np.split(self.items, starts[1:]), strict=False)
        return np.concatenate([np.empty(0), *(shares_of(user, items).ravel() for user, items in parts)])


def row_totals(rows: SparseRows, shares: Array) -> Array:
    """`shares` has a number for each entry, or none at all."""
    return rows._replace(values=shares).row_sums() if len(shares) else np.zeros(rows.n_rows)


def largest_shares(rows: SparseRows, shares: Array) -> tuple[Array, Array]:
    """Return each row's largest share, and its entry. An empty row has 0, and any entry."""
    largest = np.zeros(rows.n_rows)
    filled = rows.lengths() > 0
    largest[filled] = np.maximum.reduceat(shares, rows.indptr[:-1][filled])
    owners = rows.row_numbers()
    best = np.flatnonzero(shares == largest[owners])[::-1]
    entries = np.zeros(rows.n_rows, np.int64)
    entries[owners[best]] = best
    return largest, entries
