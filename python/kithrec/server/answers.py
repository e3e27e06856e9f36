"""The answer to each question, as JSON can hold it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Floats, Positions
from kithrec._util.messages import quoted, warn
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError, KithrecError
from kithrec.models.queries.explanations import explain_row
from kithrec.models.queries.reasons import with_reasons
from kithrec.models.queries.requests import rows_of_texts
from kithrec.models.queries.rules import RuleArguments
from kithrec.ranking.results import Results
from kithrec.ranking.rules import Rules
from kithrec.server.responses import Refusal, blamed_on
from kithrec.server.schemas import ListRequest, RuledRequest
from kithrec.server.served import Served
from kithrec.server.texts import Keys
from kithrec.server.visitors import Visitor, known

Answer = dict[str, Any]


def _listed(served: Served, items: Array | list[int], **columns: Sequence[Any]) -> list[Answer]:
    cells = zip(served.items.texts.at(items), served.names.at(items), *columns.values(), strict=True)
    return [dict(zip(("item", "name", *columns), row, strict=True)) for row in cells]


def _scored(served: Served, items: Positions, scores: Floats) -> list[Answer]:
    cells = zip(served.items.texts.at(items), scores.tolist(), served.names.at(items), strict=True)
    return [{"item": item, "score": score, "name": name} for item, score, name in cells]


def row_of(keys: Keys, wanted: str | int, noun: str, part: str = "query") -> int:
    if (row := keys.find(wanted)) < 0:
        raise Refusal(404, part, noun, f"The model does not know the {noun} {quoted(wanted)}.")
    return row


def plain_list(served: Served, visitor: Visitor, n: int, exclude_seen: bool | None) -> Answer:
    state = served.state
    with blamed_on("query", "user"):
        query = visitor.query(state)
    with blamed_on("query", "exclude_seen"):
        excluded = visitor.excluded(state, exclude_seen)
    items, scores, (count,) = state.scorer.top_n(query, n, excluded, None, 1)
    return {"items": _scored(served, items[0, :count], scores[0, :count])}


def ruled_list(served: Served, visitor: Visitor, request: ListRequest) -> Answer:
    state = served.state
    rules = _rules(served, request)
    with blamed_on("body", "items" if request.user is None else "user"):
        query = visitor.query(state)
    with blamed_on("body", "exclude_seen"):
        excluded = visitor.excluded(state, request.exclude_seen)
    if request.candidates is None:
        found = rules.top_n(state.scorer, query, request.n, excluded, 1).flattened()
    else:
        columns = known(served.items, request.candidates, "candidate item")
        offered = SparseRows.from_triplets(
            np.zeros_like(columns[columns >= 0]), columns[columns >= 0], None, excluded.shape
        )
        found = rules.best_of(state.scorer.score_candidates(query, offered, excluded, 1), request.n, 1)
    rows = _scored(served, found.items, found.scores)
    if request.reasons:
        with blamed_on("body", "reasons"):
            _add_reasons(served, visitor, found, rows)
    _add_features(served, request.show, found.items, rows)
    return {"items": rows}


def _rules(served: Served, request: RuledRequest) -> Rules:
    state = served.state
    given: dict[str, Any] = {"where": request.where, "max_per": request.max_per, "diversity": request.diversity}
    try:
        rules = RuleArguments(**given).rules(state, 1)
    except KithrecError:
        for name, value in given.items():  # To find which it was.
            with blamed_on("body", name):
                RuleArguments(**{name: value}).rules(state, 1)
        raise
    if request.allow is None and request.deny is None:
        return rules
    allowed = np.full(len(state.items), request.allow is None)
    for name, ids in (("allow", request.allow), ("deny", request.deny)):
        rows = served.items.find_all(ids or ())
        allowed[rows[rows >= 0]] = name == "allow"
        if len(rows) and rows.max() < 0:
            warn(f"The model knows none of the items of {name}. Check their IDs.")
    return replace(rules, allowed=allowed if rules.allowed is None else allowed & rules.allowed)


def _add_reasons(served: Served, visitor: Visitor, found: Results, rows: list[Answer]) -> None:
    theirs = visitor.rows(served.state, "giving reasons")
    table = with_reasons(
        pd.DataFrame(index=range(len(rows))), served.state, found, theirs.take, visitor.fresh is None, 1
    )
    for row, reason, cause in zip(rows, table["reason"], table["reason_id"], strict=True):
        id, name = _named(served, "friend" if reason == "friend" else "item", cause)
        row |= {"reason": reason, "reason_id": id, "reason_name": name}


def _named(served: Served, kind: str, cause: Any) -> tuple[str | None, str | None]:
    """The ID and the name of one of the state's users or items."""
    if pd.isna(cause):
        return None, None
    if kind == "friend":
        return served.users.texts.at([int(cause)])[0], None
    rows = [served.state.items.find_one(cause)]
    return served.items.texts.at(rows)[0], served.names.at(rows)[0]


