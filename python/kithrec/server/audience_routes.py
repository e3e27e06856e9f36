"""The routes that say who should hear of an item."""

from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Query, Response
from pydantic import BaseModel, Field

from kithrec._util.arrays import Positions
from kithrec._util.messages import collected_warnings
from kithrec.errors import KithrecError
from kithrec.models.queries.audience import likeliest_users
from kithrec.ranking.recommender import Recommender
from kithrec.server import answers, schemas
from kithrec.server.responses import Refusal, as_json, blamed_on
from kithrec.server.served import ServedModel
from kithrec.server.service import Service
from kithrec.server.settings import LONGEST_ID, MOST_LISTED
from kithrec.storage.events.records import StoredEvent

_Id = Annotated[str, Query(max_length=LONGEST_ID, description="Its ID.")]

_AUDIENCE = 1000
_MOST_USERS = 250_000  # Of a model with a sparse term, whose audience costs about as much as a list for everyone.
_MOST_WAITING = 2


class Member(BaseModel):
    user: str = Field(description="Their ID.")
    score: float = Field(description="It compares across users.")


class Audience(schemas.Answer):
    users: list[Member] = Field(description="The likeliest first.")


def _audience(service: Service, part: str, body: schemas.AudienceRequest) -> Response:
    served, pending = service.current
    state = served.state
    if (item := state.items.find_one(body.item)) < 0:
        raise answers.unknown(part, "item", body.item)
    if state.weights.has_sparse_term and len(state.users) > _MOST_USERS:
        message = f"A server finds this model's audiences among up to {_MOST_USERS:,} users. Run: kithrec audience"
        raise Refusal(422, part, "item", message)
    items = np.array([item], np.int32)
    known = service.feed.users
    later: dict[int, list[StoredEvent]] = defaultdict(list)
    try:
        for events in service.feed.store.between(pending.after, pending.through):
            for event in events:
                if (
                    state.items.find_one(event.item) == item
                    and (user := state.users.find_one(known.account_of(event.user))) >= 0
                ):
                    later[user].append(event)
    except KithrecError:
        raise Refusal.busy("The events cannot be read, and they say who has the item now. Ask again later.") from None
    hidden = known.hidden_rows(served)
    with collected_warnings() as warnings, blamed_on(part, "item"):
        found = likeliest_users(state, 1, items, body.n + len(later) + len(hidden), body.exclude_seen)

    def has_it(user: int, id: str) -> bool:
        guests = known.find(served, id).guest_rows
        theirs = answers.User(user, later.get(user, ()), False, guests)
        return bool(guests or theirs.pending) and _is_left_out(served, theirs, items, body)

    members = zip(found.items.tolist(), state.users.texts(found.items), found.scores.tolist(), strict=True)
    users = [{"user": id, "score": score} for user, id, score in members if user not in hidden and not has_it(user, id)]
    content = {"users": users[: body.n], **served.stamp}
    return as_json(content | {"warnings": warnings} if warnings else content)


def _is_left_out(served: ServedModel, user: answers.User, items: Positions, body: schemas.AudienceRequest) -> bool:
    """Return whether the user's events since the fit bar the item from their own list."""
    excluded = Recommender(served.state, 1).excluded(answers.batch_of(served, user), body.exclude_seen)
    return bool(items[0] in excluded.indices)


def add_audience_routes(app: FastAPI, service: Service, answering: Callable[[type], dict[str, Any]]) -> None:
    """Add the routes. `answering` declares a route's responses."""
    limiter = CapacityLimiter(1)  # Audiences have a thread of their own, so that they hold up no list.

    async def audience_of(part: str, body: schemas.AudienceRequest) -> Response:
        if limiter.statistics().tasks_waiting >= _MOST_WAITING:
            raise Refusal.busy("This worker finds one audience at a time, and others are waiting.")
        return await to_thread.run_sync(_audience, service, part, body, limiter=limiter)

    @app.get("/v1/audience", **answering(Audience))
    async def audience(
        item: _Id,
        n: Annotated[int, Query(ge=1, le=MOST_LISTED, description="The most to give.")] = _AUDIENCE,
        exclude_seen: Annotated[bool, Query(description="Whether to leave out those who have had it.")] = True,
    ) -> Response:
        """The users who are likeliest to take an item. It gives out their IDs, so no page may call it."""
        return await audience_of("query", schemas.AudienceRequest(item=item, n=n, exclude_seen=exclude_seen))

    @app.post("/v1/audience", **answering(Audience))
    async def audience_by_post(request: schemas.AudienceRequest) -> Response:
        """The users who are likeliest to take an item."""
        return await audience_of("body", request)
