import hmac
import logging
from importlib.resources import files

import httpx
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

import kithrec as kr
from tests.support import refused

TOKEN = "s3cret-t0ken"
BEARER = {"authorization": f"Bearer {TOKEN}"}
STATIC = [file.name for file in files("kithrec.server").joinpath("static").iterdir() if file.name != "index.html"]
OPEN = ["/health", "/", *(f"/{name}" for name in STATIC)]
ELSEWHERE = ("192.0.2.1", 8000)  # Only ever written into a scope.


@pytest.fixture(scope="module")
def model(small):
    return kr.Popularity().fit(small)


@pytest.fixture(scope="module")
def guarded(serve, model):
    return serve(model, token=TOKEN).client


@pytest.fixture(scope="module")
def local(serve, model):
    return serve(model).client


def status(client, path="/v1/model", bound=("127.0.0.1", 8000), **headers):
    """As if the server's socket had that address."""

    async def app(scope, receive, send):
        await client.app(scope | {"server": bound}, receive, send)

    async def get():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as inner:
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            return (await inner.get("http://127.0.0.1:8000" + path, headers=named)).status_code

    return client.portal.call(get)


def test_only_health_and_the_page_are_open(guarded):
    asked = {(method, route.path) for route in guarded.app.routes for method in route.methods}
    assert {("GET", "/metrics"), ("GET", "/openapi.json"), ("POST", "/v1/events")} < asked
    for method, path in [*asked, ("GET", "/nothing"), ("GET", "/health/"), ("GET", "/health/%2e%2e/metrics")]:
        assert guarded.request(method, path).status_code == (200 if path in OPEN else 401), path
        assert guarded.request(method, path, headers=BEARER).status_code != 401
    assert guarded.get("/health").json() == {"status": "ok", "events": "ok"}
    assert guarded.get("/openapi.json", headers=BEARER).json()["security"] == [{"token": []}]


def test_only_the_whole_token_will_do_and_it_is_never_shown(guarded, caplog):
    caplog.set_level(logging.DEBUG, "kithrec")
    wrong = [
        "",
        "Bearer",
        TOKEN,
        f"Basic {TOKEN}",
        f"Bearer {TOKEN}x",
        f"Bearer {TOKEN[:-1]}",
        f"Bearer {TOKEN.upper()}",
    ]
    for given in [*wrong, b"Bearer \xff"]:
        response = guarded.get("/v1/model", headers={"authorization": given})
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
        assert TOKEN not in response.text
    assert status(guarded, authorization=f"bearer  {TOKEN}") == 200
    assert status(guarded, bound=ELSEWHERE, host="recs.example", **BEARER) == 200
    assert status(guarded, bound=ELSEWHERE) == 401
    assert TOKEN not in caplog.text + guarded.get("/metrics", headers=BEARER).text


def test_tokens_are_compared_in_constant_time_at_one_length(guarded, monkeypatch):
    lengths = []
    monkeypatch.setattr(hmac, "compare_digest", lambda *pair: lengths.extend(map(len, pair)))
    assert status(guarded, **BEARER) == status(guarded, authorization="Bearer x") == 401
    assert lengths == [32] * 4


def test_a_token_that_cannot_be_used_is_refused_without_being_shown():
    for token in ("", "two words", "naïve", b"bytes"):
        with refused(r"^A token is one word of printable ASCII\. Make one with: [a-z0-9 -]+$"):
            kr.server.create_app("model.kith", token=token)
    with refused("a token, and a waiver"):
        kr.server.create_app("model.kith", token=TOKEN, no_token=True)


def test_on_loopback_only_its_own_names_are_answered(local):
    for host in ("localhost", "LOCALHOST.:8000", "127.0.0.1:1", "127.0.0.2", "[::1]", "[::1]:8000"):
        assert status(local, host=host) == 200
    for host in ("site.example", "localhost.site.example", "127.0.0.1.site.example:8000", "0.0.0.0:8000", b"\xff:\xb2"):
        for bound in ("127.0.0.1", "::1", "::ffff:127.0.0.1"):
            assert status(local, bound=(bound, 8000), host=host) == status(local, "/", (bound, 8000), host=host) == 403


