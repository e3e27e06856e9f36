"""Updates that renew only the items that they touch, and the full count that ends a run of them."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import kithrec as kr
from kithrec._native import joined_rows, kernels
from kithrec._util import patched
from kithrec.data.sparse import SparseRows
from kithrec.models.blend import small_updates, weights
from kithrec.models.internals import state_of
from kithrec.signals.counting import LocalUsers, count_statistics
from kithrec.signals.sources import Sources
from kithrec.signals.statistics import PatchedTies
from kithrec.training.data import TrainingData
from tests.models.blend import test_blend_features as features
from tests.models.blend import test_funnel, test_one_user

NEW_USER = 9000
NEW_ITEM = 7000
PAIRS = [(3, 7), (3, 150), (NEW_USER, 7), (5, NEW_ITEM), (NEW_USER, NEW_ITEM), (4, 7), (4, 7), (6, 31)]
USERS = [3, 4, 5, 6, 7, NEW_USER]


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr(small_updates, "_LEAST_PAIRS", 0)
    monkeypatch.setattr(small_updates, "_MOST_BACKLOG", 1)
    monkeypatch.setattr(small_updates, "_MOST_USERS", 30)
    monkeypatch.setattr(weights, "_COST_OF_BATCH", 0)
    monkeypatch.setattr(weights, "_COST_OF_PAIR", 0)
    monkeypatch.setattr(patched, "_LEAST_BYTES", 0)
    monkeypatch.setattr(patched, "_MOST_SHARE", 1)


def with_features():
    people = features.described(np.arange(features.USERS), ["category"])
    items = features.described(np.arange(features.ITEMS + 12))
    return features.read(features.events(), item_features=items, user_features=people)


def with_baskets():
    return kr.Interactions.from_frame(test_funnel.orders(150), time="time", basket="order")


LOGS = {
    "plain": lambda: kr.datasets.synthetic(users=300, items=400, events=5000, random_state=0),
    "times": lambda: kr.datasets.synthetic(users=300, items=400, events=5000, times=True, random_state=0),
    "kinds": lambda: test_funnel.read(test_funnel.funnel(200)),
    "baskets": with_baskets,
    "features": with_features,
}


@pytest.fixture(scope="module", params=LOGS)
def fitted(request):
    return kr.Blend(factors=8, epochs=3, random_state=0).fit(LOGS[request.param]())


def statistics(model):
    return state_of(model).weights.statistics


def one_by_one(model, pairs=PAIRS):
    for user, item in pairs:
        model.update({"user": [user], "item": [item]}).recommend(user)
        assert statistics(model).backlog is not None
    return model


def dense(statistic):
    return statistic.to_scipy().toarray() if isinstance(statistic, SparseRows) else statistic


def test_lists_need_nothing_whole_and_are_those_of_the_file(fitted, monkeypatch, tmp_path):
    model = one_by_one(copy.deepcopy(fitted), PAIRS[:1])
    asked = [{"n": 500}, {"n": 3}, {"n": 2, "allow": [7, 8, NEW_ITEM]}, {"deny": [7, 1], "exclude_seen": False}]
    with monkeypatch.context() as patch:
        patch.setattr(PatchedTies, "whole", None)
        patch.setattr(Sources, "norm", lambda sources, name, measure: np.float64(sources.held(name)[0]))
        indexed = []
        build = kernels.build_catalogue
        patch.setattr(kernels, "build_catalogue", lambda rows, *rest: indexed.append(len(rows)) or build(rows, *rest))
        one_by_one(model, PAIRS[1:])
        found = [model.recommend(USERS, **options) for options in asked]
        assert max(indexed) < len(fitted.item_ids_) * 0.7

    model.save(tmp_path / "m.kith")
    for whole in (kr.load(tmp_path / "m.kith"), pickle.loads(pickle.dumps(model)), model):
        for table, options in zip(found, asked, strict=True):
            assert_frame_equal(whole.recommend(USERS, **options), table, check_exact=True)
    assert_array_equal(model.score(found[0]["user"], found[0]["item"]), found[0]["score"])
    user, item, score = found[1].loc[0, ["user", "item", "score"]]
    assert model.explain(int(user), int(item), n=None)["share"].sum() == pytest.approx(score, abs=1e-3)


@pytest.mark.parametrize("kind", [kr.MF, kr.SocialWMF, kr.ExpoMF, kr.RBM])
def test_other_bases_change_only_the_items_that_the_search_renews(kind):
    log = LOGS["times"]().to_frame()
    friends = {"friends": pd.DataFrame({"a": range(299), "b": range(1, 300)})} if kind is kr.SocialWMF else {}
    model = kr.Blend(base=kind(factors=8, epochs=2), random_state=0)
    model.fit(kr.Interactions.from_frame(log, time="time", **friends))
    one_by_one(model, [(user, item) for user, item in PAIRS if item != NEW_ITEM or kind is not kr.RBM])
    found = model.recommend(USERS, n=500)
    assert_frame_equal(pickle.loads(pickle.dumps(model)).recommend(USERS, n=500), found, check_exact=True)


def test_a_loaded_model_goes_on_as_the_live_one_does(fitted, tmp_path):
    model = one_by_one(copy.deepcopy(fitted), PAIRS[:4])
    model.save(tmp_path / "m.kith")
    lists = [one_by_one(one, PAIRS[4:]).recommend(USERS) for one in (model, kr.load(tmp_path / "m.kith"))]
    assert_allclose(lists[0]["score"], lists[1]["score"], atol=1e-3)


def test_the_touched_items_are_counted_as_the_whole_log_would_count_them(fitted):
    model = one_by_one(copy.deepcopy(fitted), [*PAIRS[:-1], (6, NEW_ITEM)])
    state = state_of(model)
    users = LocalUsers.of(TrainingData.of(state.as_dataset(), False))
    users = users._replace(block=type(users.block)(state.histories, state.weights.own_clock()))
    wanted = count_statistics(state.weights.signals, users, state.params, 0.05)
    found = statistics(model).whole()
    assert_array_equal(found.audiences, wanted.audiences)
    rows = state.histories.pairs.row(6).indices
    rows = rows[found.audiences[rows] <= 30]
    assert state.items.find_one(NEW_ITEM) in rows
    for name, statistic in wanted.by_name.items():
        assert_allclose(dense(found.by_name[name])[rows], dense(statistic)[rows], atol=1e-5, err_msg=name)


def test_many_small_updates_end_as_one_large_one(fitted, monkeypatch):
    pairs = np.random.default_rng(0).integers([100, 150], size=(40, 2))
    many = one_by_one(copy.deepcopy(fitted), pairs[:-1])
    monkeypatch.setattr(small_updates, "_MOST_BACKLOG", 0)
    once = copy.deepcopy(fitted).update({"user": pairs[:, 0], "item": pairs[:, 1]})

    def overlap():
        lists = [model.recommend(np.unique(pairs[:-1, 0]))[["user", "item"]] for model in (many, once)]
        return len(pd.merge(*lists)) / len(lists[0])

    assert overlap() > 0.85
    many.update({"user": pairs[-1:, 0], "item": pairs[-1:, 1]})
    assert statistics(many).backlog is None
    assert_array_equal(statistics(many).newcomer_scores, statistics(once).newcomer_scores)
    for name, statistic in statistics(once).by_name.items():
        assert_array_equal(dense(statistics(many).by_name[name]), dense(statistic), err_msg=name)
    assert overlap() > 0.9


def test_a_removal_ends_the_backlog_and_leaves_no_tie(fitted):
    model = one_by_one(copy.deepcopy(fitted), [(NEW_USER, 7), (NEW_USER, NEW_ITEM)]).update(remove_users=[NEW_USER])
    assert not any("backlog" in name for name in state_of(model).weights.arrays())
    new = state_of(model).items.find_one(NEW_ITEM)
    assert statistics(model).audiences[new] == 0
    for ties in statistics(model).by_name.values():
        assert not isinstance(ties, SparseRows) or (new not in ties.indices and not ties.row(new).nnz)


def test_an_update_with_no_event_changes_no_list(fitted):
    model = one_by_one(copy.deepcopy(fitted))
    before = model.recommend(USERS)
    nothing = SparseRows.empty(len(model.user_ids_), len(model.item_ids_)).to_scipy()
    assert_frame_equal(model.update(nothing).recommend(USERS), before, check_exact=True)


@pytest.fixture(scope="module", params=[test_one_user.launches, test_one_user.tastes])
def shop(request):
    """A log that ends at the model's present, which two users must have reached."""
    log = request.param()
    log["time"] = log["time"].clip(upper=log["time"].quantile(0.99).round("s"))
    return log, test_one_user.fitted(log)


