"""The answer to each question, as JSON can hold it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Positions
from kithrec._util.messages import quoted
from kithrec.data.catalog.features import FeatureColumn, LabelColumn
from kithrec.data.events import Events
from kithrec.data.ids import Ids
from kithrec.data.user_changes import events_of_rows
from kithrec.errors import InputError, KithrecError
from kithrec.models.queries.bought_with import companions
from kithrec.models.queries.new_users import features_of_one, rows_of_one, rows_of_texts
from kithrec.ranking.explanations import explain
from kithrec.ranking.options import DEFAULT_LENGTH, AllOptions, ListOptions, OneItemOptions, PageOptions, options_of
from kithrec.ranking.reasons import own_kinds
from kithrec.ranking.recommender import Recommender
from kithrec.ranking.request import DEFAULTS, ListRequest
from kithrec.ranking.results import Lists, Results
from kithrec.ranking.user_batch import UserBatch
from kithrec.ranking.visits import with_cart, with_session
from kithrec.server import schemas
from kithrec.server.responses import Refusal, blamed_on
from kithrec.server.served import ServedModel
from kithrec.storage.events.records import StoredEvent

Answer = dict[str, Any]


class User(NamedTuple):
    row: int  # In the model, or -1.
    pending: Sequence[StoredEvent]
    is_unknown: bool  # Whether they have neither.
    guest_rows: Sequence[int] = ()  # Those of guests who were merged into them after the model was saved.


GUEST = User(-1, (), False)  # Someone who has not said who they are.


def unknown(part: str, noun: str, id: object) -> Refusal:
    return Refusal(404, part, noun, f"The model does not know the {noun} {quoted(id)}.")


def _listed(served: ServedModel, items: Positions, field: str, values: Array) -> list[Answer]:
    """Return each item's ID and name, with its one of the `values` as `field`."""
    cells = zip(served.state.items.texts(items), values.tolist(), served.names.take(items), strict=True)
    return [{"item": item, field: value, "name": name} for item, value, name in cells]


def _known_item(served: ServedModel, id: object, part: str) -> Positions:
    """Return the item's row, in an array of one."""
    if (row := served.state.items.find_one(id)) < 0:
        raise unknown(part, "item", id)
    return np.array([row], np.int32)


def batch_of(served: ServedModel, user: User) -> UserBatch:
    """Return the user with those of their pending events whose items and kinds the model knows."""
    state = served.state
    parts = []
    if user.guest_rows and state.histories is not None:
        theirs = events_of_rows(state.histories, np.array(user.guest_rows))
        parts.append(replace(theirs, users=np.zeros_like(theirs.users)))
    if user.pending and state.histories is not None and state.tokeniser is None:
        columns = {item: state.items.find_one(item) for item in {event.item for event in user.pending}}
        if known := [event for event in served.decoder.known(user.pending) if columns[event.item] >= 0]:
            items = np.array([columns[event.item] for event in known], np.int32)
            parts.append(served.decoder.events(known, np.zeros_like(items), items))
    if parts:
        return state.with_later_events(user.row, Events.stacked(parts))
    return state.stored_users(np.array([user.row], np.int32)) if user.row >= 0 else rows_of_one(state, None, None)


def user_list(served: ServedModel, user: User, body: schemas.ListRequest) -> Answer:
    return _ruled_list(served, batch_of(served, user), body)


def guest_list(served: ServedModel, body: schemas.ListRequest) -> Answer:
    with blamed_on("body", "items"):
        guest = rows_of_one(served.state, body.items, body.friends)
    if body.features is not None:
        with blamed_on("body", "features"):
            guest = guest._replace(features=features_of_one(served.state, body.features))
    return _ruled_list(served, guest, body)


def plain_list(served: ServedModel, user: User, n: int, exclude_seen: bool | None) -> Answer:
    visitor = batch_of(served, user)
    request = _without_retired(served, ListRequest.of(served.state, n, _exclusion(served, visitor, exclude_seen)))
    found = _recommend(served, visitor, request, "query", "user").found
    return {"items": _listed(served, found.items, "score", found.scores)}


def lists_of(served: ServedModel, users: UserBatch, body: schemas.ListRequest) -> Lists:
    request = _request(served, body, ListOptions, _exclusion(served, users, body.exclude_seen))
    return _recommend(served, users, request, "body", "items" if body.user is None else "user")


