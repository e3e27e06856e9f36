"""The server behind a real Caddy and a real nginx, each on loopback and with its defaults."""

import json
import time
from contextlib import contextmanager

import httpx
import psutil
import pytest

from tests import stores
from tests.server import processes
from tests.stores import daemon, free_port, program, stored

pytestmark = processes.only_on_linux
postgres = stores.postgres
model_file = processes.model_file
launch = processes.launch
serve = processes.serve

BEARER = {"authorization": "Bearer s3cret"}
EVENTS = {"events": [{"user": "newcomer", "item": "jazz-001"}]}


def caddy(port, upstream):
    proxy = {"handler": "reverse_proxy", "upstreams": [{"dial": f"127.0.0.1:{upstream}"}]}
    site = {"listen": [f"127.0.0.1:{port}"], "automatic_https": {"disable": True}, "routes": [{"handle": [proxy]}]}
    settings = {"admin": {"disabled": True}, "apps": {"http": {"servers": {"site": site}}}}
    return daemon([program("caddy"), "run", "--config", "caddy.json"], port, {"caddy.json": json.dumps(settings)})


def nginx(port, upstream):
    folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    settings = f"""
        daemon off; master_process off; pid pid; events {{}}
        http {{
            access_log off; {folders}
            server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://127.0.0.1:{upstream}; }} }}
        }}"""
    return daemon([program("nginx"), "-p", ".", "-e", "stderr", "-c", "settings"], port, {"settings": settings})


@contextmanager
def through(proxy, server):
    with proxy(port := free_port(), server.port), httpx.Client(trust_env=False, timeout=60) as client:
        client.base_url = f"http://127.0.0.1:{port}"
        yield client


def statuses(client, **headers):
    read = client.get("/v1/recommendations?user=newcomer", headers=headers)
    return [read.status_code, client.post("/v1/events", json=EVENTS, headers=headers).status_code]


@pytest.mark.parametrize("proxy", [caddy, nginx])
def test_a_server_with_no_token_refuses_what_a_proxy_forwards(serve, model_file, proxy):
    server = serve()
    with through(proxy, server) as client:
        for host in ("lists.example", "localhost", f"127.0.0.1:{server.port}"):
            assert statuses(client, host=host) == [403, 403]
    assert stored(f"{model_file}.events.sqlite") == []
    assert server.post("newcomer", "jazz-001") == 200


@pytest.mark.parametrize("proxy", [caddy, nginx])
def test_its_waiver_lets_a_proxy_in(serve, proxy):
    with through(proxy, serve("--no-token")) as client:
        assert statuses(client, host="lists.example") == [200, 200]


def test_with_a_token_behind_caddy_and_pgbouncer_every_event_is_stored_on_one_connection(serve, postgres, tmp_path):
    def connections():
        sockets = processes.sockets_of(psutil.Process(server.process.pid))
        return {one.raddr for one in sockets if one.laddr.port == server.port and one.status == psutil.CONN_ESTABLISHED}

    (tmp_path / "token").write_text("s3cret\n")
    with postgres.pooled(2) as address:
        server = serve("--token-file", tmp_path / "token", "--events", address)
        with through(caddy, server) as client:
            assert statuses(client, host="lists.example") == [401, 401]
            for _ in range(100):
                assert statuses(client, host="lists.example", **BEARER) == [200, 200]
            kept = connections()
            time.sleep(5.5)  # Past uvicorn's own limit for an idle connection.
            assert connections() == kept != set()
        assert len(stored(address)) == 100
