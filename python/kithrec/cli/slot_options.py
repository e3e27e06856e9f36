"""The options that `kithrec recommend` takes from a slot."""

from contextvars import Context
from typing import Any

from kithrec._util.messages import collected_warnings, note, quoted
from kithrec.errors import InputError, KithrecError
from kithrec.ranking.fitted import Fitted
from kithrec.ranking.request import ListRequest
from kithrec.ranking.slots import USER_OPTIONS, Slot, SlotsFile, combined, no_such_slot


def slot_of(path: str | None, name: str | None) -> Slot | None:
    """Return the slot that --slots and --slot name, or None if neither was given."""
    if path is None and name is None:
        return None
    if path is None or name is None:
        raise InputError("Give both the file and the name, as in: --slots slots.toml --slot home")
    if name not in (slots := SlotsFile.read(path).slots()):
        raise InputError(no_such_slot(name, slots))
    slot = slots[name]
    if slot.query != "recommendations":
        raise slot.fault("query", "This slot is about an item, and kithrec recommend makes lists for users.")
    slot.require_options_among([*USER_OPTIONS, "show"])
    show = slot.options.get("show", [])
    if not (isinstance(show, list) and all(isinstance(column, str) for column in show)):
        raise slot.fault("show", "It must be a list of the catalogue's columns.")
    if slot.variants:
        note(f"Only a server splits users between the variants of {quoted(name)}. These lists take its own options.")
    return slot


def with_slot(slot: Slot, state: Fitted, flags: dict[str, Any]) -> dict[str, Any]:
    """Return the slot's options, checked against the model, with those of the flags."""
    options = {key: value for key, value in slot.options.items() if key != "show"}
    for key, value in options.items():
        try:
            Context().run(_check, state, key, value)  # Where no message spells an option as a flag.
        except KithrecError as error:
            raise slot.fault(key, str(error)) from None
    return combined(options, flags)


def _check(state: Fitted, key: str, value: Any) -> None:
    with collected_warnings():  # The list itself gives them.
        ListRequest.of(state, value, {}) if key == "n" else ListRequest.of(state, 1, {key: value})
