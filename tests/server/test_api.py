import asyncio
import json
import warnings

import httpx
import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec.models.registry import MODELS
from kithrec.server import settings
from tests.support import training_data

USER = "jazz-fan-001"
ITEM = "jazz-002"
SOME = ["jazz-003", "metal-002", "folk-004", "jazz-005", "metal-001", "folk-001", "jazz-009"]
JSON = {"content-type": "application/json"}
RULES = [
    {},
    {"n": 3, "exclude_seen": False},
    {"n": 1000, "reasons": True},
    {"allow": SOME, "deny": SOME[:2], "exclude_seen": False},
    {"where": [("price", "<", 40), ("genre", "in", ["jazz", "folk"])], "deny": SOME},
    {"max_per": ("genre", 1)},
    {"diversity": 0.6, "max_per": [("genre", 4)], "reasons": True},
]


def assert_same(answer, table):
    rows = answer["items"]
    assert [row["item"] for row in rows] == list(map(str, table["similar" if "similar" in table else "item"]))
    scores = table["score" if "score" in table else table.columns[-1]]
    assert [row["score"] for row in rows] == pytest.approx(scores.tolist(), rel=1e-4, abs=1e-5)
    if "reason" in table:
        causes = [None if pd.isna(cause) else str(cause) for cause in table["reason_id"]]
        assert [(row["reason"], row["reason_id"]) for row in rows] == list(zip(table["reason"], causes, strict=True))


def assert_agree(server, route, request, ask):
    """In the list and the count of warnings, or else in refusing."""
    response = server.client.post(route, json=request) if "?" not in route else server.client.get(route)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            table = ask()
        except kr.KithrecError as error:
            table = error
    if isinstance(table, Exception):
        assert response.status_code == 422, (request, table)
        return
    assert response.status_code == 200, (request, response.text)
    assert_same(response.json(), table)
    assert len(response.json().get("warnings", [])) == len(caught), request


def assert_explains(server, user, item, n=1000):
    answer = server.get("explanation", user=user, item=item, n=n)
    table = server.model.explain(user, item, n)
    causes = [None if cause is None else str(cause) for cause in table["id"]]
    assert [(one["kind"], one["id"]) for one in answer["shares"]] == list(zip(table["kind"], causes, strict=True))
    assert [one["share"] for one in answer["shares"]] == pytest.approx(table["share"].tolist(), abs=1e-5)
    assert answer["score"] == pytest.approx(server.model.score(user, item)[0], abs=1e-5)
    assert {answer["method"]} >= set(table["method"])


def place_of(response, status=422):
    assert response.status_code == status, response.text
    (fault,) = response.json()["detail"]
    return fault["loc"]


@pytest.fixture(scope="module")
def shop(serve, blend):
    return serve(blend)


@pytest.fixture(scope="module", params=MODELS)
def each(request, serve, shop_data, shop):
    if request.param == "Blend":
        return shop
    kind = MODELS[request.param]
    quick = {"factors": 6, "epochs": 3, "pretraining_epochs": 1, "random_state": 0}
    return serve(kind(**{name: value for name, value in quick.items() if name in kind().get_params()}).fit(shop_data))


def test_lists_for_users_are_the_librarys(each):
    model = each.model
    for user in (USER, "stranger"):
        answer = each.get("recommendations", user=user, n=7)
        assert_same(answer, model.recommend(user, 7, on_unknown="popular"))
        assert answer["unknown_user"] is (user == "stranger")
        assert answer["fit_id"] == model.fit_id_
        for rules in RULES:
            ask = lambda: model.recommend(user, on_unknown="popular", **rules)  # noqa: B023, E731
            assert_agree(each, "/v1/recommendations", {"user": user, **rules}, ask)
    assert_same(each.get("recommendations", user=USER, exclude_seen=False), model.recommend(USER, exclude_seen=False))
    for rules in RULES:
        ask = lambda: model.recommend(USER, candidates={"user": [USER] * 7, "item": SOME}, **rules)  # noqa: B023, E731
        assert_agree(each, "/v1/recommendations", {"user": USER, "candidates": SOME, **rules}, ask)


