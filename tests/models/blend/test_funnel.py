"""Blend on logs with kinds and baskets in which a known cause was planted."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import kithrec as kr
from kithrec.data.event_log import EventLog
from kithrec.data.interactions import as_dataset
from kithrec.models.blend.holdout import hold_out
from kithrec.models.internals import state_of
from kithrec.signals.baskets import basket_numbers
from kithrec.training.data import TrainingData

ITEMS = 300
CHANCES = {"look": 0.05, "keep": 0.6, "drop": 0.0}  # Of a purchase within a few days.


def funnel(users=500, seed=0):
    rng = np.random.default_rng(seed)
    count = users * 24
    log = pd.DataFrame({"user": np.arange(count) // 24, "item": rng.integers(ITEMS, size=count)})
    log = log.assign(kind=rng.choice(list(CHANCES), count, p=[0.6, 0.25, 0.15]), time=100 * rng.random(count))
    bought = log[rng.random(count) < log["kind"].map(CHANCES)]
    bought = bought.assign(kind="pay", time=bought["time"] + rng.exponential(8, len(bought)))
    return pd.concat([log, bought[bought["time"] < 100]], ignore_index=True)


def read(log, **options):
    return kr.Interactions.from_frame(log, kind="kind", target="pay", **{"time": "time"} | options)


def fitted(data):
    return kr.Blend(factors=8, random_state=0).fit(data)


@pytest.fixture(scope="module")
def shop():
    return fitted(read(funnel()))


def orders(users=400):
    """Each order is two pairs of items that complete each other: 2k and 2k + 1."""
    rng = np.random.default_rng(0)
    firsts = 2 * rng.integers(ITEMS // 2, size=(users * 6, 2))
    rows = np.arange(users * 6).repeat(4)
    items = rng.permuted(np.hstack([firsts, firsts + 1]), axis=1).ravel()
    return pd.DataFrame({"user": rows // 6, "item": items, "order": rows + 1, "time": rng.random(users * 6)[rows]})


@pytest.fixture(scope="module", params=[("time", "basket"), ("time",), ("basket",)], ids=" and ".join)
def grocer(request):
    columns = {"time": "time", "basket": "order"}
    return fitted(kr.Interactions.from_frame(orders(), **{role: columns[role] for role in request.param}))


@pytest.mark.parametrize(("users", "logs"), [(30, 12), (500, 2)])
def test_it_does_as_well_as_the_plain_rule(users, logs):
    """The small logs have too few purchases to learn from."""
    scores = []
    for seed in range(logs):
        train, test = kr.split.by_time(read(funnel(users, seed)), test_size=0.15)
        models = fitted(train), kr.Reminder().fit(train)
        scores.append([kr.evaluate(model, test, metrics="ndcg@10")["ndcg@10"] for model in models])
    blend, rule = np.mean(scores, axis=0)
    assert blend > 0.97 * rule > 0.3


@pytest.mark.parametrize("time", ["time", None])
def test_the_weights_show_what_each_kind_is_worth(time):
    table = fitted(read(funnel(), time=time)).weights_.set_index("signal")
    assert table.loc["keep: own", "weight"] > table.loc[["look: own", "drop: own"], "weight"].max() + 0.5
    assert table["browsed_items"].sum() == pytest.approx(1, abs=1e-3)


def test_no_signal_knows_a_kind_by_name(shop):
    log = funnel().replace({"kind": {"look": "cart", "keep": "view", "drop": "buy"}})
    assert_frame_equal(fitted(read(log)).recommend(), shop.recommend())


def test_a_session_is_ranked_by_what_its_kinds_are_worth(shop):
    session = pd.DataFrame({"item": [5, 6, 7], "kind": ["keep", "look", "drop"]})
    found = shop.recommend_for(session=session, reasons=True)
    assert found.loc[0, ["item", "reason", "reason_id"]].tolist() == [5, "keep", 5]


def test_shares_have_the_logs_words_and_sum_to_the_score(shop):
    best = shop.recommend(3, n=1, reasons=True)
    shares = shop.explain(3, best["item"].item(), n=None)
    assert f"{best['reason'].item()}: own" in set(shares["signal"])
    assert "remainder" not in set(shares["kind"])
    assert shares["share"].sum() == pytest.approx(best["score"].item(), abs=1e-3)


def test_lists_are_exact_and_outlast_saving(shop, tmp_path):
    scores = np.array([shop.score(user, shop.item_ids_) for user in range(20)])
    found = shop.recommend(range(20), n=15, exclude_seen=False)
    assert_allclose(found["score"].to_numpy().reshape(20, 15), -np.sort(-scores)[:, :15], atol=1e-5)
    shop.save(tmp_path / "shop.kith")
    assert_frame_equal(kr.load(tmp_path / "shop.kith").recommend(range(20), n=15, exclude_seen=False), found)


def test_an_update_counts_the_items_as_a_fit_does():
    log = funnel(200).assign(time=lambda log: log["time"] // 8)
    is_later = log["time"] >= 11
    updated = copy.deepcopy(fitted(read(log[~is_later]))).update(log[is_later])
    found, wanted = (state_of(model).weights.statistics.by_name for model in (updated, fitted(read(log))))
    for name in ("kind 0: users", "kind 1: conversion", "target: trend"):
        assert_allclose(found[name], wanted[name], atol=1e-5, err_msg=name)
    assert_allclose(*(ties["kind 1: leads to"].to_scipy().toarray() for ties in (found, wanted)), atol=1e-5)


def test_the_most_kinds_can_be_learned():
    log = funnel(150)
    rare = log["kind"] == "look"
    log.loc[rare, "kind"] = [f"k{row % 29}" for row in range(rare.sum())]
    assert fitted(read(log)).weights_["signal"].str.endswith(": own").sum() == 32


def test_a_cart_gets_what_completes_it(grocer):
    for found in (
        grocer.recommend_for(cart=[10, 41], n=2, reasons=True),
        grocer.recommend(7, cart=[10, 41], n=2, reasons=True),
    ):
        assert dict(zip(found["item"], found["reason_id"], strict=True)) == {11: 10, 40: 41}
    assert "bought with" in set(grocer.recommend_for(cart=range(0, 60, 6), reasons=True)["reason"])
    assert grocer.weights_["cart"].sum() == pytest.approx(1, abs=1e-3)


def test_a_log_without_kinds_or_baskets_has_none_of_their_signals():
    model = fitted(kr.Interactions.from_frame(funnel(100), time="time"))
    assert not any("basket" in name or ":" in name for name in state_of(model).weights.statistics.by_name)
    assert not {"cart", "browsed_items"} & set(model.weights_)


def test_one_users_habit_is_one_vote_for_a_tie():
    def tie(count):
        habit = pd.DataFrame({"user": 1, "item": [20, 51] * count, "order": -1 - np.arange(2 * count) // 2})
        model = fitted(kr.Interactions.from_frame(pd.concat([orders(100), habit]), basket="order"))
        return state_of(model).weights.statistics.by_name["basket mates"].to_scipy()[20, 51]

    assert tie(300) == pytest.approx(tie(30), rel=0.1)


def test_a_held_out_cart_knows_nothing_of_the_rest_of_its_order():
    """Every line of an order is put in the cart just before it, which would give the rest away."""
    lines = orders().drop_duplicates(["user", "item"]).assign(kind="pay")
    log = pd.concat([lines.assign(kind="keep", time=lines["time"] - 1e-9), lines])
    holdout = hold_out(TrainingData.of(as_dataset(read(log, basket="order")), False), 0.1, 0)
    rows, targets = holdout.carts
    assert targets.n_rows > 100
    assert rows.history.contains(targets.row_numbers(), targets.indices).mean() < 0.01
    assert (
        not holdout.past.rows.contains(rows.user_numbers[targets.row_numbers()].clip(0), targets.indices).mean() > 0.05
    )


@pytest.mark.parametrize("has_times", [True, False])
@pytest.mark.parametrize("seed", range(5))
def test_baskets_are_numbered_as_a_dictionary_would(seed, has_times):
    rng = np.random.default_rng(seed)
    users = np.sort(rng.integers(6, size=60))
    times = np.concatenate([np.sort(rng.integers(4, size=(users == user).sum())) for user in range(6)])
    baskets = rng.choice([0, 0, 5, -9], 60)
    log = EventLog(
        indptr=np.searchsorted(users, range(7)), items=users, times=times if has_times else None, baskets=baskets
    )
    numbers = {}
    keys = zip(users, baskets, (times if has_times else np.arange(60)) * (baskets == 0), strict=True)
    assert basket_numbers(log).tolist() == [numbers.setdefault(key, len(numbers)) for key in keys]
