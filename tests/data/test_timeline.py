"""Times: in the data, in each user's timeline, and on a log's clock."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kithrec as kr
from kithrec.data.clock import Clock, decay, decayed_counts
from kithrec.data.ids import Ids
from kithrec.data.interactions import as_dataset
from kithrec.data.timeline import Timeline, as_numbers
from tests.support import interactions, refused

DAY = 86_400
MARCH_2024 = 1_709_251_200
YEAR_2099 = 4_070_908_800

# Each turns whole numbers into times of one kind, in the same order. No float64 can tell the finest ones apart.
TIMES = {
    "integers": lambda steps: steps - 5,
    "large integers": lambda steps: 2**60 + steps,
    "floats": lambda steps: MARCH_2024 + steps / 1000,
    "dates": lambda steps: np.datetime64("2024-03-01", "us") + steps * np.timedelta64(1, "D"),
    "nanoseconds": lambda steps: np.datetime64("2024-03-01", "ns") + steps * np.timedelta64(1, "ns"),
}


@pytest.fixture(params=TIMES)
def log(request):
    """Out of order, with repeats and baskets. A row's value is its number."""
    rng = np.random.default_rng(0)
    pairs = {"user": rng.integers(40, size=400), "item": rng.geometric(0.08, 400)}
    return pd.DataFrame(pairs | {"value": np.arange(1, 401), "time": TIMES[request.param](rng.integers(20, size=400))})


def read(log):
    return kr.Interactions.from_frame(log, value="value", time="time")


def timeline_of(data):
    dataset = as_dataset(data)
    return Timeline.of(dataset.events, dataset.rows)


def as_lists(timeline):
    """For each user, the pairs of a time and an item."""
    events = list(zip(timeline.times.tolist(), timeline.items.tolist(), strict=True))
    return [events[first:end] for first, end in zip(timeline.indptr[:-1], timeline.indptr[1:], strict=True)]


def from_lists(rows, are_dates=False):
    events = np.array([event for row in rows for event in row], float).reshape(-1, 2)
    return Timeline(np.cumsum([0, *map(len, rows)]), events[:, 1].astype(np.int32), events[:, 0], are_dates)


def by_time(events):
    return sorted(events, key=lambda event: event[0])


def random_lists(rng, n_users):
    lengths = rng.choice([0, 1, 4, 12], n_users)
    return [by_time(map(tuple, rng.integers([-3, 0], [4, 9], (length, 2)).tolist())) for length in lengths]


def assert_holds(data, rows):
    """Exactly these rows of the log, by time and then as they were read, in the table and in the timeline."""
    assert len(rows)
    rows = rows.sort_values(["time", "value"])
    table = data.to_frame()
    for column in rows:
        assert_array_equal(table[column], rows[column])
    assert table["time"].dtype == rows["time"].dtype

    timeline = timeline_of(data)
    rows = rows.sort_values("user", kind="stable")
    assert_array_equal(data.user_ids[timeline.row_numbers()], rows["user"])
    assert_array_equal(data.item_ids[timeline.items], rows["item"])
    assert_array_equal(timeline.times, as_numbers(rows["time"].to_numpy()))
    assert timeline.are_dates is (rows["time"].dtype.kind == "M")


def test_every_event_keeps_its_time_and_place_through_reading_and_copying(log):
    data = read(log)
    for twin in (data, pickle.loads(pickle.dumps(data)), copy.deepcopy(data), read(data.to_frame())):
        assert_holds(twin, log)


def test_a_filter_keeps_every_event_of_the_ids_that_stay(log):
    kept = read(log).filter(min_user_items=6, min_item_users=4)
    assert kept.shape[0] < log["user"].nunique()
    assert kept.shape[1] < log["item"].nunique()
    assert_holds(kept, log[log["user"].isin(kept.user_ids) & log["item"].isin(kept.item_ids)])


@pytest.mark.parametrize("name", ["per_user", "cold_users", "new_users", "leave_last", "by_time"])
def test_a_split_gives_each_event_to_one_part_with_its_time_and_place(log, name):
    options = {} if name in ("leave_last", "by_time") else {"random_state": 0}
    parts = getattr(kr.split, name)(read(log), **options)
    numbers = [part.to_frame()["value"] for part in parts]
    assert_array_equal(np.sort(np.concatenate(numbers)), log["value"])
    for part, own in zip(parts, numbers, strict=True):
        assert_holds(part, log[log["value"].isin(own)])


@pytest.mark.parametrize("unit", ["D", "s", "us", "ns"])
def test_dates_become_seconds_from_1970(unit):
    assert as_numbers(np.array(["1969-12-31", "2024-03-01"], f"datetime64[{unit}]")).tolist() == [-DAY, MARCH_2024]


def test_a_timeline_has_the_positive_events_of_the_pairs_that_end_as_likes():
    data = interactions((1, "a", 1, 1), (1, "a", -5, 2), (1, "b", 5, 3), (1, "b", -1, 4), (2, "a", -1, 5))
    assert as_lists(timeline_of(data)) == [[(3, 1)], []]
    with pytest.warns(kr.KithrecWarning, match="the value 0"):
        cancelled = interactions((1, "a", 1, 1), (1, "b", 1, 2), (1, "a", 0, 3), aggregate="last")
    assert cancelled.item_ids[timeline_of(cancelled).items].tolist() == ["b"]


def test_data_without_times_has_no_timeline(small):
    assert timeline_of(small) is None


def test_a_timeline_is_matched_by_id():
    dataset = as_dataset(interactions((1, "a", 1, 3), (1, "b", 1, 2), (1, "c", 1, 1), (2, "c", 1, 4)))
    timeline = dataset.timeline_for(np.array([2, 9, 1]), Ids(np.array(["c", "z", "a"], object)))
    assert as_lists(timeline) == [[(4, 0)], [], [(1, 0), (3, 2)]]


