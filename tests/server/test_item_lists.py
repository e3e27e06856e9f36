import pandas as pd
import pytest

import kithrec as kr
from kithrec.server import audience_routes
from tests.support import funnel, read_funnel


@pytest.fixture(scope="module")
def model():
    catalogue = pd.DataFrame({"item": range(40), "price": range(40)})
    return kr.Reminder().fit(read_funnel(funnel(size=9000), item_features=catalogue))


@pytest.fixture(scope="module")
def shop(serve, model):
    return serve(model)


def cells(rows, name):
    return [[int(row[name]), row["score"]] for row in rows]


def test_bought_with_is_as_in_python(shop, model):
    def expected(**options):
        return model.bought_with(9, **options)[["other", "score"]].to_numpy().tolist()

    assert len(model.bought_with(9, 10)) > 5
    assert cells(shop.get("bought-with", item=9)["items"], "item") == expected()
    assert cells(shop.post("bought-with", item=9)["items"], "item") == expected()
    rules = {"n": 2, "offset": 1, "where": [("price", ">", 5)]}
    found = shop.post("bought-with", item=9, show=["price"], **rules)["items"]
    assert cells(found, "item") == expected(**rules) != []
    assert all(row["features"] == {"price": int(row["item"])} for row in found)


def test_a_slot_lists_what_is_bought_together(serve, model, tmp_path):
    (tmp_path / "slots.toml").write_text('[together]\nquery = "bought_with"\n')
    found = serve(model, slots=tmp_path / "slots.toml").post("page", slots=["together"], item=9)["slots"]["together"]
    assert [int(row["item"]) for row in found["items"]] == model.bought_with(9)["other"].tolist()


def test_an_answer_from_histories_says_so(serve, small):
    server = serve(kr.Popularity().fit(small))
    assert "no baskets" in server.get("bought-with", item=small.item_ids[0])["warnings"][0]


@pytest.mark.parametrize("options", [{}, {"n": 7, "exclude_seen": False}])
def test_an_audience_is_as_in_python(shop, model, options):
    expected = model.audience(9, **options)[["user", "score"]].to_numpy().tolist()
    assert cells(shop.get("audience", item=9, **options)["users"], "user") == expected
    assert cells(shop.post("audience", item=9, **options)["users"], "user") == expected


def test_whoever_has_just_bought_the_item_leaves_its_audience(serve, model):
    server = serve(model)
    buyer, viewer, *others = (row["user"] for row in server.get("audience", item=9, n=4)["users"])
    server.post("events", events=[{"user": buyer, "item": 9}, {"user": viewer, "item": 9, "kind": "view"}])
    assert [row["user"] for row in server.get("audience", item=9, n=3)["users"]] == [viewer, *others]
    assert buyer in [row["user"] for row in server.get("audience", item=9, exclude_seen=False)["users"]]


@pytest.mark.parametrize("route", ["/v1/bought-with", "/v1/audience"])
def test_refusals(route, serve, shop, model):
    assert shop.client.get(route, params={"item": 99}).status_code == 404
    assert shop.client.get(route, params={"item": 9, "n": 10**6}).status_code == 422
    assert shop.client.post(route, json={"item": 9, "same": "price"}).status_code == 422
    assert serve(model, token="secret").client.get(route, params={"item": 9}).status_code == 401
    refusal = serve(kr.Popularity().fit(read_funnel(funnel())), histories=False).client.get(route, params={"item": 9})
    assert refusal.status_code == 422
    assert "without histories" in refusal.text


def test_an_audience_that_would_take_minutes_is_refused(shop, monkeypatch):
    monkeypatch.setattr(audience_routes, "_MOST_USERS", 10)
    assert "kithrec audience" in shop.client.get("/v1/audience", params={"item": 9}).text
