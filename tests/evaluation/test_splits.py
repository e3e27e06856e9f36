import datetime
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import kithrec as kr
from tests.support import interactions, links, refused, triples

RANDOM = [kr.split.per_user, kr.split.cold_users, kr.split.new_users]


@pytest.fixture(scope="module")
def data():
    return kr.datasets.synthetic(users=500, items=300, events=6000, friends=3, times=True, random_state=0)


def lengths(part):
    return np.diff(part.matrix.indptr)


def baskets(seed):
    """Out of order, with few distinct times: whole numbers, fractions or dates. A row's value is its number."""
    rng = np.random.default_rng(seed)
    steps = rng.integers(12, size=200)
    times = [steps, steps / 7, np.datetime64("2024-03-01", "s") + steps][seed % 3]
    pairs = {"user": rng.geometric(0.05, 200), "item": rng.integers(9, size=200)}
    log = pd.DataFrame(pairs | {"value": np.arange(1, 201), "time": times})
    return log, kr.Interactions.from_frame(log, value="value", time="time")


@pytest.mark.parametrize("split", [*RANDOM, kr.split.leave_last, kr.split.by_time])
def test_parts_add_up_and_keep_ids_and_graph(data, split):
    parts = split(data)
    assert sum((Counter(triples(part)) for part in parts), Counter()) == triples(data)
    assert sum(len(part.to_frame()) for part in parts) == 6000
    for part in parts:
        assert_array_equal(part.user_ids, data.user_ids)
        assert_array_equal(part.item_ids, data.item_ids)
        assert links(part) == links(data)


@pytest.mark.parametrize("split", RANDOM)
def test_random_splits_share_no_pair_and_follow_the_seed(data, split):
    first, again, other = (split(data, random_state=seed) for seed in (0, 0, 1))
    assert sum(part.nnz for part in first) == data.nnz
    assert triples(first[-1]) == triples(again[-1]) != triples(other[-1])
    for wrong in (0, 1, 20, "0.2"):
        with refused("test_size must be a number, above 0 and below 1"):
            split(data, test_size=wrong)


def test_per_user_takes_each_users_share_at_random(data):
    train, test = kr.split.per_user(data, test_size=0.3, random_state=0)
    assert np.abs(lengths(test) - 0.3 * lengths(data)).max() < 1
    assert test.nnz / data.nnz == pytest.approx(0.3, abs=0.01)
    assert lengths(train).min() == 1
    assert test.matrix.indices.mean() == pytest.approx(train.matrix.indices.mean(), rel=0.07)


@pytest.mark.parametrize("keep", [0, 3])
def test_cold_users(data, keep):
    train, test = kr.split.cold_users(data, keep=keep, random_state=0)
    assert set(lengths(train)[lengths(test) > 0]) == {keep}
    assert np.count_nonzero(lengths(test)) == round(0.2 * np.count_nonzero(lengths(data) > keep))


def test_new_users_are_absent_from_training(data):
    train, history, test = kr.split.new_users(data, random_state=0)
    assert_array_equal(lengths(history) > 0, lengths(test) > 0)
    assert_array_equal(lengths(train) == 0, lengths(test) > 0)


def test_leave_last_splits_events_and_merges_after(notes):
    log = interactions(
        (1, "a", 1, 30), (1, "a", 2, 10), (1, "b", 1, 20), (2, "a", 1, 5), (3, "b", 1, 7), (3, "a", 1, 7)
    )
    train, test = kr.split.leave_last(log)
    assert triples(train) == {(1, "a"): 2, (1, "b"): 1, (2, "a"): 1, (3, "b"): 1}
    assert triples(test) == {(1, "a"): 1, (3, "a"): 1}  # At one time, rows keep their order, whatever the items' IDs.
    assert "For 1 user, the split cuts a basket" in notes.text
    assert triples(kr.split.leave_last(log, n=2)[1]) == {(1, "a"): 1, (1, "b"): 1}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n", [1, 3])
