"""The API, and the threads on which its answers are made."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Query, Response

from kithrec.errors import KithrecError
from kithrec.server import answers, schemas, slot_schemas
from kithrec.server.askers import user_in
from kithrec.server.audience_routes import add_audience_routes
from kithrec.server.intake import checked_events
from kithrec.server.item_intake import add_item_intake
from kithrec.server.list_routes import SlotName, add_list_routes
from kithrec.server.overview import overview_of
from kithrec.server.report_route import add_report_route
from kithrec.server.responses import Refusal, as_json, with_warnings
from kithrec.server.served import ServedModel
from kithrec.server.service import Service
from kithrec.server.settings import (
    LONGEST_ID,
    LONGEST_SEARCH,
    MOST_QUEUED,
    MOST_RESULTS,
    SECONDS_TO_STORE,
)
from kithrec.server.slots import slot_named
from kithrec.server.user_routes import add_user_routes

_Result = TypeVar("_Result")

Id = Annotated[str, Query(max_length=LONGEST_ID, description="Its ID.")]
Length = Annotated[int, Query(ge=1, le=MOST_RESULTS, description="The most to give.")]
Shares = Annotated[int | None, Query(ge=1, le=MOST_RESULTS, description="The most shares to name.")]
Words = Annotated[str, Query(max_length=LONGEST_SEARCH, description="Words, in any case and order.")]

# More threads would only take turns at Python's lock, except that posts which wait together share a commit.
_THREADS = {
    "answers": 2,
    "overviews": 1,
    "checks": 2,
    "reads": 2,
    "writes": 16,
    "erasures": 1,
    "items": 2,
    "reports": 1,
}


def _answering(answer: type) -> dict[str, Any]:
    return {"responses": {200: {"model": answer}, "4XX": {"model": schemas.Faults}, 503: {"model": schemas.Faults}}}


def _with_warnings(served: ServedModel, answer: Callable[..., answers.Answer], *arguments: Any) -> Response:
    return with_warnings(lambda: answer(served, *arguments) | served.stamp)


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
    threads = _Threads()
    find_user = partial(user_in, service, threads.run, service.model)

    async def answered(served: ServedModel, answer: Callable[..., answers.Answer], *arguments: Any) -> Response:
        return await threads.run("answers", partial(_with_warnings, served, answer, *arguments))

    add_list_routes(app, service, threads.run, _answering)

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
        if named is not None:
            named = next((one for one in named.variants if not one.is_external), named)
        served = (service.model if named is None else named.model).live.served
        return await threads.run("overviews", partial(_with_warnings, served, overview_of, named))

    add_audience_routes(app, service, _answering)
    add_user_routes(app, service, threads.run, _answering)
    add_item_intake(app, service, threads.run, _answering)
    add_report_route(app, service, threads.run, _answering)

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
        served, found = await find_user(request.user)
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
        has_experiment = any(slot.experiment for slot in service.slots.current.values())
        check = partial(checked_events, served, request.events, has_experiment)
        checked, for_report, counts = await threads.run("checks", check)
        try:
            if for_report:
                await threads.run("writes", partial(feed.append, for_report), SECONDS_TO_STORE)
            stored = await threads.run("writes", partial(feed.append, checked), SECONDS_TO_STORE)
        except (KithrecError, TimeoutError) as error:
            service.writes.note_refusal(error)
            raise Refusal.busy("The events could not be stored. Send them again, with the same IDs.") from None
        service.metrics.events.inc(stored)
        return as_json({"stored": stored, "duplicates": len(checked) - stored} | counts)
