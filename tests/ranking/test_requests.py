"""Pairs of user and item in a request, candidates, and the one declaration of each option."""

import inspect
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

import kithrec as kr
from kithrec.cli.app import app
from kithrec.data.readers import single_file
from kithrec.ranking import options, recommender, scorer
from kithrec.server import schemas
from tests.support import refused

LOG = {"who": [1, 1, 2, 2, 3, 3, 3, 4], "what": [10, 11, 10, 12, 13, 14, 10, 11]}
CATALOGUE = {"what": [10, 11, 12, 13, 14], "brand": list("aabbc"), "price": [1, 2, 3, 4, 5]}
PAIRS = {"user": [1, 2], "item": [13, 14]}


@pytest.fixture
def shop():
    """The items rank 10, 11, 12, 13, 14 for everyone."""
    return kr.Popularity().fit(kr.Interactions.from_frame(LOG, user="who", item="what", item_features=CATALOGUE))


def lists(table):
    return {user: rows["item"].tolist() for user, rows in table.groupby("user", sort=False)}


@pytest.mark.parametrize("kind", [kr.WMF, kr.ItemKNN])
@pytest.mark.parametrize("name", ["allow", "deny"])
@pytest.mark.parametrize("others", [{}, {"diversity": 0.5}, {"exclude_seen": False, "reasons": True}], ids=str)
def test_pairs_give_each_user_the_list_of_their_own_items(small, monkeypatch, kind, name, others):
    for module in (scorer, recommender):
        monkeypatch.setattr(module, "BATCH_QUERIES", 4)
    model = kind().fit(small)
    rng = np.random.default_rng(0)
    users = small.user_ids[11::-1]
    pairs = pd.DataFrame({"item": rng.choice(small.item_ids, 400), "user": rng.choice(users[:-1], 400)})
    own = {user: pairs["item"][pairs["user"] == user] for user in users}
    expected = pd.concat([model.recommend(user, **others, **{name: own[user]}) for user in users], ignore_index=True)
    found = model.recommend(users, **others, **{name: pairs})
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)
    if not others:
        assert model.recommend_arrays(users[0], **{name: pairs})[0].tolist() == lists(found)[users[0]]


def test_pairs_come_in_any_form_of_table(shop, tmp_path):
    frame = pd.DataFrame(PAIRS)
    frame.to_csv(file := tmp_path / "pairs.csv", index=False)
    as_trained = {"what": ["13", "14.0"], "who": [1.0, 2.0]}
    plain = frame.set_axis(["Customer ID", "sku"], axis=1)
    for deny in (PAIRS, frame, file, as_trained, plain, kr.Interactions.from_frame(PAIRS)):
        assert lists(shop.recommend([1, 2], deny=deny)) == {1: [12, 14], 2: [11, 13]}
    assert lists(shop.recommend(1, deny=frame[:0])) == {1: [12, 13, 14]}


def test_pairs_hold_for_people_who_are_not_in_the_model(shop):
    deny = {"user": ["ann"], "item": [11]}
    found = shop.recommend(["ann", "bo"], 2, on_unknown="popular", deny=deny)
    assert lists(found) == {"ann": [10, 12], "bo": [10, 11]}
    people = kr.Interactions.from_frame({"user": ["ann", "bo"], "item": [10, 10]})
    assert lists(shop.recommend_for(people, n=1, deny=deny)) == {"ann": [12], "bo": [11]}
    with pytest.warns(kr.KithrecWarning, match="none of the users of deny="):
        shop.recommend(1, deny=deny)


@pytest.mark.parametrize("name", ["allow", "deny"])
@pytest.mark.parametrize(
    "unclear",
    [
        {1: [13], 2: [14]},
        {1: 13, 2: 14},
        [(1, 13), (2, 14)],
        pd.DataFrame({"a": [1], "item": [13]}),
        pd.DataFrame(PAIRS).set_index("user")["item"],
    ],
)
def test_an_unclear_table_is_refused(shop, name, unclear):
    with refused(f"{name}= takes a list of items, or a table", TypeError):
        shop.recommend(**{name: unclear})


def test_pairs_are_refused_where_there_is_no_user(shop):
    with refused("allow= has pairs.*similar items"):
        shop.similar_items(10, allow=PAIRS)
    with refused("deny= has pairs.*guest"):
        shop.recommend_for([10], deny=PAIRS)


@pytest.mark.parametrize("name", ["allow", "deny"])
def test_memory_follows_the_pairs(name):
    ids = np.arange(20_000)
    model = kr.Popularity().fit(kr.Interactions.from_frame({"user": ids, "item": ids}))
    tracemalloc.start()
    found = model.recommend(n=1, **{name: {"user": ids, "item": ids[::-1]}})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(found), peak < 1000 * len(ids)) == (len(ids), True)


