"""What every request passes first: who may ask, how much, and the count of it."""

import asyncio
import hashlib
import hmac
import ipaddress
import time
from collections.abc import Collection, Mapping
from functools import lru_cache

from anyio import to_thread
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kithrec.server.parameters import Parameters
from kithrec.server.responses import Refusal
from kithrec.server.service import Service
from kithrec.server.settings import MOST_BODY_BYTES, MOST_QUEUED, Settings

_SECONDS_FOR_A_BODY = 10
# How the names of the headers that proxies add begin.
_PROXY_HEADERS = tuple(
    b"forwarded x-forwarded- x-original- via x-real-ip x-client-ip true-client-ip cdn-loop cf- x-envoy-".split()
)
_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]

# All that the second token opens. Any other route needs the first, and so does one that is added later.
_LIST_ROUTES = frozenset(
    {("POST", "/v1/page")}
    | {(method, f"/v1/{name}") for method in ("GET", "POST") for name in ("recommendations", "similar", "bought-with")}
)


@lru_cache(64)
def is_loopback(host: str) -> bool | None:
    """Return whether the host is this machine's loopback, or None for a name other than localhost."""
    if host.lower().rstrip(".") == "localhost":
        return True
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return None
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _digest(token: str | None) -> bytes | None:
    """Digests have one length, so the time that a comparison takes tells nothing of the token's."""
    return None if token is None else hashlib.sha256(token.encode()).digest()


def _without_port(host: str) -> str:
    name, colon, port = host.rpartition(":")
    return name if colon and port.isdecimal() else host


def _require_local_caller(scope: Scope, headers: dict[bytes, bytes], is_open: bool) -> None:
    """Refuses what a server with no token must not answer: whatever shows that it came from another machine."""
    server = str((scope.get("server") or [""])[0])
    if is_loopback(server) is False:
        if is_open:
            return
        raise Refusal(403, "header", "authorization", "A server on this address needs a token, and has none.")
    # A page whose name has been pointed at 127.0.0.1 is same-origin to a browser, and only its Host shows it.
    host = _without_port(headers.get(b"host", b"").decode("latin-1"))
    if not host or not (is_loopback(host) or host == server):
        raise Refusal(403, "header", "host", "Without a token, this server answers only as localhost.")
    # nginx's plain proxy_pass adds no header, and sends the server's own address as Host. It does speak HTTP/1.0.
    if (
        scope.get("http_version") == "1.0"
        or any(name.startswith(_PROXY_HEADERS) for name in headers)
        or is_loopback(str((scope.get("client") or [""])[0])) is False
    ):
        message = (
            "Without a token, this server refuses what a proxy forwards, and HTTP/1.0. "
            "Give it a token, or --no-token if the proxy checks callers."
        )
        raise Refusal(403, "header", "authorization", message)


def _is_of_another_site(headers: dict[bytes, bytes], host: bytes) -> bool:
    # A browser sends no Origin with a plain GET, and a proxy may change Host, so its own verdict comes first.
    if (site := headers.get(b"sec-fetch-site")) in (b"cross-site", b"same-site", b"same-origin"):
        return site != b"same-origin"
    origin = headers.get(b"origin")
    return origin is not None and origin.lower().partition(b"://")[2] != host.lower()


class Gate:
    """Checks and counts each request. It is plain ASGI, since Starlette's base class costs more than a list."""

    def __init__(
        self,
        app: ASGIApp,
        settings: Settings,
        service: Service,
        routes: Mapping[tuple[str, str], Parameters],
        open_routes: Collection[str],
    ) -> None:
        self._app = app
        self._token = _digest(settings.token)
        self._read_token = _digest(settings.read_token)
        self._serves_any_host = settings.no_token or settings.token is not None
        self._service = service
        self._metrics = service.metrics
        self._parameters = routes
        self._routes = frozenset(path for _, path in routes)
        self._open_routes = frozenset(open_routes)
        self._queued = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = time.perf_counter()
        route = scope["path"].removeprefix(scope.get("root_path", "").rstrip("/"))
        status = 500

        async def send_and_note(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        try:
            headers = dict(scope["headers"])
            self._check_caller(scope, headers, route)
            body = b""
            if scope["method"] in ("POST", "DELETE"):
                body = await _whole_body(headers, receive)
                receive = _replaying(body, receive)
            if (parameters := self._parameters.get((scope["method"], route))) is not None:
                parameters.check(scope["query_string"], body)
                if scope["method"] in ("GET", "HEAD") and _announces_body(headers):
                    raise Refusal(422, "body", None, "Only a POST may have a body.")
            await self._answer(route, scope, receive, send_and_note)
        except Refusal as refusal:
            await refusal.response()(scope, receive, send_and_note)
        finally:
            self._metrics.record(route if route in self._routes else "other", status, time.perf_counter() - started)

    def _check_caller(self, scope: Scope, headers: dict[bytes, bytes], route: str) -> None:
        host = headers.get(b"host", b"")
        is_open = route in self._open_routes
        if not self._serves_any_host:
            _require_local_caller(scope, headers, is_open)
        if is_open:
            return
        if _is_of_another_site(headers, host):
            raise Refusal(403, "header", "origin", "Another site's page may not call this server.")
        if self._token is None:
            return
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        sent = hashlib.sha256(token.strip() if scheme.lower() == b"bearer" else b"").digest()
        if hmac.compare_digest(sent, self._token):
            return
        if self._read_token is None or not hmac.compare_digest(sent, self._read_token):
            message = "Send the token, as Authorization: Bearer TOKEN."
            raise Refusal(401, "header", "authorization", message, {"www-authenticate": "Bearer"})
        if (scope["method"], route) not in _LIST_ROUTES:
            raise Refusal(403, "header", "authorization", "This token only reads lists. Send the other one.")

    async def _answer(self, route: str, scope: Scope, receive: Receive, send: Send) -> None:
        if self._queued >= MOST_QUEUED and route not in ("/health", "/metrics"):
            raise Refusal.busy(f"This worker has {MOST_QUEUED} requests waiting, which is the limit.")
        self._queued += 1
        try:
            if not self._service.is_started:  # As in an application that is mounted in another, and sees no start-up.
                await to_thread.run_sync(self._service.start)
            await asyncio.sleep(0)  # A quick answer never yields, so without this the queue would not be seen.
            await self._app(scope, receive, send)
        finally:
            self._queued -= 1


def _announces_body(headers: dict[bytes, bytes]) -> bool:
    return headers.get(b"content-length", b"0") != b"0" or b"transfer-encoding" in headers


async def _whole_body(headers: dict[bytes, bytes], receive: Receive) -> bytes:
    """Reads a body within its limits. It is read first, so that a slow sender takes no place in the queue."""
    too_large = Refusal(413, "body", None, f"A body may have up to {MOST_BODY_BYTES:,} bytes.")
    if (stated := headers.get(b"content-length", b"")).isdigit() and int(stated[:20]) > MOST_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_SECONDS_FOR_A_BODY):
            while True:
                message = await receive()
                if message["type"] != "http.request":
                    raise Refusal(400, "body", None, "The body was cut short.")
                body += message.get("body", b"")
                if len(body) > MOST_BODY_BYTES:
                    raise too_large
                if not message.get("more_body"):
                    break
    except TimeoutError:
        raise Refusal(408, "body", None, f"The body did not come within {_SECONDS_FOR_A_BODY} seconds.") from None
    kind = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
    if body and not (kind.startswith(b"application/") and kind.endswith((b"/json", b"+json"))):
        raise Refusal(415, "header", "content-type", "Send JSON, with Content-Type: application/json.")
    return bytes(body)


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
