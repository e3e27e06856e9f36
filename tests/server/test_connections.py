"""The limits on a connection, with short waits in place of the real ones."""

import socket
import threading

import pytest
import uvicorn
from starlette.responses import Response

from kithrec.server import connections
from kithrec.server.settings import MOST_HEAD_BYTES
from tests.stores import until

GET = b"GET / HTTP/1.1\r\nHost: localhost\r\n"
CHUNKED = b"POST / HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"


async def app(scope, receive, send):
    while scope["method"] == "POST" and (await receive()).get("more_body"):
        pass
    await Response()(scope, receive, send)


@pytest.fixture(scope="module")
def port():
    options = {"http": connections.LimitedConnection, "timeout_keep_alive": 1.5, "lifespan": "off", "log_config": None}
    server = uvicorn.Server(uvicorn.Config(app, ws="none", **options))
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.MonkeyPatch.context() as patch:
        patch.setattr(connections, "_SECONDS_FOR_A_REQUEST", 1)
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        until(lambda: server.started)
        yield listener.getsockname()[1]
        server.should_exit = True
        thread.join()


def statuses_until_closed(client):
    with client, client.makefile("rb") as answers:
        return [int(line.split()[1]) for line in answers if line.startswith(b"HTTP/1.1")]


def head_of(size):
    return (GET + b"Cookie: ").ljust(size - 4, b"a") + b"\r\n\r\n"


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        pytest.param(head_of(MOST_HEAD_BYTES), [200], id="the longest head"),
        pytest.param(head_of(MOST_HEAD_BYTES + 1), [431], id="a longer head"),
        pytest.param(b"GET /".ljust(MOST_HEAD_BYTES + 1, b"a"), [431], id="a long URL"),
        pytest.param(head_of(1000) * 100, [200] * 100, id="many requests at once"),
        pytest.param(CHUNKED + b"1\r\na\r\n" * 30_000 + b"0\r\n\r\n", [200], id="a body in small chunks"),
        pytest.param(b"", [], id="nothing"),
        pytest.param(b"\r\n", [408], id="a blank line"),
        pytest.param(GET, [408], id="half a head"),
        pytest.param(GET + b"\r\n" + GET, [200, 408], id="a request and a half"),
    ],
)
def test_a_request_is_answered_within_its_limits_and_every_connection_ends(port, sent, expected):
    client = socket.create_connection(("127.0.0.1", port), 30)
    client.sendall(sent)
    assert statuses_until_closed(client) == expected


def test_a_connection_ends_after_a_body_that_came_later_than_its_answer(port):
    client = socket.create_connection(("127.0.0.1", port), 30)
    client.sendall(GET + b"Content-Length: 1\r\n\r\n")
    client.recv(1, socket.MSG_PEEK)
    client.sendall(b"a")
    assert statuses_until_closed(client) == [200]
