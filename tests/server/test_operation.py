"""The token that only reads, /health, and the version in each answer."""

import sqlite3
from contextlib import closing

import psycopg
import pytest
from fastapi.testclient import TestClient

import kithrec as kr
from tests import stores
from tests.server import processes
from tests.stores import until
from tests.support import refused

postgres = stores.postgres
address = stores.address
model_file = processes.model_file
launch = processes.launch

LISTS = {"/v1/recommendations", "/v1/similar", "/v1/bought-with", "/v1/page"}


def client_of(path, **options):
    return TestClient(kr.server.create_app(path, **options), base_url="http://127.0.0.1")


def test_the_second_token_opens_lists_and_nothing_else(model_file, small):
    with client_of(model_file, token="first", read_token="second") as client:
        reader = {"authorization": "Bearer second"}
        routes = [(method, route.path) for route in client.app.routes for method in route.methods]
        guarded = [route for route in routes if client.request(*route).status_code == 401]
        assert {"/v1/audience", "/v1/history", "/v1/events", "/v1/users", "/metrics"} < {path for _, path in guarded}
        for method, path in guarded:
            assert (client.request(method, path, headers=reader).status_code == 403) == (path not in LISTS), path
            assert client.request(method, path, headers={"authorization": "Bearer first"}).status_code not in (401, 403)
        assert len(client.get("/v1/recommendations?user=x", headers=reader).json()["items"]) == 10
        assert client.get("/v1/recommendations?user=x", headers={"authorization": "Basic second"}).status_code == 401


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"read_token": "a"}, "none for the other routes"),
        ({"read_token": "a", "no_token": True}, "none for the other routes"),
        ({"read_token": "a", "token": "a"}, "the same as the other"),
        ({"read_token": "", "token": "a"}, "one word"),
    ],
)
def test_a_second_token_that_guards_nothing_is_refused(model_file, options, cause):
    with refused(cause):
        kr.server.create_app(model_file, **options)


@processes.only_on_linux
def test_the_command_reads_the_second_token_from_a_file(launch, model_file, tmp_path):
    (first := tmp_path / "first").write_text("one\n")
    (second := tmp_path / "second").write_text("\n")
    command = "serve", model_file, "--port", 0, "--token-file", first, "--read-token-file", second
    assert launch(*command).ended() == 2
    second.write_text("two\n")
    with launch(*command).ready().connection() as connection:
        for path, status in ("/v1/recommendations?user=x", 200), ("/v1/history?user=x", 403):
            connection.request("GET", path, headers={"authorization": "Bearer two"})
            with connection.getresponse() as response:
                assert (response.status, bool(response.read())) == (status, True)


def test_health_tells_of_a_store_that_can_only_be_read(model_file, address):
    is_sqlite = address.endswith(".sqlite")
    with client_of(model_file, events=address) as client:
        assert client.get("/health").json()["events"] == "ok"
        with closing((sqlite3 if is_sqlite else psycopg).connect(address)) as other:
            other.execute("UPDATE kithrec_store SET last_number = last_number")
            until(lambda: client.get("/health").json() == {"status": "ok", "events": "unavailable"})
        until(lambda: client.get("/health").json()["events"] == "ok")
        assert client.app.state.service.feed.store.position()[1] == 0


def test_the_version_changes_with_the_catalogue_though_the_fit_does_not(model_file, small):
    def versions(client):
        paths = "/v1/model", "/v1/recommendations?user=x", f"/v1/similar?item={item}", f"/v1/audience?item={item}"
        return {(answer["fit_id"], answer["version"]) for answer in (client.get(path).json() for path in paths)}

    item = small.item_ids[0]
    with client_of(model_file) as client, client_of(model_file) as other:
        ((fit_id, before),) = versions(client) | versions(other)
        kr.load(model_file).update(item_features={"item": [item], "stock": [0]}).save(model_file)
        until(lambda: before not in dict(versions(client)).values())
        ((same_fit_id, _),) = versions(client)
        assert same_fit_id == fit_id
