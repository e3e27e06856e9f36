"""Boosts, pins, pages, buying again and `same` over HTTP."""

import pytest


@pytest.fixture(scope="module")
def server(serve, blend):
    return serve(blend)


def test_lists_are_those_of_python(server):
    user = server.model.user_ids_[0]
    pinned = server.model.item_ids_[-1]
    boost = [[["price", ">", 30], 5], [[["price", "<", 9], ["genre", "!=", "jazz"]], 0.1]]
    for rules in (
        {"boost": boost, "pin": {pinned: 4}, "offset": 2, "max_per": ["genre", 3], "exclude_seen": False},
        {"only_seen": True, "offset": 1},
        {"candidates": ["x", pinned, "y"], "pin": {pinned: 2}, "exclude_seen": False},
    ):
        expected = server.model.recommend(user, reasons=True, **rules)
        found = server.post("recommendations", user=user, reasons=True, **rules)["items"]
        assert [[row["item"], row["reason"]] for row in found] == expected[["item", "reason"]].to_numpy().tolist()
        assert [row["score"] or 0 for row in found] == pytest.approx(expected["score"].fillna(0).tolist())
    assert [row["item"] for row in found] == ["x", pinned, "y"]


def test_similar_items_keep_to_a_group(server):
    item = server.model.item_ids_[0]
    found = [row["item"] for row in server.post("similar", item=item, same="genre", offset=2, n=1000)["items"]]
    assert found == server.model.similar_items(item, 1000, same="genre")["similar"].tolist()[2:]
    assert {one.split("-")[0] for one in found} == {item.split("-")[0]}


@pytest.mark.parametrize(
    ("route", "name", "value"),
    [
        ("recommendations", "boost", [[["colour", "==", "red"], 2]]),
        ("recommendations", "boost", [[["price", ">", 1], 0]]),
        ("recommendations", "pin", {"a": 1, "b": 1}),
        ("recommendations", "offset", -1),
        ("similar", "same", "colour"),
    ],
)
def test_a_bad_option_is_refused_by_name(server, route, name, value):
    body = {"item": server.model.item_ids_[0]} if route == "similar" else {"items": []}
    response = server.client.post(f"/v1/{route}", json=body | {name: value})
    assert (response.status_code, response.json()["detail"][0]["loc"][:2]) == (422, ["body", name])
