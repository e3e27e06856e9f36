"""What `evaluate` can score: anything that ranks items for users."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import singledispatch

import numpy as np

from kithrec._util.arrays import Array, Floats, Positions, gather
from kithrec._util.messages import note, quoted, warn
from kithrec.data.dataset import Dataset
from kithrec.data.ids import Ids, merge
from kithrec.data.readers.ranked_lists import RankedLists
from kithrec.data.sparse import SparseRows
from kithrec.evaluation.discovery import Past
from kithrec.ranking.queries import Queries
from kithrec.ranking.scorer import Scorer


class Ranker(ABC):
    """Something that ranks items for users. It never changes, so every batch of an evaluation sees the same one."""

    users: Ids
    items: Ids
    has_kinds = False  # Whether it learned from events that have kinds.

    @abstractmethod
    def rank(
        self, user_ids: Array, n: int, excluded: SparseRows, exclude_seen: bool, history: Dataset | None
    ) -> tuple[Positions, SparseRows]:
        """Return users × n item numbers, padded with -1, and all the pairs left out, the `excluded` among them."""

    def past(self, user_ids: Array) -> Past:
        """Return what it knows that those users did."""
        nothing = SparseRows.empty(len(user_ids), len(self.items))
        return Past(nothing, nothing)

    @property
    def user_vectors(self) -> Floats:
        """Users × factors."""
        return np.empty((len(self.users), 0), np.float32)


@singledispatch
def as_ranker(system: object) -> Ranker | None:
    """Return the ranker of a model, or None for anything else. The packages above register their kinds."""
    return system if isinstance(system, Ranker) else None


@dataclass
class QueryRanker(Ranker):
    """A ranker for users who are in no model: row r of `queries` and of `seen` belongs to the r-th of `users`."""

    users: Ids
    items: Ids
    scorer: Scorer
    queries: Queries
    seen: SparseRows
    threads: int

    def rank(
        self, user_ids: Array, n: int, excluded: SparseRows, exclude_seen: bool, history: Dataset | None
    ) -> tuple[Positions, SparseRows]:
        rows = self.users.require(user_ids, "user")
        seen = self.seen.take(rows)
        excluded = excluded.union(seen if exclude_seen else seen.dislikes())
        return self.scorer.top_n(self.queries.take(rows), n, excluded, None, self.threads).items, excluded


class ListRanker(Ranker):
    """Lists that some other system made. Its catalogue is the `known` items, and any others that it lists."""

    def __init__(self, lists: RankedLists, known: Ids) -> None:
        others = lists.items.values[known.find(lists.items.values) < 0]
        if len(others) == len(lists.items) > 0:
            warn(
                f"None of the listed items is in the data: they have IDs such as {quoted(others[0])}, and it has "
                f"{quoted(known.values[0])}. Check the columns, and that both use the same IDs."
            )
        self.users = lists.users
        self.items = merge([known.values, others], "item")[0] if len(others) else known
        self._listed = self.items.find(lists.items.values)[lists.item_numbers]
        self._lengths = np.bincount(lists.user_numbers, minlength=len(lists.users))
        self._starts = np.cumsum(self._lengths) - self._lengths

    def report_gaps(self, test: Dataset, n: int) -> None:
        if (self.users.find(test.users.values) < 0).all():
            warn("None of the held-out users has a list, so all score 0. Check that both use the same IDs.")
        elif (longest := int(self._lengths.max())) < n:
            note(f"The longest list has {longest:,} items, and the metrics look at {n:,}. The other places are misses.")

    def rank(
        self, user_ids: Array, n: int, excluded: SparseRows, exclude_seen: bool, history: Dataset | None
    ) -> tuple[Positions, SparseRows]:
        """Return the given lists without the excluded items. Those after one move up."""
        if history is not None:
            excluded = excluded.union(history.excluded_for(user_ids, self.items, exclude_seen))
        rows = self.users.find(user_ids)
        lengths = gather(self._lengths, rows)
        owners = np.repeat(np.arange(len(rows)), lengths)
        items = self._listed[gather(self._starts, rows)[owners] + _places(owners)]
        kept = ~excluded.contains(owners, items)
        owners = owners[kept]
        items = items[kept]
        places = _places(owners)
        ranked = np.full((len(rows), n), -1, np.int32)
        ranked[owners[places < n], places[places < n]] = items[places < n]
        return ranked, excluded


def _places(owners: Array) -> Array:
    """Return each entry's place among those of its owner, from 0. `owners` ascend."""
    return np.arange(len(owners)) - np.searchsorted(owners, owners)
