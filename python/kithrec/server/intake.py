"""Checking posted events and making records of them for the store. One malformed event refuses the request."""

import math
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from kithrec._util.messages import listed, quoted
from kithrec.data.ids import Ids, as_text, as_whole_number
from kithrec.data.kinds import CLICK, MOST_KINDS, kind_key
from kithrec.data.readers.parsing import NO_ID
from kithrec.data.readers.schema import NO_KINDS
from kithrec.data.time_units import DAY, unix_unit
from kithrec.server.responses import Refusal
from kithrec.server.schemas import Event
from kithrec.server.served import ServedModel
from kithrec.storage.events.records import StoredEvent, is_storable

_FIRST_YEAR = 1700  # Any of the training data's units of time can hold it.
_LATEST_NUMBER = 1e19


class _FieldError(Exception):
    """The field, and what is wrong with it."""


class Checked(NamedTuple):
    events: list[StoredEvent]  # Those to store.
    for_report: list[StoredEvent]  # Those that are left out, and stored all the same. No model will take them.
    counts: dict[str, object]  # For the answer, where there are any: those left out, and those whose time was dropped.


def checked_events(served: ServedModel, events: list[Event], has_experiment: bool) -> Checked:
    """Return the events to store. The site's own lists may sell what the model leaves out, so an experiment has all."""
    are_clicks = bool(events) and all(event.kind is not None and kind_key(event.kind) == CLICK for event in events)
    if served.state.tokeniser is not None and not are_clicks:
        raise Refusal(422, "body", "events", "A model of documents takes no events but clicks.")
    if served.state.histories is None and not are_clicks:
        raise Refusal(
            422, "body", "events", "The model was saved without histories, so it can take no events but clicks."
        )
    received = time.time()
    events = [_with_user(served, event, place) for place, event in enumerate(events)]
    reasons = served.decoder.admission.reasons([_as_sent(served, event) for event in events])
    checked = []
    for_report = []
    wrong_clocks = 0
    for place, event in enumerate(events):
        if event.visitor is None and event.user is None:
            reasons[place] = "placeholder"
        if reasons[place] is not None:
            if reasons[place] != "placeholder" and (has_experiment or event.list_id or event.revenue is not None):
                with suppress(_FieldError):
                    for_report.append(_record(served, event, received))
            continue
        try:
            one = _record(served, event, received)
        except _FieldError as error:
            raise Refusal(422, "body", ["events", place, error.args[0]], error.args[1]) from None
        if _is_from_future(served, one):
            wrong_clocks += 1
            one = one._replace(time=None, date=None)
        checked.append(one)
    left_out = Counter(filter(None, reasons))
    counts = {"left_out": left_out.total(), "reasons": dict(left_out), "wrong_times": wrong_clocks}
    return Checked(checked, for_report, {name: count for name, count in counts.items() if count})


def person_named(served: ServedModel, given: object) -> str | None:
    """Return an ID as the store spells it. None, a placeholder such as "null", and what no store holds name nobody."""
    if given is None:
        return None
    row, text = find_spelling(served.state.users, given)
    is_placeholder = row < 0 and (text in NO_ID or ("user", text) in served.decoder.admission.placeholders)
    return text if is_storable(text) and not is_placeholder else None


def _with_user(served: ServedModel, event: Event, place: int) -> Event:
    """Return the event with its visitor as the store spells it, and as the user too if it is a guest's."""
    if event.visitor is None:
        if event.user is None:
            raise Refusal(422, "body", ["events", place, "user"], "Send a user, or a guest's visitor.")
        return event
    visitor = person_named(served, event.visitor)
    is_guest = event.user is None or (visitor is not None and person_named(served, event.user) is None)
    return event.model_copy(update={"visitor": visitor, "user": visitor if is_guest else event.user})


def _record(served: ServedModel, event: Event, received: float) -> StoredEvent:
    visitor = None if event.visitor is None else str(event.visitor)
    # A cookie need be no integer, though the model's IDs are.
    user = visitor if visitor is not None and event.user == visitor else _id(served.state.users, event.user, "user")
    item = _id(served.state.items, event.item, "item")
    key = None if event.id is None else _text(str(event.id), "id")
    basket = None if event.basket is None else _text(as_text(event.basket), "basket")
    list_id = _text(str(event.list_id), "list_id") if event.list_id else None
    value, kind = _value_and_kind(served, event)
    one = StoredEvent(0, key, user, item, value, kind, *_time(served, event.time), received, basket)
    return one._replace(list_id=list_id, visitor=visitor, revenue=event.revenue)