def test_without_a_token_what_a_proxy_forwards_is_refused(local, guarded, serve, model):
    waived = serve(model, no_token=True).client
    for name in ("forwarded", "x_forwarded_for", "x_forwarded_proto", "x_real_ip", "via", "cf_connecting_ip"):
        for bound in (("127.0.0.1", 8000), ("/run/kithrec.sock", None)):
            assert status(local, bound=bound, **{name: "127.0.0.1"}) == 403
        assert status(guarded, **BEARER, **{name: "192.0.2.7"}) == status(waived, **{name: "192.0.2.7"}) == 200
    assert status(local, bound=("/run/kithrec.sock", None), host="recs.example") == status(local, host="") == 403
    assert status(local, bound=("/run/kithrec.sock", None), host="localhost") == 200


def fault(response):
    assert response.status_code == 422, response.text
    return response.json()["detail"][0]["loc"]


def test_every_route_refuses_a_parameter_that_it_does_not_take(local):
    for route in local.app.routes:
        for method in route.methods - {"HEAD"}:
            for query in ("category=tea", "ofset=10", "usr", "N="):
                name = query.partition("=")[0]
                assert fault(local.request(method, f"{route.path}?{query}")) == ["query", name], route.path
        if "POST" in route.methods:
            assert fault(local.post(f"{route.path}?n=3", json={})) == ["query", "n"]
            faults = local.post(route.path, json={"category": "tea"}).json()["detail"]
            assert ["body", "category"] in [one["loc"] for one in faults]
    assert fault(local.get("/v1/similar?item=jazz-001&exclude_seen=true")) == ["query", "exclude_seen"]
    assert fault(local.request("GET", "/v1/recommendations?user=a", json={"deny": ["jazz-001"]})) == ["body"]


def test_a_name_that_comes_twice_is_refused(local):
    assert fault(local.get("/v1/recommendations?user=a&n=3&%75ser=b")) == ["query", "user"]
    assert fault(local.get("/v1/items?n=3&n=3")) == ["query", "n"]
    for path, body, place in [
        ("/v1/recommendations", '{"user": "a", "deny": ["x"], "deny": []}', ["deny"]),
        ("/v1/events", '{"events": [{"user": "a", "item": "x", "item": "y"}]}', ["events", 0, "item"]),
    ]:
        assert fault(local.post(path, content=body, headers={"content-type": "application/json"})) == ["body", *place]
    assert local.get("/v1/history?user=a").json()["pending_events"] == 0


def test_another_sites_page_is_refused(local):
    for origin in ("https://site.example", "null", "http://127.0.0.1:8001", "http://localhost:8000"):
        assert status(local, origin=origin) == 403
    for site in ("cross-site", "same-site"):
        assert status(local, sec_fetch_site=site) == 403
        assert status(local, "/", sec_fetch_site=site) == 200
    assert status(local, origin="http://127.0.0.1:8000") == status(local, sec_fetch_site="none") == 200
    assert status(local, host="site.example", origin="http://site.example", sec_fetch_site="same-origin") == 403
    assert "frame-ancestors 'none'" in local.get("/").headers["content-security-policy"]


def test_the_page_works_behind_a_proxy_that_changes_host(guarded):
    assert status(guarded, origin="https://recs.example", sec_fetch_site="same-origin", **BEARER) == 200


def test_another_address_needs_a_token_or_its_waiver(local, serve, model):
    assert status(local, bound=ELSEWHERE) == status(local, "/metrics", ELSEWHERE) == 403
    assert status(local, "/health", ELSEWHERE) == 200
    waived = serve(model, no_token=True).client
    assert status(waived, bound=ELSEWHERE, host="recs.example") == status(waived, host="recs.example") == 200
    assert status(waived, bound=ELSEWHERE, origin="https://site.example") == 403


def test_it_can_be_mounted_under_a_prefix(model, tmp_path):
    model.save(tmp_path / "model.kith")
    inner = kr.server.create_app(tmp_path / "model.kith", token=TOKEN)
    outer = FastAPI()
    outer.mount("/recs", inner)
    try:
        with TestClient(outer) as client:
            assert [client.get("/recs" + path).status_code for path in ["", *OPEN]] == [200] * (len(OPEN) + 1)
            assert client.get("/recs/v1/model").status_code == 401
            answer = client.get("/recs/v1/recommendations?user=jazz-fan-001", headers=BEARER).json()
            assert [row["item"] for row in answer["items"]] == model.recommend("jazz-fan-001")["item"].tolist()
            assert client.get("/recs/openapi.json", headers=BEARER).json()["servers"] == [{"url": "/recs"}]
            assert client.put("/recs/v1/events", headers=BEARER).headers["allow"] == "POST"
            assert 'route="/v1/model",status="401"} 1.0' in client.get("/recs/metrics", headers=BEARER).text
    finally:
        inner.state.service.stop()
