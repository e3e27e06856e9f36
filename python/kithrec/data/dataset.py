"""The contents of an Interactions or a Corpus, as the rest of kithrec works with them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from kithrec._util.arrays import Array, Mask, Positions, renumbering
from kithrec._util.messages import counted, option
from kithrec.data.catalog.features import Features
from kithrec.data.event_log import EventLog
from kithrec.data.events import Events
from kithrec.data.graph import Graph
from kithrec.data.ids import Ids
from kithrec.data.kind_values import conversion_counts, recoded, with_suggested_values
from kithrec.data.kinds import Kinds, is_other
from kithrec.data.sparse import SparseRows
from kithrec.data.tokeniser import Tokeniser
from kithrec.errors import InputError


@dataclass(frozen=True, eq=False)
class Dataset:
    rows: SparseRows  # Users × items.
    users: Ids
    items: Ids
    graph: Graph | None = None
    events: Events | None = None  # Only with times, kinds, baskets or IDs, or events that cancel earlier ones.
    reading: Mapping[str, Any] = field(default_factory=dict)  # The options by which an update reads more events.
    seen: SparseRows | None = None  # Other pairs that count as seen, as Events.seen_pairs finds them.
    is_text: bool = False  # Whether the users are documents, and the items words.
    tokeniser: Tokeniser | None = None
    labels: tuple[Ids, Array] | None = None  # Of documents. By ID, so that they still hold after a filter.
    time_reading: Mapping[str, Any] = field(default_factory=dict)  # What a model that keeps a log adds to `reading`.
    item_features: Features | None = None  # With a row for each of `items`.
    user_features: Features | None = None
    files: tuple[str, ...] = ()  # The digests of the files whose events it has. A part of it has none.

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    @property
    def has_friends(self) -> bool:
        return self.graph is not None and self.graph.links.nnz > 0

    @property
    def aggregate(self) -> str:
        return str(self.reading.get("aggregate", "sum"))

    @property
    def kinds(self) -> Kinds | None:
        return Kinds.of(self.reading)

    @property
    def has_baskets(self) -> bool:
        return "basket" in self.time_reading or "basket" in self.reading

    @property
    def has_labelled_events(self) -> bool:
        """Whether its events have kinds, baskets or IDs, for which they are kept even without times."""
        return bool(self.kinds) or self.has_baskets or "event_id" in {**self.reading, **self.time_reading}

    @cached_property
    def had(self) -> SparseRows:
        """The pairs of `rows` that count as seen: all but those that were only browsed."""
        is_browsed = self.events and self.events.is_browsed(self.rows)
        return self.rows if is_browsed is None else self.rows.where(~is_browsed)

    def targets(self) -> SparseRows:
        """Return the likes that have a standing target event. Without kinds, those are all the likes."""
        likes = self.rows.likes()
        if (events := self.events) is None or events.kinds is None:
            return likes
        chosen = events.is_standing_target()
        found = SparseRows.from_triplets(events.users[chosen], events.items[chosen], None, likes.shape)
        return likes.where(found.values_at(likes.row_numbers(), likes.indices) > 0)

    def conversion_counts(self) -> Array:
        assert self.kinds is not None
        return conversion_counts(self.all_events(), self.shape, self.kinds)

    def revalued(self) -> "Dataset":
        """Give each kind the value that these events alone suggest."""
        kinds = self.kinds
        return self if kinds is None else self.in_kinds(with_suggested_values(kinds, self.conversion_counts()))

    def in_kinds(self, kinds: Kinds) -> "Dataset":
        """Give the events the codes, roles and values of a model's `kinds`. Those with no kind are target events."""
        if (own := self.kinds) is None or own == kinds:
            return self
        changed = replace(self, reading={**self.reading, **kinds.recorded()})
        return replace(changed.with_events(recoded(self.all_events(), own, kinds)), files=self.files)

    @cached_property
    def counted_events(self) -> Events | None:
        """The events that bear on their pairs' values. They are those that a split counts, and a table shows."""
        events = self.events
        return events if events is None or events.is_low is None else events.select(events.is_counted(self.aggregate))

    @property
    def times(self) -> Array | None:
        """The times of `counted_events`, if there are any."""
        return self.counted_events and self.counted_events.times

    def all_events(self) -> Events:
        """Return the events, or where they were not kept, one for each pair."""
        return self.events or Events.of_pairs(self.rows, self.seen)

    def log(self) -> EventLog | None:
        """Group the events by user, if they have times, kinds, baskets or IDs."""
        if self.kinds or (self.events and (self.events.times is not None or self.has_labelled_events)):
            return EventLog.of(self.all_events(), self.shape[0])
        return None

    def with_events(self, events: Events) -> "Dataset":
        """Put merged events in place of its own, with the pairs that follow from them."""
        pairs = events.pairs((len(self.users), len(self.items)), self.aggregate)
        has_zeros = self.aggregate == "last" and events.values is not None and not events.values.all()
        kept = events if events.times is not None or has_zeros or self.has_labelled_events else None
        return replace(self, rows=pairs, events=kept, seen=events.seen_pairs(pairs, self.aggregate), files=())

    def summary(self) -> str:
        nouns = ("document", "word", "pair") if self.is_text else ("user", "item", "pair")
        guests = len(self.users.guests)
        parts = list(map(counted, (self.shape[0] - guests, self.shape[1], self.rows.nnz), nouns))
        parts[1:1] = [counted(guests, "guest order")] * bool(guests)
        if self.graph is not None:
            links, directed = self.graph
            parts.append(counted(links.nnz, "directed link") if directed else counted(links.nnz // 2, "friendship"))
        return ", ".join(parts)

    def require_graph(self, needed_by: str) -> Graph:
        if self.graph is None or not self.has_friends:
            raise InputError(f"{needed_by} needs a friendship graph. Give the data one with {option('friends')}.")
        return self.graph

    def rows_for(self, user_ids: Array, items: Ids) -> SparseRows:
        """Return the pairs of the given users, with the columns of `items`. Unknown users get empty rows."""
        return self.rows.take(self.users.find(user_ids)).with_columns(items.find(self.items.values), len(items))

    def log_for(self, user_ids: Array, items: Ids) -> EventLog | None:
        """Return the given users' events in order, as `rows_for` does their pairs; or None if there is no log."""
        log = self.log()
        return log and log.take(self.users.find(user_ids)).with_items(items.find(self.items.values))

    def seen_rows_for(self, user_ids: Array, items: Ids) -> SparseRows | None:
        """Return the given users' rows of `seen`, as `rows_for` does their pairs."""
        return self.seen and self.with_rows(self.seen).rows_for(user_ids, items)

    def seen_by(self, user_ids: Array, items: Ids) -> SparseRows:
        """Return all that the given users have seen. The values mean nothing."""
        rows = self.with_rows(self.had).rows_for(user_ids, items)
        seen = self.seen_rows_for(user_ids, items)
        return rows if seen is None else rows.union(seen)

    def excluded_for(self, user_ids: Array, items: Ids, exclude_seen: bool) -> SparseRows:
        """Return what these users' lists leave out: all that they have seen, or else their dislikes."""
        return self.seen_by(user_ids, items) if exclude_seen else self.rows_for(user_ids, items).dislikes()

    def links_for(self, user_ids: Array, users: Ids) -> SparseRows:
        """Return whom the given users follow, with the columns of `users`."""
        if self.graph is None:
            return SparseRows.empty(len(user_ids), len(users))
        followed = self.graph.links.take(self.users.find(user_ids))
        return followed.with_columns(users.find(self.users.values), len(users))

    def with_rows(self, rows: SparseRows) -> "Dataset":
        """Put other pairs in place of its own, with no events, over the same IDs and graph."""
        return replace(self, rows=rows, events=None, seen=None, files=())

    def with_users(self, users: Ids, new_numbers: Positions, features: Features | None) -> "Dataset":
        """Spread the rows among more users, of whom new_numbers[j] is the present user j."""
        old_numbers = np.full(len(users), -1)
        old_numbers[new_numbers] = np.arange(len(new_numbers))
        graph = self.graph
        if graph is not None:
            graph = graph._replace(links=graph.links.take(old_numbers).with_columns(new_numbers, len(users)))
        moved = self._renumbered(
            new_numbers, np.arange(len(self.items), dtype=np.int32), lambda own: own.take(old_numbers)
        )
        return replace(moved, users=users, graph=graph, user_features=features)

    def with_items(self, items: Ids, new_numbers: Positions, features: Features | None) -> "Dataset":
        """Spread the columns among other items, of which new_numbers[j] is the present item j. Two may become one."""
        users = np.arange(len(self.users), dtype=np.int32)
        if self.rows.nnz and np.bincount(new_numbers).max() > 1:
            events = self.all_events().renumbered(users, new_numbers)
            return replace(replace(self, items=items).with_events(events), item_features=features, files=self.files)
        moved = self._renumbered(users, new_numbers, lambda own: own.with_columns(new_numbers, len(items)))
        return replace(moved, items=items, item_features=features)

    def select(self, users: Mask, items: Mask) -> "Dataset":
        return replace(
            self._renumbered(renumbering(users), renumbering(items), lambda own: own.without(~users, ~items)),
            users=Ids(self.users.values[users]),
            items=Ids(self.items.values[items]),
            graph=self.graph and self.graph._replace(links=self.graph.links.without(~users, ~users)),
            item_features=self.item_features and self.item_features.take(np.flatnonzero(items)),
            user_features=self.user_features and self.user_features.take(np.flatnonzero(users)),
            files=(),
        )

    def _renumbered(self, users: Positions, items: Positions, move: Callable[[SparseRows], SparseRows]) -> "Dataset":
        """Give the events those new numbers. `move` does the same to a matrix."""
        events = self.events and self.events.renumbered(users, items)
        return replace(self, rows=move(self.rows), seen=self.seen and move(self.seen), events=events)

    def select_pairs(self, keep: Mask, keep_seen: Mask | bool = True) -> "Dataset":
        """Keep the marked entries of `rows` and of `seen`, and their events."""
        rows = self.rows.where(keep)
        seen = self.seen and self.seen.where(np.broadcast_to(keep_seen, self.seen.nnz))
        events = self.events
        if events is not None:
            events = events.select((rows if seen is None else rows.union(seen)).contains(events.users, events.items))
        return replace(self, rows=rows, events=events, seen=seen, files=())

    def split_targets(self, held: SparseRows) -> tuple["Dataset", "Dataset"]:
        """Return the data without the `held` pairs, and with only those. Their views and the like stay in the first."""
        events = self.all_events()
        is_looking = is_other(events.column("kinds")) & (events.column("values") > 0)
        is_held = ~is_looking & (held.values_at(events.users, events.items) != 0)
        return self.select_events(~is_held).revalued(), self.select_events(is_held)

    def select_events(self, keep: Mask) -> "Dataset":
        return self.with_events(self.all_events().select(keep))