def test_leave_last_holds_n_rows_and_counts_the_baskets_that_it_cuts(notes, seed, n):
    log, data = baskets(seed)
    ordered = log.sort_values(["time", "value"])
    histories = [rows for _, rows in ordered.groupby("user") if len(rows) > n]
    cut = sum(rows["time"].iloc[-n] == rows["time"].iloc[-n - 1] for rows in histories)
    test = kr.split.leave_last(data, n=n)[1].to_frame()
    assert sorted(test["value"]) == sorted(value for rows in histories for value in rows["value"].iloc[-n:])
    assert f"For {cut} users, the split cuts a basket" in notes.text


def test_leave_last_is_silent_where_baskets_stay_whole(notes):
    log = interactions((1, "a", 1, 5), (1, "b", 1, 7), (1, "c", 1, 7), (2, "a", 1, 7), (2, "b", 1, 7))
    assert kr.split.leave_last(log, n=2)[1].nnz == 2
    assert "basket" not in notes.text


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("test_size", [0.001, 0.2, 0.5, 0.999])
def test_by_time_cuts_between_the_baskets_nearest_to_the_share(seed, test_size):
    log, data = baskets(seed)
    train, test = (part.to_frame()["time"] for part in kr.split.by_time(data, test_size=test_size))
    possible = np.array([(log["time"] >= moment).sum() for moment in np.unique(log["time"])[1:]])
    assert train.max() < test.min()
    assert abs(len(test) - 200 * test_size) == np.abs(possible - 200 * test_size).min()


@pytest.mark.parametrize("seed", range(3))
def test_a_basket_at_the_cutoff_is_held_out_whole(seed):
    log, data = baskets(seed)
    cutoff = np.unique(log["time"])[8]
    test = kr.split.by_time(data, cutoff=cutoff)[1].to_frame()
    assert sorted(test["value"]) == log["value"][log["time"] >= cutoff].tolist()


def test_by_time_refuses_a_log_that_is_one_basket():
    with refused("leaves one part empty"):
        kr.split.by_time(interactions(*[(1, item, 1, 7) for item in range(10)]))


def test_by_time_never_parts_one_moment(data):
    train, test = (part.to_frame()["time"] for part in kr.split.by_time(data, test_size=0.25))
    assert (train.max() < test.min(), len(test)) == (True, 1500)
    assert kr.split.by_time(interactions(*[(1, item, 1, item // 5) for item in range(10)]))[1].nnz == 5


@pytest.mark.parametrize(
    "cutoff", ["2024-07-01", datetime.date(2024, 7, 1), np.datetime64("2024-07-01"), "2024-07-01T02:00+02:00"]
)
def test_by_time_at_a_cutoff(data, cutoff):
    train, test = (part.to_frame()["time"].dt.month for part in kr.split.by_time(data, cutoff=cutoff))
    assert (train.max(), test.min()) == (6, 7)


def test_splits_by_time_that_cannot_work(data, small):
    with refused("needs the time of each event.*time="):
        kr.split.leave_last(small)
    with refused("leaves one part empty: the events run from 2024-01"):
        kr.split.by_time(data, cutoff="2030-01-01")
    with refused("is not a time like the data's"):
        kr.split.by_time(data, cutoff="1 July")
    with refused("not both"):
        kr.split.by_time(data, cutoff="2024-07-01", test_size=0.1)


@pytest.mark.parametrize("test_size", [0.01, 0.99])
@pytest.mark.parametrize("split", [kr.split.cold_users, kr.split.new_users])
def test_a_split_of_users_leaves_some_on_each_side(split, test_size):
    train, *_, test = split(interactions((1, "a"), (1, "b"), (2, "a"), (2, "b")), test_size=test_size)
    assert (train.to_frame()["user"].nunique(), test.to_frame()["user"].nunique()) == (1, 1)
    with refused("needs two users"):
        split(interactions((1, "a"), (1, "b")))
