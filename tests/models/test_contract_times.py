"""What every model does with a log that has times."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import kithrec as kr
from kithrec.models.internals import state_of
from tests.models.kinds import with_times, without_times

FAN = "jazz-fan-001"


@pytest.fixture(scope="module")
def timed():
    sizes = {"users": 120, "items": 90, "events": 2400, "tastes": 4, "friends": 6}
    return kr.datasets.synthetic(**sizes, times=True, names=True, random_state=0)


@pytest.fixture(scope="module")
def learner(make, timed):
    return make().fit(timed)


def lists(model):
    return model.recommend(exclude_seen=False)


def events_of(model):
    log = state_of(model).histories.log
    users = model.user_ids_[log.row_numbers()]
    times = pd.to_datetime(log.times)
    return in_order(pd.DataFrame({"user": users, "item": model.item_ids_[log.items], "time": times}), ["user"])


def in_order(events, keys=("user", "time")):
    return events.sort_values(list(keys), kind="stable")[["user", "item", "time"]].to_numpy().tolist()


def retimed(timed, change):
    frame = timed.to_frame()
    frame["time"] = change(frame["time"])
    return kr.Interactions.from_frame(frame, value="value", time="time")


@without_times
def test_times_change_nothing_for_a_model_that_does_not_use_them(make, timed):
    ids = {"user_ids": timed.user_ids, "item_ids": timed.item_ids}
    plain = kr.Interactions.from_matrix(timed.matrix, friends=timed.friends, **ids)
    assert make().fit(timed).fit_id_ == make().fit(plain).fit_id_


@with_times
def test_the_same_bits_on_any_number_of_threads(make, learner, timed):
    assert_frame_equal(lists(make(threads=3).fit(timed)), lists(learner), check_exact=True)


@with_times
def test_times_survive_files_and_pickles(learner, tmp_path):
    learner.save(tmp_path / "m.kith")
    event = {"user": [FAN], "item": ["folk-002"], "time": [pd.Timestamp("2025-01-05")]}
    expected = lists(copy.deepcopy(learner).update(event))
    for twin in (kr.load(tmp_path / "m.kith"), pickle.loads(pickle.dumps(learner))):
        assert_frame_equal(lists(twin), lists(learner), check_exact=True)
        assert_frame_equal(lists(twin.update(event)), expected, check_exact=True)
    assert not expected.equals(lists(learner))


@with_times
def test_an_update_keeps_every_event_in_order(learner, timed):
    frame = timed.to_frame()
    late = frame.sample(200, random_state=0).sort_index()
    late["item"] = late["item"].to_numpy()[::-1]  # The very same events would count once.
    late = late[
        ~pd.MultiIndex.from_frame(late[["user", "item", "time"]]).isin(
            pd.MultiIndex.from_frame(frame[["user", "item", "time"]])
        )
    ]
    assert len(late) > 150
    updated = copy.deepcopy(learner).update(late)
    assert events_of(updated) == in_order(pd.concat([frame, late]))


@with_times
def test_a_stored_user_and_the_same_history_get_one_list(learner, timed):
    assert_frame_equal(learner.recommend_for(timed, exclude_seen=False), lists(learner), atol=1e-2)


@with_times
def test_the_unit_of_time_does_not_matter(make, timed):
    seconds = retimed(timed, lambda times: (times - times.min()).dt.total_seconds())
    ticks = retimed(timed, lambda times: (times - times.min()).dt.total_seconds() * 1024)
    assert_frame_equal(lists(make().fit(seconds)), lists(make().fit(ticks)))


@pytest.mark.parametrize("stray", ["1970-01-01", "2099-01-01"])
@with_times
def test_one_stray_date_does_not_flatten_the_trend(make, timed, stray):
    frame = timed.to_frame()
    frame.loc[frame.index[-60:], "item"] = "the craze"
    frame.loc[frame.index[1000], "time"] = pd.Timestamp(stray)
    assert make().fit(kr.Interactions.from_frame(frame, time="time")).recommend_for()["item"][0] == "the craze"


@pytest.mark.parametrize("times", [[5, 5, 5, 5], [1, 2, 3, 4], [-1e300, 0, 0, 1e300]])
@with_times
def test_tiny_logs_train(make, times):
    log = kr.Interactions.from_frame({"user": [1, 1, 2, 2], "item": [1, 2, 2, 3], "time": times}, time="time")
    table = lists(make().fit(log))
    assert len(table) == 6
    assert np.isfinite(table["score"]).all()


@with_times
def test_erasing_a_user_erases_their_times(learner, timed):
    assert events_of(copy.deepcopy(learner).update(remove_users=FAN)) == in_order(
        timed.to_frame().query("user != @FAN")
    )


@with_times
def test_a_table_of_events_keeps_its_times_or_is_flagged(make, timed):
    frame = timed.to_frame().drop(columns="value")
    model = make().fit(kr.Interactions.from_frame(frame[:2000].rename(columns={"time": "day"}), time="day"))
    assert events_of(copy.deepcopy(model).update(frame[2000:])) == in_order(frame)
    with pytest.warns(kr.KithrecWarning, match='no column "day"'):
        model.update(frame[2000:].rename(columns={"time": "when"}))


@with_times
def test_an_event_without_a_time_comes_after_a_stray_one(learner):
    twin = copy.deepcopy(learner).update({"user": [FAN], "item": ["folk-001"], "time": [pd.Timestamp("2099-01-01")]})
    twin.update({"user": [FAN, "newcomer"], "item": ["folk-002", "folk-002"]})
    assert [item for user, item, _ in events_of(twin) if user == FAN][-2:] == ["folk-001", "folk-002"]
