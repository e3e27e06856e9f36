"""What `update` does to IDs, histories and links. The model's algorithm then brings its weights up to date."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Floats, Mask, Positions, gather, renumbering
from kithrec._util.messages import counted, listed, note, quoted, warn
from kithrec.data.blocks import LocalMatrix
from kithrec.data.clock import Clock
from kithrec.data.dataset import Dataset
from kithrec.data.events import Events
from kithrec.data.graph import Graph
from kithrec.data.ids import Ids, OneOrMoreIds, as_id_array
from kithrec.data.sparse import SparseRows
from kithrec.data.timeline import Timeline
from kithrec.errors import InputError
from kithrec.ranking.user_batch import UserBatch
from kithrec.training.data import Histories, TrainingData, popularity_of
from kithrec.training.new_events import as_new_events, extended_ids, new_links
from kithrec.training.new_features import NewFeatures
from kithrec.training.state import FittedState
from kithrec.training.weights import Weights

_FEW_PAIRS = 4  # So few may well be a newcomer's first use of new items.
_MOST_NAMED = 100
_EXACT_COUNTS = 1 << 22


class UpdateRequest(NamedTuple):
    """As Model.update describes them."""

    new_events: Any = None
    friends: Any = None
    item_features: Any = None
    user_features: Any = None
    remove_users: OneOrMoreIds | None = None
    remove_items: OneOrMoreIds | None = None


class Change(NamedTuple):
    """Users and items are numbered as in `data`."""

    data: TrainingData  # After the update.
    users: Array  # Those whose history or links changed.
    items: Positions  # Those whose column changed.
    new_items: Array
    old_user_rows: Positions  # Each user's number before the update, or -1.
    old_item_rows: Positions
    removed_user_ids: Array
    removed_item_ids: Array
    described_users: Positions  # Those whose features were given.
    described_items: Positions
    has_only_features: bool  # Whether nothing else changed.

    @property
    def removes(self) -> bool:
        return bool(len(self.removed_user_ids) or len(self.removed_item_ids))

    def all_users(self) -> UserBatch:
        return self.data.all_users()

    def report_removed(self) -> None:
        for noun, ids in (("user", self.removed_user_ids), ("item", self.removed_item_ids)):
            if len(ids):
                note(f"Removed {counted(len(ids), noun)}: {listed(ids, _MOST_NAMED)}.")


class _Touched(NamedTuple):
    """Marks, which the steps of an update add to."""

    users: Mask
    items: Mask


def change_data(old: FittedState[Weights], request: UpdateRequest, can_place_items: bool) -> Change:
    histories = old.require_histories("update")
    events = as_new_events(old, request.new_events)
    followers, followed = new_links(old, events, request.friends)
    of_users, of_items = _new_features(old, request, events)
    users = extended_ids(old.users, "user", events.users.values, followers, followed, *of_users.ids())
    used = events.items.values[events.rows.column_counts() > 0]
    items = extended_ids(old.items, "item", used, *(of_items.ids() if can_place_items else ()))
    numbers = users.find(events.users.values), items.find(events.items.values)
    _warn_if_unmatched(old, events, numbers)

    touched = _Touched(np.arange(len(users)) >= len(old.users), np.zeros(len(items), bool))
    histories = _with_events(histories, events, numbers, old.reading.get("aggregate", "sum"), touched)
    if histories.graph is not None:
        graph = _with_links(histories.graph, users.find(followers), users.find(followed), touched)
        histories = histories._replace(graph=graph)

    gone_users = _marked_for_removal(users, request.remove_users, "user")
    gone_items = _marked_for_removal(items, request.remove_items, "item")
    user_features, described_users = of_users.applied(users, len(old.users))
    item_features, described_items = of_items.applied(items, len(old.items))
    if removes := gone_users.any() or gone_items.any():
        histories = _without(histories, gone_users, gone_items, touched)
        user_features = user_features and user_features.take(np.flatnonzero(~gone_users))
        item_features = item_features and item_features.take(np.flatnonzero(~gone_items))
    if not histories.pairs.has_likes():
        raise InputError("The update would leave the model no like. Remove fewer users or items.")

    matrix = LocalMatrix(histories.pairs)
    data = TrainingData(
        Ids(users.values[~gone_users]) if gone_users.any() else users,
        Ids(items.values[~gone_items]) if gone_items.any() else items,
        matrix,
        popularity_of(matrix) if removes else _popularity_after(old, histories.pairs, touched),
        histories,
        is_text=old.tokeniser is not None,
        tokeniser=old.tokeniser,
        reading=old.reading,
        item_features=item_features,
        user_features=user_features,
    )
    is_described = described_users.any() or described_items.any()
    has_news = removes or touched.users.any() or len(items) > len(old.items) or events.low
    old_item_rows = _old_rows(gone_items, len(old.items))
    return Change(
        data,
        users=_marked(touched.users, gone_users),
        items=_marked(touched.items, gone_items).astype(np.int32),
        new_items=np.flatnonzero(old_item_rows < 0),
        old_user_rows=_old_rows(gone_users, len(old.users)),
        old_item_rows=old_item_rows,
        removed_user_ids=users.values[gone_users],
        removed_item_ids=items.values[gone_items],
        described_users=_marked(described_users, gone_users).astype(np.int32),
        described_items=_marked(described_items, gone_items).astype(np.int32),
        has_only_features=bool(is_described and not has_news),
    )


def _popularity_after(old: FittedState[Weights], pairs: SparseRows, touched: _Touched) -> Floats:
    """As popularity_of. While a share tells its count exactly, only the touched users need to be looked at."""
    if len(old.users) >= _EXACT_COUNTS or old.histories is None:
        return popularity_of(LocalMatrix(pairs))
    users = np.flatnonzero(touched.users)
    counts = np.zeros(pairs.n_columns, np.float32)
    np.rint(old.popularity * np.float32(len(old.users)), out=counts[: len(old.items)])
    np.subtract.at(counts, old.histories.pairs.take(users[users < len(old.users)]).likes().indices, np.float32(1))
    np.add.at(counts, pairs.take(users).likes().indices, np.float32(1))
    return np.divide(counts, pairs.n_rows, out=counts, dtype=np.float64, casting="same_kind")


def _new_features(
    old: FittedState[Weights], request: UpdateRequest, events: Dataset
) -> tuple[NewFeatures, NewFeatures]:
    of_users = events.user_features and (events.user_features, events.users.values)
    of_items = events.item_features and (events.item_features, events.items.values)
    return (
        NewFeatures.read("user", request.user_features, old.users, old.user_features, of_users),
        NewFeatures.read("item", request.item_features, old.items, old.item_features, of_items),
    )


def _marked(marks: Mask, gone: Mask) -> Array:
    """By their numbers after the update."""
    return np.flatnonzero(marks[~gone] if gone.any() else marks)


def _old_rows(gone: Mask, old_count: int) -> Positions:
    """New IDs come after the old ones."""
    rows = np.arange(len(gone), dtype=np.int32)
    rows[old_count:] = -1
    return rows[~gone] if gone.any() else rows


def _with_events(
    old: Histories, new: Dataset, numbers: tuple[Positions, Positions], aggregate: str, touched: _Touched
) -> Histories:
    """`numbers` holds the model's number of each of the users, and of each of the items, of `new`."""
    shape = len(touched.users), len(touched.items)
    events = _events_of(new).renumbered(*numbers)
    latest = old.latest
    if latest is not None:
        if (is_late := latest.outdates(events)).any():
            note(f"Left out {counted(int(is_late.sum()), 'event')} older than what the model has for the same pair.")
        events = events.select(~is_late)
        latest = latest.after(events)
    touched.users[events.users] = True
    touched.items[events.items] = True

    low = old.low
    if low is not None or new.low:
        seen = (new.low or events.select(np.empty(0, int))).renumbered(*numbers)
        low = _merged(low or SparseRows.empty(*shape), seen.users, seen.items, np.ones(len(seen), "f4"), shape, "max")
    pairs = _merged(old.pairs, events.users, events.items, events.values, shape, aggregate)
    timeline = old.timeline and _extended(
        old.timeline, new.events.renumbered(*numbers) if new.events else events, pairs
    )
    return Histories(pairs, old.graph, low, latest, timeline)


