"""What every model does with a session and a cart."""

import copy

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import kithrec as kr
from kithrec.models.internals import state_of
from tests.support import funnel_data, funnel_log

FAN = "jazz-fan-001"
OTHER_FAN = "folk-fan-002"
ITEMS = ["folk-003", "folk-001", "jazz-002"]


@pytest.fixture(scope="module")
def timed():
    sizes = {"users": 120, "items": 90, "events": 2400, "tastes": 4, "friends": 6}
    return kr.datasets.synthetic(**sizes, times=True, names=True, random_state=0)


@pytest.fixture(scope="module")
def learner(make, timed):
    """A Blend gives a session the weights for the next event, which with no horizon are those of every list."""
    model = make()
    return model.set_params(**{"horizon": 0} if "horizon" in model.get_params() else {}).fit(timed)


def alone(table, user):
    return table[table["user"] == user].reset_index(drop=True)


def test_a_session_gives_the_list_of_the_longer_history(learner, timed):
    events = timed.to_frame()
    times = events["time"].max() + pd.to_timedelta([1, 2, 3], "s")
    session = pd.DataFrame({"user": FAN, "item": ITEMS, "time": times})
    longer = pd.concat([events[events["user"] == FAN], session.assign(value=1.0)])
    expected = learner.recommend_for(kr.Interactions.from_frame(longer, value="value", time="time"), n=20)
    found = learner.recommend(FAN, n=20, session=session.iloc[::-1])
    assert_frame_equal(found, expected)
    assert not found["item"].isin(ITEMS).any()


def test_a_guests_session_is_their_history_where_there_are_no_kinds(learner):
    assert_frame_equal(learner.recommend_for(session=ITEMS), learner.recommend_for(ITEMS))
    assert_frame_equal(learner.recommend_for(ITEMS[:1], session=ITEMS[1:]), learner.recommend_for(ITEMS))


def test_a_carts_items_are_never_in_its_list(learner):
    everything = len(learner.item_ids_)
    for found in (
        learner.recommend(FAN, everything, cart=ITEMS, exclude_seen=False),
        learner.recommend_for(cart=ITEMS, n=everything, exclude_seen=False),
        learner.recommend(FAN, cart=ITEMS, session=ITEMS, candidates=learner.item_ids_, exclude_seen=False),
    ):
        assert set(found["item"]) == set(learner.item_ids_) - set(ITEMS)


@pytest.mark.parametrize("name", ["session", "cart"])
def test_each_user_of_a_table_gets_what_they_would_alone(learner, name):
    table = pd.DataFrame({"user": [FAN, "guest", OTHER_FAN, FAN, "guest"], "item": [*ITEMS, "jazz-004", "jazz-005"]})
    before = copy.deepcopy(learner).recommend(reasons=True)
    found = learner.recommend(on_unknown="popular", reasons=True, **{name: table})
    assert found["user"].unique().tolist() == [*learner.user_ids_, "guest"]
    for user, rows in table.groupby("user"):
        own = learner.recommend(user, on_unknown="popular", reasons=True, **{name: rows["item"].tolist()})
        assert_frame_equal(alone(found, user), own)
    guest = learner.recommend_for(reasons=True, **{name: alone(table, "guest")["item"]})
    assert_frame_equal(alone(found, "guest").drop(columns="user"), guest)
    others = [part[~part["user"].isin(table["user"])].reset_index(drop=True) for part in (found, before)]
    assert_frame_equal(*others, check_exact=True)
    assert_frame_equal(learner.recommend(reasons=True), before, check_exact=True)


def test_nothing_in_a_session_or_a_cart_changes_nothing(learner):
    plain = learner.recommend([FAN, OTHER_FAN])
    for nothing in ([], np.empty(0), pd.DataFrame({"user": [], "item": []})):
        assert_frame_equal(learner.recommend([FAN, OTHER_FAN], session=nothing, cart=nothing), plain, check_exact=True)
    with pytest.warns(UserWarning, match="Ignored 1 item that the model does not know: gone"):
        assert_frame_equal(learner.recommend(FAN, session=["gone"], cart=["gone"]), alone(plain, FAN), check_exact=True)


@pytest.fixture(scope="module")
def shop():
    return funnel_log()


@pytest.fixture(scope="module")
def of_kinds(make, shop):
    links = pd.DataFrame({"user": [f"u{j:02}" for j in range(57)], "friend": [f"u{j + 3:02}" for j in range(57)]})
    return make().fit(funnel_data(shop, friends=links))


def test_a_session_with_kinds_gives_the_list_of_the_longer_log(of_kinds, shop):
    past = shop[shop["customer"] == "u00"]
    bought = past.query("event == 'buy'")["product"].iloc[-1]
    session = pd.DataFrame(
        {
            "customer": "u00",
            "product": ["i20", "i21", "i22", bought],
            "event": ["view", "cart", "buy", "return"],
            "day": shop["day"].max() + pd.to_timedelta(range(4), "s"),
        }
    )
    expected = of_kinds.recommend_for(funnel_data(pd.concat([past, session])), n=30, reasons=True)
    found = of_kinds.recommend("u00", 30, session=session.assign(event=[None, "CART", "buy", "return"]), reasons=True)
    listed = found.set_index("item")["reason"]
    assert set(found["item"]) == set(expected["item"])
    assert (listed["i20"], listed["i21"]) == ("view", "cart")
    assert not {"i22", bought} & set(listed.index)
    if not isinstance(of_kinds, kr.Blend):  # It has weights of its own for those who are on the site.
        assert_frame_equal(found, expected)


def test_a_users_own_item_has_the_word_for_what_they_did(of_kinds, shop):
    values = dict(zip(*(getattr(state_of(of_kinds).kinds, name) for name in ("others", "values")), strict=True))
    strengths = shop["event"].map(values).fillna(9)
    expected = shop.iloc[np.argsort(strengths, kind="stable")].groupby(["customer", "product"])["event"].last()
    found = of_kinds.recommend(n=30, exclude_seen=False, reasons=True).set_index(["user", "item"])
    own = found.loc[expected.index]
    assert own["reason"].tolist() == expected.tolist()
    assert own["reason_id"].tolist() == expected.index.get_level_values(1).tolist()
    assert not found.drop(expected.index)["reason"].isin([*shop["event"], "seen before"]).any()
