"""The answer to each question, as JSON can hold it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Floats, Positions
from kithrec._util.messages import quoted
from kithrec.errors import InputError, KithrecError
from kithrec.models.queries.new_users import rows_of_texts
from kithrec.ranking.explanations import explain
from kithrec.ranking.options import DEFAULT_LENGTH, ListOptions, RuleOptions, options_of
from kithrec.ranking.recommender import Recommender
from kithrec.ranking.request import ListRequest
from kithrec.ranking.results import Lists
from kithrec.ranking.user_batch import UserBatch
from kithrec.server import schemas
from kithrec.server.responses import Refusal, blamed_on
from kithrec.server.served import Served
from kithrec.server.texts import Keys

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


def plain_list(served: Served, visitor: UserBatch, n: int, exclude_seen: bool | None) -> Answer:
    request = ListRequest.of(served.state, n, _exclusion(served, visitor, exclude_seen))
    found = _recommend(served, visitor, request, "query", "user").found
    return {"items": _scored(served, found.items, found.scores)}


def ruled_list(served: Served, visitor: UserBatch, body: schemas.ListRequest) -> Answer:
    request = _request(served, body, ListOptions, _exclusion(served, visitor, body.exclude_seen))
    found, reasons, new_ids = _recommend(served, visitor, request, "body", "items" if body.user is None else "user")
    new = [] if new_ids is None else list(map(str, new_ids))
    items = found.items[: len(found.items) - len(new)]
    rows = _scored(served, items, found.scores[: len(items)]) + [{"item": id, "score": None, "name": id} for id in new]
    for row, reason, cause in zip(rows, *reasons, strict=True) if reasons else ():
        id, name = _named(served, reason, cause)
        row |= {"reason": reason, "reason_id": id, "reason_name": name}
    _add_features(served, body.show, found.items, rows)
    return {"items": rows}


def _exclusion(served: Served, visitor: UserBatch, exclude_seen: bool | None) -> dict[str, Any]:
    """Return exclude_seen as an option. Its default is false where the model has no history to leave out."""
    if exclude_seen is None and visitor.is_stored and served.state.histories is None:
        exclude_seen = False
    return {} if exclude_seen is None else {"exclude_seen": exclude_seen}


def _request(served: Served, body: schemas.RuledRequest, record: type, others: dict[str, Any]) -> ListRequest:
    """Fill in a request from the fields that were sent, and `others`."""
    sent = {name: getattr(body, name) for name in options_of(record) if name in body.model_fields_set}
    given = {name: value for name, value in sent.items() if value is not None} | others
    n = body.n if "n" in body.model_fields_set else DEFAULT_LENGTH
    try:
        return ListRequest.of(served.state, n, given, record, 1, served.items.find_all)
    except KithrecError:
        for name, value in given.items():  # To find which it was.
            with blamed_on("body", name):
                ListRequest.of(served.state, n, {name: value}, record, 1, served.items.find_all)
        raise


def _recommend(served: Served, visitor: UserBatch, request: ListRequest, part: str, who: str) -> Lists:
    recommender = Recommender(served.state, 1)
    try:
        return recommender.recommend(visitor, request)
    except KithrecError:  # Each step is tried alone, to find whose fault it was.
        with blamed_on(part, who):
            recommender.query(visitor)
        with blamed_on(part, "exclude_seen"):
            recommender.excluded(visitor, request.options["exclude_seen"])
        with blamed_on(part, "reasons"):
            raise


def _named(served: Served, kind: str, row: int) -> tuple[str | None, str | None]:
    """Return the ID and the name of the item in that row; or of the user, if `kind` is "friend"."""
    if row < 0:
        return None, None
    if kind == "friend":
        return served.users.texts.at([row])[0], None
    return served.items.texts.at([row])[0], served.names.at([row])[0]


def _add_features(served: Served, names: list[str] | None, items: Positions, rows: list[Answer]) -> None:
    if not names:
        return
    with blamed_on("body", "show"):
        if (catalogue := served.state.item_features) is None:
            raise InputError("The model has no catalogue.")
        columns = list(map(catalogue.require, names))
    for row, item in zip(rows, items.tolist(), strict=True):
        row["features"] = {column.name: served.cell(column, item) if item >= 0 else None for column in columns}


def similar(served: Served, item: int, body: schemas.RuledRequest) -> Answer:
    request = _request(served, body, RuleOptions, {})
    rows = np.array([item], np.int32)
    found = Recommender(served.state, 1).similar("item", rows, np.array(served.items.texts.at(rows), object), request)
    listed = _scored(served, found.items, found.scores)
    _add_features(served, body.show, found.items, listed)
    return {"items": listed}


def explanation(served: Served, visitor: UserBatch, item: str, n: int | None) -> Answer:
    state = served.state
    items = np.array([row_of(served.items, item, "item")], np.int32)
    with blamed_on("query", "user"):
        query = Recommender(state, 1).query(visitor)
        table = explain(state, visitor, query, items, n, 1)
    shares = []
    for part in table.to_dict("records"):
        ids = state.users if part["kind"] == "friend" else state.items
        id, name = _named(served, part["kind"], -1 if pd.isna(part["id"]) else ids.find_one(part["id"]))
        shares.append(
            {"kind": part["kind"], "id": id, "name": name, "share": part["share"], "signal": part.get("signal")}
        )
    score = state.scorer.score_pairs(query, np.zeros(1, np.int32), items, 1)[0]
    return {"score": float(score), "method": next(iter(table["method"]), "exact"), "shares": shares}


def history(served: Served, rows: UserBatch, n: int) -> Answer:
    if rows.is_stored:
        with blamed_on("query", "user"):
            served.state.require_histories("showing a history")
    pairs = rows.history
    latest = np.full(pairs.nnz, -1)
    if rows.log is not None:
        places = np.searchsorted(pairs.indices, rows.log.of_likes(pairs).items).clip(max=pairs.nnz - 1)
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
