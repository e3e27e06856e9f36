"""A mistake in a signal stops the import, the fit or the update, and never gets into a file."""

import numpy as np
import pytest

import kithrec as kr
from kithrec.signals import table
from kithrec.signals.base import Needs
from kithrec.signals.neighbours import Neighbours
from kithrec.signals.sequence import Successors
from kithrec.signals.trend import ItemAge, Popularity
from tests.signals.test_new_signals import Opener, statistic

LOG = {"user": np.repeat(range(6), 4), "item": np.arange(24) % 7, "time": np.arange(24)}


@pytest.fixture
def fit_with(monkeypatch):
    def fit(signal, time="time"):
        monkeypatch.setattr(table, "SIGNALS", (*table.SIGNALS, signal))
        data = kr.Interactions.from_frame(LOG if time else {name: LOG[name] for name in ("user", "item")}, time=time)
        return kr.Blend(factors=2, epochs=1, random_state=0).fit(data)

    return fit


def spoiled(base, method, spoil):
    def replacement(self, *arguments):
        return spoil(getattr(base, method)(self, *arguments))

    return type("Spoiled", (base,), {method: replacement, "shared_statistic": None})("new", "")


def stopped(pattern):
    return pytest.raises(ValueError, match=f'^The signal "new" .*{pattern}')


def with_first(array, value):
    return np.r_[value, array[1:]].astype(array.dtype)


@pytest.mark.parametrize(
    ("method", "spoil", "message"),
    [
        ("count", lambda counts: counts[:-1], r"count must .* 7, not ndarray of shape \(6,\)"),
        ("count", list, "count must .* not list"),
        ("summarise", np.mean, r"shape \(7,\), not float64"),
        ("summarise", lambda values: values[:, None], r"not ndarray of shape \(7, 1\)"),
        ("summarise", lambda values: with_first(values, np.nan), "finite .* not nan"),
        ("summarise", lambda values: with_first(values, -np.inf), "finite .* not -inf"),
        ("summarise", lambda values: with_first(values, 1e6 - 0.001), "under 1,000,000"),  # It rounds up.
    ],
)
def test_wrong_values_stop_the_fit(fit_with, method, spoil, message):
    with stopped(message):
        fit_with(spoiled(Opener, method, spoil))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda ties: ties.to_scipy(), "not csr_array"),
        (lambda ties: ties.rows_between(0, 6), r"shape \(7, 7\), .* \(6, 7\)"),
        (lambda ties: ties._replace(values=ties.values.astype(float)), "float32 values"),
        (lambda ties: ties._replace(indices=ties.indices.astype(np.int64)), "int32 indices"),
        (lambda ties: ties._replace(values=ties.values[1:]), "indptr that rises"),
        (lambda ties: ties._replace(indices=6 - ties.indices), "ascending"),
        (lambda ties: ties._replace(indices=ties.indices // 2), "distinct"),
        (lambda ties: ties._replace(indices=ties.indices + 1), "under 7"),
        (lambda ties: ties._replace(indices=ties.indices - 1), "under 7"),
        (lambda ties: ties.with_values(with_first(ties.values, 0)), "above 0 .* not 0"),
        (lambda ties: ties.with_values(with_first(ties.values, -1)), "not -1"),
        (lambda ties: ties.with_values(with_first(ties.values, np.nan)), "not nan"),
        (lambda ties: ties.with_values(with_first(ties.values, 1e6)), "under 1,000,000"),
    ],
)
def test_wrong_ties_stop_the_fit(fit_with, spoil, message):
    with stopped(message):
        fit_with(spoiled(Neighbours, "rows", spoil))


def test_counts_may_be_a_row_for_each_item(fit_with):
    class Both(Opener):
        def count(self, users, params):
            return np.c_[super().count(users, params), users.likes.column_counts()]

        def summarise(self, counts, audiences):
            return counts[:, 1] - audiences

    assert not statistic(fit_with(Both("new", "")), "new").any()


def test_rows_that_ignore_items_stop_the_update_and_leave_the_model(fit_with):
    class Whole(Neighbours):
        shared_statistic = None

        def rows(self, users, items, counts, params, threads):
            return super().rows(users, None, counts, params, threads)

    model = fit_with(Whole("new", ""))
    before = model.recommend(n=2)
    with stopped("a row for each of `items`"):
        model.update({"user": [9], "item": [3]})
    assert model.recommend(n=2).equals(before)


@pytest.mark.parametrize("form", ["events", "ages", "last_ages"])
def test_forgetting_needs_is_named(fit_with, form):
    class Careless(Opener):
        needs = Needs.NOTHING

        def count(self, users, params):
            return getattr(users, form)

    with pytest.raises(ValueError, match=r"needs = Needs\.TIMES"):
        fit_with(Careless("new", ""), time=None)


@pytest.mark.parametrize(
    ("setting", "values"),
    [("usual_weight", [np.nan, -100, 1e5]), ("half_life", [0, -1, np.nan, np.inf]), ("sharpness", [0, np.nan, 100])],
)
def test_a_setting_out_of_range_stops_its_line(setting, values):
    for value in values:
        with stopped(setting):
            Neighbours("new", "", **{setting: value})


def test_a_name_is_taken_once():
    with stopped("earlier line"):
        table.require_distinct_names([Popularity("new", ""), ItemAge("new", "")])


def test_a_statistic_is_counted_in_one_way():
    class Renamed(Successors):
        reason = "after"

    class Recounted(Successors):
        rows = Neighbours.rows

    table.require_distinct_names([*table.SIGNALS, Renamed("new", "")])
    for signal in Recounted("new", ""), ItemAge("successors", ""):
        with pytest.raises(ValueError, match='"what follows" counts the statistic "successors" in another way'):
            table.require_distinct_names([*table.SIGNALS, signal])