def test_lists_for_visitors_are_the_librarys(each):
    visitors = [
        {},
        {"items": [*SOME[:3], SOME[0], "no such item"]},
        {"items": {SOME[0]: 3, SOME[1]: -1, SOME[2]: 0}, "exclude_seen": False},
        {"items": SOME[:1], "friends": [USER, USER, "no such user"], "reasons": True},
        {"friends": [USER]},
        {"friends": ["no such user"]},
        {"features": {"club": "folk"}, "reasons": True},
        {"items": SOME, "allow": ["no such item"]},
        *({"items": SOME[:4], **rules} for rules in RULES),
        *(
            {"items": dict.fromkeys(SOME, size), "reasons": True}
            for size in (1e-40, 1e6, 1e15, 1e30, 3e38, -3e38, 1e300)
        ),
    ]
    for visitor in visitors:
        assert_agree(each, "/v1/recommendations", visitor, lambda: each.model.recommend_for(**visitor))  # noqa: B023


def test_similar_items_and_explanations_are_the_librarys(each):
    assert_agree(each, f"/v1/similar?item={ITEM}&n=5", None, lambda: each.model.similar_items(ITEM, 5))
    for given in RULES:
        rules = {name: value for name, value in given.items() if name not in ("exclude_seen", "reasons")}
        assert_agree(each, "/v1/similar", {"item": ITEM, **rules}, lambda: each.model.similar_items(ITEM, **rules))  # noqa: B023
    assert_explains(each, USER, ITEM)
    assert_explains(each, USER, ITEM, n=2)


def test_a_newcomers_events_count_as_a_session(each):
    assert each.get("recommendations", user="new")["unknown_user"]
    events = [{"user": "new", "item": item} for item in (*SOME[:3], "not in the model yet")]
    assert each.post("events", events=events) == {"stored": 4, "duplicates": 0}
    answer = each.get("recommendations", user="new")
    assert not answer["unknown_user"]
    assert_same(answer, each.model.recommend_for(SOME[:3]))
    assert_same(
        each.post("recommendations", user="new", reasons=True), each.model.recommend_for(SOME[:3], reasons=True)
    )


def test_the_largest_events_leave_a_user_with_answers(each):
    user = "folk-fan-002"
    events = [{"user": user, "item": item, "value": 1e6, "time": "2026-01-01"} for item in SOME[:2]] * 500
    each.post("events", events=[*events[1:], {"user": user, "item": SOME[2], "value": -1e6, "time": "1700-01-01"}])
    for answer in (each.get("recommendations", user=user), each.post("recommendations", user=user, reasons=True)):
        assert len(answer["items"]) == 10
        assert not {row["item"] for row in answer["items"]} & set(SOME[:3])
    assert each.get("explanation", user=user, item=ITEM)["shares"]


def test_unknown_users_and_items(shop):
    assert shop.post("recommendations", user="stranger", on_unknown="skip")["items"] == []
    refused = shop.client.post("/v1/recommendations", json={"user": "stranger", "on_unknown": "raise"})
    assert place_of(refused, 404) == ["body", "user"]
    assert place_of(shop.client.get("/v1/similar?item=nothing"), 404) == ["query", "item"]
    assert place_of(shop.client.post("/v1/similar", json={"item": "nothing"}), 404) == ["body", "item"]
    assert place_of(shop.client.get(f"/v1/explanation?user=stranger&item={ITEM}"), 404) == ["query", "user"]
    assert place_of(shop.client.get(f"/v1/explanation?user={USER}&item=nothing"), 404) == ["query", "item"]
    assert shop.get("history", user="stranger")["total"] == 0


@pytest.mark.parametrize("rule", ["where", "deny", "max_per", "diversity", "reasons"])
def test_a_rule_in_the_query_is_refused_and_not_dropped(shop, rule):
    for route, whose in (("/v1/recommendations", {"user": USER}), ("/v1/similar", {"item": ITEM})):
        assert place_of(shop.client.get(route, params=whose | {rule: "price>0"})) == ["query", rule]
        assert place_of(shop.client.post(route, params={rule: "price>0"}, json=whose)) == ["query", rule]
        assert shop.client.get(route, params=whose | {"_": "a cache's buster"}).is_success