def _extended(timeline: Timeline, events: Events, pairs: SparseRows) -> Timeline:
    """Events without times happen now, and after all of their user's others."""
    later = Timeline.in_order(events, pairs.n_rows)
    if events.times is None:
        now = Clock.of(timeline).now
        owners = later.row_numbers()
        is_known = gather(timeline.lengths(), np.where(owners < timeline.n_rows, owners, -1)) > 0
        times = np.full(len(owners), now)
        times[is_known] = timeline.times[timeline.indptr[owners[is_known] + 1] - 1].clip(min=now)
        later = later._replace(times=times)
    merged = timeline.merged(later)
    return merged if (events.values > 0).all() and pairs.values.min(initial=1) > 0 else merged.of_likes(pairs)


def _with_links(old: Graph, followers: Positions, followed: Positions, touched: _Touched) -> Graph:
    added = Graph.from_links(followers, followed, len(touched.users), old.directed).links
    links = _merged(old.links, added.row_numbers(), added.indices, added.values, added.shape, "max")
    touched.users[: old.links.n_rows] |= links.lengths()[: old.links.n_rows] != old.links.lengths()
    return old._replace(links=links)


def _without(histories: Histories, gone_users: Mask, gone_items: Mask, touched: _Touched) -> Histories:
    pairs, graph, low, latest, timeline = histories
    owners = pairs.row_numbers()
    touched.items[pairs.indices[gone_users[owners]]] = True
    touched.users[owners[gone_items[pairs.indices]]] = True
    if graph is not None:
        touched.users[graph.links.row_numbers()[gone_users[graph.links.indices]]] = True
        graph = graph._replace(links=graph.links.without(gone_users, gone_users))
    return Histories(
        pairs.without(gone_users, gone_items),
        graph,
        low and low.without(gone_users, gone_items),
        latest and latest.renumbered(renumbering(~gone_users), renumbering(~gone_items)),
        timeline and timeline.take(np.flatnonzero(~gone_users)).with_items(renumbering(~gone_items)),
    )


