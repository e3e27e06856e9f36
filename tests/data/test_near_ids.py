"""An item's ID in another case, or with other leading zeros, than the catalogue's."""

import pickle

import pytest

import kithrec as kr
from tests.support import interactions, triples

CATALOGUE = {"id": ["TEA", "007", "a1", "A1"], "price": [1, 2, 3, 4]}


@pytest.fixture
def model():
    data = interactions((1, "tea"), (1, "7"), (2, "a1"), (2, "TEA"), (3, "A1"), item_features=CATALOGUE)
    return pickle.loads(pickle.dumps(kr.Popularity().fit(data)))


@pytest.mark.parametrize(("aggregate", "value"), [("sum", 5), ("max", 3)])
def test_the_events_of_two_spellings_merge(notes, aggregate, value):
    data = interactions((1, "tea", 2), (1, "Tea", 3), (2, "a1", 1), item_features=CATALOGUE, aggregate=aggregate)
    assert triples(data) == {(1, "TEA"): value, (2, "a1"): 1}
    assert "Joined 2 item IDs" in notes.text


def test_an_id_that_is_near_to_two_stays_itself():
    assert "ab" in interactions((1, "ab"), (1, "AB"), item_features={"id": ["AB", "Ab"], "x": [1, 2]}).item_ids


def test_without_a_catalogue_spellings_stay_apart():
    model = kr.Popularity().fit(interactions((1, "tea"), (2, "jam"))).update({"user": [2], "item": ["TEA"]})
    assert set(model.recommend_for()["item"]) == {"tea", "jam", "TEA"}


def test_later_events_and_queries_find_the_catalogues_item(model):
    model.update({"user": [3, 3, 3], "item": ["Tea", "07", "new"]}, item_features={"id": ["NEW"], "price": [9]})
    assert model.recommend(3)["item"].tolist() == ["a1"]
    assert set(model.recommend_for(deny=["tea", 7])["item"]) == {"a1", "A1", "NEW"}


def test_a_later_catalogue_is_joined_unless_it_lists_both(model):
    model.update(item_features={"id": ["7"], "price": [20]})
    model.update(item_features={"id": ["tea", "TEA"], "price": [5, 10]})
    assert model.item_features_["price"].to_dict() == {"007": 20, "A1": 4, "TEA": 10, "a1": 3, "tea": 5}


def test_a_retired_item_is_not_taken_for_its_twin(model):
    model.update(remove_items=["A1", "Tea"]).update({"user": [1, 1], "item": ["A1", "tea"]})
    assert model.recommend(1)["item"].tolist() == ["a1"]
    assert set(model.recommend_for()["item"]) == {"a1", "007"}


def test_held_out_events_find_the_catalogues_item(model):
    assert kr.evaluate(model, interactions((3, "tea")), metrics=["recall@1"])["recall@1"] == 1