def test_search_names_and_columns(shop, shop_data):
    first = shop_data.item_ids[0]
    assert shop.get("items", search=" BRULEE  creme")["items"] == [{"item": first, "name": "Crème brûlée"}]
    assert shop.get("items", search=".*")["items"] == shop.get("items", search="\0")["items"] == []
    found = [row["item"] for row in shop.get("items", search="metal record", n=1000)["items"]]
    assert sorted(found) == sorted(item for item in shop_data.item_ids[1:] if "metal" in item)
    listeners = shop_data.to_frame().groupby("item")["user"].nunique()
    assert listeners[found].is_monotonic_decreasing
    assert shop.get("users", search="001 JAZZ")["users"] == [USER]
    (row,) = shop.post("recommendations", allow=[first], show=["genre", "price"])["items"]
    assert (row["name"], row["features"]) == ("Crème brûlée", {"genre": first.split("-")[0], "price": 0.5})
    summary = shop.get("model")
    assert (summary["model"], summary["users"], summary["items"]) == ("Blend", 120, 90)
    assert [column["name"] for column in summary["columns"]] == ["name", "genre", "price"]


def test_a_history_has_the_latest_first(shop, shop_log):
    theirs = shop_log.query("user == @USER").groupby("item").agg({"time": "max", "value": "sum"})
    latest = theirs.sort_values("time", ascending=False)["value"]
    answer = shop.get("history", user=USER, n=5)
    assert [(row["item"], row["value"]) for row in answer["items"]] == list(latest.items())[:5]
    assert (answer["total"], answer["pending_events"]) == (len(latest), 0)


def test_a_retry_counts_once(shop):
    events = [{"user": "retrier", "item": ITEM, "id": key} for key in ("a", "a", 7)]
    assert shop.post("events", events=events) == {"stored": 2, "duplicates": 1}
    assert shop.post("events", events=events) == {"stored": 0, "duplicates": 3}
    assert shop.post("events", events=[]) == {"stored": 0, "duplicates": 0}
    assert [row["value"] for row in shop.get("history", user="retrier")["items"]] == [2]
    assert shop.get("users", search="retrier")["users"] == ["retrier"]


LIST = "/v1/recommendations"
GOOD = '{"user": "careless", "item": "jazz-002"}'


@pytest.mark.parametrize(
    ("body", "place"),
    [
        *((f'{{"user": {bad}}}', ["user"]) for bad in ("NaN", "1.5", "1e22", "9" * 99, "true", "[]", '"\\ud800"')),
        *((f'{{"n": {bad}}}', ["n"]) for bad in ("0", "1001", "NaN", "1e400", '"3"', "true", "null")),
        *((f'{{"items": {{"jazz-002": {bad}}}}}', ["items"]) for bad in ("NaN", "-Infinity", "1e39", "9" * 400, '"1"')),
        (json.dumps({"user": "x" * (settings.LONGEST_ID + 1)}), ["user"]),
        (json.dumps({"items": [1] * (settings.MOST_HISTORY + 1)}), ["items"]),
        (json.dumps({"friends": [1] * (settings.MOST_HISTORY + 1)}), ["friends"]),
        (json.dumps({"allow": [1] * (settings.MOST_LISTED + 1)}), ["allow"]),
        (json.dumps({"deny": [None] * settings.MOST_LISTED}), ["deny", 0]),
        ('{"items": ' + "[" * 150 + "]" * 150 + "}", ["items"]),
        ('{"user": 1, "items": []}', ["user"]),
        ('{"exclude": []}', ["exclude"]),
        ('{"diversity": NaN}', ["diversity"]),
        ('{"where": [["colour", "==", "red"]]}', ["where"]),
        ('{"where": [["price", "<", "\\u0000"]]}', ["where"]),
        ('{"where": [["price", "<", [1, 2]]]}', ["where"]),
        ('{"where": [["price", "~", 1]]}', ["where", 0, 1]),
        ('{"where": [["price", "<", NaN]]}', ["where", 0, 2]),
        ('{"max_per": ["colour", 1]}', ["max_per"]),
        ('{"max_per": ["genre", 0]}', ["max_per"]),
        ('{"show": ["colour"]}', ["show"]),
        ('{"features": {"club": {}}}', ["features", "club"]),
        ("[]", []),
        ("", []),
    ],
    ids=lambda part: str(part)[:40],
)
def test_a_bad_request_for_a_list_names_its_field(shop, body, place):
    assert place_of(shop.client.post(LIST, content=body, headers=JSON)) == ["body", *place]


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("user", ['""', '" "', '"a\\u0000"', '"\\udc00"', "null", "0.5"]),
        ("item", ['""', '"\\u0000"', "{}"]),
        ("id", ['""', '"\\u0000"', '"\\ud800"']),
        ("value", ["NaN", "1e7", "-1e300", "9" * 400, '"buy"', "true"]),
        ("time", ["17", '"soon"', '"0001-01-01T00:00+23:00"', '"\\u0000"', "Infinity"]),
        ("rating", ["1"]),
    ],
)
def test_one_bad_event_refuses_them_all(shop, field, values):
    for value in values:
        body = f'{{"events": [{GOOD}, {GOOD[:-1]}, "{field}": {value}}}]}}'
        assert place_of(shop.client.post("/v1/events", content=body, headers=JSON)) == ["body", "events", 1, field]
    assert shop.get("history", user="careless")["pending_events"] == 0


