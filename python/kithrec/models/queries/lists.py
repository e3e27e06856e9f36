"""Model's queries: each finds its users by ID, fills in a request for the Recommender, and formats the answer."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Floats
from kithrec._util.limits import flag
from kithrec._util.messages import counted, note, option
from kithrec._util.paths import PathLike
from kithrec._util.progress import A_WHILE, progress_bar
from kithrec._util.table_files import check_destination, write_table
from kithrec.data.catalog.names import ItemNames, as_names, required_names, with_names
from kithrec.data.ids import Id, Ids, OneOrMoreIds, as_id_array
from kithrec.data.interactions import has_ids
from kithrec.data.matrices import is_sparse
from kithrec.errors import InputError
from kithrec.models.queries.new_users import features_of_one, rows_of_many, rows_of_one
from kithrec.ranking import explanations
from kithrec.ranking.options import GuestOptions, KnownUserOptions, ListOptions, SimilarOptions
from kithrec.ranking.recommender import Recommender
from kithrec.ranking.request import ListRequest
from kithrec.ranking.tables import LIST_LENGTH, batches, list_table, result_table, spelled_ids
from kithrec.training.state import FittedState


def recommend(
    state: FittedState[Any], threads: int, users: OneOrMoreIds | None, n: int, options: Mapping[str, Any]
) -> pd.DataFrame:
    request = ListRequest.of(state, n, options, ListOptions, threads)
    return _recommend(state, threads, _asked_users(state, users, request), request)


def recommend_in_batches(
    state: FittedState[Any],
    threads: int,
    users: OneOrMoreIds | None,
    n: int,
    options: Mapping[str, Any],
    progress: bool | None = False,
) -> Iterator[pd.DataFrame]:
    """Yield the parts of one table of `recommend`, each made when it is asked for."""
    request = ListRequest.of(state, n, options, ListOptions, threads)
    asked = _asked_users(state, users, request)
    longest = len(state.items) if request.candidates is None else int(request.candidates.rows.lengths().max(initial=1))
    with progress_bar(progress, total=len(asked), desc="Ranking", unit="user", delay=A_WHILE) as bar:
        for batch in batches(asked, min(request.depth, longest)):
            yield _recommend(state, threads, batch, request)
            bar.update(len(batch))


def write_recommendations(
    state: FittedState[Any],
    threads: int,
    path: PathLike,
    users: OneOrMoreIds | None,
    n: int,
    options: Mapping[str, Any],
    names: ItemNames | None,
    keep_ids: bool,
    raw: bool,
) -> None:
    check_destination(path)
    if flag("keep_ids", keep_ids) and names is None:
        names = required_names(state.item_features, state.items)
    tables = recommend_in_batches(state, threads, users, n, options, progress=None)
    write_table(map(partial(with_names, as_names(names), keep_ids=keep_ids), tables), path, flag("raw", raw))


def _asked_users(state: FittedState[Any], users: OneOrMoreIds | None, request: ListRequest) -> Array:
    """Return the IDs of `users`; by default, of everyone in the table of candidates, or else in the model."""
    if users is not None:
        asked = as_id_array(users)
    elif request.candidates is not None and request.candidates.users is not None:
        asked = request.candidates.users.values
    else:
        asked = _followed_by(state.users.without_guests(state.users.values), unknown_visitors(state.users, request))
    request.require_tables_for(len(asked))
    if request.options["on_unknown"] == "raise":
        request.warn_of_strangers(state.users)
    return asked


def unknown_visitors(known: Ids, request: ListRequest) -> Array:
    """Return those with a session or a cart who are not `known`, and who get a list when everyone is asked for."""
    visitors = request.visitors()
    if visitors is None or request.options["on_unknown"] == "skip":
        return np.empty(0, np.int64)
    unknown = visitors[known.find(visitors) < 0]
    if len(unknown) and request.options["on_unknown"] == "raise":
        known.require(unknown, "user", _remedy_for_unknown(request))
    return unknown


def _followed_by(ids: Array, others: Array) -> Array:
    return np.concatenate([ids, others], dtype=np.result_type(ids, others)) if len(others) else ids


def _remedy_for_unknown(request: ListRequest) -> str:
    served = "serve such users from their session or cart" if request.session or request.cart else None
    return f"Check the ID, or {served or 'give such users popular items'} with {option('on_unknown', 'popular')}."


def _recommend(state: FittedState[Any], threads: int, asked: Array, request: ListRequest) -> pd.DataFrame:
    if (on_unknown := request.options["on_unknown"]) == "raise":
        rows = state.users.require(asked, "user", _remedy_for_unknown(request))
    else:
        rows = state.users.find(asked)
    if on_unknown == "skip" and len(known := np.flatnonzero(rows >= 0)) < len(rows):
        note(f"Skipped {counted(len(rows) - len(known), 'unknown user')}.")
        asked = asked[known]
        rows = rows[known]
    ids = spelled_ids(state.users, rows, asked[rows < 0])
    return list_table(state, Recommender(state, threads).recommend(state.stored_users(rows, ids), request), ids)


def recommend_arrays(
    state: FittedState[Any], threads: int, user: Id, n: int, options: Mapping[str, Any]
) -> tuple[Array, Floats]:
    request = ListRequest.of(state, n, options, KnownUserOptions, threads)
    if (row := state.users.find_one(user)) < 0:
        table = _recommend(state, threads, as_id_array([user]), request)
        return table["item"].to_numpy(state.items.values.dtype, copy=True), table["score"].to_numpy(copy=True)
    users = state.stored_users(np.array([row], np.int32), state.users.values[row : row + 1])
    found = Recommender(state, threads).recommend(users, request).found
    return state.items.values.take(found.items), found.scores


def recommend_for(
    state: FittedState[Any],
    threads: int,
    items: Any,
    friends: OneOrMoreIds | None,
    features: Any,
    n: int,
    options: Mapping[str, Any],
) -> pd.DataFrame:
    request = ListRequest.of(state, n, options, GuestOptions, threads)
    is_many = has_ids(items) or is_sparse(items)
    if is_many and friends is not None:
        raise InputError("friends= describes one person. For many, give the Interactions a friendship graph.")
    if is_many and features is not None:
        raise InputError("features= describes one person. For many, give the Interactions user_features=.")
    visitors = request.visitors()
    if visitors is not None and items is None and friends is None and features is None:
        users = state.guests(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0), np.ones(len(visitors), bool))
        users = users._replace(ids=visitors)
    else:
        users = rows_of_many(state, items) if is_many else rows_of_one(state, items, friends)
    if visitors is not None and users.ids is not None and len(more := visitors[Ids(users.ids).find(visitors) < 0]):
        rows = np.pad(np.arange(len(users.ids)), (0, len(more)), constant_values=-1)
        users = users._replace(ids=None).take(rows)._replace(ids=_followed_by(users.ids, more))
    request.require_tables_for(users.history.n_rows)
    if features is not None:
        users = users._replace(features=features_of_one(state, features))
    if (ids := users.ids) is None:
        request.refuse_pairs("a guest has no ID")
        ids = np.arange(users.history.n_rows) if is_many else None
    return list_table(state, Recommender(state, threads).recommend(users, request), ids)


def similar(
    state: FittedState[Any],
    threads: int,
    side: Literal["user", "item"],
    asked: OneOrMoreIds | None,
    n: int,
    options: Mapping[str, Any],
) -> pd.DataFrame:
    request = ListRequest.of(state, n, options, SimilarOptions, threads)
    ids = state.users if side == "user" else state.items
    everyone = ids.without_guests(ids.values) if side == "user" and asked is None else ids.values
    rows = ids.require(everyone if asked is None else as_id_array(asked), side)
    found = Recommender(state, threads).similar(side, rows, ids.values[rows], request)
    return result_table(side, ids.values[rows], "similar", ids, found)


def explain(state: FittedState[Any], threads: int, user: Id, item: Id, n: int | None) -> pd.DataFrame:
    most = None if n is None else LIST_LENGTH("n", n)
    row = state.stored_users(state.users.require(as_id_array([user]), "user"))
    items = state.items.require(as_id_array([item]), "item")
    return explanations.explain(state, row, Recommender(state, threads).query(row), items, most, threads)


def score(state: FittedState[Any], threads: int, users: OneOrMoreIds, items: OneOrMoreIds) -> Floats:
    rows = state.users.require(as_id_array(users), "user")
    columns = state.items.require(as_id_array(items), "item")
    if len(rows) != len(columns) and 1 not in (len(rows), len(columns)):
        sizes = f"{counted(len(rows), 'user')} and {counted(len(columns), 'item')}"
        raise InputError(f"score takes pairs, and got {sizes}. Give as many of each, or a single one of either.")
    distinct, places = np.unique(rows, return_inverse=True)
    pairs = [np.ascontiguousarray(side, np.int32) for side in np.broadcast_arrays(places, columns)]
    if len(parts := state.batches(len(distinct))) == 1:
        return state.scorer.score_pairs(state.stored_queries(distinct, threads), pairs[0], pairs[1], threads)
    scores = np.empty(len(pairs[0]), np.float32)
    order = np.argsort(pairs[0], kind="stable")
    starts = np.searchsorted(pairs[0][order], [batch[0] for batch in parts[1:]])
    for batch, chosen in zip(parts, np.split(order, starts), strict=True):
        queries = state.stored_queries(distinct[batch], threads)
        scores[chosen] = state.scorer.score_pairs(queries, pairs[0][chosen] - int(batch[0]), pairs[1][chosen], threads)
    return scores
