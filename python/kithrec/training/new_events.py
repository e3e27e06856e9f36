"""The events, links and IDs that an update brings, checked against the model's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec._util.messages import counted, listed, note, option, quoted, warn
from kithrec._util.paths import is_paths
from kithrec.data.dataset import Dataset
from kithrec.data.ids import Ids, as_integers_if_whole, as_texts, as_whole_number, normalised, require_countable
from kithrec.data.interactions import as_dataset, has_ids
from kithrec.data.matrices import is_sparse
from kithrec.data.readers.databases import queried, saved_query
from kithrec.data.readers.friends import FriendsSource, link_ends
from kithrec.data.readers.guests import unknown_to
from kithrec.data.readers.later_events import read_later_events
from kithrec.errors import InputError, InputTypeError
from kithrec.training.state import FittedState
from kithrec.training.weights import Weights


def no_events(state: FittedState[Weights]) -> Dataset:
    return replace(state, histories=None, item_features=None, user_features=None).as_dataset()


def as_new_events(state: FittedState[Weights], given: Any, query: str | None = None) -> Dataset:
    if given is None and query is None:
        return no_events(state)
    if state.tokeniser is not None:
        if not (has_ids(given) and (documents := as_dataset(given)).is_text):
            raise InputTypeError("A model of documents is updated with a Corpus whose documents have IDs of their own.")
        ids = documents.users.values
        if len(again := ids[(state.users.find(ids) >= 0) & (documents.rows.lengths() > 0)]):
            raise InputError(
                f"The model already has a document {quoted(again[0])}. Give new documents new IDs with ids=; "
                "to replace one, first remove it."
            )
    if query is None and (has_ids(given) or is_sparse(given)):
        later = _unless_given_before(state, as_dataset(given, "new_events", state.users, state.items))
        return _only_growth(state, _in_unit_of(state, state.in_own_kinds(_without_placeholders(state, later))))
    read = read_for_update(state, given, {"query": query})
    return no_events(state) if read is None else _only_growth(state, _in_unit_of(state, read))


def read_for_update(
    state: FittedState[Any], given: Any, options: Mapping[str, Any], accounts: Mapping[str, str] | None = None
) -> Dataset | None:
    """Read files, a table or a database as the model's data was, except as `options` say; None if no row is new."""
    with queried(given, options.get("query"), state.reading.get("query")) as files:
        given = files if is_paths(given) else given
        new = read_later_events(given, state.reading, options, (state.users, state.items), state.files, accounts)
    return new and replace(new, reading={**new.reading, **saved_query(files)})


def _only_growth(state: FittedState[Weights], new: Dataset) -> Dataset:
    """Return what a query's rows add to the model's pairs, if they repeat its past and no time or ID can match them."""
    if "query" not in new.reading or state.histories is None:
        return new
    log = state.histories.log
    events = new.all_events()
    if log is None and state.schema.aggregate != "sum":  # A repeat changes no maximum and no last value.
        return new
    if log is not None and any(
        getattr(log, name) is not None and getattr(events, name) is not None for name in ("times", "event_ids")
    ):
        return new
    had = state.as_dataset().rows_for(new.users.values, new.items)
    pairs = new.rows if new.seen is None else new.rows.union(new.seen)
    share = pairs.contains(had.row_numbers(), had.indices).sum() / state.histories.pairs.nnz
    is_own = new.reading["query"] == state.reading.get("query")
    remedy = f"Select only the new rows with {option('query')}, or fit a model with {option('event_id')}."
    if share < 1 and not (is_own and share > 0.5):
        if is_own and share:
            warn(f"The model cannot tell which rows of its query it has had, and counts them all as new. {remedy}")
        return new
    if log is not None:
        raise InputError(f"The query gives the model's own events again, with no times or IDs to match them. {remedy}")
    old = had.values_at(events.users, events.items)
    is_first = ~pd.MultiIndex.from_arrays([events.users, events.items]).duplicated()
    values = events.column("values") - old * is_first
    is_changed = (old == 0) | ~np.isclose(new.rows.values_at(events.users, events.items), old, rtol=1e-6, atol=0)
    events = replace(events, values=values, is_low=events.column("is_low") & (values == 0)).select(is_changed)
    note("The query gives the model's own events again, so each pair takes the value that it now has there.")
    return replace(new.with_events(events), events=events, files=new.files)


