"""Every reason must be true, whatever the model."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import kithrec as kr
from kithrec.ranking import reasons, recommender, scorer
from tests.models.blend.test_blend import planted
from tests.models.kinds import with_friends
from tests.support import links, triples, uses_friends

REASONS = "seen before", "similar to", "follows", "friend", "profile", "trending", "popular", "new", "other"


def assert_true(lists, data):
    liked = {pair for pair, value in triples(data).items() if value > 0}
    friends = set() if data.friends is None else links(data)
    for user, item, reason, cause in lists[["user", "item", "reason", "reason_id"]].itertuples(index=False):
        assert reason in REASONS
        assert (reason == "seen before") == ((user, item) in liked)
        if reason == "seen before":
            assert cause == item
        elif reason in ("similar to", "follows"):
            assert (user, cause) in liked
        elif reason == "friend":
            assert (user, cause) in friends
        else:
            assert pd.isna(cause)


@pytest.fixture(scope="module")
def some(train):
    return [*train.user_ids[:12], "nobody", "glutton", "grump"]


@pytest.mark.parametrize("exclude_seen", [True, False])
def test_reasons_of_stored_and_unknown_users(model, train, some, exclude_seen):
    options = {"n": 100, "exclude_seen": exclude_seen, "on_unknown": "popular"}
    lists = model.recommend([*some, "stranger", some[0]], reasons=True, **options)
    assert_true(lists, train)
    assert_frame_equal(lists.iloc[:, :-2], model.recommend([*some, "stranger", some[0]], **options))
    theirs = lists[lists["user"] == "stranger"].set_index("item")["reason"]
    assert theirs.pop("unused") == "new"
    assert set(theirs) == {"popular"}
    assert uses_friends(model) or "friend" not in set(lists["reason"])


def test_reasons_do_not_depend_on_the_batches(model, some, monkeypatch):
    whole = model.recommend(some, 4, reasons=True)
    for module in (scorer, recommender):
        monkeypatch.setattr(module, "BATCH_QUERIES", 4)
    monkeypatch.setattr(reasons, "_BATCH_ENTRIES", 50)
    assert_frame_equal(model.recommend(some, 4, reasons=True), whole)


def test_reasons_of_sessions_candidates_and_empty_lists(model, train, some):
    items = list(train.item_ids[:3])
    session = model.recommend_for(items, n=100, exclude_seen=False, reasons=True).assign(user="guest")
    assert_true(session, kr.Interactions.from_frame({"user": ["guest"] * 3, "item": items}))
    assert set(model.recommend_for([], reasons=True)["reason"]) == {"popular"}
    assert_true(model.recommend_for(train, n=1, reasons=True), train)
    offered = pd.DataFrame({"user": np.repeat(some, 3), "item": items * len(some)})
    assert_true(model.recommend(candidates=offered, exclude_seen=False, reasons=True), train)
    for empty in (model.recommend(some, allow=[], reasons=True), model.recommend([], reasons=True)):
        assert empty.empty
        assert_true(empty, train)


@with_friends
def test_someone_with_only_a_friend_is_told_of_that_friend(kind, train):
    trained = kind(factors=6, random_state=0).fit(train)
    lists = trained.recommend_for(friends=[train.user_ids[0]], n=5, reasons=True)
    assert set(lists.query("reason == 'friend'")["reason_id"]) == {train.user_ids[0]}


def test_integer_ids_stay_integers(make, small):
    large = 2**60 + np.arange(200)
    ids = {"user_ids": large[: small.shape[0]], "item_ids": large[-small.shape[1] :]}
    data = kr.Interactions.from_matrix(small.matrix, friends=small.friends, **ids)
    lists = make(epochs=1).fit(data).recommend(large[:10], exclude_seen=False, reasons=True)
    assert lists["reason_id"].dtype == "Int64"
    assert_true(lists, data)


def test_the_reason_of_wmf_is_its_largest_share(small):
    model = kr.WMF(factors=6, random_state=0).fit(small)
    lists = model.recommend(small.user_ids[:8], 3, reasons=True)
    assert set(lists["reason"]) == {"similar to"}
    for user, item, cause in lists[["user", "item", "reason_id"]].itertuples(index=False):
        assert model.explain(user, item)["id"][0] == cause


@pytest.mark.parametrize(
    ("cause", "reason"),
    [("sequence", "follows"), ("fashion", "trending"), ("taste", "similar to"), ("habit", "seen before")],
)
@pytest.mark.parametrize("seed", [0, 3])
def test_blend_names_what_drives_the_log(cause, reason, seed):
    """Without tastes every cosine is near 1. Its weight may then be large, and is the same lift for every item."""
    data = planted(cause)
    model = kr.Blend(factors=16, random_state=seed).fit(data)
    lists = model.recommend(n=1, exclude_seen=cause != "habit", reasons=True)
    assert_true(lists, data)
    assert (lists["reason"] == reason).mean() > 0.7, lists["reason"].value_counts()
