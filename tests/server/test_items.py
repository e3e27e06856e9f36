"""Changes to items over HTTP: stock, prices, names, new items and retired ones."""

import os
import shutil
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import kithrec as kr
from kithrec.cli.app import run
from tests import stores
from tests.server import processes
from tests.server.conftest import Server
from tests.stores import until

postgres = stores.postgres
address = stores.address
launch = processes.launch

ITEMS = ["tea", "jam", "oats", "figs", "rice", "salt"]
LOG = pd.DataFrame(
    [(f"user-{user}", ITEMS[(user + step) % 6], user) for user in range(24) for step in range(3)],
    columns=["user", "item", "order"],
)
CATALOGUE = pd.DataFrame(
    {
        "sku": ITEMS,
        "name": [f"Good {item}" for item in ITEMS],
        "stock": 5,
        "price": np.arange(6) + 0.5,
        "tags": ["dry|sweet", "sweet"] * 3,
        "added": "2024-03-01",
        "photo": [[0.5, number + 0.25] for number in range(6)],
        "cost": 1,
    }
)
IN_STOCK = [["stock", ">", 0]]


def fit(model=None, catalogue=CATALOGUE, **options):
    ignored = {"cost": "ignore"} if catalogue is CATALOGUE else None
    data = kr.Interactions.from_frame(
        LOG, basket="order", item_features=catalogue, item_feature_kinds=ignored, **options
    )
    (model or kr.WMF(factors=2, epochs=2, random_state=0)).fit(data).save("model.kith")


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def serving(**options):
    with TestClient(kr.server.create_app("model.kith", **options), base_url="http://127.0.0.1") as client:
        yield Server(None, client)


def listed(server, route="recommendations", **body):
    return [row["item"] for row in server.post(route, **body)["items"]]


def shown(server, column="stock"):
    return {row["item"]: row["features"][column] for row in server.post("recommendations", show=[column])["items"]}


def saved(column="stock"):
    return kr.load("model.kith").item_features_[column].to_dict()


def stock_file(age, **stock):
    pd.DataFrame({"sku": list(stock), "stock": stock.values()}).to_csv("stock.csv", index=False)
    os.utime("stock.csv", (time.time() - age,) * 2)


def update(*flags):
    assert run(["update", "model.kith", "-o", "model.kith", *flags]) == 0


def test_cells_show_in_rules_slots_and_names_on_another_server_and_after_a_restart(address):
    def state(server):
        rows = server.post("recommendations", slot="home", show=["tags", "added", "photo", "price"])["items"]
        return {row["item"]: (row["name"], row["features"]) for row in rows}, server.get("model")["version"]

    fit()
    Path("slots.toml").write_text('[home]\nwhere = [["stock", ">", 0]]\n')
    options = {"events": address, "slots": "slots.toml"}
    with serving(**options) as first, serving(**options) as second:
        before, old_version = state(second)
        assert second.get("overview", slot="home")["shown"] == 6
        jam = {"name": "Fig preserve", "tags": ["new"], "added": "2025-01-02", "photo": [1.5, 2], "price": None}
        answer = first.post("items", items=[{"item": "figs", "stock": 0}, {"sku": "jam", "cost": 3, **jam}])
        del before["figs"]
        expected = before | {"jam": (jam.pop("name"), jam)}, answer["version"]
        assert (state(first), answer["stored"], answer["unknown"]) == (expected, 2, [])
        assert answer["version"] != old_version
        until(lambda: state(second) == expected)
        assert second.get("overview", slot="home")["shown"] == 5
        assert [row["item"] for row in second.get("items", search="preserve")["items"]] == ["jam"]
    with serving(**options) as again:
        assert state(again) == expected
        again.post("items", items=[{"item": "figs", "stock": "7"}, {"item": "tea", "stock": 1}])
        assert shown(again) == dict.fromkeys(ITEMS, 5) | {"figs": 7, "tea": 1}


