import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec.models.internals import state_of
from kithrec.models.queries import audience
from tests.reference import item_lists as reference
from tests.support import refused


def scores_of(model):
    users = model.user_ids_
    items = model.item_ids_
    return model.score(users.repeat(len(items)), np.tile(items, len(users))).reshape(len(users), -1)


def as_matrix(table, model):
    """Return users × items, with NaN for whoever is not listed."""
    return table.pivot_table("score", "user", "item").reindex(index=model.user_ids_, columns=model.item_ids_).to_numpy()


@pytest.fixture(scope="module")
def events():
    log = kr.datasets.synthetic(users=300, items=200, events=6000, tastes=4, times=True, names=True, random_state=0)
    return log.to_frame().assign(time=lambda log: log["time"].rank())[["user", "item", "time"]]


@pytest.fixture(scope="module")
def blend(events):
    items = pd.Series([*events["item"].unique(), "jazz-new"])
    catalogue = pd.DataFrame({"item": items, "genre": items.str.split("-").str[0]})
    return kr.Blend(random_state=0).fit(kr.Interactions.from_frame(events, time="time", item_features=catalogue))


@pytest.mark.filterwarnings("ignore:.* learned nothing of")
@pytest.mark.parametrize("exclude_seen", [True, False])
def test_every_model_equals_the_reference(model, train, exclude_seen):
    pairs = as_matrix(train.to_frame().rename(columns={"value": "score"}), model)
    are_log_odds = state_of(model).weights.scores_are_log_odds
    expected = reference.rates(scores_of(model), ~np.isnan(pairs), (pairs > 0).sum(axis=1) + 0.05, are_log_odds)
    expected[~np.isnan(pairs) if exclude_seen else pairs < 0] = np.nan
    found = as_matrix(model.audience(exclude_seen=exclude_seen), model)
    is_used = model.item_ids_ != "unused"
    np.testing.assert_allclose(found[:, is_used], expected[:, is_used], rtol=1e-3, atol=1e-5)


def test_activity_fades_and_a_sample_stands_for_a_large_catalogue(blend, events, monkeypatch):
    clock = state_of(blend).weights.own_clock()
    activity = reference.activity(events, clock.start, clock.now)[blend.user_ids_].to_numpy()
    is_seen = ~np.isnan(as_matrix(events.assign(score=1), blend))
    expected = np.where(is_seen, np.nan, reference.rates(scores_of(blend), is_seen, activity, True))
    np.testing.assert_allclose(as_matrix(blend.audience(), blend), expected, rtol=1e-3)
    monkeypatch.setattr(audience, "_SAMPLED_ITEMS", 100)
    assert 0 < np.nanmedian(np.abs(np.log(as_matrix(blend.audience(), blend) / expected))) < 0.15


@pytest.mark.parametrize("learner", [None, kr.Popularity])
def test_batches_keep_the_best_users_and_the_order_of_ties(learner, blend, events, monkeypatch):
    model = blend if learner is None else learner().fit(kr.Interactions.from_frame(events[["user", "item"]]))
    asked = model.item_ids_[[7, 150, 3, 7, 90]]
    whole = model.audience(asked)
    monkeypatch.setattr(audience, "_BATCH_USERS", 16)
    monkeypatch.setattr(audience, "_ITEMS_IN_A_PASS", 4)
    pd.testing.assert_frame_equal(model.audience(asked, 9), whole.query("rank <= 9").reset_index(drop=True))
    assert model.audience([]).columns.tolist() == ["item", "user", "rank", "score"]


def test_a_new_item_finds_those_whose_taste_it_fits(blend):
    assert blend.audience("jazz-new", 20)["user"].str.startswith("jazz").mean() > 0.7


def test_an_item_of_which_nothing_was_learned_goes_to_the_busiest(train):
    model = kr.WMF(factors=4, random_state=0).fit(train)
    with pytest.warns(kr.KithrecWarning, match="the busiest users"):
        assert model.audience("unused", 1)["user"].tolist() == ["glutton"]


def test_those_who_only_looked_stay_and_those_who_bought_or_returned_go():
    log = {"user": [1, 2, 3, 3, 4], "item": [*"aaaab"], "kind": ["view", "buy", "buy", "return", "buy"]}
    model = kr.Popularity().fit(kr.Interactions.from_frame(log, kind="kind", undo="return"))
    assert set(model.audience("a")["user"]) == {1, 4}
    model.update({"user": [1, 5], "item": ["a", "b"]})
    assert set(model.audience("a")["user"]) == {4, 5}


def test_what_it_refuses(blend, tmp_path):
    with pytest.raises(kr.UnknownIdError):
        blend.audience("nothing")
    with refused("n"):
        blend.audience("jazz-new", 0)
    blend.save(tmp_path / "model.kith", histories=False)
    with refused("without histories"):
        kr.load(tmp_path / "model.kith").audience("jazz-new")
