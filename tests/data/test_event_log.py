"""Times: in the data, in each user's log, and on a log's clock."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kithrec as kr
from kithrec.data.clock import Clock, decay
from kithrec.data.event_log import EventLog
from kithrec.data.events import Events, as_numbers
from kithrec.data.histories import Histories
from kithrec.data.ids import Ids
from kithrec.data.interactions import as_dataset
from kithrec.signals.blocks import UserBlock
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


def log_of(data):
    return as_dataset(data).log()


def as_lists(by_user):
    """For each user, the pairs of a time and an item."""
    events = list(zip(by_user.numeric_times().tolist(), by_user.items.tolist(), strict=True))
    return [events[first:end] for first, end in zip(by_user.indptr[:-1], by_user.indptr[1:], strict=True)]


def from_lists(rows):
    events = np.array([event for row in rows for event in row], float).reshape(-1, 2)
    return EventLog(indptr=np.cumsum([0, *map(len, rows)]), items=events[:, 1].astype(np.int32), times=events[:, 0])


def by_time(events):
    return sorted(events, key=lambda event: event[0])


def random_lists(rng, n_users):
    lengths = rng.choice([0, 1, 4, 12], n_users)
    return [by_time(map(tuple, rng.integers([-3, 0], [4, 9], (length, 2)).tolist())) for length in lengths]


def assert_holds(data, rows):
    """Exactly these rows of the log, by time and then as they were read, in the table and in the log."""
    assert len(rows)
    rows = rows.sort_values(["time", "value"])
    table = data.to_frame()
    for column in rows:
        assert_array_equal(table[column], rows[column])
    assert table["time"].dtype == rows["time"].dtype

    by_user = log_of(data)
    rows = rows.sort_values("user", kind="stable")
    assert_array_equal(data.user_ids[by_user.row_numbers()], rows["user"])
    assert_array_equal(data.item_ids[by_user.items], rows["item"])
    assert_array_equal(by_user.numeric_times(), as_numbers(rows["time"].to_numpy()))
    assert_array_equal(by_user.column("values"), rows["value"])
    assert by_user.are_dates is (rows["time"].dtype.kind == "M")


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


def test_the_events_of_likes_are_the_positive_ones_of_the_pairs_that_end_as_likes():
    data = as_dataset(interactions((1, "a", 1, 1), (1, "a", -5, 2), (1, "b", 5, 3), (1, "b", -1, 4), (2, "a", -1, 5)))
    assert len(data.log()) == 5
    assert as_lists(data.log().of_likes(data.rows)) == [[(3, 1)], []]
    with pytest.warns(kr.KithrecWarning, match="the value 0"):
        cancelled = as_dataset(interactions((1, "a", 1, 1), (1, "b", 1, 2), (1, "a", 0, 3), aggregate="last"))
    assert as_lists(cancelled.log().of_likes(cancelled.rows)) == [[(2, 1)]]


def test_a_column_that_a_log_lacks_takes_no_memory():
    plain = as_dataset(interactions((1, "a", 1, 1), (2, "b", 1, 2))).log()
    assert list(plain.columns()) == ["items", "times"]
    rated = as_dataset(interactions((1, "a", 5, 1), (1, "b", 1, 2), min_value=3)).log()
    both = EventLog.stacked([plain, rated])
    assert (both.values.tolist(), both.is_low.tolist()) == ([1, 1, 5, 0], [False, False, False, True])


def test_data_without_times_has_no_log(small):
    assert log_of(small) is None


def test_a_log_is_matched_by_id():
    dataset = as_dataset(interactions((1, "a", 1, 3), (1, "b", 1, 2), (1, "c", 1, 1), (2, "c", 1, 4)))
    by_user = dataset.log_for(np.array([2, 9, 1]), Ids(np.array(["c", "z", "a"], object)))
    assert as_lists(by_user) == [[(4, 0)], [], [(1, 0), (3, 2)]]


@pytest.mark.parametrize("seed", range(8))
def test_a_log_is_cut_and_summed_as_lists_are(seed):
    rng = np.random.default_rng(seed)
    rows = random_lists(rng, 12)
    by_user = from_lists(rows)
    chosen = rng.integers(-1, 12, 20)
    new_numbers = rng.permutation(9).astype(np.int32).clip(2) - 3
    renumbered = [[(time, new_numbers[item]) for time, item in row if new_numbers[item] >= 0] for row in rows]
    assert as_lists(by_user.take(chosen)) == [rows[row] if row >= 0 else [] for row in chosen]
    assert as_lists(by_user.latest(3)) == [row[-3:] for row in rows]
    assert as_lists(by_user.latest(12)) == rows
    assert as_lists(by_user.where(by_user.times > 0)) == [[event for event in row if event[0] > 0] for row in rows]
    assert as_lists(by_user.with_items(new_numbers)) == renumbered
    assert by_user.places_from_end().tolist() == [place for row in rows for place in reversed(range(len(row)))]
    counts = [np.bincount([item for _, item in row], minlength=9) for row in rows]
    assert_array_equal(by_user.sums(9).to_scipy().toarray(), counts)


def without_repeats(later, own):
    left = list(later)
    for event in own:
        if event in left:
            left.remove(event)
    return left


def merged(old, later, aggregate="sum"):
    histories = Histories.of_log(from_lists(old), 9, aggregate)
    return histories.with_events(later, aggregate, (max(len(old), later.users.max() + 1), 9)).histories


@pytest.mark.parametrize("seed", range(8))
def test_later_events_go_after_those_that_are_not_newer(seed):
    rng = np.random.default_rng(seed)
    old = random_lists(rng, 10)
    new = [*random_lists(rng, 10 + seed), [(0, 0)]]
    sides = zip(old + [[]] * (seed + 1), new, strict=True)
    wanted = [by_time(own + without_repeats(later, own)) for own, later in sides]
    found = merged(old, from_lists(new).events())
    assert as_lists(found.log) == wanted
    assert_array_equal(found.pairs.to_scipy().toarray(), from_lists(wanted).sums(9).to_scipy().toarray())


@pytest.mark.parametrize("aggregate", ["sum", "max", "last"])
@pytest.mark.parametrize("seed", range(4))
def test_merging_in_steps_gives_what_one_reading_does(aggregate, seed):
    rng = np.random.default_rng(seed)
    values = rng.choice(np.float32([-1, 0, 1, 2]), 200)
    columns = {"users": rng.integers(12, size=200, dtype="i4"), "items": rng.integers(9, size=200, dtype="i4")}
    events = Events(**columns, times=rng.integers(30, size=200), values=values, is_low=values == 0)
    parts = [Events.merge([events.select(rows)], aggregate) for rows in np.split(np.arange(200), [100, 101, 150])]
    found = Histories.of_log(EventLog.of(parts[0], 12), 9, aggregate)
    for part in parts[1:]:
        found = found.merged(part, aggregate, 9)
    wanted = Histories.of_log(EventLog.of(Events.merge([events], aggregate), 12), 9, aggregate)
    assert found.log.checksum() == wanted.log.checksum()
    assert found.pairs.digest() == wanted.pairs.digest()
    assert found.seen.digest() == wanted.seen.digest()


def test_events_with_no_times_happen_now_and_go_last():
    later = Events(users=np.int32([0, 1, 2]), items=np.int32([7, 8, 6]))
    found = merged([[(1, 0), (2, 1)], [(3, 2)]], later)
    assert as_lists(found.log) == [[(1, 0), (2, 1), (3, 7)], [(3, 2), (3, 8)], [(3, 6)]]


def test_dates_and_numbers_are_not_merged():
    with refused("only one has dates"):
        merged([[(1, 0)]], Events(users=np.int32([0]), items=np.int32([0]), times=np.array(["2024-03-01"], "M8[us]")))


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
    assert Clock.of(log_of(data)) == (MARCH_2024, MARCH_2024 + 30 * DAY, True)


@pytest.mark.parametrize("count", [1, 5000])
@pytest.mark.parametrize("days", [-1, 31, 40, 30_000])
def test_one_user_does_not_move_the_clock(count, days):
    everyone = [[(time, 0) for time in thirty_days(30)]] * 25
    theirs = [(MARCH_2024 + days * DAY + second, 0) for second in range(count)]
    assert Clock.of(from_lists([*everyone, theirs])) == Clock.of(from_lists(everyone))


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


def test_a_user_counts_half_for_each_half_life_since_their_latest_event_and_never_nothing():
    log = from_lists([[(0, 2), (6, 0), (8, 0)], [(4, 0)]])
    counts = UserBlock(Histories.of_log(log, 4, "sum"), Clock.of(log)).recent_users(0.25)
    assert counts.tolist() == [1 + 1 / 4, 0, 1 / 16, 0]
    assert decay(np.ones(1, np.float32), 1e-6)[0] >= np.finfo(np.float32).smallest_normal