def test_a_retired_item_is_in_no_list_until_it_is_put_back():
    def everything():
        lists = [server.get(route, **query)["items"] for route, query in gets]
        return ["figs" in [row["item"] for row in rows] for rows in lists] + [
            "figs" in listed(server, **body)
            for body in ({"pin": {"figs": 1}}, {"candidates": ITEMS}, {"where": IN_STOCK})
        ]

    fit()
    gets = [("recommendations", {"user": "user-0"}), ("similar", {"item": "oats"}), ("bought-with", {"item": "oats"})]
    gets.append(("items", {"search": "figs"}))
    with serving() as server:
        assert all(everything())
        server.post("items", retired=["figs"])
        server.post("items", items=[{"item": "figs", "stock": 9}])
        assert not any(everything())
        server.post("items", items=[{"item": "figs", "retired": False}])
        assert all(everything())


@pytest.mark.parametrize("name", ["Blend", "WMF", "Popularity", "Repeat", "EASE", "ItemKNN"])
def test_a_new_item_is_listed_as_an_update_would_list_it(name):
    fit(getattr(kr, name)())
    row = {"sku": "dates", "name": "Sweet dates", "stock": 3, "tags": ["sweet"]}
    model = kr.load("model.kith").update(item_features=pd.DataFrame([row]))
    expected = model.recommend("user-0", where=IN_STOCK)
    with serving() as server:
        assert server.post("items", items=[row])["unknown"] == []
        rows = server.post("recommendations", user="user-0", where=IN_STOCK)["items"]
        assert [row["item"] for row in rows] == expected["item"].tolist()
        assert [row["score"] for row in rows] == pytest.approx(expected["score"].tolist(), abs=1e-5)
        assert server.post("recommendations", pin={"dates": 1})["items"][0]["name"] == "Sweet dates"
        server.post("items", items=[{"item": "dates", "stock": 0}])
        assert "dates" not in listed(server, pin={"dates": 1}, where=IN_STOCK)
        if name == "Blend":
            boost = [(("stock", "==", 0), 10)]
            expected = model.update(item_features={"sku": ["dates"], "stock": [0]}).recommend("user-0", boost=boost)
            rows = server.post("recommendations", user="user-0", boost=boost)["items"]
            assert [row["score"] for row in rows] == pytest.approx(expected["score"].tolist(), abs=1e-5)
            assert rows != server.post("recommendations", user="user-0")["items"]


def test_a_model_that_cannot_place_a_new_item_says_so_and_takes_the_rest():
    fit()
    kr.load("model.kith").save("model.kith", histories=False)
    with serving() as server:
        answer = server.post("items", items=[{"item": "dates", "stock": 1}, {"item": "tea", "stock": 0}])
        assert (answer["unknown"], shown(server)["tea"]) == (["dates"], 0)


def test_a_bad_row_refuses_the_batch_by_its_field():
    fit()
    faults = [
        ({"stok": 1}, "stok"),
        ({"stock": "many"}, "stock"),
        ({"stock": [1]}, "stock"),
        ({"stock": True}, "stock"),
        ({"stock": {"a": 1}}, "stock"),
        ({"added": "soon"}, "added"),
        ({"added": 7}, "added"),
        ({"photo": [1, 2, 3]}, "photo"),
        ({"name": ["a", "b"]}, "name"),
        ({"retired": "no"}, "retired"),
        ({"item": None, "stock": 1}, "item"),
        ({"item": "a\0", "stock": 1}, "item"),
        ({"sku": "oats", "stock": 1}, "item"),
        ({}, None),
    ]
    with serving() as server:
        for row, field in faults:
            good = {"item": "tea", "stock": "0", "added": "2024-01-01", "photo": [1, 2]}
            answer = server.client.post("/v1/items", json={"items": [good, {"item": "jam"} | row], "retired": ["rice"]})
            assert answer.status_code == 422, row
            assert answer.json()["detail"][0]["loc"] == ["body", "items", 1, *filter(None, [field])], row
        assert shown(server) == dict.fromkeys(ITEMS, 5)