def test_a_page_comes_back_whole_with_unknown_items_last(shop):
    page = {"user": [2, 1, 1, 1, 1, 2, 1], "item": [98, 99, 12, 10, 98, 99, 12]}
    found = shop.recommend(candidates=page, exclude_seen=False, reasons=True)
    assert lists(found) == {2: [98, 99], 1: [10, 12, 99, 98]}
    assert found["rank"].tolist() == [1, 2, 1, 2, 3, 4]
    assert found["score"].isna().tolist() == (found["reason"] == "new").tolist() == (found["item"] > 90).tolist()
    assert lists(shop.recommend(1, 3, candidates=page, exclude_seen=False)) == {1: [10, 12, 99]}
    many = [f"new-{number}" for number in range(30)]
    assert shop.recommend_for([10], candidates=[*many, 10], exclude_seen=False)["item"].tolist() == [10, *many]
    assert shop.recommend(1, candidates=[], exclude_seen=False).empty


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"deny": [98, 11]}, [10, 12, 99]),
        ({"allow": [98, 11]}, [11, 98]),
        ({"deny": {"user": [1, 2], "item": [99, 98]}}, [10, 11, 12, 98]),
        ({"allow": {"user": [1, 1, 2], "item": [99, 12, 98]}}, [12, 99]),
        ({"where": ("price", "<", 3)}, [10, 11]),
        ({"where": ("brand", "!=", "a")}, [12, 99, 98]),
        ({"max_per": ("brand", 1)}, [10, 12, 99, 98]),
    ],
)
def test_rules_bar_unknown_candidates_too(shop, rules, expected):
    assert lists(shop.recommend(1, candidates=[99, 98, 12, 11, 10], exclude_seen=False, **rules)) == {1: expected}


def test_defaults_that_drop_candidates_say_so(shop, small):
    with pytest.warns(kr.KithrecWarning, match="already has.*exclude_seen=False"):
        assert lists(shop.recommend(1, candidates=[10, 12])) == {1: [12]}
    assert lists(shop.recommend(1, candidates=[10, 12], exclude_seen=True)) == {1: [12]}
    model = kr.Popularity().fit(small)
    with pytest.warns(kr.KithrecWarning, match="best 10"):
        assert len(model.recommend_for(candidates=small.item_ids)) == 10
    assert len(model.recommend_for(candidates=small.item_ids, n=10)) == 10


def test_an_option_of_another_query_is_refused(shop):
    with refused("does not take reasons=", TypeError):
        shop.recommend_arrays(1, reasons=True)


def test_every_way_to_a_list_offers_the_declared_options():
    commands = typer.main.get_command(app).commands
    for record, offered in (
        (options.ListOptions, inspect.signature(kr.Model.recommend).parameters),
        (options.KnownUserOptions, inspect.signature(kr.Model.recommend_arrays).parameters),
        (options.GuestOptions, inspect.signature(kr.Model.recommend_for).parameters),
        (options.SimilarOptions, inspect.signature(kr.Model.similar_items).parameters),
        (options.UserOptions, inspect.signature(kr.distributed.write_recommendations).parameters),
        (options.ListOptions, [flag.name for flag in commands["recommend"].params]),
        (options.SimilarOptions, [flag.name for flag in commands["similar"].params]),
        (options.ListOptions, schemas.ListRequest.model_fields),
        (options.OneItemOptions, schemas.SimilarRequest.model_fields),
    ):
        assert options.options_of(record).keys() <= set(offered)
    manual = (Path(__file__).parents[2] / "docs/reference/queries.md").read_text("utf-8")
    assert [name for name in options.options_of(options.AllOptions) if f"`{name}=" not in manual] == []


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl"])
@pytest.mark.parametrize("name", ["allow", "deny"])
def test_a_long_file_of_pairs_is_read_in_pieces(shop, tmp_path, monkeypatch, suffix, name):
    monkeypatch.setattr(single_file, "_PIECE_ROWS", 4)
    rng = np.random.default_rng(0)
    users = ["1", "2", "4", "77", "ann"]
    pairs = pd.DataFrame({"user": rng.choice(users, 30), "item": rng.choice(["10", "11", "13", "14", "99", "x"], 30)})
    writers = {".csv": "to_csv", ".parquet": "to_parquet", ".jsonl": "to_json"}
    how = {"orient": "records", "lines": True} if suffix == ".jsonl" else {"index": False}
    getattr(pairs, writers[suffix])(file := tmp_path / f"sent{suffix}", **how)
    for rules in ({}, {"candidates": [10, 11, 12, 13, 99, "x", "y"], "exclude_seen": False}):
        asked = partial(shop.recommend, [*users, 3], on_unknown="popular", **rules)
        pd.testing.assert_frame_equal(asked(**{name: file}), asked(**{name: pairs}))
    getattr(pairs.assign(item=pairs["item"].mask(pairs.index == 21)), writers[suffix])(file, **how)
    with refused("no item ID.*row 22"):
        shop.recommend(**{name: file})


def test_a_file_that_denies_nothing_changes_nothing(shop, write):
    assert lists(shop.recommend(deny=write("user,item\n"))) == lists(shop.recommend())
