"""The application: its routes, its page and its gate."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any

from anyio import to_thread
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.routing import Match

from kithrec._util.version import __version__
from kithrec.errors import KithrecError
from kithrec.server import schemas
from kithrec.server.gate import Gate
from kithrec.server.parameters import parameters_by_route
from kithrec.server.responses import Refusal, as_json
from kithrec.server.routes import add_routes
from kithrec.server.service import Service
from kithrec.server.settings import Settings

_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css"}
_PAGE = {
    "/" if file.name == "index.html" else f"/{file.name}": (file.name, kind)
    for file in files(__package__).joinpath("static").iterdir()
    if (kind := _TYPES.get(file.name.rpartition(".")[2]))
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_MOST_FAULTS = 20


def build_app(settings: Settings) -> FastAPI:
    service = Service(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await to_thread.run_sync(service.start)
        yield
        service.stop()

    app = FastAPI(
        title="kithrec", version=__version__, docs_url=None, redoc_url=None, redirect_slashes=False, lifespan=lifespan
    )
    app.state.service = service
    add_routes(app, service)

    @app.head("/health", include_in_schema=False)
    @app.get("/health", responses={200: {"model": schemas.Health}})
    async def health() -> Response:
        """It answers once lists can be made, and says whether events can be stored. It needs no token."""
        has_store = service.feed.is_current(service.model.current.pending) and await service.writes.are_taken()
        return as_json({"status": "ok", "events": "ok" if has_store else "unavailable"})

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def prometheus() -> Response:
        """For Prometheus, over all the workers."""
        service.models.report()
        return Response(service.metrics.text(), media_type=CONTENT_TYPE_LATEST)

    for path, (name, kind) in _PAGE.items():
        app.add_route(path, _static(name, kind), include_in_schema=False)
    for error in (Refusal, RequestValidationError, HTTPException, KithrecError):
        app.add_exception_handler(error, _refused)
    if settings.token is not None:
        _declare_token(app.openapi())
    routes = parameters_by_route(app)
    app.add_middleware(Gate, settings=settings, service=service, routes=routes, open_routes=["/health", *_PAGE])
    return app


def _static(name: str, kind: str) -> Callable[[Request], Awaitable[Response]]:
    content = files(__package__).joinpath("static", name).read_bytes()

    async def send(_: Request) -> Response:
        return Response(content, media_type=kind, headers={"content-security-policy": _POLICY})

    return send


async def _refused(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        if (first := error.errors()[0])["type"] == "json_invalid":
            message = f"It is not JSON: {first['ctx']['error']}, at character {first['loc'][1]:,}."
            return Refusal(400, "body", None, message).response()
        faults = [{name: fault[name] for name in ("loc", "msg", "type")} for fault in error.errors()[:_MOST_FAULTS]]
        return as_json({"detail": faults}, 422)
    if isinstance(error, HTTPException):
        part = {400: "body", 405: "method"}.get(error.status_code, "path")
        headers = {"allow": _methods(request)} if part == "method" else error.headers
        error = Refusal(error.status_code, part, None, error.detail, headers)
    return (error if isinstance(error, Refusal) else Refusal(422, "body", None, str(error))).response()


def _methods(request: Request) -> str:
    """Return every method that the path takes. Starlette names only those of its first route."""
    routes = [route for route in request.app.routes if route.matches(request.scope)[0] is not Match.NONE]
    return ", ".join(sorted(method for route in routes for method in route.methods))


def _declare_token(schema: dict[str, Any]) -> None:
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}]
    schema["paths"]["/health"]["get"]["security"] = []