def _ruled_list(served: ServedModel, visitor: UserBatch, body: schemas.ListRequest) -> Answer:
    found, reasons, new_ids = lists_of(served, visitor, body)
    rows = _listed(served, found.items.clip(min=0), "score", found.scores)
    if new_ids is not None:
        for place, new in zip(np.flatnonzero(found.items < 0), map(str, new_ids), strict=True):
            rows[place] = {"item": new, "score": None, "name": new}
    for row, reason, cause, is_friend in zip(rows, *reasons, strict=True) if reasons else ():
        id, name = _named(served, cause, is_friend)
        row |= {"reason": reason, "reason_id": id, "reason_name": name}
    _add_features(served, body.show, found.items, rows)
    return {"items": rows}


def _exclusion(served: ServedModel, visitor: UserBatch, exclude_seen: bool | None) -> dict[str, Any]:
    """Return exclude_seen as an option. Its default is false where the model has no history to leave out."""
    if exclude_seen is None and visitor.is_stored and served.state.histories is None:
        exclude_seen = False
    return {} if exclude_seen is None else {"exclude_seen": exclude_seen}


def _request(served: ServedModel, body: schemas.RuledRequest, record: type, others: dict[str, Any]) -> ListRequest:
    """Fill in a request from the fields that were sent, and `others`."""
    sent = body.model_dump(include=options_of(AllOptions).keys() & body.model_fields_set, exclude_none=True)
    given = sent | others
    n = body.n if "n" in body.model_fields_set else DEFAULT_LENGTH
    try:
        return _without_retired(served, ListRequest.of(served.state, n, given, record))
    except KithrecError:
        for name, value in given.items():  # To find which it was.
            with blamed_on("body", name):
                ListRequest.of(served.state, n, {name: value}, record)
        raise


def _without_retired(served: ServedModel, request: ListRequest) -> ListRequest:
    if served.on_offer is None:
        return request
    allowed = served.on_offer if request.rules.allowed is None else served.on_offer & request.rules.allowed
    return request._replace(rules=replace(request.rules, allowed=allowed))


def _recommend(served: ServedModel, visitor: UserBatch, request: ListRequest, part: str, who: str) -> Lists:
    recommender = Recommender(served.state, 1)
    try:
        return recommender.recommend(visitor, request)
    except KithrecError:  # Each step is tried alone, to find whose fault it was.
        with blamed_on(part, who):
            recommender.query(visitor)
        with blamed_on(part, "exclude_seen"):
            recommender.excluded(visitor, request.options["exclude_seen"])
        for name in ("session", "cart"):
            with blamed_on(part, name):
                alone = ListRequest(1, DEFAULTS | {"exclude_seen": False})
                recommender.recommend(visitor, alone._replace(**{name: getattr(request, name)}))
        with blamed_on(part, "reasons"):
            raise


def _named(served: ServedModel, row: int, is_friend: bool) -> tuple[str | None, str | None]:
    """Return the ID and the name of the item in that row; or of the user, if it is a friend."""
    if row < 0 or (is_friend and row in served.erased.rows):
        return None, None
    if is_friend:
        return served.state.users.texts([row])[0], None
    return served.state.items.texts([row])[0], served.names.take([row])[0]


def _add_features(served: ServedModel, names: list[str] | None, items: Positions, rows: list[Answer]) -> None:
    if not names:
        return
    with blamed_on("body", "show"):
        if (catalogue := served.state.item_features) is None:
            raise InputError("The model has no catalogue.")
        columns = list(map(catalogue.require, names))
    for row, item in zip(rows, items.tolist(), strict=True):
        row["features"] = {column.name: _cell(column, item) if item >= 0 else None for column in columns}


def _cell(column: FeatureColumn, item: int) -> Any:
    if not isinstance(column, LabelColumn):
        return None if np.isnan(column.values[item]).any() else column.values[item].tolist()
    labels = column.label_ids.texts(column.members.row(item).indices)
    return sorted(labels) if column.kind == "tags" else next(iter(labels), None)


def similar(served: ServedModel, item: object, part: str, body: schemas.RuledRequest) -> Answer:
    def nearest(rows: Positions, request: ListRequest) -> Results:
        return Recommender(served.state, 1).similar("item", rows, served.state.items.take(rows), request)

    return _list_of_item(served, item, part, body, OneItemOptions, nearest)


def bought_with(served: ServedModel, item: object, part: str, body: schemas.RuledRequest) -> Answer:
    with blamed_on(part, "item"):
        served.state.require_histories("finding what is bought together")
    body = body.model_copy(update={"n": body.n})  # Its default differs from that of other lists.
    return _list_of_item(served, item, part, body, PageOptions, partial(companions, served.state, 1))


