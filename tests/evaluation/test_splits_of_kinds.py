"""Splits of data that has kinds and baskets."""

import logging

import pandas as pd
import pytest

import kithrec as kr
from kithrec.data.interactions import as_dataset
from kithrec.evaluation.holdout import hold_out
from tests.support import funnel, pairs_of, read_funnel


def targets_of(data):
    return set(pairs_of(as_dataset(data), as_dataset(data).targets()))


def shop(*rows):
    return read_funnel(pd.DataFrame(rows, columns=["user", "item", "kind", "time", "basket"][: len(rows[0])]))


def test_every_kind_is_cut_at_one_time_and_the_share_counts_target_events():
    log = funnel().drop(columns="basket")
    log.loc[log["kind"] == "view", "time"] //= 2
    train, test = (part.to_frame() for part in kr.split.by_time(read_funnel(log), test_size=0.25))
    assert train["time"].max() < test["time"].min()
    assert len(train) + len(test) == len(log)
    assert (test["kind"] == "buy").sum() / (log["kind"] == "buy").sum() == pytest.approx(0.25, abs=0.01)


SPLITS = {
    "time": lambda data: kr.split.by_time(data, cutoff=1),
    "last": kr.split.leave_last,
    "user": lambda data: kr.split.per_user(data, test_size=0.9, random_state=0),
}


@pytest.mark.parametrize("split", SPLITS)
def test_the_kinds_values_come_from_the_training_part_alone(split):
    steps = [(0, "buy", 0), (1, "cart", 0), (1, "buy", 1), (2, "cart", 0)]
    data = shop(*((user, *step) for user in range(200) for step in steps))
    train = SPLITS[split](data)[0]
    assert as_dataset(train).kinds.values < as_dataset(data).kinds.values
    pd.testing.assert_frame_equal(train.to_frame(), read_funnel(train.to_frame()).to_frame())


def test_a_return_after_the_cut_takes_nothing_from_training():
    train, test = kr.split.by_time(
        shop((1, "a", "buy", 1, 7), (1, "a", "return", 5, 7), (1, "b", "buy", 6, 8)), cutoff=3
    )
    assert (targets_of(train), targets_of(test)) == ({(1, "a")}, {(1, "b")})


def test_a_basket_that_is_open_at_the_cutoff_is_held_out_whole():
    rows = [(1, "a", "buy", 1, 7), (1, "b", "buy", 5, 7), (2, "c", "buy", 2, 7), (2, "d", "view", 2, None)]
    train, test = kr.split.by_time(shop(*rows, (2, "e", "view", 4, None)), cutoff=3)
    assert (train.to_frame()["item"].tolist(), test.to_frame()["item"].tolist()) == (["c", "d"], ["a", "e", "b"])


def test_a_share_cuts_between_baskets_where_it_can():
    rows = [(user, time, "buy", time, time // 7) for time in range(200) for user in range(2)]
    train, test = (part.to_frame() for part in kr.split.by_time(shop(*rows), test_size=0.2))
    assert (train["time"].max(), test["time"].min()) == (160, 161)


def test_a_random_split_holds_out_only_target_pairs_and_says_that_it_flatters(caplog):
    data = read_funnel(log := funnel())
    with caplog.at_level(logging.INFO, "kithrec"):
        train, test = kr.split.per_user(data, test_size=0.5, random_state=0)
    assert "flatters" in caplog.text
    assert targets_of(train) | targets_of(test) == targets_of(data)
    assert test.nnz == len(targets_of(test)) > 0
    assert {user for user, _ in targets_of(train)} == {user for user, _ in targets_of(data)}
    seen = as_dataset(train).seen_by(data.user_ids, as_dataset(train).items)
    assert not targets_of(test) & set(pairs_of(as_dataset(train), seen))
    assert train.to_frame()["kind"].isin(["view", "cart"]).sum() == log["kind"].isin(["view", "cart"]).sum()


def test_users_who_are_not_scored_keep_their_targets(monkeypatch):
    monkeypatch.setattr("kithrec.evaluation.holdout.MOST_SCORED_USERS", 5)
    data = read_funnel(log := funnel())
    ((train, held, _),) = hold_out(as_dataset(data), "user", [0.5], 0, exclude_seen=True)
    assert len({user for user, _ in targets_of(held)}) == 5
    assert targets_of(train) == targets_of(data) - targets_of(held)
    assert len(train.events) + len(held.events) == len(log)


def test_leave_last_holds_out_the_last_standing_target_and_all_that_follows():
    steps = ["a buy", "b view", "b buy", "c view", "c buy", "c return"]
    rows = [(1, *step.split(), time) for time, step in enumerate(steps)] + [(2, "a", "buy", 0), (2, "b", "view", 9)]
    train, test = kr.split.leave_last(shop(*rows))
    assert targets_of(test) == {(1, "b")}
    assert test.to_frame()["time"].tolist() == [2, 3, 4, 5]
    assert train.to_frame()["time"].tolist() == [0, 0, 1, 9]
