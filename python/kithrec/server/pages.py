"""A whole page: a list for each of its slots, with no item twice."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import NamedTuple

from kithrec._util.messages import quoted, warn
from kithrec.errors import KithrecError
from kithrec.server import answers
from kithrec.server.answers import Answer
from kithrec.server.intake import find_spelling
from kithrec.server.responses import Refusal
from kithrec.server.served import ServedModel
from kithrec.server.slot_schemas import PageRequest
from kithrec.server.slots import ServedSlot, slot_named

ListWithout = Callable[[int, frozenset[str]], list[Answer]]  # The list of the slot in that place, less some items.


def slots_asked_for(slots: dict[str, ServedSlot], request: PageRequest) -> list[ServedSlot]:
    if len(set(request.slots)) < len(request.slots):
        raise Refusal(422, "body", "slots", "A slot was named more than once. Name each once.")
    asked = [slot_named(slots, name, "body", "slots") for name in request.slots]
    for slot in asked:
        if slot.is_of_item and request.item is None:
            raise Refusal(422, "body", "item", f"The slot {quoted(slot.slot.name)} is about an item. Send one.")
    return asked


class Place(NamedTuple):
    """A slot of a page as one person gets it: their variant, its model, and what that model knows of them."""

    slot: ServedSlot
    served: ServedModel
    user: answers.User


def page(served: ServedModel, user: answers.User, places: Sequence[Place], request: PageRequest) -> list[Answer]:
    """Return each place's list. `served` and `user` are of the server's own model."""
    if user.is_unknown and any(not slot.is_of_item and slot.body.on_unknown == "raise" for slot, _, _ in places):
        raise answers.unknown("body", "user", request.user)
    barred = [str(id) for id in (request.item, *(request.cart or ())) if id is not None]
    barred += served.state.items.texts(answers.batch_of(served, user).history.dislikes().indices)
    visit = {name: getattr(request, name) for name in ("user", "session", "cart")}
    visit["reasons"] = request.reasons or None
    errors: dict[int, Answer] = {}

    @cache
    def list_without(at: int, taken: frozenset[str]) -> list[Answer]:
        slot, served, user = places[at]
        items = served.state.items
        if (
            slot.is_external
            or at in errors
            or (not slot.is_of_item and user.is_unknown and slot.body.on_unknown == "skip")
        ):
            return []
        if slot.is_of_item and items.find_one(request.item) < 0:
            warn(f"The model does not know the item {quoted(request.item)}, so the slots about it are empty.")
            return []
        # A list has an unknown item only as a candidate, and denying any other would bring a warning.
        named = set(slot.ids_in("candidates"))
        denied = [id for id in (*taken, *barred) if id in named or items.find_one(id) >= 0]
        asked = {"deny": denied or None, "show": request.show} | ({} if slot.is_of_item else visit)
        try:
            return slot.items(served, user, request.item, asked)
        except (Refusal, KithrecError):
            if (error := slot.misfit(served)) is None:
                raise
            warn(f"A slot does not fit the model in service. {error}")
            errors[at] = {"error": str(error)}
            return []

    pins = [{find_spelling(served.state.items, id)[1] for id in slot.ids_in("pin")} for slot, served, _ in places]
    lists = without_repeats(list_without, [place.slot.body.n for place in places], pins)
    return [{"items": rows} | errors.get(at, {}) for at, rows in enumerate(lists)]


def without_repeats(
    list_without: ListWithout, lengths: Sequence[int], pins: Sequence[Collection[str]]
) -> list[list[Answer]]:
    """Return a list for each slot, with no item in two. Earlier slots choose first, with two exceptions.

    An item belongs to the first slot that shows it pinned. And a slot that others have left short gets items back, if
    no list is the shorter for it.
    """
    places = range(len(pins))

    def ids(rows: list[Answer]) -> list[str]:
        return [row["item"] for row in rows]

    def filled(owners: dict[str, int]) -> list[list[Answer]]:
        lists: list[list[Answer]] = []
        for place in places:
            taken = [id for id, owner in owners.items() if owner != place] + [id for rows in lists for id in ids(rows)]
            lists.append(list_without(place, frozenset(taken)))
        return lists

    owners: dict[str, int] = {}
    for place in places:
        if pins[place]:
            owners |= {id: place for id in ids(list_without(place, frozenset(owners))) if id in pins[place]}
    lists = filled(owners)
    for place in places[1:]:
        if len(own := ids(lists[place])) >= lengths[place]:
            continue
        alone = ids(list_without(place, frozenset(id for id, owner in owners.items() if owner != place)))
        if len(own) < len(alone):
            wanted = own + [id for id in alone if id not in own][: len(alone) - len(own)]
            others = filled(claims := owners | dict.fromkeys(wanted, place))
            gains = [len(new) - len(old) for new, old in zip(others, lists, strict=True)]
            if min(gains) >= 0 and gains[place]:
                owners = claims
                lists = others
    return lists
