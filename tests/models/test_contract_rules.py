"""Every model's lists under rules, against a walk down all of its scores."""

import datetime
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import kithrec as kr
from tests.support import interactions, refused

WHERE = [("price", "<", 30), ("tags", "!=", "x")]
CAPS = [{}, {"brand": 2}, {"brand": 3, "tags": 4}]


@pytest.fixture(scope="module")
def catalogue(small):
    rng = np.random.default_rng(0)
    count = len(small.item_ids)
    columns = {
        "brand": rng.choice([*"abcde", ""], count),
        "price": np.where(rng.random(count) < 0.1, np.nan, rng.integers(1, 40, count)),
        "tags": [list(rng.choice([*"uvwxyz"], rng.integers(3), replace=False)) for _ in range(count)],
    }
    return pd.DataFrame(columns, pd.Index(small.item_ids, name="item"))


@pytest.fixture(scope="module")
def shop(model, catalogue):
    return pickle.loads(pickle.dumps(model)).update(item_features=catalogue)


def walked(ranked, catalogue, caps, n):
    rows = catalogue.to_dict("index")
    counts = Counter()
    kept = []
    for item in ranked:
        row = rows.get(item)
        if row and row["price"] < 30 and "x" not in row["tags"]:
            groups = [(name, value) for name in caps for value in row[name]]  # A brand is one letter, or none.
            if all(counts[group] < caps[group[0]] for group in groups):
                counts.update(groups)
                kept.append(item)
    return kept[:n]


@pytest.mark.parametrize("caps", CAPS, ids=str)
def test_lists_are_the_best_that_the_rules_allow(shop, small, catalogue, caps, tmp_path):
    users = small.user_ids[:4]
    for n in (5, 60):
        rules = {"where": WHERE, "max_per": caps, "n": n}
        lists = shop.recommend(users, **rules)
        for user, found in lists.groupby("user"):
            ranked = shop.recommend(user, 200)["item"]
            assert (np.diff(shop.score(user, ranked)) < 1e-5).all()
            expected = walked(ranked, catalogue, caps, n)
            assert found["item"].tolist() == expected
            assert_allclose(found["score"], shop.score(user, expected), atol=1e-5)
            assert shop.recommend_arrays(user, **rules)[0].tolist() == expected
        assert set(lists["user"]) == set(users)
    shop.write_recommendations(tmp_path / "lists.parquet", users, **rules)
    assert pd.read_parquet(tmp_path / "lists.parquet")["item"].tolist() == lists["item"].tolist()


@pytest.mark.parametrize("caps", CAPS, ids=str)
@pytest.mark.filterwarnings("ignore:(Popularity|Trending|Repeat|Reminder) learned no vector")
def test_every_query_takes_the_rules(shop, small, catalogue, caps):
    items = small.item_ids
    pairs = {"user": [small.user_ids[0]] * 45, "item": items[::2]}
    for ask, column in (
        (lambda **rules: shop.recommend_for(items[:3], **rules), "item"),
        (lambda **rules: shop.recommend("stranger", on_unknown="popular", **rules), "item"),
        (lambda **rules: shop.recommend(candidates=pairs, exclude_seen=True, **rules), "item"),
        (lambda **rules: shop.similar_items(items[0], **rules), "similar"),
    ):
        ranked = [item for item in ask(n=200)[column] if item not in items[:20]]
        found = ask(n=8, where=WHERE, max_per=caps, deny=items[:20])
        assert found[column].tolist() == walked(ranked, catalogue, caps, 8)


def test_a_large_batch_gets_the_same_lists(shop, small):
    users = small.user_ids[:4]
    rules = {"where": WHERE, "max_per": ("brand", 2)}
    assert (
        shop.recommend(np.tile(users, 300), **rules)["item"].tolist()
        == shop.recommend(users, **rules)["item"].tolist() * 300
    )


def test_diversity_keeps_the_rules_the_scores_and_the_length(shop, small, catalogue):
    user = small.user_ids[0]
    rules = {"where": WHERE, "max_per": ("brand", 2), "n": 8}
    plain = shop.recommend(user, **rules)
    assert shop.recommend(user, diversity=0, **rules).equals(plain)
    varied = shop.recommend(user, diversity=0.7, **rules)
    assert len(varied) == 8
    assert varied["item"][0] == plain["item"][0]
    assert walked(varied["item"], catalogue, {"brand": 2}, 8) == varied["item"].tolist()
    assert_allclose(varied["score"], shop.score(user, varied["item"]), atol=1e-5)


