"""Recommendations and scores. Model's methods of the same names describe the arguments."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Floats, Positions
from kithrec._util.limits import Choice, flag
from kithrec._util.messages import counted, note, option, warn
from kithrec._util.progress import A_WHILE, progress_bar
from kithrec.data.ids import Id, Ids, OneOrMoreIds, as_id_array, as_texts, normalised
from kithrec.data.interactions import as_dataset, has_ids
from kithrec.data.matrices import is_sparse
from kithrec.errors import InputError
from kithrec.models.queries.reasons import with_reasons
from kithrec.models.queries.requests import candidate_rows, features_of_one, rows_of_many, rows_of_one
from kithrec.models.queries.rules import RuleArguments
from kithrec.models.queries.tables import LIST_LENGTH, batches, result_table
from kithrec.ranking.results import Results
from kithrec.ranking.rules import Rules
from kithrec.training.state import FittedState

_ON_UNKNOWN = Choice("raise", "popular", "skip")


def recommend(
    state: FittedState[Any],
    threads: int,
    users: OneOrMoreIds | None,
    n: int,
    rules: Rules,
    exclude_seen: bool = True,
    candidates: Any = None,
    on_unknown: str = "raise",
    reasons: bool = False,
) -> pd.DataFrame:
    n = LIST_LENGTH("n", n)
    _ON_UNKNOWN("on_unknown", on_unknown)
    if flag("reasons", reasons):
        state.require_histories("giving reasons")
    asked = None if users is None else as_id_array(users)
    offered = None
    if candidates is not None:
        asked, offered = candidate_rows(state, candidates, asked)
    asked = state.users.values if asked is None else asked

    if on_unknown == "raise":
        remedy = f"Check the ID, or give such users popular items with {option('on_unknown', 'popular')}."
        rows = state.users.require(asked, "user", remedy)
    else:
        rows = state.users.find(asked)
    if on_unknown == "skip" and len(known := np.flatnonzero(rows >= 0)) < len(rows):
        note(f"Skipped {counted(len(rows) - len(known), 'unknown user')}.")
        asked = asked[known]
        rows = rows[known]
        offered = None if offered is None else offered.take(known)

    excluded = state.excluded(rows, exclude_seen)
    if offered is None:
        lists = state.top_n(lambda batch: state.stored_queries(rows[batch], threads), n, excluded, rules, threads)
        found = lists.flattened()
    else:
        parts = []
        for batch in state.batches(len(rows)):
            queries = state.stored_queries(rows[batch], threads)
            scores = state.scorer.score_candidates(queries, offered.take(batch), excluded.take(batch), threads)
            part = rules.best_of(scores, n, threads)
            parts.append(part._replace(queries=batch[part.queries]))
        found = Results(*map(np.concatenate, zip(*parts, strict=True)))
    table = result_table("user", _spelled_ids(state.users, asked, rows), "item", state.items, found)
    if not reasons:
        return table
    return with_reasons(table, state, found, lambda batch: state.stored_rows(rows[batch], "reasons"), True, threads)


def recommend_arrays(
    state: FittedState[Any], threads: int, user: Id, n: int, rules: Rules, exclude_seen: bool, on_unknown: str
) -> tuple[Array, Floats]:
    if (row := state.users.find_one(user)) < 0 or on_unknown not in _ON_UNKNOWN.options:
        table = recommend(state, threads, [user], n, rules, exclude_seen, on_unknown=on_unknown)
        return table["item"].to_numpy(state.items.values.dtype, copy=True), table["score"].to_numpy(copy=True)
    query = state.stored_query(row, threads)
    excluded = state.excluded_for_one(row, exclude_seen)
    items, scores, counts = rules.top_n(state.scorer, query, LIST_LENGTH("n", n), excluded, threads)
    count = counts[0]
    return state.items.values[items[0, :count]], scores[0, :count]


def recommend_in_batches(
    state: FittedState[Any],
    threads: int,
    users: OneOrMoreIds | None,
    n: int,
    options: dict[str, Any],
    progress: bool | None = False,
) -> Iterator[pd.DataFrame]:
    """The parts of one table of `recommend`, each made when it is asked for."""
    asked = state.users.values if users is None else as_id_array(users)
    restricting = {name: options[name] for name in RuleArguments._fields if name in options}
    rules = RuleArguments(**restricting).rules(state, threads)
    others = {name: value for name, value in options.items() if name not in restricting}
    with progress_bar(progress, total=len(asked), desc="Ranking", unit="user", delay=A_WHILE) as bar:
        for batch in batches(asked, min(LIST_LENGTH("n", n), len(state.items))):
            yield recommend(state, threads, batch, n, rules, **others)
            bar.update(len(batch))


def recommend_for(
    state: FittedState[Any],
    threads: int,
    items: Any,
    friends: OneOrMoreIds | None,
    n: int,
    rules: Rules,
    exclude_seen: bool,
    reasons: bool,
    features: Any = None,
) -> pd.DataFrame:
    n = LIST_LENGTH("n", n)
    is_many = has_ids(items) or is_sparse(items)
    if is_many and friends is not None:
        raise InputError("friends= describes one person. For many, give the Interactions a friendship graph.")
    if is_many and features is not None:
        raise InputError("features= describes one person. For many, give the Interactions user_features=.")
    rows = rows_of_many(state, items) if is_many else rows_of_one(state, items, friends)
    if features is not None:
        rows = rows._replace(features=features_of_one(state, features))
    if rows.links.nnz and not is_many and not state.weights.follows_friends:
        warn(f"{state.model_name} does not use friends, so they were ignored.")
    excluded = rows.history if flag("exclude_seen", exclude_seen) else rows.history.dislikes()
    people = np.arange(rows.history.n_rows)
    if has_ids(items):
        people = as_dataset(items).users.values
        if exclude_seen:
            excluded = excluded.union(as_dataset(items).low_rows_for(people, state.items))
    found = state.top_n(lambda batch: state.queries(rows.take(batch), threads), n, excluded, rules, threads).flattened()
    table = result_table("user", people, "item", state.items, found)
    if flag("reasons", reasons):
        table = with_reasons(table, state, found, rows.take, False, threads)
    return table if is_many else table.drop(columns="user")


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


def _spelled_ids(known: Ids, asked: Array, rows: Positions) -> Array:
    """The model's spelling of each ID that it knows, and the caller's of any other."""
    if (rows >= 0).all():
        return known.values[rows]
    spelled = as_texts(asked) if known.are_text else normalised(asked)
    return np.where(rows >= 0, known.values[rows].astype(spelled.dtype), spelled)