def test_bad_queries_bodies_and_methods(shop):
    client = shop.client
    for query, field in [("", "user"), ("user=a&n=1001", "n"), ("user=a&n=nan", "n"), (f"user={'a' * 501}", "user")]:
        assert place_of(client.get(f"{LIST}?{query}")) == ["query", field]
    for odd in ("%00", "%ED%A0%80", "%FF", "", "9" * 400 + ".0"):
        assert client.get(f"{LIST}?user={odd}").json()["unknown_user"]
    for broken in (b'{"user": ', b"\xff\xfe\xfd", b"[" * 200_000, b'{"n": ' + b"9" * 5000 + b"}"):
        assert place_of(client.post(LIST, content=broken, headers=JSON), 400) == ["body"]
    assert client.post(LIST, content='{"\\ud800": 1}', headers=JSON).status_code == 422
    for headers in ({}, {"content-type": "text/plain"}, {"content-type": "application/x-www-form-urlencoded"}):
        assert place_of(client.post(LIST, content="{}", headers=headers), 415) == ["header", "content-type"]
    assert client.post(LIST, content="{}", headers={"content-type": "Application/JSON; charset=utf-8"}).is_success
    many = [json.loads(GOOD)] * (settings.MOST_EVENTS + 1)
    assert place_of(client.post("/v1/events", json={"events": many})) == ["body", "events"]
    assert place_of(client.post("/v1/embeddings", json={"texts": ["a"]})) == ["body", "texts"]
    assert place_of(client.get("/v1/nothing"), 404) == ["path"]
    assert place_of(refused := client.options(LIST), 405) == ["method"]
    assert refused.headers["allow"] == "GET, POST"
    assert [client.head(path).status_code for path in ("/health", "/", "/v1/events")] == [200, 200, 405]


def test_a_long_body_is_refused_before_it_is_all_read(shop):
    sent = []

    async def endless():
        while True:
            sent.append(1 << 16)
            yield b" " * sent[-1]

    async def post(headers):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(shop.client.app)) as client:
            return await client.post("http://127.0.0.1" + LIST, content=endless(), headers=JSON | headers)

    assert place_of(shop.client.portal.call(post, {"content-length": str(settings.MOST_BODY_BYTES + 1)}), 413) == [
        "body"
    ]
    assert not sent
    assert place_of(shop.client.portal.call(post, {}), 413) == ["body"]
    assert sum(sent) == settings.MOST_BODY_BYTES + sent[-1]
    assert shop.client.post(LIST, content="{}".ljust(settings.MOST_BODY_BYTES), headers=JSON).is_success


def test_work_past_the_queues_length_is_refused(shop):
    async def flood():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(shop.client.app)) as client:
            paths = ["/v1/model"] * (settings.MOST_QUEUED + 5) + ["/health"]
            return await asyncio.gather(*(client.get("http://127.0.0.1" + path) for path in paths))

    answers = shop.client.portal.call(flood)
    assert [answer.status_code for answer in answers] == [200] * settings.MOST_QUEUED + [503] * 5 + [200]
    assert answers[-2].headers["retry-after"] == "1"
    assert shop.get("model")["model"] == "Blend"