def _add_features(served: Served, names: list[str] | None, items: Positions, rows: list[Answer]) -> None:
    if not names:
        return
    with blamed_on("body", "show"):
        if (catalogue := served.state.item_features) is None:
            raise InputError("The model has no catalogue.")
        columns = list(map(catalogue.require, names))
    for row, item in zip(rows, items.tolist(), strict=True):
        row["features"] = {column.name: served.cell(column, item) for column in columns}


def similar(served: Served, item: int, request: RuledRequest) -> Answer:
    state = served.state
    rules = _rules(served, request)
    rows = np.array([item], np.int32)
    if (neighbours := state.weights.item_neighbours()) is not None:
        found = rules.best_of(neighbours.take(rows), request.n, 1)
    elif (index := state.cosine_index("item")).has_direction[item]:
        has_none = rules.allowed is None and rules.only_filters  # The index then uses a mask that it keeps.
        found = index.nearest_to_own(rows, request.n, 1, None if has_none else rules).flattened()
    else:
        warn(f"{state.model_name} learned no vector for this item, so it has no similar items.")
        return {"items": []}
    listed = _scored(served, found.items, found.scores)
    _add_features(served, request.show, found.items, listed)
    return {"items": listed}


def explanation(served: Served, visitor: Visitor, item: str, n: int | None) -> Answer:
    state = served.state
    items = np.array([row_of(served.items, item, "item")], np.int32)
    with blamed_on("query", "user"):
        query = visitor.query(state)
        table = explain_row(state, query, lambda: visitor.rows(state, "explain"), visitor.fresh is None, items, n, 1)
    shares = []
    for part in table.to_dict("records"):
        id, name = _named(served, part["kind"], part["id"])
        shares.append(
            {"kind": part["kind"], "id": id, "name": name, "share": part["share"], "signal": part.get("signal")}
        )
    score = state.scorer.score_pairs(query, np.zeros(1, np.int32), items, 1)[0]
    return {"score": float(score), "method": next(iter(table["method"]), "exact"), "shares": shares}


def history(served: Served, visitor: Visitor, n: int) -> Answer:
    with blamed_on("query", "user"):
        rows = visitor.rows(served.state, "showing a history")
    pairs = rows.history
    latest = np.full(pairs.nnz, -1)
    if rows.timeline is not None:
        places = np.searchsorted(pairs.indices, rows.timeline.items).clip(max=pairs.nnz - 1)
        latest[places] = np.arange(len(places))  # The last assignment to a place stands.
    order = np.lexsort((-pairs.values, -latest))[:n]
    return {"items": _listed(served, pairs.indices[order], value=pairs.values[order].tolist()), "total": pairs.nnz}


def items_named(served: Served, search: str, n: int) -> Answer:
    return {"items": _listed(served, _exact_first(served.items, search, served.item_search.matches(search, n))[:n])}


def users_named(served: Served, search: str, n: int, newcomers: list[str]) -> Answer:
    rows = _exact_first(served.users, search, served.user_search.matches(search, n))
    return {"users": [*newcomers, *served.users.texts.at(rows)][:n]}


def _exact_first(keys: Keys, search: str, rows: list[int]) -> list[int]:
    exact = keys.find(search)
    return rows if exact < 0 else [exact, *(row for row in rows if row != exact)]


def embeddings(served: Served, texts: list[str]) -> Answer:
    if served.state.tokeniser is None:
        raise Refusal(422, "body", "texts", "This model is not one of documents, and embeds no texts.")
    with blamed_on("body", "texts"):
        return {"vectors": served.state.encode(rows_of_texts(served.state, texts), 1).tolist()}