def _without_placeholders(state: FittedState[Weights], new: Dataset) -> Dataset:
    """Leave out the model's placeholders for guests, which a few events that were read alone may not have shown."""
    rows = new.users.find(np.array(unknown_to(state.users, state.schema.guests or ()), object))
    if not len(rows := rows[rows >= 0]):
        return new
    named = option("guests", str(new.users.values[rows[0]]))
    warn(f"Left out the events of a placeholder for guests. To learn from their orders, read them with {named}.")
    is_kept = ~np.isin(np.arange(len(new.users)), rows)
    return replace(new.select(is_kept, np.ones(len(new.items), bool)), files=new.files)


def _unless_given_before(state: FittedState[Weights], new: Dataset) -> Dataset:
    """Return `new` without its events if they come from files that the model has had."""
    if not (again := set(new.files).intersection(state.files)):
        return new
    if len(again) == len(new.files):
        note(f"These files were given before. Matched their {counted(len(new.all_events()), 'event')}.")
        return new.select_events(np.zeros(len(new.all_events()), bool))
    log = state.histories and state.histories.log
    if not log or ((new.times is None or log.times is None) and new.all_events().event_ids is None):
        raise InputError(
            f"The model has already had {counted(len(again), 'file')} of the new events, whose rows would count twice. "
            "Pass the files' paths to update, which leaves out those."
        )
    return new


def without_retired(state: FittedState[Weights], new: Dataset, restored: list[Array]) -> Dataset:
    """Leave out the events of the items that an update removed, unless their IDs are among those `restored`."""
    if not len(state.schema.retired):
        return new
    retired = Ids(np.array(state.schema.retired, object))
    retired = retired.lenient() if state.item_features else retired
    is_retired = (retired.find(new.items.values) >= 0) & (state.items.find(new.items.values) < 0)
    for ids in restored:
        rows = new.items.find(ids)
        is_retired[rows[rows >= 0]] = False
    events = new.all_events()
    if not (is_out := is_retired[events.items]).any():
        return new
    note(f"Left out {counted(int(is_out.sum()), 'event')} of retired items: {listed(new.items.values[is_retired])}.")
    events = events.select(~is_out)
    is_active = np.bincount(events.users, minlength=len(new.users)) > 0
    kept = replace(new.with_events(events), events=events)
    if new.graph is None and new.user_features is None:
        kept = kept.select(is_active, np.ones(len(new.items), bool))
    return replace(kept, files=new.files)


def _in_unit_of(state: FittedState[Weights], new: Dataset) -> Dataset:
    """Return `new` with its Unix times in the unit of the model's."""
    return replace(new, events=new.events and state.schema.in_own_unit(new.events))


def new_links(state: FittedState[Weights], events: Dataset, friends: Any) -> tuple[Array, Array]:
    """Return the IDs at the two ends of each link, from the graph of `events` and from `friends`."""
    ids = events.users.values
    ends = [(ids[:0], ids[:0])]
    if state.graph is None:
        if friends is not None:
            warn(f"{state.model_name} does not use friends, so they were ignored.")
        return ends[0]
    if events.graph is not None:
        if state.graph.directed and not events.graph.directed:
            raise InputError(f"The model's links go one way. Read the new ones with {option('directed', True)}.")
        ends = [(ids[events.graph.links.row_numbers()], ids[events.graph.links.indices])]
    if is_sparse(friends):
        raise InputTypeError("New friends are matched by ID. Give a file or a table, not a matrix.")
    source = friends if isinstance(friends, FriendsSource) else FriendsSource(friends)
    for table in source.tables():
        first, second = link_ends([table])
        if all(users.find(end.distinct).max() < 0 for users in (state.users, events.users) for end in (first, second)):
            raise InputError(
                f"{table.source} matches none of the users: it has IDs such as {quoted(first.distinct[0])}. "
                "Use the model's IDs, and check its columns."
            )
        ends.append((first.distinct[first.codes], second.distinct[second.codes]))
    followers, followed = zip(*ends, strict=True)
    return np.concatenate(followers), np.concatenate(followed)


def extended_ids(known: Ids, noun: str, *groups: Array) -> Ids:
    """Return the known IDs, and then the others of `groups` in order."""
    known = known.exact()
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
