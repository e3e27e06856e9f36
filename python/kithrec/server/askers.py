"""Who asks for a list: which variant they get, what its model knows of them, and the record of what they were shown."""

import json
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from kithrec._util.messages import quoted
from kithrec.errors import KithrecError
from kithrec.server import answers
from kithrec.server.in_service import ModelInService
from kithrec.server.intake import find_spelling, person_named
from kithrec.server.responses import Refusal
from kithrec.server.served import ServedModel
from kithrec.server.service import Service
from kithrec.server.settings import MOST_HISTORY
from kithrec.server.slots import ServedSlot
from kithrec.storage.events.lists import ServedList, new_list_id
from kithrec.storage.events.records import StoredEvent

Run = Callable[..., Awaitable[Any]]  # Runs a job on a thread of some kind.

_SECONDS_TO_FETCH = 0.5
_ENCODER = json.JSONEncoder(separators=(",", ":"))


async def user_in(service: Service, run: Run, model: ModelInService, id: object) -> tuple[ServedModel, answers.User]:
    """Return the model as it is now, and the user in it, or a guest for None. Without the store, its file has to do."""
    served, pending = model.live
    if id is None:
        return served, answers.GUEST
    feed = service.feed
    main = None if model is service.model else service.model.served
    row, guest_rows, keys = feed.users.find(served, id if main is None else find_spelling(main.state.users, id)[1])
    events: list[StoredEvent] = []
    for key in keys:
        own = pending.known_events(key)
        if own is None and feed.is_current(pending):
            with suppress(KithrecError, TimeoutError):
                own = await run("reads", partial(pending.fetch, key), _SECONDS_TO_FETCH)
        events += feed.users.standing(own or ())
    if len(keys) > 1:
        events = [event._replace(user=keys[0]) for event in sorted(events)[-MOST_HISTORY:]]
    if main is not None and main.state.kinds:  # A variant's model may lack the word for a purchase.
        unknown = {kind for kind in main.state.kinds.targets if not served.decoder.takes(kind)}
        events = [event._replace(kind=None) if event.kind in unknown else event for event in events]
    return served, answers.User(row, events, row < 0 and not events and not guest_rows, guest_rows)


class Asker:
    """The person behind one request."""

    def __init__(self, service: Service, user: object, visitor: object, preview: bool | str = False) -> None:
        main = service.model.served
        self._service = service
        self._asked_at = time.time()  # Before anything is read of them, so that any erasure since bars the record.
        self._user = person_named(main, user)
        self._visitor = person_named(main, visitor)
        self._person = self._user or self._visitor
        self._preview = preview
        self._given_user = None if self._user is None and self._visitor is not None else user

    async def found_in(self, model: ModelInService, run: Run) -> tuple[ServedModel, answers.User]:
        """Return the model, and what it knows of them. A visitor of whom it knows nothing is a guest, and no fault."""
        if self._given_user is not None:
            return await user_in(self._service, run, model, self._given_user)
        served, found = await user_in(self._service, run, model, self._visitor)
        return served, answers.GUEST if found.is_unknown else found

    def variants_of(self, slots: Sequence[ServedSlot]) -> list[ServedSlot]:
        """Return each slot as they get it, or as they asked to preview it."""
        named = [slot.variant_named(self._preview) for slot in slots]
        if isinstance(self._preview, str) and not any(named):
            raise Refusal(422, "body", "preview", f"No slot that was asked for has a variant {quoted(self._preview)}.")
        first_id = self._person and self._service.feed.users.first_id(self._person)
        return [variant or slot.variant_for(first_id) for slot, variant in zip(slots, named, strict=True)]

    def shown(self, content: answers.Answer, served: ServedModel, slot: ServedSlot | None) -> answers.Answer:
        """Record a list, and return it with its ID and its variant."""
        list_id = new_list_id(self._asked_at)
        variant = slot.slot.variant if slot else None
        is_external = variant is not None and variant.is_external
        if (recorder := self._service.recorder) and self._preview is False:
            experiment = slot.experiment if slot and self._person else None
            record = ServedList(
                list_id,
                self._asked_at,
                slot.slot.name if slot else None,
                variant.name if variant else None,
                experiment.id if experiment else None,
                None if is_external else served.summary["version"],
                self._user,
                self._visitor,
                _ENCODER.encode([row["item"] for row in content["items"]]),
            )
            recorder.add(record, experiment)
        names = {"list_id": list_id} | ({"variant": variant.name} if variant else {})
        return content | names | ({"external": True} if is_external else {})