def _list_of_item(
    served: ServedModel,
    item: object,
    part: str,
    body: schemas.RuledRequest,
    record: type,
    search: Callable[[Positions, ListRequest], Results],
) -> Answer:
    """Return what `search` finds for one item, with the options that `record` declares."""
    found = search(_known_item(served, item, part), _request(served, body, record, {}))
    entries = _listed(served, found.items, "score", found.scores)
    _add_features(served, body.show, found.items, entries)
    return {"items": entries}


def explanation(served: ServedModel, user: User, item: object, n: int, visit: Any = None) -> Answer:
    """Return the shares of a score. `visit` is the body of a POST, with any session and cart."""
    state = served.state
    part = "query" if visit is None else "body"
    visitor = batch_of(served, user)
    items = _known_item(served, item, part)
    if visit is not None:
        request = _request(served, visit, ListOptions, {})
        if request.session:
            with blamed_on(part, "session"):
                visitor = with_session(state, visitor, request.session.rows_of(None, 1))
        if request.cart:
            with blamed_on(part, "cart"):
                visitor = with_cart(state, visitor, request.cart.rows_of(None, 1))
    with blamed_on(part, "user"):
        query = Recommender(state, 1).query(visitor)
        table = explain(state, visitor, query, items, n, 1)
    shares = []
    for row in table.to_dict("records"):
        is_friend = row["kind"] == "friend"
        ids = state.users if is_friend else state.items
        id, name = _named(served, -1 if pd.isna(row["id"]) else ids.find_one(row["id"]), is_friend)
        shares.append({"kind": row["kind"], "id": id, "name": name, "share": row["share"], "signal": row.get("signal")})
    score = state.scorer.score_pairs(query, np.zeros(1, np.int32), items, 1)[0]
    return {"score": float(score), "method": next(iter(table["method"]), "exact"), "shares": shares}


def history(served: ServedModel, user: User, n: int) -> Answer:
    rows = batch_of(served, user)
    if rows.is_stored:
        with blamed_on("query", "user"):
            served.state.require_histories("showing a history")
    kinds = served.state.kinds
    pairs = rows.history
    if kinds and rows.seen:  # What was returned shows too, with the value 0.
        pairs = pairs.union(rows.seen)
        pairs = pairs.with_values(rows.history.values_at(pairs.row_numbers(), pairs.indices))
    latest = np.full(pairs.nnz, -1)
    if rows.log is not None and pairs.nnz:
        used = rows.log.items[np.isin(rows.log.items, pairs.indices)] if kinds else rows.log.of_likes(pairs).items
        latest[np.searchsorted(pairs.indices, used)] = np.arange(len(used))  # The last assignment to a place stands.
    order = np.lexsort((-pairs.values, -latest))[:n]
    items = _listed(served, pairs.indices[order], "value", pairs.values[order])
    if kinds:
        for item, word in zip(
            items, own_kinds(kinds, rows.log, np.zeros_like(order), pairs.indices[order]), strict=True
        ):
            item["kind"] = word
    return {"items": items, "total": pairs.nnz, "pending_events": len(user.pending)}


def items_named(served: ServedModel, search: str, n: int) -> Answer:
    retired = set() if served.on_offer is None else set(np.flatnonzero(~served.on_offer).tolist())
    found = _exact_first(served.state.items, search, served.item_search.matches(search, n + len(retired)))
    rows = [row for row in found if row not in retired][:n]
    named = zip(served.state.items.texts(rows), served.names.take(rows), strict=True)
    return {"items": [{"item": item, "name": name} for item, name in named]}


def users_named(
    served: ServedModel, user: User, search: str, n: int, hidden_rows: Callable[[ServedModel], frozenset[int]]
) -> Answer:
    hidden = hidden_rows(served)
    newcomers = [user.pending[0].user] if user.row < 0 and user.pending else []
    rows = _exact_first(served.state.users, search, served.user_search.matches(search, n + len(hidden)))
    rows = [row for row in rows if row not in hidden]
    return {"users": [*newcomers, *served.state.users.texts(rows)][:n]}


def _exact_first(ids: Ids, search: str, rows: list[int]) -> list[int]:
    exact = ids.find_one(search)
    return rows if exact < 0 else [exact, *(row for row in rows if row != exact)]


def embeddings(served: ServedModel, texts: list[str]) -> Answer:
    if served.state.tokeniser is None:
        raise Refusal(422, "body", "texts", "This model is not one of documents, and embeds no texts.")
    with blamed_on("body", "texts"):
        return {"vectors": served.state.encode(rows_of_texts(served.state, texts), 1).tolist()}
