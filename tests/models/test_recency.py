import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import kithrec as kr
from tests.support import interactions


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    columns = {
        "user": rng.integers(8, size=300),
        "item": rng.integers(12, size=300),
        "time": rng.integers(101, size=300),
    }
    return pd.concat([pd.DataFrame(columns), pd.DataFrame({"user": [0, 0, 1, 1], "item": 0, "time": [0, 100] * 2})])


def fitted(model, log):
    return model.fit(kr.Interactions.from_frame(log, time="time"))


def test_trending_counts_each_user_once_by_their_latest_event(log):
    latest = log.groupby(["item", "user"])["time"].max()
    expected = (0.5 ** ((100 - latest) / 20)).groupby("item").sum()
    assert_allclose(fitted(kr.Trending(half_life=0.2), log).score(3, expected.index), expected, rtol=1e-5)


def test_repeat_ranks_own_items_by_decayed_count_and_then_trends(log):
    log = log.query("user != 3 or item < 5")
    own = log.query("user == 3")
    counts = (0.5 ** ((100 - own["time"]) / 30)).groupby(own["item"]).sum().sort_values(ascending=False)
    found = fitted(kr.Repeat(half_life=0.3, trend_half_life=0.1), log).recommend(3, n=12, exclude_seen=False)
    trending = fitted(kr.Trending(half_life=0.1), log).recommend(3, n=12)
    assert found["item"].tolist() == [*counts.index, *trending["item"]]
    assert_allclose(found["score"][: len(counts)], 1 + counts, atol=2e-4)


def test_the_half_life_follows_how_fast_fashions_change():
    rng = np.random.default_rng(0)
    times = np.arange(20_000)
    steady = rng.zipf(1.3, len(times)) % 2000
    half_lives = [
        fitted(kr.Trending(), {"user": times % 50, "item": items, "time": times}).params_["half_life"]
        for items in (times // 50 + rng.integers(100, size=len(times)), steady)
    ]
    assert half_lives[0] < half_lives[1]


def test_without_times_trending_is_popularity(small):
    lists = (kind().fit(small).recommend()["item"] for kind in (kr.Trending, kr.Popularity))
    assert next(lists).equals(next(lists))


def test_an_update_moves_the_present():
    model = kr.Trending(half_life=0.05).fit(
        interactions(*[(user, "old", 1, user) for user in range(10)], (0, "new", 1, 0))
    )
    assert model.recommend_for()["item"][0] == "old"
    assert model.update(interactions((1, "new", 1, 30))).recommend_for()["item"][0] == "new"
