"""A sale and its return add up to nothing, and the item is still one that the user has seen. By every route."""

import pickle

import pandas as pd
import pytest

import kithrec as kr
from kithrec.cli.app import run

SALES = pd.DataFrame(
    {
        "user": [1, 1, 2, 2, 2, 3, 3],
        "item": ["tea", "jam", "tea", "jam", "figs", "jam", "oats"],
        "count": 2,
        "day": range(7),
    }
)
RETURNS = pd.DataFrame({"user": [1, 1], "item": "jam", "count": -1, "day": [8, 9]})
LOG = pd.concat([SALES, RETURNS])

each_model = pytest.mark.parametrize("kind", [kr.Popularity, kr.WMF, kr.ItemKNN, kr.Repeat, kr.Blend])
with_or_without_times = pytest.mark.parametrize("time", [None, "day"])


def read(log, time):
    return kr.Interactions.from_frame(log, user="user", item="item", value="count", time=time)


def assert_jam_is_seen(model):
    assert set(model.recommend(1)["item"]) == {"figs", "oats"}
    reasons = model.recommend(1, exclude_seen=False, reasons=True).set_index("item")["reason"]
    assert set(reasons.index[reasons == "seen before"]) == {"tea", "jam"}


@each_model
@with_or_without_times
def test_in_a_fit_and_its_file(kind, time):
    model = kind().fit(pickle.loads(pickle.dumps(read(LOG, time))))
    assert_jam_is_seen(model)
    assert_jam_is_seen(pickle.loads(pickle.dumps(model)))


@each_model
@with_or_without_times
def test_in_updates(kind, time):
    model = kind().fit(read(SALES, time))
    assert_jam_is_seen(model.update(RETURNS[:1]).update(RETURNS[1:]))
    assert_jam_is_seen(model.update(pd.DataFrame({"user": [3], "item": "tea", "count": 1, "day": 10})))


@with_or_without_times
def test_within_one_update_of_a_new_item(time):
    both = pd.DataFrame({"user": 1, "item": "vase", "count": [1, -1], "day": [8, 9]})
    model = kr.Popularity().fit(read(SALES, time)).update(both)
    model.update(pd.DataFrame({"user": [2], "item": "vase", "count": 1, "day": 10}))
    assert "vase" not in model.recommend(1)["item"].tolist()
    assert "vase" in model.recommend(3)["item"].tolist()


def test_in_the_history_of_a_guest():
    lists = kr.Popularity().fit(read(SALES, None)).recommend_for(read(LOG, "day"))
    assert set(lists.query("user == 1")["item"]) == {"figs", "oats"}


def test_in_a_split_only_once_both_have_happened():
    later = pd.DataFrame({"user": [1], "item": "jam", "count": 1, "day": 20})
    before, between = (kr.split.by_time(read(pd.concat([LOG, later]), "day"), cutoff=day)[0] for day in (8, 10))
    assert (before.nnz, between.nnz) == (7, 6)
    assert_jam_is_seen(kr.Popularity().fit(between))


@with_or_without_times
def test_in_posted_events_before_and_after_they_are_absorbed(time, tmp_path):
    from fastapi.testclient import TestClient

    kr.Repeat().fit(read(SALES, time)).save(path := tmp_path / "model.kith")
    with TestClient(kr.server.create_app(path), base_url="http://127.0.0.1") as client:
        assert client.post("/v1/events", json={"events": [{"user": 1, "item": "jam", "value": -2}]}).status_code == 200
        items = client.get("/v1/recommendations", params={"user": 1}).json()["items"]
    assert {row["item"] for row in items} == {"figs", "oats"}
    assert run(["update", str(path), "--events", f"{path}.events.sqlite", "-o", str(path)]) == 0
    assert_jam_is_seen(kr.load(path))


def test_a_guests_values_are_read_as_the_training_datas():
    ratings = {"user": [1, 1, 2, 2, 3], "item": ["tea", "jam", "oats", "figs", "oats"], "stars": 5}
    data = kr.Interactions.from_frame(pd.DataFrame(ratings), value="stars", min_value=4, dislike_below=2)
    model = kr.ItemKNN().fit(data)
    assert model.recommend_for({"tea": 5})["item"][0] == model.recommend_for(["tea"])["item"][0] == "jam"
    assert model.recommend_for({"tea": 3})["item"].tolist() == ["oats", "figs", "jam"]
    assert "tea" not in model.recommend_for({"tea": 1}, exclude_seen=False)["item"].tolist()
