"""Updates of models whose data has kinds and baskets."""

import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec.data.interactions import as_dataset, as_interactions
from kithrec.models.internals import state_of
from tests.support import funnel, pairs_of, read_funnel, refused


def contents(data):
    """The matrix, the seen pairs and each user's events, by their IDs."""
    events = as_interactions(data).to_frame().sort_values("user", kind="stable")
    seen = set(pairs_of(data, data.seen_by(data.users.values, data.items)))
    return pairs_of(data, data.rows), seen, events.astype(object).fillna(-1).to_dict("records")


def kept(model):
    return state_of(model).as_dataset()


def events_of(model, user):
    return as_interactions(kept(model)).to_frame().query(f"user == {user}")


@pytest.fixture
def model():
    log = funnel().rename(columns={"kind": "event", "basket": "order"}).drop(columns=["value", "time"])
    return kr.Popularity().fit(kr.Interactions.from_frame(log, kind="event", undo="return", basket="order"))


@pytest.mark.parametrize("route", ["table", "file", "interactions"])
@pytest.mark.parametrize("aggregate", ["sum", "max", "last"])
@pytest.mark.parametrize("without", [[], ["time"]])
def test_updates_give_the_histories_of_a_fresh_read(route, aggregate, without, tmp_path):
    log = funnel(users=20, items=15, size=900).drop(columns=without)  # Out of order, so most events come late.
    log = log if without else log.drop_duplicates(["user", "item", "kind", "time"])  # Those would count once.
    model = kr.Popularity().fit(read_funnel(log[:300], aggregate=aggregate))
    kinds = state_of(model).kinds
    carts_first = log[600:].query("kind != 'view' or user < 3")  # Its own codes differ from the model's.
    for part in log[300:600], carts_first:
        part.to_csv(path := tmp_path / "new.csv", index=False)
        model.update({"table": part, "file": path, "interactions": read_funnel(part, aggregate=aggregate)}[route])
    assert state_of(model).kinds == kinds
    whole = as_dataset(read_funnel(pd.concat([log[:600], carts_first]), aggregate=aggregate))
    assert contents(kept(model)) == contents(whole.in_kinds(kinds))


@pytest.mark.parametrize("refit", [False, True])
def test_a_view_a_purchase_and_a_return_one_after_another(refit):
    model = kr.WMF(factors=2, epochs=1).fit(read_funnel(funnel().drop(columns=["value", "time"])))
    for kind, is_listed, value in [
        ("view", True, state_of(model).kinds.values[0]),
        ("buy", False, 1),
        ("return", False, 0),
    ]:
        model.update({"user": [99], "item": [1], "kind": [kind]}, refit=refit)
        assert (1 in model.recommend(99, n=99)["item"].tolist()) == is_listed
        assert pairs_of(kept(model), kept(model).rows).get((99, 1), 0) == value


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize(
    ("columns", "kinds", "baskets"),
    [
        ({}, ["buy", "buy"], [-1, -1]),
        ({"price": [3, 4]}, ["buy", "buy"], [-1, -1]),
        ({"event": ["View", None], "order": [None, 5]}, ["view", "buy"], [-1, 5]),
        ({"kind": ["cart", "buy"], "basket": [0, 0]}, ["cart", "buy"], [0, 0]),
    ],
)
def test_kinds_and_baskets_may_be_absent_or_have_their_plain_names(model, write, as_file, columns, kinds, baskets):
    new = pd.DataFrame({"user": [99, 99], "item": [1, 2]} | columns)
    found = events_of(model.update(write(new.to_csv(index=False)) if as_file else new), 99)
    assert (found["kind"].tolist(), found["basket"].fillna(-1).tolist()) == (kinds, baskets)


def test_views_are_never_taken_for_purchases(model, write):
    with refused('has "view" in column "action"'):
        model.update(write("user,item,price,action\n99,1,3,view\n"))
    files = [write("user,item\n99,1\n", "a.csv"), write("user,item,event\n99,1,view\n", "b.csv")]
    for order in files, files[::-1]:
        with refused('a.csv has no column "event"'):
            model.update(order)


def test_an_unknown_kind_is_refused_by_name(model):
    before = state_of(model)
    new = {"user": [1, 1], "item": [1, 2], "event": ["buy", "wish"]}
    for given in new, kr.Interactions.from_frame(new, kind="event"):
        with refused('kind "wish". Its kinds are "buy", "view", "cart", "return"'):
            model.update(given)
    assert state_of(model) is before


def test_a_model_with_no_kinds_takes_only_target_events():
    model = kr.Popularity().fit(kr.Interactions.from_frame({"user": [1], "item": [1]}))
    new = pd.DataFrame({"user": [2, 2], "item": [1, 2], "kind": ["buy", "view"]})
    with refused('kind "view". It was fitted to data with no kinds'):
        model.update(kr.Interactions.from_frame(new, kind="kind"))
    assert kept(model.update(kr.Interactions.from_frame(new[:1], kind="kind"))).rows.nnz == 2


def test_a_value_map_holds_for_later_events():
    log = {"user": [1, 1], "item": [1, 2], "type": ["view", "buy"]}
    data = kr.Interactions.from_frame(log, kind="type", value="type", value_map={"view": 1, "cart": 3, "buy": 5})
    model = kr.Popularity().fit(data).update({"user": [2], "item": [1]})
    model.update({"user": [1, 3], "item": [1, 1], "type": ["cart", None]})
    assert pairs_of(kept(model), kept(model).rows) == {(1, 1): 4, (1, 2): 5, (2, 1): 5, (3, 1): 5}
    assert model.recommend(1)["item"].tolist() == [1]


def test_erasing_leaves_the_others_events(model):
    before = as_interactions(kept(model)).to_frame().query("user != 3 and item != 1")
    after = as_interactions(kept(model.update(remove_users=3, remove_items=1))).to_frame()
    pd.testing.assert_frame_equal(after, before.reset_index(drop=True))


@pytest.mark.parametrize("learner", [kr.Popularity, kr.Repeat])
def test_a_model_keeps_baskets_that_have_no_times(learner, tmp_path):
    data = read_funnel(funnel()[["user", "item", "basket"]])
    learner().fit(data).update({"user": [99], "item": [1], "basket": [7]}).save(tmp_path / "model.kith")
    log = state_of(kr.load(tmp_path / "model.kith")).histories.log
    assert log.times is None
    np.testing.assert_array_equal(log.baskets, [*as_dataset(data).log().baskets, 7])