@pytest.mark.parametrize(
    "ids",
    [
        [2**63 - 1, 2**63 - 2, -(2**63), 17850, 0, 7],
        ["a/b/../c", "two words", "naïve 日本語 🎵", "17850", "007", "7", "a+b&c=%2F#?", str(2**64 + 1), "null"],
    ],
    ids=["integers", "texts"],
)
def test_any_id_survives_the_trip(serve, tmp_path, ids):
    pairs = [(user, ids[(row + step) % len(ids)]) for row, user in enumerate(ids) for step in (0, 1, 3)]
    data = kr.Interactions.from_frame(pd.DataFrame(pairs, columns=["user", "item"]))
    pd.DataFrame({"item": ids[:2], "name": ["First", "Second"]}).to_csv(tmp_path / "names.csv", index=False)
    server = serve(kr.WMF(factors=3, random_state=0).fit(data), names=tmp_path / "names.csv")
    names = {row["item"]: row["name"] for row in server.get("items")["items"]}
    assert names == dict(zip(map(str, ids), ["First", "Second", *map(str, ids[2:])], strict=True))
    for one in ids:
        expected = server.model.recommend(one, reasons=True)
        assert_same(server.get("recommendations", user=one), server.model.recommend(one))
        assert_same(server.post("recommendations", user=one, reasons=True), expected)
        assert_same(server.post("recommendations", items=[str(one)]), server.model.recommend_for([one]))
        assert_same(server.get("similar", item=one), server.model.similar_items(one))
        assert_explains(server, one, one)
        assert server.get("users", search=one)["users"][0] == str(one)
    for spelling in (17850, "17850", 17850.0, "17850.0", " 17850 "):
        assert_same(server.post("recommendations", user=spelling), server.model.recommend(17850))
        server.post("events", events=[{"user": 99, "item": spelling}])
    assert server.get("history", user=99)["items"] == [{"item": "17850", "name": "17850", "value": 5}]
    response = server.client.post("/v1/events", json={"events": [{"user": "text", "item": 7}]})
    assert response.status_code == (200 if isinstance(ids[0], str) else 422)


