"""The contents of an Interactions or a Corpus, as the rest of kithrec works with them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kithrec._util.arrays import Array, Mask, Positions, renumbering
from kithrec._util.messages import counted, option
from kithrec.data.catalog.features import Features
from kithrec.data.events import Events
from kithrec.data.graph import Graph
from kithrec.data.ids import Ids
from kithrec.data.sparse import SparseRows
from kithrec.data.timeline import Timeline
from kithrec.data.tokeniser import Tokeniser
from kithrec.errors import InputError


@dataclass(frozen=True, eq=False)
class Dataset:
    rows: SparseRows  # Users × items.
    users: Ids
    items: Ids
    graph: Graph | None = None
    events: Events | None = None  # Kept only where there are times, or events that cancel earlier ones.
    reading: Mapping[str, Any] = field(default_factory=dict)  # The options by which an update reads more events.
    low: Events | None = None  # The events below min_value. They count as seen, and as nothing else.
    is_text: bool = False  # Whether the users are documents, and the items words.
    tokeniser: Tokeniser | None = None
    labels: tuple[Ids, Array] | None = None  # Of documents. By ID, so that they still hold after a filter.
    time_reading: Mapping[str, Any] = field(default_factory=dict)  # What a model that uses times adds to `reading`.
    item_features: Features | None = None  # With a row for each of `items`.
    user_features: Features | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    @property
    def has_friends(self) -> bool:
        return self.graph is not None and self.graph.links.nnz > 0

    @property
    def times(self) -> Array | None:
        return None if self.events is None else self.events.times

    def summary(self) -> str:
        nouns = ("document", "word", "pair") if self.is_text else ("user", "item", "pair")
        parts = list(map(counted, (*self.shape, self.rows.nnz), nouns))
        if self.graph is not None:
            links, directed = self.graph
            parts.append(counted(links.nnz, "directed link") if directed else counted(links.nnz // 2, "friendship"))
        return ", ".join(parts)

    def require_graph(self, needed_by: str) -> Graph:
        if self.graph is None or not self.has_friends:
            raise InputError(f"{needed_by} needs a friendship graph. Give the data one with {option('friends')}.")
        return self.graph

    def rows_for(self, user_ids: Array, items: Ids) -> SparseRows:
        """The pairs of the given users, with the columns of `items`. Unknown users get empty rows."""
        return self.rows.take(self.users.find(user_ids)).with_columns(items.find(self.items.values), len(items))

    def timeline_for(self, user_ids: Array, items: Ids) -> Timeline | None:
        """As `rows_for`, of the events in order; None without times."""
        timeline = Timeline.of(self.events, self.rows)
        return timeline and timeline.take(self.users.find(user_ids)).with_items(items.find(self.items.values))

    def low_pairs(self) -> SparseRows | None:
        """The pairs that were seen, with a value below `min_value`."""
        if not self.low:
            return None
        return SparseRows.from_triplets(self.low.users, self.low.items, None, self.shape, "max")

    def low_rows_for(self, user_ids: Array, items: Ids) -> SparseRows:
        """As `rows_for`, of the pairs below `min_value`."""
        pairs = self.low_pairs()
        if pairs is None:
            return SparseRows.empty(len(user_ids), len(items))
        return self.with_rows(pairs).rows_for(user_ids, items)

    def seen_by(self, user_ids: Array, items: Ids) -> SparseRows:
        """As `rows_for`, with the pairs below `min_value` too. The values mean nothing."""
        return self.rows_for(user_ids, items).union(self.low_rows_for(user_ids, items))

    def excluded_for(self, user_ids: Array, items: Ids, exclude_seen: bool) -> SparseRows:
        """What these users' lists leave out: all that they have seen, or else their dislikes."""
        return self.seen_by(user_ids, items) if exclude_seen else self.rows_for(user_ids, items).dislikes()

    def links_for(self, user_ids: Array, users: Ids) -> SparseRows:
        """Whom the given users follow, with the columns of `users`."""
        if self.graph is None:
            return SparseRows.empty(len(user_ids), len(users))
        followed = self.graph.links.take(self.users.find(user_ids))
        return followed.with_columns(users.find(self.users.values), len(users))

    def with_rows(self, rows: SparseRows) -> "Dataset":
        """Other pairs, with no events, over the same IDs and graph."""
        return replace(self, rows=rows, events=None, low=None)

    def with_users(self, users: Ids, new_numbers: Positions, features: Features | None) -> "Dataset":
        """Among more users, of whom new_numbers[j] is the present user j."""
        old_numbers = np.full(len(users), -1)
        old_numbers[new_numbers] = np.arange(len(new_numbers))
        graph = self.graph
        if graph is not None:
            graph = graph._replace(links=graph.links.take(old_numbers).with_columns(new_numbers, len(users)))
        moved = self._with_events_renumbered(new_numbers, np.arange(len(self.items), dtype=np.int32))
        return replace(moved, rows=self.rows.take(old_numbers), users=users, graph=graph, user_features=features)

    def with_items(self, items: Ids, new_numbers: Positions, features: Features | None) -> "Dataset":
        """As `with_users`."""
        moved = self._with_events_renumbered(np.arange(len(self.users), dtype=np.int32), new_numbers)
        return replace(moved, rows=self.rows.with_columns(new_numbers, len(items)), items=items, item_features=features)

    def select(self, users: Mask, items: Mask) -> "Dataset":
        return replace(
            self._with_events_renumbered(renumbering(users), renumbering(items)),
            rows=self.rows.without(~users, ~items),
            users=Ids(self.users.values[users]),
            items=Ids(self.items.values[items]),
            graph=self.graph and self.graph._replace(links=self.graph.links.without(~users, ~users)),
            item_features=self.item_features and self.item_features.take(np.flatnonzero(items)),
            user_features=self.user_features and self.user_features.take(np.flatnonzero(users)),
        )

    def _with_events_renumbered(self, users: Positions, items: Positions) -> "Dataset":
        events, low = (None if part is None else part.renumbered(users, items) for part in (self.events, self.low))
        return replace(self, events=events, low=low)

    def select_pairs(self, keep: Mask, keep_low: Mask | bool = True) -> "Dataset":
        """A pair that is not kept takes its low events with it, or it would count as seen."""
        rows = self.rows.where(keep)
        events = self.events
        low = self.low
        if events is not None:
            events = events.select(rows.contains(events.users, events.items))
        if low is not None:
            low = low.select(keep_low & ~self.rows.where(~keep).contains(low.users, low.items))
        return replace(self, rows=rows, events=events, low=low)

    def select_events(self, keep: Mask, keep_low: Mask) -> "Dataset":
        assert self.events is not None
        events = self.events.select(keep)
        low = None if self.low is None else self.low.select(keep_low)
        return replace(self, rows=events.merged(self.shape), events=events, low=low)