def _as_sent(served: ServedModel, event: Event) -> StoredEvent:
    """Return the event unchecked, since a placeholder need be no valid ID, nor an excluded kind one of the model's."""
    user = find_spelling(served.state.users, "" if event.user is None else event.user)[1]
    item = find_spelling(served.state.items, event.item)[1]
    value = None if isinstance(event.value, str) else event.value
    word = event.value if event.kind is None and served.decoder.schema.value_map else event.kind
    kind = None if word is None else served.decoder.own_kind(word) or as_text(word)
    key, basket = (None if given is None else as_text(given) for given in (event.id, event.basket))
    try:
        number, date = _time(served, event.time)
    except _FieldError:
        number = date = None
    sent = StoredEvent(0, key, user, item, value, kind, number, date, time.time(), basket)
    return sent._replace(time=None, date=None) if _is_from_future(served, sent) else sent


def _is_from_future(served: ServedModel, event: StoredEvent) -> bool:
    """Tell a time over a day ahead, which would become the model's "now", and age every other event."""
    if served.decoder.per_second is None:
        return event.date is not None and event.date > event.received + DAY
    return (event.time, event.date) != (None, None) and math.isnan(served.decoder.own_time(event))


def _text(text: str, field: str) -> str:
    if not text or not is_storable(text):
        raise _FieldError(field, "It must be text that is not empty, and has no NUL.")
    return text


def find_spelling(ids: Ids, given: object) -> tuple[int, str]:
    """Return the ID's row or -1, and its spelling in the store, which is the model's if it has one."""
    if (row := ids.find_one(given)) >= 0:
        return row, ids.texts([row])[0]
    text = as_text(given)
    return row, text if ids.are_text or (number := as_whole_number(text)) is None else str(number)


def _id(ids: Ids, given: object, noun: str) -> str:
    text = _text(find_spelling(ids, given)[1], noun)
    if not ids.are_text and as_whole_number(text) is None:
        raise _FieldError(noun, f"The model's {noun} IDs are 64-bit integers, and {quoted(text)} is none.")
    return text


def _value_and_kind(served: ServedModel, event: Event) -> tuple[float | None, str | None]:
    """Return what the store keeps of both. A type of event of a value_map is kept as the kind, where there is none."""
    schema = served.decoder.schema
    value, type_of_event = _value(served, event.value)
    if event.kind is None:
        return value, type_of_event
    kind = _kind(served, event.kind)
    if type_of_event is None or kind_key(type_of_event) == kind_key(kind):
        return value, kind
    if schema.kinds and schema.value == schema.kind:
        raise _FieldError("value", f"It names another kind than {quoted(kind)}. Send only the kind.")
    return (schema.value_map or {})[type_of_event], kind


def _kind(served: ServedModel, given: str | int) -> str:
    if (own := served.decoder.own_kind(given)) is not None:
        return _text(own, "kind")
    if kind_key(given) == CLICK:
        return CLICK
    schema = served.decoder.schema
    if schema.kinds:
        remedy = f"Its kinds are {listed(list(map(quoted, schema.kinds.codes())), MOST_KINDS)}."
    else:
        remedy = "Send a type of its value_map as the value." if schema.value_map else NO_KINDS
    raise _FieldError("kind", f"The model does not know the kind {quoted(given)}. {remedy}")


def _value(served: ServedModel, given: float | str | None) -> tuple[float | None, str | None]:
    kinds = served.decoder.schema.value_map or {}
    if given is not None and kinds:
        if (kind := as_text(given if isinstance(given, str) or abs(given) < 1e15 else "")) in kinds:
            return None, _text(kind, "value")
        if isinstance(given, str):
            raise _FieldError("value", f"The model's types of event are {listed(kinds)}, and {quoted(given)} is none.")
    if isinstance(given, str) or abs(given or 0) > served.largest_value:
        raise _FieldError("value", f"It must be a number, of a size up to {served.largest_value:g}.")
    return given, None


def _time(served: ServedModel, given: float | str | None) -> tuple[float | None, float | None]:
    """Return the time as a number and as a date, of which at most one is not None."""
    are_dates = served.decoder.are_dates
    if given is None:
        return None, None
    if not isinstance(given, str):
        if are_dates and unix_unit(given) is None:
            raise _FieldError("time", "The model's times are dates. Send one such as 2024-03-01T12:30:00Z, or none.")
        if abs(given) > _LATEST_NUMBER:
            raise _FieldError("time", f"A number of time has a size up to {_LATEST_NUMBER:g}.")
        return given, None
    if are_dates is False and served.decoder.per_second is None:
        raise _FieldError("time", "The model's times are numbers. Send one on their scale, or none.")
    try:
        moment = datetime.fromisoformat(given.strip())
    except ValueError:
        moment = datetime.min
    if moment.year < _FIRST_YEAR:
        raise _FieldError("time", f"It must be a date such as 2024-03-01T12:30:00Z, from the year {_FIRST_YEAR} on.")
    return None, (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
