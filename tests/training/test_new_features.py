import pickle

import pandas as pd
import pytest

import kithrec as kr
from tests.support import interactions, refused

EVENTS = (1, 1), (1, 2), (2, 2), (2, 3), (3, 1)
CATALOGUE = {"sku": [1, 2, 3], "brand": ["a", "b", "a"], "price": [1.5, 2, 30], "v": [[0.5, 1], [1, 0], [0, 1]]}


@pytest.fixture
def model():
    return kr.WMF(factors=2, random_state=0).fit(interactions(*EVENTS, item_features=CATALOGUE))


def test_only_the_given_cells_change(model):
    before = model.recommend(exclude_seen=False)
    model.update(item_features={"PRICE": [None, 4], "sku": [1, 3], "stock": [0, 7]})
    table = model.item_features_.fillna(-1)
    assert table[["brand", "price", "stock"]].to_numpy().tolist() == [["a", -1, 0], ["b", 2, -1], ["a", 4, 7]]
    assert model.recommend(exclude_seen=False).equals(before)


def test_the_table_that_a_model_shows_reads_back(model):
    before = model.item_features_
    pd.testing.assert_frame_equal(model.update(item_features=before).item_features_, before)


def test_rows_stay_with_their_items_as_others_come_and_go(model):
    model.update({"user": [1], "item": [0]}, item_features={"sku": [9], "brand": ["007"]}, remove_items=[2])
    assert model.item_features_["brand"].fillna("").to_dict() == {1: "a", 3: "a", 0: "", 9: "007"}


def test_features_may_come_with_the_events(model):
    model.update(interactions((1, 4), item_features={"sku": [4], "Brand": ["c"]}))
    assert model.item_features_["brand"].tolist() == ["a", "b", "a", "c"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"price": ["2 for 5"]}, '"2 for 5" in column "price"'),
        ({"v": [[0.5, 1, 2]]}, 'column "v", data row 1, which is not 2 numbers long'),
        ({"price": [1], "Price": [2]}, "two columns of one name"),
        ({"sku": ["A1"], "price": [1]}, "item IDs are integers"),
    ],
)
def test_a_refused_table_changes_nothing(model, columns, message):
    before = model.item_features_
    with refused(message):
        model.update(item_features={"sku": [1]} | columns)
    pd.testing.assert_frame_equal(model.item_features_, before)


def test_a_later_file_is_read_as_the_first_was(write, tmp_path):
    events = write("user,item\n1,1\n1,2\n2,2\n")
    first = write("Prix;;\nsku;price;name\n1;1,5;Thé\n2;2;Café\n".encode("cp1252"), "first.csv")
    options = {"feature_decimal": ",", "feature_encoding": "cp1252", "feature_skip_rows": 1}
    kr.Popularity().fit(kr.Interactions.read(events, item_features=first, **options)).save(tmp_path / "m.kith")
    model = kr.load(tmp_path / "m.kith")
    model.update(item_features=write("sku;price;name\n1;2,5;Crème\n".encode("cp1252"), "later.csv"))
    model.update(item_features=write("sku,price,name\n2,3.25,Pâte\n", "clean.csv"))
    assert model.item_features_.to_numpy().tolist() == [[2.5, "Crème"], [3.25, "Pâte"]]


def test_an_ignored_column_stays_out(tmp_path):
    people = {"user": [1, 2], "town": ["x", "y"], "Email": ["one@example.com", "two@example.com"]}
    data = interactions(*EVENTS, user_features=people, user_feature_kinds={"email": "ignore"})
    kr.Popularity().fit(data).save(tmp_path / "m.kith")
    assert list(kr.load(tmp_path / "m.kith").update(user_features=people).user_features_) == ["town"]


@pytest.mark.parametrize("kind", [kr.WMF, kr.Blend])
def test_an_erased_user_leaves_no_text_behind(kind, small, tmp_path):
    users = small.user_ids
    others = len(users) - 1
    people = {
        "user": users,
        "town": ["zanzibar"] + ["north", "south"] * (others // 2) + ["north"],
        "tags": [["falconry", "chess"]] + [["chess"]] * others,
        "description": ["keeps a xylophone"] + [None] * others,
    }
    data = kr.Interactions.from_frame(small.to_frame(), user_features=people)
    model = kind(factors=4, epochs=2, random_state=0).fit(data)
    words = b"zanzibar", b"falconry", b"xylophone"
    assert all(word in pickle.dumps(model) for word in words)
    model.update(remove_users=users[0]).save(tmp_path / "m.kith")
    for stored in ((tmp_path / "m.kith").read_bytes(), pickle.dumps(model)):
        assert not any(word in stored for word in words)
    assert kr.load(tmp_path / "m.kith").user_features_["town"].to_dict() == dict(
        zip(users[1:], people["town"][1:], strict=True)
    )
