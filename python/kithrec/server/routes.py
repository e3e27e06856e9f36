"""The API. A plain list is made on the event loop, since a thread would cost more; the rest on threads."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Query, Response

from kithrec._util.messages import collected_warnings
from kithrec.errors import KithrecError
from kithrec.ranking.options import DEFAULT_LENGTH
from kithrec.server import answers, pages, schemas, slot_schemas
from kithrec.server.intake import checked_events
from kithrec.server.item_intake import add_item_intake
from kithrec.server.item_lists import add_item_routes
from kithrec.server.overview import overview_of
from kithrec.server.responses import Refusal, as_json
from kithrec.server.served import ServedModel
from kithrec.server.service import Service
from kithrec.server.settings import (
    LONGEST_ID,
    LONGEST_SEARCH,
    MOST_HISTORY,
    MOST_QUEUED,
    MOST_RESULTS,
    SECONDS_TO_STORE,
)
from kithrec.server.slots import slot_named
from kithrec.server.user_routes import add_user_routes
from kithrec.storage.events.records import StoredEvent

_Result = TypeVar("_Result")

Id = Annotated[str, Query(max_length=LONGEST_ID, description="Its ID.")]
SlotName = Annotated[str | None, Query(max_length=LONGEST_ID, description="A slot of the slots file.")]
Length = Annotated[int, Query(ge=1, le=MOST_RESULTS, description="The most to give.")]
SlotLength = Annotated[
    int | None, Query(ge=1, le=MOST_RESULTS, description="The length: by default the slot's, or 10.")
]
Shares = Annotated[int | None, Query(ge=1, le=MOST_RESULTS, description="The most shares to name.")]
ExcludeSeen = Annotated[bool | None, Query(description="By default true, if the model has the user's history.")]
Words = Annotated[str, Query(max_length=LONGEST_SEARCH, description="Words, in any case and order.")]

_SECONDS_TO_FETCH = 0.5
# More threads would only take turns at Python's lock, except that posts which wait together share a commit.
_THREADS = {"answers": 2, "overviews": 1, "checks": 2, "reads": 2, "writes": 16, "erasures": 1, "items": 2}


def _answering(answer: type) -> dict[str, Any]:
    return {"responses": {200: {"model": answer}, "4XX": {"model": schemas.Faults}, 503: {"model": schemas.Faults}}}


def _with_warnings(
    served: ServedModel, answer: Callable[..., answers.Answer], *arguments: Any, **more: Any
) -> Response:
    with collected_warnings() as warnings:
        content = answer(served, *arguments) | more | served.stamp
    return as_json(content | {"warnings": list(dict.fromkeys(warnings))} if warnings else content)


class _Threads:
    """Threads for each kind of work, so that a database that hangs holds up no list."""

    def __init__(self) -> None:
        self._limiters: dict[str, CapacityLimiter] = {}

    async def run(self, kind: str, job: Callable[[], _Result], seconds: float | None = None) -> _Result:
        limiter = self._limiters.setdefault(kind, CapacityLimiter(_THREADS[kind]))
        if seconds is not None and limiter.statistics().tasks_waiting >= MOST_QUEUED // 4:
            raise TimeoutError
        async with asyncio.timeout(seconds):
            return await to_thread.run_sync(job, abandon_on_cancel=True, limiter=limiter)


def add_routes(app: FastAPI, service: Service) -> None:
    feed = service.feed
    unknown_users = service.metrics.unknown_users
    threads = _Threads()

    async def answered(
        served: ServedModel, answer: Callable[..., answers.Answer], *arguments: Any, **more: Any
    ) -> Response:
        return await threads.run("answers", partial(_with_warnings, served, answer, *arguments, **more))

    async def find_user(id: object) -> tuple[ServedModel, answers.User]:
        """Return the model in service, and the user in it. Without the store, its own history has to do."""
        served, pending = service.current
        row, guest_rows, keys = feed.users.find(served, id)
        events: list[StoredEvent] = []
        for key in keys:
            own = pending.known_events(key)
            if own is None and feed.is_current(pending):
                with suppress(KithrecError, TimeoutError):
                    own = await threads.run("reads", partial(pending.fetch, key), _SECONDS_TO_FETCH)
            events += feed.users.standing(own or ())
        if len(keys) > 1:
            events = [event._replace(user=keys[0]) for event in sorted(events)[-MOST_HISTORY:]]
        return served, answers.User(row, events, row < 0 and not events and not guest_rows, guest_rows)

    @app.get("/v1/recommendations", **_answering(schemas.Recommendations))
    async def recommendations(
        user: Id, n: SlotLength = None, exclude_seen: ExcludeSeen = None, slot: SlotName = None
    ) -> Response:
        """The best items for a user, with their latest events. An unknown one gets a newcomer's."""
        if slot is not None:
            return await slot_list("query", slot, {"user": user, "n": n, "exclude_seen": exclude_seen})
        served, found = await find_user(user)
        if found.is_unknown:
            unknown_users.inc()
        content = answers.plain_list(served, found, n or DEFAULT_LENGTH, exclude_seen)
        return as_json(content | served.stamp | {"unknown_user": found.is_unknown})

    @app.post("/v1/recommendations", **_answering(schemas.Recommendations))
    async def recommendations_with_rules(request: schemas.ListRequest) -> Response:
        """The best items for a user or a visitor, with any session, cart and rule."""
        if request.slot is None:
            return await ruled_list(request)
        return await slot_list(
            "body", request.slot, {name: getattr(request, name) for name in request.model_fields_set}
        )

    async def slot_list(part: str, name: str, asked: dict[str, Any]) -> Response:
        slot = slot_named(service.slots.current, name, part, "slot")
        if slot.is_of_item:
            raise Refusal(422, part, "slot", "This slot is about an item. Ask for it by POST /v1/page, with the item.")
        try:
            return await ruled_list(slot.with_options(asked))
        except (Refusal, KithrecError):
            await threads.run("answers", partial(slot.require_fit, service.current.served))
            raise

    async def find_visitor(id: object) -> tuple[ServedModel, answers.User]:
        return (service.current.served, answers.GUEST) if id is None else await find_user(id)

    async def ruled_list(request: schemas.ListRequest) -> Response:
        if request.user is None:
            return await answered(service.current.served, answers.guest_list, request, unknown_user=False)
        if any(part is not None for part in (request.items, request.friends, request.features)):
            raise Refusal(422, "body", "user", "Send a user, or else the items, friends and features of a visitor.")
        served, found = await find_user(request.user)
        if found.is_unknown:
            unknown_users.inc()
            if request.on_unknown == "raise":
                raise answers.unknown("body", "user", request.user)
            if request.on_unknown == "skip":
                return as_json({"items": [], **served.stamp, "unknown_user": True})
        return await answered(served, answers.user_list, found, request, unknown_user=found.is_unknown)

    @app.post("/v1/page", **_answering(slot_schemas.Page))
    async def page(request: slot_schemas.PageRequest) -> Response:
        """A list for each of a page's slots, with no item twice."""
        slots = pages.slots_asked_for(service.slots.current, request)
        served, found = await find_visitor(request.user)
        if found.is_unknown:
            unknown_users.inc()
        return await answered(served, pages.page, found, slots, request, unknown_user=found.is_unknown)

    @app.get("/v1/slots", **_answering(slot_schemas.Slots))
    async def slots() -> Response:
        """The slots that are being served, with their options."""
        return as_json(
            {"slots": [slot.summary() for slot in service.slots.current.values()], "error": service.slots.error}
        )

    @app.get("/v1/overview", **_answering(slot_schemas.Overview))
    async def overview(slot: SlotName = None) -> Response:
        """The most recommended items, and how much of the catalogue is shown, in a slot or in the plain list."""
        named = None if slot is None else slot_named(service.slots.current, slot, "query", "slot")
        return await threads.run("overviews", partial(_with_warnings, service.current.served, overview_of, named))

    @app.get("/v1/similar", **_answering(schemas.Similar))
    async def similar(item: Id, n: Length = 10) -> Response:
        """The items most like one."""
        return _with_warnings(service.current.served, answers.similar, item, "query", schemas.RuledRequest(n=n))

    @app.post("/v1/similar", **_answering(schemas.Similar))
    async def similar_with_rules(request: schemas.SimilarRequest) -> Response:
        """The items most like one, with any rule."""
        return await answered(service.current.served, answers.similar, request.item, "body", request)

    add_item_routes(app, service, answered, _answering)
    add_user_routes(app, service, threads.run, _answering)
    add_item_intake(app, service, threads.run, _answering)

    @app.get("/v1/explanation", **_answering(schemas.Explanation))
    async def explanation(user: Id, item: Id, n: Shares = None) -> Response:
        """What is behind a user's score of an item. Past the first `n`, shares are summed as "others"."""
        served, found = await find_user(user)
        if found.is_unknown:
            raise answers.unknown("query", "user", user)
        return await answered(served, answers.explanation, found, item, n or MOST_RESULTS)

    @app.post("/v1/explanation", **_answering(schemas.Explanation))
    async def explanation_of_visit(request: slot_schemas.ExplanationRequest) -> Response:
        """What is behind a score, for a user or a guest with any session and cart."""
        served, found = await find_visitor(request.user)
        return await answered(served, answers.explanation, found, request.item, MOST_RESULTS, request)

    @app.get("/v1/history", **_answering(schemas.History))
    async def history(user: Id, n: Length = 100) -> Response:
        """What the lists know of a user."""
        served, found = await find_user(user)
        return await answered(served, answers.history, found, n)

    @app.get("/v1/items", **_answering(schemas.Items))
    async def items(search: Words = "", n: Length = 20) -> Response:
        """The items whose name or ID has every word of `search`, the most popular first."""
        return await answered(service.current.served, answers.items_named, search, n)

    @app.get("/v1/users", **_answering(schemas.Users))
    async def users(search: Words = "", n: Length = 20) -> Response:
        """The model's users whose ID has every word of `search`. One who is newer is found by their whole ID."""
        served, found = await find_user(search)
        return await answered(served, answers.users_named, found, search, n, feed.users.hidden_rows)

    @app.get("/v1/model", **_answering(schemas.ModelSummary))
    async def model() -> Response:
        """What is being served, and the columns that rules can read."""
        return as_json(service.current.served.summary)

    @app.post("/v1/embeddings", **_answering(schemas.Vectors))
    async def embeddings(request: schemas.TextsRequest) -> Response:
        """A vector for each text, from a model of documents."""
        return await answered(service.current.served, answers.embeddings, request.texts)

    @app.post("/v1/events", **_answering(schemas.Stored))
    async def events(request: schemas.EventsRequest) -> Response:
        """Stores all the events that the model takes or none, and answers once they are durable."""
        served = service.current.served
        checked, counts = await threads.run("checks", partial(checked_events, served, request.events))
        try:
            stored = await threads.run("writes", partial(feed.append, checked), SECONDS_TO_STORE)
        except (KithrecError, TimeoutError) as error:
            service.writes.note_refusal(error)
            raise Refusal.busy("The events could not be stored. Send them again, with the same IDs.") from None
        service.metrics.events.inc(stored)
        return as_json({"stored": stored, "duplicates": len(checked) - stored} | counts)
