"""Uvicorn's HTTP connection, with limits on a request's head and on its time, of which uvicorn has none."""

import asyncio
from http import HTTPStatus

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from kithrec.server.responses import Refusal
from kithrec.server.settings import MOST_HEAD_BYTES

_SECONDS_FOR_A_REQUEST = 20  # From its first byte to its last.


class LimitedConnection(HttpToolsProtocol):
    _held_bytes = 0  # Since the parser last handed anything on: a head, or the trailers after a body in chunks.
    _is_mid_request = False
    _request_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._close_when_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_request_timer()
        self._unset_keepalive_if_required()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            if not (room := MOST_HEAD_BYTES - self._held_bytes):
                self._refuse(431, f"The URL and the headers may have up to {MOST_HEAD_BYTES:,} bytes.")
                return
            self._held_bytes += min(room, len(data))
            self._is_mid_request = True
            super().data_received(data[:room])
            data = data[room:]
        if self._is_mid_request and self._request_timer is None:
            message = f"The request did not come within {_SECONDS_FOR_A_REQUEST} seconds."
            self._request_timer = self.loop.call_later(_SECONDS_FOR_A_REQUEST, self._refuse, 408, message)

    def on_message_begin(self) -> None:
        self._is_mid_request = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._held_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._held_bytes = 0
        self._is_mid_request = False
        self._cancel_request_timer()
        if self.cycle.response_complete:  # It was refused before its body came, which stopped uvicorn's own timer.
            self._close_when_idle()
        super().on_message_complete()

    def _close_when_idle(self) -> None:
        self._unset_keepalive_if_required()
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)

    def _cancel_request_timer(self) -> None:
        if self._request_timer is not None:
            self._request_timer.cancel()
            self._request_timer = None

    def _refuse(self, status: int, message: str) -> None:
        """Closes the connection, with an answer unless the application owes one."""
        if not self.transport.is_closing() and (self.cycle is None or self.cycle.response_complete):
            response = Refusal(status, "header", None, message, {"connection": "close"}).response()
            lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}".encode(), *map(b": ".join, response.raw_headers)]
            self.transport.write(b"\r\n".join([*lines, b"", response.body]))
        self.transport.close()