def test_a_new_item_gets_into_lists_once_several_have_it_and_not_by_one_user(shop, monkeypatch):
    log, model = shop
    alone = copy.deepcopy(model).update({"user": [3] * 50, "item": [NEW_ITEM] * 50})
    assert statistics(alone).backlog is not None
    assert test_one_user.share_of_lists(alone, NEW_ITEM) < 0.05
    users = log["user"].unique()[-25:]
    several = one_by_one(copy.deepcopy(model), [(user, NEW_ITEM) for user in users])
    monkeypatch.setattr(small_updates, "_MOST_BACKLOG", 0)
    counted = copy.deepcopy(model).update({"user": users, "item": [NEW_ITEM] * 25})
    found, wanted = (test_one_user.share_of_lists(one, NEW_ITEM) for one in (several, counted))
    assert found > wanted / 2 > 0


def test_the_log_is_counted_once_the_backlog_is_large_or_time_has_moved_on(shop, monkeypatch):
    log, model = shop
    monkeypatch.setattr(small_updates, "_MOST_BACKLOG", 0.05)
    model = copy.deepcopy(model)
    is_counted = [statistics(model.update({"user": [user], "item": [7]})).backlog is None for user in range(60)]
    assert 1 <= sum(is_counted) <= 6
    for minutes, is_late in ((1, False), (3000, True)):
        event = {"user": [3], "item": [8], "time": [log["time"].max() + pd.Timedelta(minutes=minutes)]}
        assert (statistics(copy.deepcopy(shop[1]).update(event)).backlog is None) == is_late


