"""The routes that give lists. A plain one is made on the event loop, since a thread would cost more."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, cast

from fastapi import FastAPI, Query, Response

from kithrec._util.messages import quoted, warn
from kithrec.errors import KithrecError
from kithrec.ranking.options import DEFAULT_LENGTH
from kithrec.server import answers, pages, schemas, slot_schemas
from kithrec.server.answers import Answer
from kithrec.server.askers import Asker, Run
from kithrec.server.responses import Refusal, as_json, with_warnings
from kithrec.server.served import ServedModel
from kithrec.server.service import Service
from kithrec.server.settings import LONGEST_ID, MOST_RESULTS
from kithrec.server.slots import ITEM_QUERIES, ServedSlot, slot_named

SlotName = Annotated[str | None, Query(max_length=LONGEST_ID, description="A slot of the slots file.")]
_Item = Annotated[str, Query(max_length=LONGEST_ID, description="Its ID.")]
_User = Annotated[str | None, Query(max_length=LONGEST_ID, description="Whose list it is.")]
_Visitor = Annotated[str | None, Query(max_length=LONGEST_ID, description="A guest's ID, if there is no user.")]
_Length = Annotated[int | None, Query(ge=1, le=MOST_RESULTS, description="The length: by default the slot's, or 10.")]
_FewLength = Annotated[int | None, Query(ge=1, le=MOST_RESULTS, description="The length: by default the slot's, or 5.")]
_ExcludeSeen = Annotated[bool | None, Query(description="By default true, if the model has the user's history.")]

_WHERE_TO_ASK = {
    "recommendations": "This slot is for a user. Ask for it by /v1/recommendations, or by POST /v1/page.",
    "similar": "This slot is about an item. Ask for it by /v1/similar, or by POST /v1/page, with the item.",
    "bought_with": "This slot is about an item. Ask for it by /v1/bought-with, or by POST /v1/page, with the item.",
}


def _sent(request: schemas.Asking) -> dict[str, Any]:
    return {name: getattr(request, name) for name in request.model_fields_set}


def _response(
    asker: Asker, served: ServedModel, slot: ServedSlot | None, make: Callable[[], Answer], **more: Any
) -> Response:
    def answer() -> Answer:
        content = {"items": []} if slot and slot.is_external else make()
        return asker.shown(content, served, slot) | more | served.stamp

    return with_warnings(answer)


def add_list_routes(app: FastAPI, service: Service, run: Run, answering: Callable[[type], dict[str, Any]]) -> None:
    """Add the routes. `answering` declares a route's responses."""
    unknown_users = service.metrics.unknown_users

    async def on_thread(job: Callable[[], Response]) -> Response:
        return cast(Response, await run("answers", job))

    async def answered(query: str, part: str, request: Any) -> Response:
        """Return the list of that kind of `query`, under the request's options and those of any slot that it names."""
        asker = Asker(service, request.user, request.visitor, request.preview)
        named = [] if request.slot is None else [slot_named(service.slots.current, request.slot, part, "slot")]
        if named and named[0].slot.query != query:
            raise Refusal(422, part, "slot", _WHERE_TO_ASK[named[0].slot.query])
        slot = next(iter(asker.variants_of(named)), None)
        try:
            body = request if slot is None else slot.with_options(_sent(request))
            if query == "recommendations":
                return await user_list(asker, slot, body)
            return await item_list(asker, slot, body, partial(ITEM_QUERIES[query][1], item=body.item, part=part))
        except (Refusal, KithrecError):
            if slot is not None and not slot.is_external:
                await run("answers", partial(slot.require_fit, slot.model.live.served))
            raise

    async def user_list(asker: Asker, slot: ServedSlot | None, body: schemas.ListRequest) -> Response:
        model = slot.model if slot else service.model
        if any(part is not None for part in (body.items, body.friends, body.features)):
            if body.user is not None:
                raise Refusal(422, "body", "user", "Send a user, or else the items, friends and features of a visitor.")
            served = model.live.served
            found = answers.GUEST
            make: Callable[[], Answer] = partial(answers.guest_list, served, body)
        else:
            served, found = await asker.found_in(model, run)
            make = partial(answers.user_list, served, found, body)
        if found.is_unknown:
            unknown_users.inc()
            if body.on_unknown == "raise":
                raise answers.unknown("body", "user", body.user)
            if body.on_unknown == "skip":
                return _response(asker, served, slot, lambda: {"items": []}, unknown_user=True)
        return await on_thread(partial(_response, asker, served, slot, make, unknown_user=found.is_unknown))

    async def item_list(asker: Asker, slot: ServedSlot | None, body: Any, search: Callable[..., Answer]) -> Response:
        served = (slot.model if slot else service.model).live.served

        def make() -> Answer:
            # A refusal would keep the visit out of this variant's count, and not out of the others'.
            if slot is not None and served.state.items.find_one(body.item) < 0:
                warn(f"The model does not know the item {quoted(body.item)}, so the slot is empty.")
                return {"items": []}
            return search(served, body=body)

        return await on_thread(partial(_response, asker, served, slot, make))

    @app.get("/v1/recommendations", **answering(schemas.Recommendations))
    async def recommendations(
        user: _User = None,
        visitor: _Visitor = None,
        n: _Length = None,
        exclude_seen: _ExcludeSeen = None,
        slot: SlotName = None,
    ) -> Response:
        """The best items for a user or a visitor, with their latest events. An unknown one gets a newcomer's."""
        if slot is not None:
            request = _query(schemas.ListRequest, user=user, visitor=visitor, n=n, exclude_seen=exclude_seen, slot=slot)
            return await answered("recommendations", "query", request)
        if user is None and visitor is None:
            raise Refusal(422, "query", "user", "Send a user, a visitor or a slot.")
        asker = Asker(service, user, visitor)
        served, found = await asker.found_in(service.model, run)
        if found.is_unknown:
            unknown_users.inc()
        content = answers.plain_list(served, found, n or DEFAULT_LENGTH, exclude_seen)
        return as_json(asker.shown(content, served, None) | served.stamp | {"unknown_user": found.is_unknown})

    @app.post("/v1/recommendations", **answering(schemas.Recommendations))
    async def recommendations_with_rules(request: schemas.ListRequest) -> Response:
        """The best items for a user or a visitor, with any session, cart and rule."""
        return await answered("recommendations", "body", request)

    @app.post("/v1/page", **answering(slot_schemas.Page))
    async def page(request: slot_schemas.PageRequest) -> Response:
        """A list for each of a page's slots, with no item twice."""
        asker = Asker(service, request.user, request.visitor, request.preview)
        slots = asker.variants_of(pages.slots_asked_for(service.slots.current, request))
        models = {service.model, *(slot.model for slot in slots)}
        known = {model: await asker.found_in(model, run) for model in models}
        places = [pages.Place(slot, *known[slot.model]) for slot in slots]
        served, found = known[service.model]
        if found.is_unknown:
            unknown_users.inc()

        def answer() -> Answer:
            lists = zip(places, pages.page(served, found, places, request), strict=True)
            shown = {at.slot.slot.name: asker.shown(content, at.served, at.slot) for at, content in lists}
            return {"slots": shown, "unknown_user": found.is_unknown} | served.stamp

        return await on_thread(partial(with_warnings, answer))

    @app.get("/v1/similar", **answering(schemas.Similar))
    async def similar(
        item: _Item, n: _Length = None, slot: SlotName = None, user: _User = None, visitor: _Visitor = None
    ) -> Response:
        """The items most like one."""
        request = _query(schemas.SimilarRequest, item=item, n=n, slot=slot, user=user, visitor=visitor)
        if slot is not None:
            return await answered("similar", "query", request)
        served = service.current.served
        make = partial(answers.similar, served, item, "query", request)
        return _response(Asker(service, user, visitor), served, None, make)

    @app.post("/v1/similar", **answering(schemas.Similar))
    async def similar_with_rules(request: schemas.SimilarRequest) -> Response:
        """The items most like one, with any rule."""
        return await answered("similar", "body", request)

    @app.get("/v1/bought-with", **answering(schemas.Similar))
    async def bought_together(
        item: _Item, n: _FewLength = None, slot: SlotName = None, user: _User = None, visitor: _Visitor = None
    ) -> Response:
        """The items that go with one."""
        request = _query(schemas.BoughtWithRequest, item=item, n=n, slot=slot, user=user, visitor=visitor)
        return await answered("bought_with", "query", request)

    @app.post("/v1/bought-with", **answering(schemas.Similar))
    async def bought_together_with_rules(request: schemas.BoughtWithRequest) -> Response:
        """The items that go with one, with any rule."""
        return await answered("bought_with", "body", request)


def _query(body: Any, **parameters: object) -> Any:
    """Return the parameters that a GET was given, as the body of a POST."""
    return body(**{name: value for name, value in parameters.items() if value is not None})
