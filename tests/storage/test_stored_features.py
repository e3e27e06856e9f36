import json

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import kithrec as kr
from tests.faults.fuzz_model_file import described_blend
from tests.storage.test_model_file import rewrite
from tests.support import interactions, refused

COLUMNS = {
    "brand": ["a", "é", None],
    "price": [1.5, None, 3],
    "v": [[0.5, 1], None, [0, 1]],
    "empty": [None] * 3,
    "tags": [["x", "y"], [], ["y"]],
    "added": ["2024-03-01", None, None],
    "title": ["Green tea", "Jam", None],
}


@pytest.fixture
def model():
    table = {"id": [1, 2, 3]} | COLUMNS
    return kr.Popularity().fit(interactions((1, 1), (2, 2), (3, 3), item_features=table, user_features=table))


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.kith")
    return tmp_path / "model.kith"


def test_every_kind_comes_back(model, path):
    loaded = kr.load(path)
    for table in (loaded.item_features_, loaded.user_features_):
        assert list(table.attrs["kinds"].values()) == [
            "category",
            "number",
            "vector",
            "category",
            "tags",
            "date",
            "text",
        ]
    pd.testing.assert_frame_equal(loaded.item_features_, model.item_features_)
    pd.testing.assert_frame_equal(loaded.user_features_, model.user_features_)


@pytest.mark.parametrize(
    "arrays",
    [
        {"0.indices": np.array([0, 2], np.int32)},
        {"0.indptr": np.array([0, 2, 2, 2])},
        {"0.offsets": np.array([0, 0, 3])},
        {"0.utf8": np.array([97, 255, 255], np.uint8)},
        {"1": np.array([1, np.inf, 3])},
        {"1": np.ones(2)},
        {"1": None},
        {"2": np.full((3, 2), np.nan, np.float32)},
        {"3.indices": np.zeros(1, np.int32), "3.indptr": np.array([0, 1, 1, 1])},
    ],
)
def test_damaged_arrays_are_refused(path, arrays):
    rewrite(path, {f"item_features.{name}": array for name, array in arrays.items()})
    with refused("is damaged"):
        kr.load(path)


@pytest.mark.parametrize(
    "change",
    [
        {"kinds": {}},
        {"kinds": dict.fromkeys(COLUMNS, "colour")},
        {"kinds": 3},
        {"reading": {"decimal": ";"}},
        {"reading": {"ignored": 3}},
        {"reading": {"dialect": {"colour": "red"}}},
    ],
)
def test_a_damaged_description_is_refused(model, path, change):
    description = {"id": "id", "kinds": model.item_features_.attrs["kinds"]}
    rewrite(path, item_features=json.dumps(description))
    assert list(kr.load(path).item_features_) == list(COLUMNS)
    rewrite(path, item_features=json.dumps(description | change))
    with refused("is damaged"):
        kr.load(path)


@pytest.mark.parametrize(
    ("noun", "weights"),
    [("user", [0] * 6), ("user", [0.1] * 7), ("item", [0.1] * 7)],
    ids=["a vector is left out", "a user's column too many", "an item's column too many"],
)
def test_weights_of_other_columns_than_the_tables_are_refused(tmp_path, noun, weights):
    described_blend().save(path := tmp_path / "model.kith")
    arrays = {"column_weights": np.array(weights, np.float32), "knots": np.zeros((len(weights), 9))}
    rewrite(path, {f"extra.{noun}_{name}": array for name, array in arrays.items()})
    with refused("not those that it learned from"):
        kr.load(path)


@pytest.mark.parametrize("name", ["statistic.neighbours", "statistic.successors", "feature_neighbours"])
@pytest.mark.parametrize("value", [-1, 3e38])
def test_ties_between_items_that_no_fit_gives_are_refused(tmp_path, name, value):
    described_blend().save(path := tmp_path / "model.kith")
    values = load_file(path)[f"extra.{name}.values"]
    rewrite(path, {f"extra.{name}.values": np.append(values[1:], np.float32(value))})
    with refused("out of range"):
        kr.load(path)


def test_vectors_that_have_all_but_vanished_still_give_lists(tmp_path):
    described_blend().save(path := tmp_path / "model.kith")
    rewrite(path, {"item_vectors": np.full_like(load_file(path)["item_vectors"], 1e-45)})
    scores = kr.load(path).recommend(n=3)["score"]
    assert len(scores)
    assert np.isfinite(scores).all()