def test_numbers_keep_their_point_beside_a_catalogue_with_decimal_commas():
    Path("products.csv").write_text("sku;price\n" + "".join(f"{item};1,50\n" for item in ITEMS))
    fit(catalogue="products.csv", feature_decimal=",")
    with serving() as server:
        server.post("items", items=[{"item": "tea", "price": 1.125}, {"item": "jam", "price": "1.234,5"}])
        assert shown(server, "price") == dict.fromkeys(ITEMS, 1.5) | {"tea": 1.125, "jam": 1234.5}


def test_ids_that_are_integers_are_found_in_any_spelling():
    data = kr.Interactions.from_frame({"user": [1, 1, 2], "item": [7, 8, 8]}, item_features={"item": [7], "stock": [1]})
    kr.Popularity().fit(data).save("model.kith")
    with serving() as server:
        server.post("items", items=[{"item": "7", "stock": 2}, {"item": 9.0, "stock": 3}], retired=[8])
        assert shown(server) == {"7": 2, "9": 3}
        assert server.client.post("/v1/items", json={"retired": ["x"]}).status_code == 422
    update("--events", "model.kith.events.sqlite")
    assert saved() == {7: 2, 9: 3}


def test_an_update_absorbs_the_changes_and_a_rollback_keeps_them(address):
    fit()
    shutil.copy("model.kith", "yesterday.kith")
    expected = {"tea": 5, "jam": 5, "oats": 5, "figs": 0, "salt": 5, "dates": 2}
    with serving(events=address) as server:
        rows = [{"item": "figs", "stock": 0}, {"item": "dates", "stock": 2}, {"item": "rice", "retired": True}]
        version = server.post("items", items=rows)["version"]
        for _ in range(2):
            update("--events", address)
            assert saved() == expected
        until(lambda: server.get("model")["version"] != version)
        assert shown(server) == expected
    shutil.copy("yesterday.kith", "model.kith")
    with serving(events=address) as server:
        assert shown(server) == expected


@pytest.mark.parametrize("absorbs", [True, False])
def test_of_a_file_and_a_post_the_later_stands(address, absorbs):
    def after_update():
        update("--item-features", "stock.csv", *["--events", address] * absorbs)
        with serving(events=address) as server:
            stock = shown(server)
        assert not absorbs or saved() == stock
        return stock["figs"], stock["tea"], stock["jam"]

    fit()
    with serving(events=address) as server:
        server.post("items", items=[{"item": "figs", "stock": 0}, {"item": "tea", "stock": 1}])
    stock_file(3600, figs=8, jam=8)
    assert after_update() == (0, 1, 8)
    stock_file(0, figs=5)  # As it was before the post.
    assert after_update() == (5, 1, 8)


def test_old_posts_bring_back_no_item_that_a_fit_or_an_update_dropped():
    fit()
    with serving() as server:
        server.post("items", items=[{"item": item, "stock": 1} for item in ("dates", "nuts", "tea")])
    update("--events", "model.kith.events.sqlite")
    update("--remove-item", "dates")
    with serving() as server:
        assert shown(server).keys() == {*ITEMS, "nuts"}
    fit()
    with serving() as server:
        assert shown(server) == dict.fromkeys(ITEMS, 5)


def test_a_fit_takes_the_posts_since_its_catalogue_was_written():
    stock_file(3600, **dict.fromkeys(ITEMS, 5))
    fit(catalogue="stock.csv")
    with serving() as server:
        server.post("items", items=[{"item": "dates", "stock": 1}, {"item": "tea", "stock": 0}], retired=["jam"])
    LOG.to_csv("log.csv", index=False)
    flags = "--item-features stock.csv --events model.kith.events.sqlite --model popularity -o model.kith"
    assert run(["fit", "log.csv", *flags.split()]) == 0
    assert saved() == {"tea": 0, "oats": 5, "figs": 5, "rice": 5, "salt": 5, "dates": 1}


