"""What `update` does to IDs, histories and links. The model's algorithm then brings its weights up to date."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Floats, Mask, Positions
from kithrec._util.messages import counted, listed, note, quoted, warn
from kithrec.data.blocks import LocalMatrix
from kithrec.data.catalog.id_column import joined_items
from kithrec.data.dataset import Dataset
from kithrec.data.graph import Graph
from kithrec.data.histories import Histories
from kithrec.data.ids import Ids, OneOrMoreIds, as_id_array, as_texts
from kithrec.data.readers.schema import EventSchema
from kithrec.data.repeats import report_matched
from kithrec.data.sparse import SparseRows
from kithrec.data.user_changes import UserChanges, erasure_moments, with_moved_rows
from kithrec.errors import InputError
from kithrec.ranking.user_batch import UserBatch
from kithrec.training.data import TrainingData, popularity_of
from kithrec.training.new_events import as_new_events, extended_ids, new_links, without_retired
from kithrec.training.new_features import NewFeatures
from kithrec.training.state import FittedState
from kithrec.training.weights import Weights

_FEW_PAIRS = 4  # So few may well be a newcomer's first use of new items.
_MOST_NAMED = 100
_EXACT_COUNTS = 1 << 22


class UpdateRequest(NamedTuple):
    """The arguments of Model.update."""

    new_events: Any = None
    friends: Any = None
    item_features: Any = None
    user_features: Any = None
    remove_users: OneOrMoreIds | None = None
    remove_items: OneOrMoreIds | None = None
    accounts: Mapping[int, str] | None = None  # By the row of one of `remove_users`: who gets their events.
    query: str | None = None  # If `new_events` is a database.


class Change(NamedTuple):
    """What an update did to the data. Users and items are numbered as in `data`."""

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
    old_histories: Histories  # Before the update, and numbered as they then were.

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
    """The users and items whose pairs or links changed. Each step of an update marks more."""

    users: Mask
    items: Mask


def change_data(old: FittedState[Weights], request: UpdateRequest, can_place_items: bool) -> Change:
    histories = old.require_histories("update")
    events = as_new_events(old, request.new_events, request.query)
    if not isinstance(request.new_events, Dataset):  # A command's are barred already, while posts have their dates.
        events = UserChanges(old.erased).applied_to(events)
    accounts = np.array(list((request.accounts or {}).values()), object)
    followers, followed = new_links(old, events, request.friends)
    of_users, of_items = _new_features(old, request, events)
    events = without_retired(old, events, of_items.ids())
    users = extended_ids(old.users, "user", events.users.values, followers, followed, *of_users.ids(), accounts)
    is_used = events.rows.column_counts() > 0
    if events.seen is not None and can_place_items:  # An item that was bought and returned must stay seen.
        is_used |= events.seen.column_counts() > 0
    described = of_items.ids() if can_place_items else []
    spelled = events.items.values
    if old.item_features is not None or described:
        catalogue = extended_ids(old.items, "item", *described) if described else old.items
        spelled = joined_items(spelled, catalogue.lenient(old.schema.retired))
    items = extended_ids(old.items, "item", spelled[is_used], *described)
    numbers = users.find(events.users.values), items.find(spelled)
    _warn_if_unmatched(old, events, numbers)

    touched = _Touched(np.arange(len(users)) >= len(old.users), np.zeros(len(items), bool))
    histories = _with_events(histories, events, numbers, old.schema, touched)
    if histories.graph is not None:
        graph = _with_links(histories.graph, users.find(followers), users.find(followed), touched)
        histories = histories._replace(graph=graph)

    if request.accounts:
        heirs = users.find(accounts)
        histories = with_moved_rows(histories, np.array(list(request.accounts)), heirs, old.schema.aggregate)
        touched.users[heirs] = True

    named_users = _marked_for_removal(users, request.remove_users, "user")
    gone_users = named_users | _erased_strangers(old, users, np.append(numbers[0], users.find(accounts)))
    findable = items if old.item_features is None else items.lenient(old.schema.retired)
    gone_items = _marked_for_removal(findable, request.remove_items, "item")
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
        reading=_with_retired(old, items, gone_items),
        item_features=item_features,
        user_features=user_features,
        files=tuple(dict.fromkeys(old.files + events.files)),
    )
    is_described = described_users.any() or described_items.any()
    has_other_changes = removes or touched.users.any() or len(items) > len(old.items) or events.seen is not None
    old_item_rows = _old_rows(gone_items, len(old.items))
    return Change(
        data,
        users=_marked_numbers(touched.users, gone_users),
        items=_marked_numbers(touched.items, gone_items).astype(np.int32),
        new_items=np.flatnonzero(old_item_rows < 0),
        old_user_rows=_old_rows(gone_users, len(old.users)),
        old_item_rows=old_item_rows,
        removed_user_ids=users.values[named_users],
        removed_item_ids=items.values[gone_items],
        described_users=_marked_numbers(described_users, gone_users).astype(np.int32),
        described_items=_marked_numbers(described_items, gone_items).astype(np.int32),
        has_only_features=bool(is_described and not has_other_changes),
        old_histories=old.require_histories("update"),
    )


def _erased_strangers(old: FittedState[Weights], users: Ids, with_events: Positions) -> Mask:
    """Mark the erased users whom only links or features, which have no date, would bring back."""
    marks = np.zeros(len(users), bool)
    marks[len(old.users) :] = np.isfinite(erasure_moments(Ids(users.values[len(old.users) :]), old.erased))
    marks[with_events] = False
    return marks


def _with_retired(old: FittedState[Weights], items: Ids, gone: Mask) -> dict[str, Any]:
    """Return the model's `reading`, with the items that are retired after the update."""
    earlier = np.array(old.schema.retired, object)
    retired = [*(earlier[items.find(earlier) < 0] if len(earlier) else ()), *as_texts(items.values[gone])]
    reading = {name: value for name, value in old.reading.items() if name != "retired"}
    return reading | {"retired": retired} if retired and old.tokeniser is None else reading


