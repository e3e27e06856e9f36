"""The routes that erase a user, and that join a guest to an account."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any

from fastapi import FastAPI, Query, Response
from pydantic import BaseModel, Field

from kithrec._util.messages import quoted
from kithrec.errors import KithrecError
from kithrec.server import schemas
from kithrec.server.intake import find_spelling, person_named
from kithrec.server.responses import Refusal, as_json
from kithrec.server.service import Service
from kithrec.server.settings import LONGEST_ID, SECONDS_TO_STORE
from kithrec.storage.erasures import UNFINISHED
from kithrec.storage.events.records import is_storable
from kithrec.storage.events.users import MergeConflictError

_SECONDS_TO_ERASE = 60  # SQLite's file is rewritten.


class Erased(BaseModel):
    erased: bool = Field(description="True, whether or not anything was known of them.")


class Merged(BaseModel):
    user: str = Field(description="The account that now has the guest's events: the last, in a chain of merges.")


def add_user_routes(
    app: FastAPI, service: Service, run: Callable[..., Awaitable[Any]], answering: Callable[[type], dict[str, Any]]
) -> None:
    """Add the routes. `run` runs a job on a thread of some kind, and `answering` declares a route's responses."""
    users = service.feed.users

    def spelling(given: object, part: str, field: str) -> str:
        text = find_spelling(service.model.current.served.state.users, given)[1]
        if not text or not is_storable(text):
            raise Refusal(422, part, field, "It must be text that is not empty, and has no NUL.")
        return text

    async def stored(kind: str, job: Callable[[], Any], seconds: float) -> Any:
        try:
            return await run(kind, job, seconds)
        except MergeConflictError as error:
            raise Refusal(409, "body", "from", str(error)) from None
        except (KithrecError, TimeoutError) as error:
            service.feed.log_refusal(error)
            raise Refusal.busy("The change could not be stored. Send it again.") from None

    @app.delete("/v1/users", **answering(Erased))
    async def erase(
        user: Annotated[
            str | None, Query(max_length=LONGEST_ID, description="In the query, if there is no body.")
        ] = None,
        request: schemas.ErasureRequest | None = None,
    ) -> Response:
        """Erases a user for good, with every guest merged into them, and answers once no list can use them."""
        if (user is None) == (request is None):
            raise Refusal(422, "query", "user", "Name the user once: in the query, or in a JSON body.")
        key = spelling(user, "query", "user") if request is None else spelling(request.user, "body", "user")
        if faults := await stored("erasures", partial(users.erase, key), _SECONDS_TO_ERASE):
            raise Refusal.busy(" ".join([UNFINISHED, *faults]))
        return as_json({"erased": True})

    @app.post("/v1/users/merge", **answering(Merged))
    async def merge(request: schemas.MergeRequest) -> Response:
        """Gives a guest's events, past and future, to an account, and answers once that is durable."""
        guest = spelling(request.guest, "body", "from")
        account = spelling(request.into, "body", "into")
        served = service.model.served
        for field, id in ("from", guest), ("into", account):
            if person_named(served, id) is None:  # Every guest who was sent under it would get that person's lists.
                raise Refusal(422, "body", field, f"{quoted(id)} is a placeholder, which names nobody. Send an ID.")
        state = served.state
        if state.tokeniser is not None or state.histories is None:
            raise Refusal(422, "body", "from", "A model of documents, or one without histories, has none to merge.")
        await stored("writes", partial(users.merge, guest, account), SECONDS_TO_STORE)
        return as_json({"user": users.account_of(account)})
