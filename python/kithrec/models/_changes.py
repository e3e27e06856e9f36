"""What `update` does to IDs, histories and links. Each model then revises its own vectors."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from .._arrays import Array, Floats, Mask, Positions, renumbering
from .._errors import InputError, InputTypeError
from .._messages import counted, listed, note, option, quoted, warn
from ..data._corpus import Corpus
from ..data._dialect import Dialect
from ..data._events import Events
from ..data._friends import Friends, link_ends
from ..data._graph import Graph
from ..data._ids import (
    Ids,
    OneOrMoreIds,
    as_id_array,
    as_integers_if_whole,
    as_texts,
    as_whole_number,
    normalised,
    require_countable,
)
from ..data._interactions import Interactions, as_interactions
from ..data._later_events import read_later_events
from ..data._matrices import is_sparse
from ..data._sparse import SparseRows
from ._fitted import Fitted, Learned, is_bounded, popularity
from ._requests import NewRows

if TYPE_CHECKING:
    from ._base import Model


_FEW_PAIRS = 4  # So few may well be a newcomer's first use of new items.
_MOST_NAMED = 100


class Change(NamedTuple):
    fitted: Fitted  # The new IDs, histories and links, with copies of the old vectors and zeros for the new ones.
    users: Array  # Those whose history or links changed.
    items: Positions  # Those whose column changed.
    new_items: Array
    removed: dict[str, Array]  # The IDs of users and of items, where any were.

    def report_removed(self) -> None:
        for noun, ids in self.removed.items():
            if len(ids):
                note(f"Removed {counted(len(ids), noun)}: {listed(ids, _MOST_NAMED)}.")

    @property
    def history(self) -> SparseRows:
        return self.fitted.histories("update")

    def everyone(self) -> NewRows:
        return NewRows.of_training(self.history, self.fitted.graph)


def apply(
    model: "Model", new_events: Any, friends: Any, remove_users: OneOrMoreIds | None, remove_items: OneOrMoreIds | None
) -> Change:
    old = model._state
    history, events = old.histories("update"), _as_events(old, new_events)
    followers, followed = _new_links(model, events, friends)
    used = events._rows.column_counts() > 0
    users = _extended(old.users, "user", events.user_ids, followers, followed)
    items = _extended(old.items, "item", events.item_ids[used])

    numbers, shape = (users.find(events.user_ids), items.find(events.item_ids)), (len(users), len(items))
    _warn_if_unmatched(old, events, numbers)

    log, latest, low = _log_of(events).renumbered(*numbers), old.latest, old.low
    if latest is not None:
        if (is_late := latest.outdates(log)).any():
            note(f"Left out {counted(int(is_late.sum()), 'event')} older than what the model has for the same pair.")
        log = log.select(~is_late)
        latest = latest.after(log)
    history = _merged(history, log.users, log.items, log.values, shape, old.reading.get("aggregate", "sum"))
    if low is not None or events._low:
        seen = (events._low or log.select(np.empty(0, int))).renumbered(*numbers)
        low = _merged(low or SparseRows.empty(*shape), seen.users, seen.items, np.ones(len(seen), "f4"), shape, "max")
    changed_users, changed_items = _marked(log.users, len(users)), _marked(log.items, len(items))
    changed_users[len(old.users) :] = True

    graph = old.graph
    if graph is not None:
        added = Graph.from_links(users.find(followers), users.find(followed), len(users), graph.directed).links
        links = _merged(graph.links, added.row_numbers(), added.indices, added.values, added.shape, "max")
        changed_users[: len(old.users)] |= links.lengths()[: len(old.users)] != graph.links.lengths()
        graph = graph._replace(links=links)

    gone_users, gone_items = _removed(users, remove_users, "user"), _removed(items, remove_items, "item")
    new_items, removed = np.arange(len(items)) >= len(old.items), {}
    if gone_users.any() or gone_items.any():
        owners = history.row_numbers()
        changed_items[history.indices[gone_users[owners]]] = True
        changed_users[owners[gone_items[history.indices]]] = True
        history = history.without(gone_users, gone_items)
        if graph is not None:
            changed_users[graph.links.row_numbers()[gone_users[graph.links.indices]]] = True
            graph = graph._replace(links=graph.links.without(gone_users, gone_users))
        low = low and low.without(gone_users, gone_items)
        latest = latest and latest.renumbered(renumbering(~gone_users), renumbering(~gone_items))
        removed = {"user": users.values[gone_users], "item": items.values[gone_items]}
        users, items = Ids(users.values[~gone_users]), Ids(items.values[~gone_items])
    if not history.likes().nnz:
        raise InputError("The update would leave the model no like. Remove fewer users or items.")

    learned, shares = realigned(model, old, users, items), popularity(history)
    fitted = replace(old, users=users, items=items, history=history, graph=graph, popularity=shares, learned=learned)
    fitted = replace(fitted, low=low, latest=latest)
    changed = np.flatnonzero(changed_users[~gone_users]), np.flatnonzero(changed_items[~gone_items]).astype(np.int32)
    return Change(fitted, *changed, np.flatnonzero(new_items[~gone_items]), removed)


def _log_of(events: Interactions) -> Events:
    """With "last", the events themselves, whose zeros cancel. Otherwise the merged pairs will do."""
    if events._log is not None and events._log.aggregate == "last":
        return events._log
    return Events(events._rows.row_numbers(), events._rows.indices, events._rows.values, None, "sum")


def _warn_if_unmatched(old: Fitted, events: Interactions, numbers: tuple[Positions, Positions]) -> None:
    users, items = (
        ((own >= 0) & (own < len(ids))).any() for own, ids in zip(numbers, (old.users, old.items), strict=True)
    )
    if events.nnz > _FEW_PAIRS and not (users or items):
        warn(
            f"None of the new events' users and items match the model's: they have IDs such as "
            f"{quoted(events.user_ids[0])} and {quoted(events.item_ids[0])}, and it has {quoted(old.users.values[0])} "
            f"and {quoted(old.items.values[0])}. Check the columns, and that both use the same IDs."
        )


def settled(model: "Model", change: Change) -> Fitted:
    learned = change.fitted.learned
    try:
        model._revise(change, model._thread_count())
        if not is_bounded(learned.user_vectors[change.users], learned.item_vectors[change.items]):
            raise FloatingPointError
    except FloatingPointError:
        raise InputError(
            "The new values are too large for this model. Give them on the training data's scale."
        ) from None
    note(f"The update touched {len(change.users):,} of the users and {len(change.items):,} of the items.")
    return replace(change.fitted)  # Forgets whatever was derived from the arrays before they were revised.


def realigned(model: "Model", fitted: Fitted, users: Ids, items: Ids) -> Learned:
    """A copy of what was learned, with a row for each of other IDs; zeros where an ID is new."""
    user_rows, item_rows = fitted.users.find(users.values), fitted.items.find(items.values)
    # An extra array whose length grows with the users, or the items, has that many rows for each of them.
    one, two_users, two_items = (model._extra_shapes(fitted.params, *counts) for counts in ((1, 1), (2, 1), (1, 2)))
    extra = {}
    for name, array in fitted.learned.extra.items():
        rows = user_rows if two_users[name] != one[name] else item_rows if two_items[name] != one[name] else None
        extra[name] = array.copy() if rows is None else _moved(array, rows, one[name][0])
    user_vectors, item_vectors, item_bias, _ = fitted.learned
    return Learned(
        _moved(user_vectors, user_rows), _moved(item_vectors, item_rows), _moved(item_bias, item_rows), extra
    )


def _moved(array: Floats, rows: Positions, each: int = 1) -> Floats:
    moved = array.take((rows[:, None] * np.int64(each) + np.arange(each)).ravel(), axis=0)
    moved[np.repeat(rows < 0, each)] = 0
    return moved


def _as_events(fitted: Fitted, given: Any) -> Interactions:
    if given is None:
        return fitted.without_histories().as_data()
    if fitted.tokeniser is not None:
        if not isinstance(given, Corpus):
            raise InputTypeError("A model of documents is updated with a Corpus whose documents have IDs of their own.")
        if len(again := given.user_ids[(fitted.users.find(given.user_ids) >= 0) & (given._rows.lengths() > 0)]):
            raise InputError(
                f"The model already has a document {quoted(again[0])}. Give new documents new IDs with ids=; "
                "to replace one, first remove it."
            )
    if isinstance(given, Interactions) or is_sparse(given):
        return as_interactions(given, "new_events", fitted.users, fitted.items)
    return read_later_events(given, fitted.reading, {}, (fitted.users, fitted.items)) or _as_events(fitted, None)


def _new_links(model: "Model", events: Interactions, friends: Any) -> tuple[Array, Array]:
    """The IDs at the two ends of each link."""
    fitted, ends = model._state, [(events.user_ids[:0], events.user_ids[:0])]
    if fitted.graph is None:
        if friends is not None:
            warn(f"{model._name} does not use friends, so they were ignored.")
        return ends[0]
    if events._graph is not None:
        if fitted.graph.directed and not events._graph.directed:
            raise InputError(f"The model's links go one way. Read the new ones with {option('directed', True)}.")
        links = events._graph.links
        ends = [(events.user_ids[links.row_numbers()], events.user_ids[links.indices])]
    if is_sparse(friends):
        raise InputTypeError("New friends are matched by ID. Give a file or a table, not a matrix.")
    source = friends if isinstance(friends, Friends) else Friends(friends, None, False, Dialect(prefix="friend_"))
    for table in source.tables():
        first, second = link_ends([table])
        if all(
            users.find(end.distinct).max() < 0 for users in (fitted.users, events._users) for end in (first, second)
        ):
            raise InputError(
                f"{table.source} matches none of the users: it has IDs such as {quoted(first.distinct[0])}. "
                "Use the model's IDs, and check its columns."
            )
        ends.append((first.distinct[first.codes], second.distinct[second.codes]))
    followers, followed = zip(*ends, strict=True)
    return np.concatenate(followers), np.concatenate(followed)


def _extended(known: Ids, noun: str, *groups: Array) -> Ids:
    """The known IDs, and then the others in order."""
    unknown = np.concatenate([group[known.find(group) < 0] for group in groups])
    if not len(unknown):
        return known
    new = as_texts(unknown) if known.are_text else as_integers_if_whole([normalised(unknown)])[0]
    if new.dtype != known.values.dtype:
        text = next(one for one in new if as_whole_number(one) is None)
        raise InputError(
            f"The model's {noun} IDs are integers, and the new {noun} {quoted(text)} is text. Check the columns and "
            f"the header; to allow such IDs, fit a model to data read with {option('ids', 'text')}."
        )
    extended = np.concatenate([known.values, np.unique(new)])
    require_countable(len(extended), noun)
    return Ids(extended)


def _merged(
    old: SparseRows, rows: Array, columns: Array, values: Array, shape: tuple[int, int], aggregate: str
) -> SparseRows:
    changed, places = np.unique(rows, return_inverse=True)
    before = old.take(np.where(changed < old.n_rows, changed, -1))
    parts = zip((before.row_numbers(), before.indices, before.values), (places, columns, values), strict=True)
    owners, columns, values = map(np.concatenate, parts)
    after = SparseRows.from_triplets(owners, columns, values, (len(changed), shape[1]), aggregate)
    return old.with_rows(changed, after, shape[0])


def _marked(positions: Array, count: int) -> Mask:
    marks = np.zeros(count, bool)
    marks[positions] = True
    return marks


def _removed(ids: Ids, given: OneOrMoreIds | None, noun: str) -> Mask:
    if isinstance(given, pd.Series) and given.name in ("count", "proportion"):
        raise InputError(f"The {noun}s to remove are a Series of counts. Pass its index, which has the IDs.")
    return _marked(ids.require(as_id_array([] if given is None else given), noun), len(ids))
