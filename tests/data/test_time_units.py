import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec.models.internals import state_of
from kithrec.storage.events.decoding import EventDecoder
from tests.stores import event
from tests.support import refused

SECONDS = 1_750_000_000 + 3600 * np.arange(40)


def log(times):
    return pd.DataFrame({"user": np.arange(len(times)) % 4, "item": np.arange(len(times)), "time": times})


def times_read(times, **options):
    data = kr.Interactions.from_frame(log(times), time="time", **options)
    return data.to_frame().sort_values("item")["time"].tolist()


@pytest.mark.parametrize("factors", [(1, 10**3), (10**3, 10**6), (1, 10**3, 10**6, 10**9), (10**3,)], ids=str)
def test_unix_times_come_in_the_coarsest_of_their_units(factors):
    assert times_read(SECONDS * np.resize(factors, 40)) == list(SECONDS * min(factors))


def test_fractions_and_placeholders_are_kept():
    assert times_read([1_750_000_000, 1_750_000_000_500, 0]) == [1_750_000_000, 1_750_000_000.5, 0]


@pytest.mark.parametrize(
    "times",
    [np.arange(40), 20250101 + np.arange(40), np.linspace(0, 4e12, 3000).round(), 3 ** np.arange(39)],
    ids=["order", "days", "counter", "powers"],
)
def test_other_numbers_stay_as_they_are(times):
    assert times_read(times) == list(times)


def test_a_time_between_two_units_is_named():
    with refused("seconds and milliseconds, and 17500000000 is"):
        times_read([*SECONDS, *SECONDS * 1000, 17_500_000_000])


def test_files_of_different_units_are_joined(write):
    paths = [write(log(SECONDS * factor).to_csv(index=False), f"{factor}.csv") for factor in (1000, 1)]
    assert set(kr.Interactions.read(paths, time="time").to_frame()["time"]) == set(SECONDS)


def test_a_condition_and_a_cutoff_may_be_in_any_unit():
    mixed = SECONDS * np.resize([1, 1000], 40)
    for bound in (SECONDS[30], SECONDS[30] * 1000):
        assert times_read(mixed, where=[("time", ">=", bound)]) == list(SECONDS[30:])
        assert kr.split.by_time(kr.Interactions.from_frame(log(mixed), time="time"), cutoff=bound)[0].nnz == 30


@pytest.mark.parametrize(("old", "new"), [(1, 1000), (1000, 1), (10**9, 1000)])
def test_an_update_takes_the_unit_of_the_saved_model(tmp_path, old, new):
    kr.Trending().fit(kr.Interactions.from_frame(log(SECONDS[:30] * old), time="time")).save(tmp_path / "m.kith")
    later = log(SECONDS[30:] * new)
    for given in (later, kr.Interactions.from_frame(later, time="time")):
        kept = state_of(kr.load(tmp_path / "m.kith").update(given)).histories.log
        assert sorted(kept.times) == list(SECONDS * float(old))


def test_dates_and_unix_times_take_the_form_of_the_model_or_else_of_dates(write):
    dates = pd.to_datetime(SECONDS, unit="s")
    for old, new in (SECONDS * 1000, dates), (dates, SECONDS * 1000):
        model = kr.Trending().fit(kr.Interactions.from_frame(log(old[:30]), time="time")).update(log(new[30:]))
        assert (np.sort(state_of(model).histories.log.times) == old).all()
        assert kr.split.by_time(kr.Interactions.from_frame(log(old), time="time"), cutoff=new[30])[0].nnz == 30
    paths = [write(log(times).to_csv(index=False), f"{j}.csv") for j, times in enumerate([SECONDS[:9], dates[9:]])]
    assert sorted(kr.Interactions.read(paths, time="time").to_frame()["time"]) == list(dates)


@pytest.mark.parametrize("bound", [int(SECONDS[5]), int(SECONDS[5]) * 1000, str(pd.Timestamp(SECONDS[5], unit="s"))])
def test_a_stored_condition_holds_for_later_times_in_any_form(bound):
    data = kr.Interactions.from_frame(log(SECONDS), time="time", where=[("time", ">=", bound)])
    moments = SECONDS[4:6] + 1
    for times in moments, moments * 1000, pd.to_datetime(moments, unit="s"):
        kept = state_of(kr.Trending().fit(data).update(log(times).assign(item=9))).histories.log.times
        assert set(kept) - set(SECONDS) == {moments[1]}
    posts = [
        event(1, 9, **when) for at in moments.tolist() for when in ({"time": at}, {"time": at * 1e3}, {"date": at})
    ]
    assert EventDecoder.for_model(state_of(kr.Trending().fit(data))).known(posts) == posts[3:]


def test_an_old_event_in_milliseconds_does_not_replace_the_last():
    first = log(SECONDS[1:]).assign(value=1)
    model = kr.Popularity().fit(kr.Interactions.from_frame(first, time="time", value="value", aggregate="last"))
    model.update({"user": [0], "item": [0], "value": [5], "time": [SECONDS[0] * 1000]})
    assert state_of(model).histories.pairs.values.max() == 1


def test_an_update_leaves_a_counter_alone_where_one_users_times_look_like_two_units():
    ticks = [10**9, 10**10, 2 * 10**10, 3 * 10**10, 10**12]  # The first and the last are user 0's.
    model = kr.Trending().fit(kr.Interactions.from_frame(log(ticks), time="time"))
    model.update({"user": [0], "item": [1], "time": [2 * 10**12]})
    assert sorted(state_of(model).histories.log.times) == [*ticks, 2 * 10**12]