@pytest.mark.parametrize(
    ("reading", "values", "dated"),
    [
        ({"value_map": {"view": 1, "buy": 5, "return": -9}}, ["view", "buy", "return"], True),
        ({"min_value": 4, "dislike_below": 2, "aggregate": "max"}, [1, 3, 5], True),
        ({"aggregate": "last"}, [-1, 2, 5], True),
        ({"aggregate": "last", "min_value": 3}, [1, 3, 5], False),
    ],
    ids=["value_map", "thresholds", "last of dates", "last of numbers"],
)
def test_events_count_as_an_update_would_count_them(serve, reading, values, dated):
    random = np.random.default_rng(0)

    def log(length, users):
        days = random.permutation(1000)[:length] + length / 1000
        times = (pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")).round("s") if dated else days
        ids = {"user": random.integers(users, size=length), "item": random.integers(25, size=length)}
        return pd.DataFrame(ids | {"value": random.choice(values, length), "time": times})

    data = kr.Interactions.from_frame(log(300, 20), user="user", item="item", value="value", time="time", **reading)
    server = serve(kr.WMF(factors=4, random_state=0).fit(data))
    later = log(150, 22)
    server.post("events", events=json.loads(later.to_json(orient="records", date_format="iso")))
    updated = kr.WMF(factors=4, random_state=0).fit(data).update(later)
    pairs = training_data(updated)
    for user, row in zip(pairs.user_ids.tolist(), pairs.matrix.toarray(), strict=True):
        history = dict(zip(map(str, pairs.item_ids[row != 0]), row[row != 0].tolist(), strict=True))
        assert {one["item"]: one["value"] for one in server.get("history", user=user)["items"]} == history
        unseen = updated.recommend(user, 25)["item"]
        assert_same(server.get("recommendations", user=user), server.model.recommend_for(history, allow=unseen))
    for field, wrong in (("value", "steal"), ("time", "soon")):
        response = server.client.post("/v1/events", json={"events": [{"user": 1, "item": 1, field: wrong}]})
        assert place_of(response) == ["body", "events", 0, field]


def test_a_model_of_documents(serve, of_documents, texts):
    server = serve(of_documents)
    vectors = server.post("embeddings", texts=texts[:3])["vectors"]
    assert np.array(vectors) == pytest.approx(of_documents.transform(texts[:3]), abs=1e-5)
    assert len(server.post("embeddings", texts=["", "\0"])["warnings"]) == 1
    word = of_documents.item_ids_[3]
    assert_same(server.get("similar", item=word), of_documents.similar_items(word))
    assert_same(server.post("recommendations", user=0, reasons=True), of_documents.recommend(0, reasons=True))
    assert_same(server.post("recommendations", items=[word]), of_documents.recommend_for([word]))
    assert_explains(server, 0, word)
    client = server.client
    assert client.post("/v1/embeddings", content='{"texts": ["a\\ud800"]}', headers=JSON).status_code in (200, 422)
    assert place_of(client.post("/v1/embeddings", json={"texts": ["a"] * 101})) == ["body", "texts"]
    assert place_of(client.post("/v1/events", json={"events": [{"user": 0, "item": word}]})) == ["body", "events"]


def test_a_model_without_histories(serve, small):
    server = serve(kr.WMF(factors=4, random_state=0).fit(small), histories=False)
    assert_same(server.get("recommendations", user=USER), server.model.recommend(USER, exclude_seen=False))
    assert_same(server.post("recommendations", user=USER), server.model.recommend(USER, exclude_seen=False))
    assert_same(server.post("recommendations", items=SOME), server.model.recommend_for(SOME))
    assert server.get("recommendations", user="stranger")["unknown_user"]
    client = server.client
    assert place_of(client.get(f"{LIST}?user={USER}&exclude_seen=true")) == ["query", "exclude_seen"]
    assert place_of(client.post(LIST, json={"user": USER, "reasons": True})) == ["body", "reasons"]
    assert place_of(client.get(f"/v1/history?user={USER}")) == ["query", "user"]
    assert place_of(client.get(f"/v1/explanation?user={USER}&item={ITEM}")) == ["query", "user"]
    assert place_of(client.post("/v1/events", json={"events": [json.loads(GOOD)]})) == ["body", "events"]


@pytest.mark.parametrize("dated", [True, False], ids=["dates", "numbers"])
def test_late_events_take_their_place_in_time(serve, shop_log, dated):
    """Repeat's scores follow from a user's own times, and an update with these events leaves its clock alone."""
    log = shop_log if dated else shop_log.assign(time=shop_log["time"].rank())
    late = log.query("user == @USER").sort_values("time")[1:-1:2]
    data = kr.Interactions.from_frame(log.drop(late.index), **{name: name for name in log})
    server = serve(kr.Repeat().fit(data))
    server.post("events", events=json.loads(late[::-1].to_json(orient="records", date_format="iso")))
    expected = server.model.update(late).recommend(USER, 5, exclude_seen=False)
    assert set(expected["item"]) & set(late["item"])
    assert_same(server.get("recommendations", user=USER, n=5, exclude_seen=False), expected)


def test_a_page_of_candidates_comes_back_whole(each):
    page = ["added-today", *each.model.item_ids_[:30]]
    body = {"user": USER, "candidates": page, "exclude_seen": False}
    answer = each.client.post("/v1/recommendations", json=body).json()
    expected = each.model.recommend(USER, candidates=page, exclude_seen=False)
    assert [row["item"] for row in answer["items"]] == expected["item"].tolist()
    assert answer["items"][-1] == {"item": "added-today", "score": None, "name": "added-today"}
    assert len(answer["items"]) > 25  # Less any dislikes.


def test_a_visitors_truth_values_are_read_as_the_library_reads_them(serve, small, shop_log):
    people = pd.DataFrame(
        {"user": small.user_ids, "member": ["yes" if "jazz" in id else "no" for id in small.user_ids]}
    )
    server = serve(kr.Blend(random_state=0).fit(kr.Interactions.from_frame(shop_log, user_features=people)))
    answer = server.post("recommendations", features={"member": True})
    assert_same(answer, server.model.recommend_for(features={"member": "yes"}))
    assert answer["items"] != server.post("recommendations", features={"member": False})["items"]


def test_requests_leave_a_worker_no_copy_of_its_own_of_the_ids_or_the_titles(each):
    each.post("events", events=[{"user": "jazz-fan-002", "item": ITEM}])
    for who in (
        {"user": USER},
        {"user": "jazz-fan-002"},
        {"items": SOME, "friends": [USER]},
        {"features": {"club": 1}},
    ):
        for rules in (*RULES, {"candidates": [*SOME, "new"], "exclude_seen": False}, {"show": ["name"]}):
            assert each.client.post("/v1/recommendations", json=who | rules).status_code in (200, 422)
    for route in (f"similar?item={ITEM}", f"explanation?user={USER}&item={ITEM}", f"history?user={USER}", "items"):
        assert each.client.get(f"/v1/{route}").status_code in (200, 422)
    state = each.client.app.state.service.model.current.served.state
    titles = state.item_features.require("name").label_ids
    assert ["values" in vars(ids) for ids in (state.users, state.items, titles)] == [False] * 3
