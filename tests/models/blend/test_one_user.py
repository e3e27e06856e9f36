"""No one user steers the lists of others, and a newcomer's list does not depend on the route of their events."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import kithrec as kr
from kithrec.models.internals import state_of

START = pd.Timestamp("2025-01-01")


def launches():
    """Half a year in which a new item comes out each day, and sells for about two weeks."""
    rng = np.random.default_rng(1)
    items = rng.integers(-20, 180, 5000)
    times = START + pd.to_timedelta(items + rng.exponential(10, len(items)), "D").round("s")
    log = pd.DataFrame({"user": rng.integers(300, size=len(items)), "item": items, "time": times})
    return log[log["time"].between(START, START + pd.Timedelta(days=180))].sort_values("time", ignore_index=True)


def tastes():
    data = kr.datasets.synthetic(users=400, items=300, events=9000, tastes=6, times=True, random_state=5)
    return data.to_frame().drop(columns="value")


def orders():
    """Customers come back for their staples, and within an order each item leads to the next."""
    rng = np.random.default_rng(2)
    rows = []
    for user in range(200):
        staples = user % 8 * 30 + rng.integers(25, size=4)
        for day in rng.uniform(0, 100, 10):
            first = rng.choice(staples) if rng.random() < 0.7 else rng.integers(235)
            rows += [(user, first + step, START + pd.Timedelta(days=day).round("s")) for step in range(5)]
    return pd.DataFrame(rows, columns=["user", "item", "time"]).sort_values("time", kind="stable")


def fitted(log, model=None, **options):
    data = kr.Interactions.from_frame(log, user="user", item="item", time="time", **options)
    return (model or kr.Blend(factors=16, random_state=0)).fit(data)


@pytest.fixture(scope="module", params=[launches, tastes])
def shop(request):
    return (log := request.param()), fitted(log)


def after(shop, items, route):
    """The model once user 3 has had `items`, a second apart, at the end of the log."""
    log, model = shop
    times = log["time"].max() + pd.to_timedelta(np.arange(len(items)), "s")
    more = pd.DataFrame({"user": 3, "item": items, "time": times})
    return fitted(pd.concat([log, more])) if route == "fit" else copy.deepcopy(model).update(more)


def share_of_lists(model, item):
    return (model.recommend(n=10)["item"] == item).sum() / len(model.user_ids_)


@pytest.mark.parametrize("route", ["fit", "update"])
@pytest.mark.parametrize("count", [1, 2000])
def test_an_item_with_one_user_is_in_few_lists(shop, route, count):
    assert share_of_lists(after(shop, [1000] * count, route), 1000) < 0.05


@pytest.mark.parametrize("route", ["fit", "update"])
def test_one_user_neither_makes_a_trend_nor_ties_an_item_to_a_best_seller(shop, route):
    log, model = shop
    best = model.recommend_for(n=1)["item"].item()
    dud = min(set(log["item"]) - set(model.recommend(n=10)["item"]))
    steered = after(shop, [best, dud] * 1000, route)
    assert share_of_lists(steered, dud) < 0.05
    assert dud not in steered.recommend_for([best])["item"].tolist() + steered.recommend_for()["item"].tolist()


def test_repeating_events_adds_nothing_to_a_statistic(shop):
    items = shop[1].item_ids_[[40, 90]].tolist()
    events = [{"user": [3] * 2 * count, "item": items * count} for count in (8, 200)]
    few, many = (state_of(copy.deepcopy(shop[1]).update(one)).weights.statistics for one in events)
    for name, counted in few.by_name.items():
        if name in ("successors", "next items"):
            assert_allclose(counted.to_scipy().toarray(), many.by_name[name].to_scipy().toarray(), atol=1e-6)
        elif name not in ("neighbours", "basket mates"):
            assert_allclose(counted, many.by_name[name], atol=1e-3, err_msg=name)


@pytest.mark.parametrize("kind", [kr.Trending, kr.Repeat])
@pytest.mark.parametrize("count", [1, 8, 50, 500])
def test_the_list_of_strangers_counts_users_too(kind, count):
    log = launches()
    more = pd.DataFrame({"user": 3, "item": [20] * count, "time": log["time"].max()})
    assert 20 not in fitted(pd.concat([log, more]), kind()).recommend_for()["item"].tolist()


def test_one_new_item_gets_little_of_the_lead_that_new_items_have_together():
    log = launches()
    model = fitted(log, item_features={"item": range(-20, 180), "shelf": [f"s{item % 9}" for item in range(200)]})
    alone, together = (
        state_of(copy.deepcopy(model).update(item_features={"item": ids, "shelf": ["s1"] * len(ids)})).weights.content
        for ids in ([500], list(range(500, 520)))
    )
    assert together.novelty[-1] > 0.5
    assert 0 < alone.novelty[-1] < together.novelty[-1] / 4


@pytest.fixture(scope="module")
def grocer():
    return fitted(orders())


@pytest.mark.parametrize("hours", [None, 12])
@pytest.mark.parametrize("items", [[100, 7, 41], [215, 62, 62, 150, 3]])
def test_a_newcomers_list_outlasts_the_update_that_takes_in_their_events(grocer, items, hours):
    events = pd.DataFrame({"user": 999, "item": items})
    if hours:  # Others come after them, so the clock moves on.
        events = pd.concat([events, pd.DataFrame({"user": [1, 2], "item": 200})])
        events["time"] = orders()["time"].max() + pd.to_timedelta([1] * len(items) + [hours] * 2, "h")
    morning = copy.deepcopy(grocer).update(events).recommend(999)
    evening = grocer.recommend_for(items)
    assert morning["item"][0] == evening["item"][0]
    assert evening["item"].isin(morning["item"]).sum() >= 9


def test_the_values_of_held_out_events_do_not_reach_the_weights():
    """A user's last event is only ever a target. Their earlier ones are rightly known to the later examples."""
    log = orders()
    is_late = (log["time"] > log["time"].quantile(0.93)) & ~log.duplicated("user", keep="last")
    base = kr.WMF(factors=16, alpha=3, regularization=10, random_state=0)
    logs = (log.assign(quantity=np.where(is_late, late, 1)) for late in (1, 500))
    models = [fitted(one, kr.Blend(base=base), value="quantity") for one in logs]
    assert models[0].fit_id_ != models[1].fit_id_
    pd.testing.assert_frame_equal(*(model.weights_ for model in models))