@pytest.mark.parametrize("seed", range(8))
def test_a_timeline_is_cut_and_summed_as_lists_are(seed):
    rng = np.random.default_rng(seed)
    rows = random_lists(rng, 12)
    timeline = from_lists(rows)
    chosen = rng.integers(-1, 12, 20)
    new_numbers = rng.permutation(9).astype(np.int32).clip(2) - 3
    renumbered = [[(time, new_numbers[item]) for time, item in row if new_numbers[item] >= 0] for row in rows]
    assert as_lists(timeline.take(chosen)) == [rows[row] if row >= 0 else [] for row in chosen]
    assert as_lists(timeline.latest(3)) == [row[-3:] for row in rows]
    assert as_lists(timeline.latest(12)) == rows
    assert as_lists(timeline.where(timeline.times > 0)) == [[event for event in row if event[0] > 0] for row in rows]
    assert as_lists(timeline.with_items(new_numbers)) == renumbered
    assert timeline.last_times().tolist() == [row[-1][0] if row else np.inf for row in rows]
    assert timeline.places_from_end().tolist() == [place for row in rows for place in reversed(range(len(row)))]
    counts = [np.bincount([item for _, item in row], minlength=9) for row in rows]
    assert_array_equal(timeline.counts(9).to_scipy().toarray(), counts)


def test_a_timeline_without_events():
    timeline = Timeline.empty(2)
    assert as_lists(timeline.take(np.array([1, -1, 0])).latest(1)) == [[], [], []]
    assert timeline.last_times().tolist() == [np.inf, np.inf]
    assert as_lists(from_lists([[(1, 5)]]).merged(timeline)) == [[(1, 5)], []]


@pytest.mark.parametrize("seed", range(8))
def test_later_events_go_after_those_that_are_not_newer(seed):
    rng = np.random.default_rng(seed)
    old = random_lists(rng, 10)
    new = random_lists(rng, 10 + seed)
    wanted = [by_time(own + later) for own, later in zip(old + [[]] * seed, new, strict=True)]
    assert as_lists(from_lists(old).merged(from_lists(new))) == wanted


def test_events_of_the_present_go_last():
    merged = from_lists([[(1, 0), (2, 1)], [(3, 2)]]).merged(from_lists([[(np.inf, 7)], [(np.inf, 8)]], None))
    assert as_lists(merged) == [[(1, 0), (2, 1), (np.inf, 7)], [(3, 2), (np.inf, 8)]]


@pytest.mark.parametrize("are_dates", [False, True])
def test_dates_and_numbers_are_not_merged(are_dates):
    with refused("only one has dates"):
        from_lists([[(1, 0)]], are_dates).merged(from_lists([[(2, 0)]], not are_dates))


def clock_of(times):
    return Clock.of(from_lists([[(time, 0) for time in np.sort(times)]]))


def thirty_days(count):
    return np.linspace(MARCH_2024, MARCH_2024 + 30 * DAY, count)


@pytest.mark.parametrize("count", [50, 3000])
@pytest.mark.parametrize("strays", [[YEAR_2099], [0], [0, YEAR_2099], [MARCH_2024 + 40 * DAY]], ids=str)
def test_a_stray_time_does_not_flatten_the_ages(count, strays):
    times = thirty_days(count)
    clock = clock_of([*times, *strays])
    assert_allclose(clock.ages(times), np.linspace(1, 0, count), atol=1e-6)
    assert clock.ages(np.array([0, YEAR_2099, np.inf])).tolist() == [1, 0, 0]


def test_many_placeholders_do_not_either():
    times = thirty_days(1000)
    assert clock_of([*times, *[0] * 40, *[YEAR_2099] * 40])[:2] == (times[0], times[-1])


@pytest.mark.parametrize("stray", ["1970-01-01", "2099-01-01", "9999-12-31"])
def test_nor_does_a_stray_date_in_a_table(stray):
    days = [f"2024-03-{day:02}" for day in range(1, 32)] * 2
    data = interactions(*[(row % 5, row % 7, 1, day) for row, day in enumerate([stray, *days])])
    assert Clock.of(timeline_of(data)) == (MARCH_2024, MARCH_2024 + 30 * DAY, True)


def test_a_short_log_has_no_stray_time():
    assert clock_of([1, 2, 3, 1000])[:2] == (1, 1000)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1e-9), (-500, 1), (1.7e18, 1e9), (0, 1.7e306)])
def test_ages_do_not_depend_on_the_unit(origin, unit):
    times = origin + unit * np.arange(-100, 101.0)
    assert_allclose(clock_of(times).ages(times), np.linspace(1, 0, 201), atol=1e-6)


@pytest.mark.parametrize("count", [1, 100])
def test_a_log_of_one_moment_has_no_age(count):
    assert clock_of([7] * count).ages(np.array([0, 7, np.inf])).tolist() == [0, 0, 0]


@pytest.mark.parametrize("clock", [None, Clock(0, 0, False), Clock(-2.5, MARCH_2024 + 0.001, True)])
def test_a_clock_is_stored_as_an_array(clock):
    assert Clock.from_array(Clock.to_array(clock)) == clock


def test_an_event_counts_half_for_each_half_life_and_never_nothing():
    timeline = from_lists([[(0, 2), (6, 0), (8, 0)], [(4, 0)]])
    counts = decayed_counts(timeline, Clock.of(timeline).ages(timeline.times), 0.25, 4)
    assert counts.tolist() == [1 / 2 + 1 + 1 / 4, 0, 1 / 16, 0]
    assert decay(np.ones(1, np.float32), 1e-6)[0] >= np.finfo(np.float32).smallest_normal