def _popularity_after(old: FittedState[Weights], pairs: SparseRows, touched: _Touched) -> Floats:
    """Return the same as popularity_of, from the touched users alone while a share tells its count exactly."""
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


def _marked_numbers(marks: Mask, gone: Mask) -> Array:
    """Return the numbers that the marked ones have after the update."""
    return np.flatnonzero(marks[~gone] if gone.any() else marks)


def _old_rows(gone: Mask, old_count: int) -> Positions:
    """Return the number that each one had before the update, or -1. New IDs come after the old ones."""
    rows = np.arange(len(gone), dtype=np.int32)
    rows[old_count:] = -1
    return rows[~gone] if gone.any() else rows


def _with_events(
    old: Histories, new: Dataset, numbers: tuple[Positions, Positions], schema: EventSchema, touched: _Touched
) -> Histories:
    """Merge the events of `new`. `numbers` holds the model's number of each of its users, and of each of its items."""
    aggregate = schema.aggregate
    shape = len(touched.users), len(touched.items)
    histories, events, is_late, matched = old.with_events(
        new.all_events().renumbered(*numbers), aggregate, shape, schema.time_unit
    )
    report_matched(matched)
    has_kinds = new.kinds is not None or (old.log is not None and old.log.kinds is not None)
    changes_pair = events.is_counted(aggregate) | has_kinds  # With kinds, even a low event ends a pair's browsing.
    if not has_kinds and is_late.any():
        note(f"Left out {counted(int(is_late.sum()), 'event')} older than what the model has for the same pair.")
        changes_pair &= ~is_late
    touched.users[events.users[changes_pair]] = True
    touched.items[events.items[changes_pair]] = True
    return histories


def _with_links(old: Graph, followers: Positions, followed: Positions, touched: _Touched) -> Graph:
    added = Graph.from_links(followers, followed, len(touched.users), old.directed).links
    changed = np.flatnonzero(added.lengths())
    theirs = old.links.take(np.where(changed < old.links.n_rows, changed, -1))._replace(n_columns=added.n_columns)
    links = old.links.with_rows(changed, theirs.union(added.take(changed)), added.n_rows)
    touched.users[: old.links.n_rows] |= links.lengths()[: old.links.n_rows] != old.links.lengths()
    return old._replace(links=links)


def _without(histories: Histories, gone_users: Mask, gone_items: Mask, touched: _Touched) -> Histories:
    pairs, graph, *_ = histories
    owners = pairs.row_numbers()
    touched.items[pairs.indices[gone_users[owners]]] = True
    touched.users[owners[gone_items[pairs.indices]]] = True
    if graph is not None:
        touched.users[graph.links.row_numbers()[gone_users[graph.links.indices]]] = True
    return histories.without(gone_users, gone_items)


def _warn_if_unmatched(old: FittedState[Weights], events: Dataset, numbers: tuple[Positions, Positions]) -> None:
    sides = zip(numbers, (old.users, old.items), strict=True)
    if events.rows.nnz > _FEW_PAIRS and not any(((found >= 0) & (found < len(ids))).any() for found, ids in sides):
        warn(
            f"None of the new events' users and items match the model's: they have IDs such as "
            f"{quoted(events.users.values[0])} and {quoted(events.items.values[0])}, and it has "
            f"{quoted(old.users.values[0])} and {quoted(old.items.values[0])}. "
            "Check the columns, and that both use the same IDs."
        )


def _marked_for_removal(ids: Ids, given: OneOrMoreIds | None, noun: str) -> Mask:
    if isinstance(given, pd.Series) and given.name in ("count", "proportion"):
        raise InputError(f"The {noun}s to remove are a Series of counts. Pass its index, which has the IDs.")
    marks = np.zeros(len(ids), bool)
    marks[ids.require(as_id_array([] if given is None else given), noun)] = True
    return marks