def test_a_model_that_lacks_a_posted_column_is_served():
    stock_file(3600, **dict.fromkeys(ITEMS, "some"))
    fit()
    with serving() as server:
        server.post("items", items=[{"item": "tea", "price": 1, "tags": ["a"]}], retired=["jam"])
    fit(catalogue="stock.csv")
    with serving() as server:
        assert shown(server) == {item: "some" for item in ITEMS if item != "jam"}


@processes.only_on_linux
def test_every_worker_shows_a_change_and_a_kill_loses_none(launch):
    def names():
        return sorted(row["item"] for row in server.get("/v1/recommendations", user="guest")["items"])

    fit()
    command = "serve", "model.kith", "--port", 0, "--workers", 2
    server = launch(*command).ready()
    server.await_workers()
    assert server.request("/v1/items", {"items": [{"item": "dates", "stock": 1}], "retired": ITEMS[1:]})[0] == 200
    until(lambda: server.each_worker(names) == [["dates", "tea"]] * 2)
    assert server.request("/v1/items", {"retired": ["tea"]})[0] == 200
    server.kill()
    server = launch(*command).ready()
    assert names() == ["dates"]


def test_a_posted_child_changes_its_parents_stock_under_any_spelling():
    fit(catalogue={"sku": ITEMS, "parent": [None, "tea", "tea", None, None, None], "stock": [None, 2, 0, 1, 1, 1]})
    with serving() as server:
        assert "tea" in listed(server, where=IN_STOCK)
        assert server.post("items", items=[{"item": "JAM", "stock": 0}])["unknown"] == []
        assert set(listed(server, where=IN_STOCK)) == {"figs", "rice", "salt"}
        server.post("events", events=[{"user": "newcomer", "item": "Figs"}])
        assert set(listed(server, user="newcomer", where=IN_STOCK)) == {"rice", "salt"}


def fit_sizes():
    sizes = {"size": [*"SSSSSS", "L", "L"], "colour": ["red"] * 7 + ["blue"]}
    fit(catalogue={"id": [*ITEMS, "tea", "tea"], **sizes, "stock": 1 + np.arange(8), "price": [*[9] * 7, 4]})


def test_a_post_changes_one_variant_or_the_whole_product(address):
    def tea(server, *rows):
        if rows:
            server.post("items", items=[{"item": "tea"} | row for row in rows])
        return shown(server)["tea"], shown(server, "price")["tea"]

    fit_sizes()
    with serving(events=address) as server:
        assert tea(server, {"size": "S", "stock": 0}, {"size": "L", "colour": "blue", "stock": 0}) == (7, 9)
        assert "tea" not in listed(server, where=[*IN_STOCK, ["size", "==", "S"]])
        answer = server.client.post("/v1/items", json={"items": [{"item": "tea", "size": "L", "stock": 0}]})
        assert (answer.status_code, "fits several variants" in answer.text) == (422, True)
        assert tea(server, {"stock": 0})[0] == 0
        assert tea(server, {"size": "XL", "stock": 2, "price": 11}, {"size": "s", "stock": 1}) == (3, 9)
    for _ in range(2):
        with serving(events=address) as server:
            assert tea(server) == (3, 9)
        update("--events", address)
        assert (saved()["tea"], saved("price")["tea"]) == (3, 9)
    with serving(events=address) as server:
        assert tea(server, {"size": "S", "stock": 0}) == (2, 11)


@pytest.mark.parametrize("has_variants", [True, False])
def test_several_posted_rows_of_an_item_join_as_in_a_file(has_variants):
    if has_variants:
        fit_sizes()
    else:
        fit(catalogue={"id": ITEMS, "size": ["S"] * 6, "stock": [1] * 6})
    rows = [{"size": "S", "stock": 9}, {"size": "M", "stock": 3}, {"size": "S", "stock": 2}]
    with serving() as server:
        server.post("items", items=[{"item": item} | row for item in ("jam", "dates") for row in rows])
        assert (shown(server)["jam"], shown(server)["dates"]) == (5, 5)
        assert set(listed(server, where=[["size", "==", "M"], ["stock", "==", 3]])) == {"jam", "dates"}
