"""How sessions and carts are read, and what they make of a batch of users."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import kithrec as kr
from kithrec.models.internals import state_of
from kithrec.ranking.request import ListRequest
from kithrec.ranking.visits import with_cart, with_session
from tests.support import funnel_data, funnel_log, refused

LOG = funnel_log()
LAST = LOG["day"].max()


@pytest.fixture(scope="module")
def model():
    return kr.Repeat().fit(funnel_data(LOG))


@pytest.fixture(scope="module")
def plain():
    return kr.WMF(factors=4, random_state=0).fit(kr.Interactions.from_frame(LOG[["customer", "product"]]))


def visiting(model, users, **given):
    state = state_of(model)
    request = ListRequest.of(state, 10, given)
    ids = np.array(users, object)
    batch = state.stored_users(state.users.find(ids), ids)
    if request.session:
        batch = with_session(state, batch, request.session.rows_of(ids, len(ids)))
    return with_cart(state, batch, request.cart.rows_of(ids, len(ids))) if request.cart else batch


def latest(model, batch, row, count):
    log = batch.log.take(np.array([row])).latest(count)
    words = state_of(model).kinds.words()[log.column("kinds")]
    return list(zip(model.item_ids_[log.items], words, pd.to_datetime(log.times), strict=True))


def test_a_cart_is_one_basket_after_the_session(model):
    session = {"user": ["u01", "guest"], "item": ["i29", "i28"]}
    cart = {"user": ["u01", "u01", "u01", "u02"], "item": ["i27", "i05", "i27", "i06"]}
    batch = visiting(model, ["guest", "u01", "u02"], session=session, cart=cart)
    now = pd.Timestamp(state_of(model).weights.own_clock().now, unit="s")
    assert latest(model, batch, 0, 3) == [("i28", "view", now)]
    assert latest(model, batch, 1, 3) == [("i29", "view", now), ("i27", "buy", now), ("i05", "buy", now)]
    in_cart = batch.log.baskets != 0
    assert model.item_ids_[batch.log.items[in_cart]].tolist() == ["i27", "i05", "i06"]
    assert len(set(batch.log.baskets[in_cart])) == 1
    assert model.item_ids_[batch.cart.indices].tolist() == ["i05", "i27", "i06"]
    assert batch.cart.lengths().tolist() == [0, 2, 1]
    assert (batch.history.values_at(batch.cart.row_numbers(), batch.cart.indices) >= 1).all()
    assert batch.in_session.tolist() == [True, True, False]
    assert batch.user_numbers.tolist() == [-1, 1, 2]
    assert not batch.is_stored


def test_a_session_comes_after_the_users_last_event_whatever_its_times(model):
    user = LOG["customer"].iloc[-1]
    session = {"item": ["i01", "i02", "i03"], "time": ["2030-01-01", "2001-01-01", "2000-01-01"]}
    batch = visiting(model, [user], session=session, cart=["i04"])
    future = pd.Timestamp("2030-01-01")
    expected = [("i03", "view", LAST), ("i02", "view", LAST), ("i01", "view", future), ("i04", "buy", future)]
    assert latest(model, batch, 0, 4) == expected


@pytest.mark.parametrize("aggregate", ["sum", "max", "last"])
@pytest.mark.parametrize(("kind", "time"), [(kr.Repeat, "day"), (kr.Popularity, "day"), (kr.Popularity, None)])
def test_sessions_and_carts_give_the_histories_that_an_update_would(kind, time, aggregate):
    model = kind().fit(funnel_data(LOG, time=time, aggregate=aggregate))
    session = funnel_log(rows=300).assign(day=LAST + pd.Timedelta("1h"))
    cart = funnel_log(rows=100).drop_duplicates(["customer", "product"]).assign(event="buy", day=session["day"])
    batch = visiting(model, model.user_ids_, session=session, cart=cart)
    pairs, _, seen, log = state_of(model.update(pd.concat([session, cart]))).histories
    assert (batch.history.to_scipy() != pairs.to_scipy()).nnz == 0
    assert (batch.seen.to_scipy() != seen.to_scipy()).nnz == 0
    assert (batch.log.items.tolist(), batch.log.kinds.tolist()) == (log.items.tolist(), log.kinds.tolist())


def test_a_history_in_no_order_is_kept_beside_a_session(model):
    found = model.recommend_for({"i01": 3}, session=["i02"], n=30, exclude_seen=False, reasons=True)
    assert found["item"][0] == "i01"
    assert found.set_index("item")["reason"][["i01", "i02"]].tolist() == ["buy", "view"]


def test_every_form_of_a_session_gives_one_list(tmp_path):
    model = kr.Reminder().fit(funnel_data(LOG))
    table = pd.DataFrame({"item": ["i20", "i21"], "kind": ["view", "cart"]})
    as_trained = table.set_axis(["product", "event"], axis=1).assign(customer="u00", day=["2025-01-01", "2025-01-02"])
    as_trained.iloc[::-1].to_csv(tmp_path / "session.csv", index=False, sep=";")
    expected = model.recommend("u00", session=table)
    assert expected["item"][0] in ("i20", "i21")
    assert model.recommend("u00")["item"][0] not in ("i20", "i21")
    for given in (
        table.to_dict("list"),
        ["i20", {"item": "i29", "kind": "Click"}, {"item": "i21", "kind": "cart"}],
        as_trained,
        tmp_path / "session.csv",
    ):
        assert_frame_equal(model.recommend("u00", session=given), expected)
    assert model.recommend_arrays("u00", session=table)[0].tolist() == expected["item"].tolist()


def test_a_sessions_values_go_by_the_training_datas_rules():
    stars = LOG.assign(stars=np.arange(len(LOG)) % 5 + 1)
    rated = kr.ItemKNN().fit(kr.Interactions.from_frame(stars, value="stars", dislike_below=2))
    found = rated.recommend_for(session={"item": ["i01", "i02", "i03"], "stars": [1, 5, None]}, exclude_seen=False)
    assert_frame_equal(found, rated.recommend_for({"i01": 1, "i02": 5, "i03": 2}, exclude_seen=False))
    types = {"view": 0, "click": 2, "buy": 5, "return": -5}
    clicks = funnel_log(list(types))
    mapped = kr.WMF(factors=4).fit(kr.Interactions.from_frame(clicks, value="event", value_map=types))
    session = [{"item": "i01", "event": "buy"}, {"item": "i02", "event": "view"}, {"item": "i03", "kind": "click"}]
    assert_frame_equal(mapped.recommend_for(session=session), mapped.recommend_for({"i01": 5, "i03": 2}))


def test_many_guests_in_several_batches(model, plain, monkeypatch):
    monkeypatch.setattr("kithrec.ranking.scorer.BATCH_QUERIES", 7)
    carts = funnel_log(rows=80)[["customer", "product"]]
    found = plain.recommend_for(cart=carts, n=3)
    assert found["user"].unique().tolist() == carts["customer"].unique().tolist()
    for user, rows in carts.groupby("customer"):
        own = found[found["user"] == user].drop(columns="user").reset_index(drop=True)
        assert_frame_equal(own, plain.recommend_for(cart=rows["product"], n=3))
    with_pasts = model.recommend_for(funnel_data(LOG.query("customer == 'u00'")), cart={"user": ["g"], "item": ["i01"]})
    assert with_pasts["user"].unique().tolist() == ["u00", "g"]


def test_a_carts_items_are_no_candidates_even_if_they_are_new(plain):
    page = ["new-1", "new-2", "i01", "i02"]
    carts = {"user": ["u01", "u01"], "item": ["new-1", "i01"]}
    with pytest.warns(kr.KithrecWarning, match="Ignored 1 item"):
        found = plain.recommend(["u00", "u01", "u02"], candidates=page, cart=carts, exclude_seen=False)
    assert found.groupby("user")["item"].agg(sorted).tolist() == [sorted(page), ["i02", "new-2"], sorted(page)]
    with pytest.warns(kr.KithrecWarning, match="Ignored 1 item"):
        found = plain.recommend_for(candidates=page, cart=carts["item"], exclude_seen=False)
    assert found["item"].tolist() == ["i02", "new-2"]


def test_a_model_without_histories_serves_only_guests(model, tmp_path):
    model.save(tmp_path / "bare.kith", histories=False)
    bare = kr.load(tmp_path / "bare.kith")
    session = {"item": ["i01", "i02"], "kind": ["buy"] * 2, "time": [LAST - pd.Timedelta("30D"), LAST]}
    assert_frame_equal(*(one.recommend_for(session=session, cart=["i03"], exclude_seen=False) for one in (bare, model)))
    with refused("saved without histories"):
        bare.recommend("u00", cart=["i03"], exclude_seen=False)


def test_what_cannot_be_meant_is_refused(model, plain):
    table = {"user": ["stranger"], "item": ["i01"]}
    for name in ("session", "cart"):
        for users in (None, ["u00", "u01"]):
            with refused(f"{name}= is one user's"):
                model.recommend(users, **{name: ["i01"]})
        for users in (None, "stranger"):
            with refused("stranger.*from their session or cart", KeyError):
                model.recommend(users, **{name: table})
        with refused("a guest has no ID"):
            model.recommend_for(["i02"], **{name: table})
        for bad in ({"u00": ["i01"]}, [("u00", "i01")], {"i01": 2}):
            with refused(f"{name}= takes a list of items", TypeError):
                model.recommend("u00", **{name: bad})
    assert "stranger" not in set(model.recommend(cart=table, on_unknown="skip")["user"])
    with refused('kind "wish".*"view"'):
        model.recommend("u00", session=[{"item": "i01", "kind": "wish"}])
    with refused('kind "view".*no kinds'):
        plain.recommend("u00", session=[{"item": "i01", "kind": "view"}])
    with refused("only one has dates"):
        model.recommend("u00", session={"item": ["i01"], "time": [5]})


def test_a_kind_of_any_name_is_about_the_item(tmp_path):
    log = funnel_log(("friend", "=cart", "buy", "return"))
    links = pd.DataFrame({"user": [f"u{j:02}" for j in range(57)], "friend": [f"u{j + 3:02}" for j in range(57)]})
    model = kr.SocialWMF(factors=4, random_state=0).fit(funnel_data(log, friends=links))
    names = {item: f"name of {item}" for item in model.item_ids_}
    with pytest.warns(kr.KithrecWarning, match="Escaped"):
        model.write_recommendations(tmp_path / "lists.csv", n=30, reasons=True, names=kr.ItemNames(names))
    found = pd.read_csv(tmp_path / "lists.csv")
    assert "'=cart" in set(found["reason"])
    friendly = found[found["reason"] == "friend"]
    own = set(zip(log["customer"], log["product"].map(names), strict=True))
    is_own = np.array([pair in own for pair in zip(friendly["user"], friendly["item"], strict=True)])
    assert 0 < is_own.sum() < len(friendly)
    assert friendly["reason_id"][is_own].equals(friendly["item"][is_own])
    assert friendly["reason_id"][~is_own].isin(model.user_ids_).all()
