"""Sessions, carts, and posted events with kinds and baskets."""

import pandas as pd
import pytest

import kithrec as kr
from tests.stores import stored
from tests.support import funnel_data, funnel_log

LOG = funnel_log()


@pytest.fixture(scope="module")
def shop(serve):
    return serve(kr.Blend(random_state=0).fit(funnel_data(LOG)))


@pytest.fixture(scope="module")
def plain(serve):
    return serve(kr.WMF(factors=4, random_state=0).fit(kr.Interactions.from_frame(LOG[["customer", "product"]])))


def assert_same(answer, table):
    assert [row["item"] for row in answer["items"]] == table["item"].tolist()
    assert [row["score"] for row in answer["items"]] == pytest.approx(table["score"].tolist())
    assert [row.get("reason") for row in answer["items"]] == list(table.get("reason", [None] * len(table)))


def fault(server, route, **body):
    response = server.client.post(f"/v1/{route}", json=body)
    assert response.status_code == 422, response.text
    (found,) = response.json()["detail"]
    return found["loc"][1:], found["msg"]


@pytest.mark.parametrize(
    "visit",
    [
        {"session": ["i20", {"item": "i21", "kind": "cart"}]},
        {"session": [{"item": "i20", "time": "2025-01-02"}, {"item": "i21", "time": "2025-01-01"}], "cart": ["i01"]},
        {"cart": ["i01", "i02"], "exclude_seen": False},
        {"session": [], "cart": []},
    ],
)
def test_sessions_and_carts_give_pythons_lists(shop, visit):
    visit = visit | {"reasons": True}
    assert_same(shop.post("recommendations", user="u00", **visit), shop.model.recommend("u00", **visit))
    assert_same(shop.post("recommendations", items=["i05"], **visit), shop.model.recommend_for(["i05"], **visit))
    for who in ({}, {"user": "stranger"}):
        assert_same(shop.post("recommendations", **who, **visit), shop.model.recommend_for(**visit))


def test_posted_kinds_count_at_once_and_are_stored(serve, shop, tmp_path):
    server = serve(shop.model, events=tmp_path / "events")
    kinds = {"i01": "view", "i02": "Cart", "i03": None, "i04": "buy"}
    events = [{"user": "new", "item": item, "kind": kind, "basket": 7} for item, kind in kinds.items()]
    server.post("events", events=[*events, {"user": "new", "item": "i04", "kind": "return"}])
    assert [(one.kind, one.basket) for one in stored(tmp_path / "events")] == [
        *((kind, "7") for kind in ("view", "cart", None, "buy")),
        ("return", None),
    ]
    listed = server.post("recommendations", user="new", n=30, reasons=True, cart=["i09"])["items"]
    reasons = {row["item"]: (row["reason"], row["reason_id"]) for row in listed}
    assert (reasons["i01"], reasons["i02"]) == (("view", "i01"), ("cart", "i02"))
    assert not {"i03", "i04", "i09"} & reasons.keys()
    history = [(row["item"], row["kind"]) for row in server.get("history", user="new")["items"]]
    assert history == [("i04", "return"), ("i03", "buy"), ("i02", "cart"), ("i01", "view")]
    assert server.get("model")["kinds"] == ["buy", "view", "cart", "return"]


@pytest.mark.parametrize("name", ["shop", "plain"])
def test_clicks_are_stored_and_change_no_list(request, serve, name, tmp_path, monkeypatch):
    monkeypatch.setattr("kithrec.server.pending.MOST_HISTORY", 2)
    model = request.getfixturevalue(name).model
    server = serve(model, events=tmp_path / "events")
    users = "u00", "u01", "new"
    server.post("events", events=[{"user": "u01", "item": "i29"}])
    before = [server.get("recommendations", user=user) for user in users]
    server.post("events", events=[{"user": user, "item": "i28", "kind": "Click"} for user in users * 3])
    assert [one.kind for one in stored(tmp_path / "events")] == [None, *["click"] * 9]
    assert [server.get("recommendations", user=user) for user in users] == before


def test_clicks_count_where_the_training_data_had_them(serve):
    server = serve(kr.Reminder().fit(funnel_data(funnel_log(("Click", "cart", "buy", "return")))))
    server.post("events", events=[{"user": "new", "item": "i28", "kind": "click"}])
    (best,) = server.post("recommendations", user="new", n=1, reasons=True)["items"]
    assert (best["item"], best["reason"]) == ("i28", "Click")


def test_a_value_map_on_the_kinds_holds_for_posts(serve):
    values = {"view": 0.5, "cart": 2, "buy": 5, "return": -5}
    server = serve(kr.Repeat().fit(funnel_data(LOG, value="event", value_map=values)))
    sent = [{"kind": "cart"}, {"value": "view"}, {"kind": "buy", "value": "buy"}, {}, {"kind": "buy", "value": 3}]
    server.post("events", events=[{"user": "new", "item": f"i0{j}"} | event for j, event in enumerate(sent)])
    history = [(row["kind"], row["value"]) for row in server.get("history", user="new")["items"]]
    assert history[::-1] == [("cart", 2), ("view", 0.5), ("buy", 5), ("buy", 5), ("buy", 3)]
    both = {"user": "new", "item": "i01", "kind": "buy", "value": "view"}
    assert fault(server, "events", events=[both])[0] == ["events", 0, "value"]


def test_an_unknown_kind_is_refused_by_name_with_its_whole_batch(shop, plain):
    for server, kind in ((shop, "wish"), (plain, "buy")):
        events = [{"user": "refused", "item": "i01"}, {"user": "refused", "item": "i01", "kind": kind}]
        place, message = fault(server, "events", events=events)
        assert (place, f'"{kind}"' in message) == (["events", 1, "kind"], True)
        assert server.get("recommendations", user="refused")["unknown_user"]
        place, message = fault(server, "recommendations", session=[{"item": "i01", "kind": kind}])
        assert (place, f'"{kind}"' in message) == (["session"], True)


def test_a_bad_session_or_cart_names_its_field(shop, serve):
    for session in ([None], [[1]], [{"kind": "view"}], [{"item": "i01", "time": 5}], [{"item": "i01", "user": "u"}]):
        assert fault(shop, "recommendations", user="u00", session=session)[0][0] == "session"
    assert fault(shop, "recommendations", cart=["i01"] * 5001)[0] == ["cart"]
    assert fault(shop, "events", events=[{"user": "u", "item": "i", "basket": "\0"}])[0] == ["events", 0, "basket"]
    bare = serve(kr.WMF(factors=4).fit(funnel_data(LOG)), histories=False)
    assert fault(bare, "recommendations", user="u00", cart=["i01"])[0] == ["cart"]
    assert_same(bare.post("recommendations", cart=["i01"]), bare.model.recommend_for(cart=pd.Series(["i01"])))