def test_rules_follow_an_update_and_survive_saving(shop, small, tmp_path):
    user = small.user_ids[0]
    first, *rest = shop.recommend(user, 5, where=WHERE)["item"]
    shop.save(tmp_path / "shop.kith")
    for model in (kr.load(tmp_path / "shop.kith"), pickle.loads(pickle.dumps(shop))):
        pd.testing.assert_frame_equal(model.item_features_, shop.item_features_)
        assert model.recommend(user, 5, where=WHERE)["item"].tolist() == [first, *rest]
        model.update(item_features={"item": [first], "price": [99]})
        assert model.recommend(user, 4, where=WHERE)["item"].tolist() == rest


def test_diversity_makes_a_list_less_alike(small):
    model = kr.WMF(factors=6, random_state=0).fit(small)
    unit = pd.DataFrame(model.item_embeddings_, model.item_ids_)
    unit = unit.div(np.linalg.norm(unit, axis=1), axis=0)

    def likeness(diversity):
        lists = model.recommend(small.user_ids[:20], diversity=diversity).groupby("user")["item"]
        return np.mean([np.square(unit.loc[items].mean()).sum() for _, items in lists])

    assert likeness(0) > likeness(0.5) > likeness(1)


@pytest.fixture(scope="module")
def tiny():
    features = {
        "item": [1, 2, 3, 4],
        "price": [3.5, 20, None, 8],
        "brand": ["a", "b", None, "a"],
        "tags": [["x", "y"], ["y"], [], ["z"]],
        "stocked": [True, False, None, True],
        "added": ["2024-01-15", "2024-02-20 10:00", None, "2023-12-31"],
        "v": np.eye(4) / 2,
    }
    return kr.Popularity().fit(interactions((1, 1), (1, 2), (2, 3), (2, 4), item_features=features))


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (("price", "<=", 8), [1, 4]),
        ((" PRICE", "!=", 8), [1, 2, 3]),
        (("price", "in", ["3.50", "2e1"]), [1, 2]),
        (("brand", "not in", ["a"]), [2, 3]),
        (("brand", "in", []), []),
        (("tags", "==", "y"), [1, 2]),
        (("tags", "not in", ["x", "z"]), [2, 3]),
        (("stocked", "==", True), [1, 4]),
        (("stocked", "==", "TRUE"), [1, 4]),
        (("stocked", "!=", 1), [2, 3]),
        (("added", ">=", datetime.date(2024, 1, 15)), [1, 2]),
        (("added", "==", "2023-12-31"), [4]),
    ],
)
def test_conditions_of_which_a_gap_meets_only_the_negated(tiny, condition, expected):
    assert sorted(tiny.recommend_for(where=[condition])["item"]) == expected


@pytest.mark.parametrize(
    ("rules", "message", "builtin"),
    [
        ({"where": [("colour", "==", "red")]}, 'no column "colour". Its columns are price', ValueError),
        ({"where": [("price", "<", "cheap")]}, 'number column "price" with "cheap"', TypeError),
        ({"where": [("price", "<", 10**400)]}, "A condition compares with", ValueError),
        ({"where": [("brand", "==", 3)]}, 'category column "brand" with 3', TypeError),
        ({"where": [("added", ">", 2024)]}, "Compare it with a date", TypeError),
        ({"where": [("tags", "<", "x")]}, "cannot use <", TypeError),
        ({"where": [("stocked", ">", 0)]}, "cannot use >", TypeError),
        ({"where": "price<3"}, "takes a list of conditions", TypeError),
        ({"max_per": "brand"}, "takes a column and a count", TypeError),
        ({"max_per": ("brand", 0)}, "at least 1", ValueError),
        ({"max_per": ("v", 1)}, "cannot group by the vector", TypeError),
        ({"diversity": 2}, "at most 1", ValueError),
    ],
)
def test_mistakes_are_named(tiny, rules, message, builtin):
    with refused(message, builtin):
        tiny.recommend(1, **rules)


def test_rules_need_a_catalogue(model):
    with refused("this model has none"):
        model.recommend(where=WHERE)