def _events_of(dataset: Dataset) -> Events:
    """With "last", the events themselves, whose zeros cancel. Otherwise the merged pairs will do."""
    if dataset.events is not None and dataset.events.aggregate == "last":
        return dataset.events
    return Events(dataset.rows.row_numbers(), dataset.rows.indices, dataset.rows.values, None, "sum")


def _warn_if_unmatched(old: FittedState[Weights], events: Dataset, numbers: tuple[Positions, Positions]) -> None:
    sides = zip(numbers, (old.users, old.items), strict=True)
    if events.rows.nnz > _FEW_PAIRS and not any(((found >= 0) & (found < len(ids))).any() for found, ids in sides):
        warn(
            f"None of the new events' users and items match the model's: they have IDs such as "
            f"{quoted(events.users.values[0])} and {quoted(events.items.values[0])}, and it has "
            f"{quoted(old.users.values[0])} and {quoted(old.items.values[0])}. "
            "Check the columns, and that both use the same IDs."
        )


def _merged(
    old: SparseRows, rows: Array, columns: Array, values: Array, shape: tuple[int, int], aggregate: str
) -> SparseRows:
    changed, places = np.unique(rows, return_inverse=True)
    before = old.take(np.where(changed < old.n_rows, changed, -1))
    parts = zip((before.row_numbers(), before.indices, before.values), (places, columns, values), strict=True)
    owners, columns, values = map(np.concatenate, parts)
    after = SparseRows.from_triplets(owners, columns, values, (len(changed), shape[1]), aggregate)
    return old.with_rows(changed, after, shape[0])


def _marked_for_removal(ids: Ids, given: OneOrMoreIds | None, noun: str) -> Mask:
    if isinstance(given, pd.Series) and given.name in ("count", "proportion"):
        raise InputError(f"The {noun}s to remove are a Series of counts. Pass its index, which has the IDs.")
    marks = np.zeros(len(ids), bool)
    marks[ids.require(as_id_array([] if given is None else given), noun)] = True
    return marks
