"""POST /v1/items: from rows of the catalogue to the store's cells. One that the model cannot take refuses them all."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from fastapi import FastAPI, Response

from kithrec._util.messages import quoted
from kithrec.data.catalog.features import FeatureColumn, Features, folded
from kithrec.data.ids import as_whole_number
from kithrec.errors import InputError, KithrecError
from kithrec.server import schemas
from kithrec.server.intake import find_spelling
from kithrec.server.responses import Refusal, as_json, blamed_on
from kithrec.server.service import Service
from kithrec.server.settings import LONGEST_ID, SECONDS_TO_STORE
from kithrec.storage.events.items import store_changes
from kithrec.storage.events.records import is_storable
from kithrec.training.posted_items import RETIRED, column_of, plain_cells, posted_fields, require_clear_variants
from kithrec.training.state import FittedState

_Place = list[str | int]  # In the body.

_EXPECTED = {
    "number": "a number",
    "date": "a date such as 2024-03-01",
    "tags": "a list of tags",
    "category": "one text",
    "text": "one text",
}


def add_item_intake(
    app: FastAPI, service: Service, run: Callable[..., Awaitable[Any]], answering: Callable[[type], dict[str, Any]]
) -> None:
    """Add the route. `run` runs a job on a thread of some kind, and `answering` declares a route's responses."""

    def show() -> None:
        service.items.poll()
        service.models.place_items()

    @app.post("/v1/items", **answering(schemas.ItemsStored))
    async def change_items(request: schemas.ItemsRequest) -> Response:
        """Changes rows of the catalogue, adds items and retires them: all or none. It answers once that is durable."""
        cells = await run("checks", partial(checked_cells, service.current.served.state, request))
        try:
            await run("writes", partial(store_changes, service.feed.store, cells), SECONDS_TO_STORE)
        except (KithrecError, TimeoutError) as error:
            service.writes.note_refusal(error)
            raise Refusal.busy("The changes could not be stored. Send them again.") from None
        with suppress(Exception):  # They are stored, so the sender must not be told otherwise.
            await run("items", show, SECONDS_TO_STORE)
        served = service.current.served
        ids = list(dict.fromkeys(item for item, _ in cells))
        unknown = [item for item in ids if served.state.items.find_one(item) < 0]
        return as_json({"stored": len(ids), "unknown": unknown} | served.stamp)


def checked_cells(state: FittedState[Any], request: schemas.ItemsRequest) -> dict[tuple[str, str], Any]:
    """Return the value of each item and field. Of two rows of one item or variant, the later stands."""
    if state.tokeniser is not None:
        raise Refusal(422, "body", "items", "A model of documents has no catalogue.")
    catalogue = state.item_features
    cells: dict[tuple[str, str], Any] = {}
    sent: dict[FeatureColumn, dict[int, tuple[_Place, Any]]] = defaultdict(dict)
    rows: list[tuple[str, dict[str, Any]]] = []
    for number, given in enumerate(request.items):
        row = dict(given)
        key = next((name for name in row if catalogue and folded(name) == folded(catalogue.id_name)), "item")
        item = _item(state, row.pop(key, None), ["items", number, key])
        rows.append((item, {}))
        if not row:
            raise Refusal(422, "body", ["items", number], "It has only an ID. Send a column too, or retired.")
        for name, value in row.items():
            place: _Place = ["items", number, name]
            if catalogue and (column := catalogue.find(name)):
                sent[column][number] = place, value
            elif name == "retired":
                if not isinstance(value, bool):
                    raise Refusal(422, "body", place, "It must be true or false.")
                cells[item, RETIRED] = value
            elif name == "item":
                if _item(state, value, place) != item:
                    raise Refusal(422, "body", place, f"It names another item than {quoted(key)} does.")
            else:
                _require_ignored(catalogue, name, place)
    for column, of_rows in sent.items():
        assert catalogue is not None
        # Text is read apart, since it may have the decimal comma of the catalogue's file, which a number has not.
        for is_number in (True, False):
            part = {at: one for at, one in of_rows.items() if (type(one[1]) in (int, float)) == is_number}
            for at, value in zip(part, _plain(catalogue, column, list(part.values())) if part else [], strict=True):
                rows[at][1][column.name] = value
    for (item, row), fields in zip(rows, posted_fields(catalogue, rows) if catalogue else (), strict=False):
        cells |= {(item, field): row[name] for name, field in fields.items()}
    with blamed_on("body", "items"):
        require_clear_variants(state, cells)
    return cells | {(_item(state, id, ["retired", at]), RETIRED): True for at, id in enumerate(request.retired)}


def _item(state: FittedState[Any], given: Any, place: _Place) -> str:
    is_id = type(given) in (str, int) or (type(given) is float and given.is_integer() and abs(given) < 2**53)
    text = find_spelling(state.items, int(given) if type(given) is float else given)[1] if is_id else ""
    if not (0 < len(text) <= LONGEST_ID and is_storable(text)):
        message = f"The item's ID is needed: an integer, or text of up to {LONGEST_ID} characters with no NUL."
        raise Refusal(422, "body", place, message)
    if not state.items.are_text and as_whole_number(text) is None:
        raise Refusal(422, "body", place, f"The model's item IDs are 64-bit integers, and {quoted(text)} is none.")
    return text


def _require_ignored(catalogue: Features | None, name: str, place: _Place) -> None:
    """Refuse a column that the catalogue lacks, unless the fit was told to ignore it."""
    remedy = "A new column comes by kithrec update --item-features."
    if catalogue is None:
        raise Refusal(422, "body", place, f"The model has no catalogue. {remedy}")
    if folded(name) not in catalogue.reading.get("ignored", ()):
        try:
            catalogue.require(name)
        except InputError as error:
            raise Refusal(422, "body", place, f"{error} {remedy}") from None


def _plain(catalogue: Features, column: FeatureColumn, sent: list[tuple[_Place, Any]]) -> list[Any]:
    """Return the values as the store keeps them, or refuse the first that the column cannot take."""
    try:
        return plain_cells(column_of(catalogue, column, [value for _, value in sent]))
    except InputError:
        if len(sent) > 1:
            return _plain(catalogue, column, sent[: len(sent) // 2]) + _plain(catalogue, column, sent[len(sent) // 2 :])
    is_vector = column.kind == "vector"
    expected = f"a list of {column.arrays()[0].shape[1]:,} numbers" if is_vector else _EXPECTED[column.kind]
    raise Refusal(422, "body", sent[0][0], f"It must be {expected}, or null.")