def test_features_reach_a_model_that_has_a_backlog():
    model = one_by_one(features.blend().fit(with_features()))
    people = features.described(np.array([9006]), ["category"])
    assert statistics(model.update(user_features=people)).backlog is not None
    assert features.share_in_taste(model.recommend([9006])) > 0.7
    assert statistics(model.update(item_features=features.described(np.array([NEW_ITEM])))).backlog is None
    assert state_of(model).weights.content.is_placed[-1]


def test_a_large_catalogue_is_searched_without_a_copy_of_its_vectors(monkeypatch):
    event = kr.Interactions.from_frame({"user": [3], "item": [150], "time": [2.0]}, time="time")

    def answers(model):
        tables = [model.recommend(), model.recommend(allow=range(0, 150, 2)), model.explain(3, 8), model.audience(8)]
        scores = model.score([3, 4, 5], [8, 9, 10])
        return [*tables, pd.DataFrame(scores), model.update(event).recommend(reasons=True)]

    fitted = kr.Blend(factors=6, random_state=0).fit(with_features())
    stored = pickle.dumps(fitted)
    expected = answers(fitted)
    monkeypatch.setattr(joined_rows, "_LEAST_BYTES", 0)
    with monkeypatch.context() as patch:
        patch.setattr(joined_rows.JoinedRows, "__array__", lambda *_, **__: pytest.fail("joined"))
        found = answers(model := pickle.loads(stored))
    assert isinstance(patched.as_patched(state_of(model).scorer, "item_vectors").parts.base, joined_rows.JoinedRows)
    for one, other in zip(found, expected, strict=True):
        assert_frame_equal(one, other, check_exact=True)
    with pytest.warns(kr.KithrecWarning, match="only the dense part"):
        assert_array_equal(*(one.export()["item_vectors"] for one in (model, fitted)))
