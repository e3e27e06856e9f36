"""A file of format 2 had times and no values for its events. The log that it is given must agree with its pairs."""

import json

import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec._util import array_files
from kithrec.data.clock import Clock
from kithrec.data.histories import Histories
from kithrec.models.internals import state_of
from tests.support import refused

LOG = pd.DataFrame(
    [(1, 10, 5, 1), (1, 11, 1, 2), (1, 10, 4, 3), (1, 12, 3, 4), (2, 11, 5, 5), (2, 13, 4, 6), (3, 14, 5, 7)],
    columns=["user", "item", "stars", "day"],
)


def as_format_2(path, kind, aggregate):
    """Fits LOG, in which user 1 dislikes 11 and rates 12 too low, and stores it as that format did."""
    options = {"value": "stars", "time": "day", "min_value": 4, "dislike_below": 2, "aggregate": aggregate}
    (model := kind().fit(kr.Interactions.from_frame(LOG, **options))).save(path)
    arrays, metadata = array_files.read(path, lambda _: None)
    arrays = {name.replace("seen.", "low."): array for name, array in arrays.items() if not name.startswith("events.")}
    if kind is kr.Repeat:
        arrays["timeline.indptr"] = np.array([0, 2, 4, 5])
        arrays["timeline.items"] = np.int32([0, 0, 1, 3, 4])
        arrays["timeline.times"] = np.array([1.0, 3, 5, 6, 7])
    if aggregate == "last":
        arrays["latest.pairs"] = np.array([0, 0, 0, 1, 1, 2]) << 32 | [0, 1, 2, 1, 3, 4]
        arrays["latest.times"] = np.array([3, 2, 4, 5, 6, 7])
    assert json.loads(metadata["reading"])["aggregate"] == aggregate
    return model, arrays, metadata | {"format_version": "2"}


@pytest.mark.parametrize(
    ("kind", "aggregate"), [(kr.Repeat, "sum"), (kr.Repeat, "max"), (kr.Repeat, "last"), (kr.Popularity, "last")]
)
def test_it_opens_whole_and_takes_updates(tmp_path, kind, aggregate):
    model, *contents = as_format_2(path := tmp_path / "model.kith", kind, aggregate)
    array_files.write(path, *contents)
    pairs, _, seen, log = state_of(old := kr.load(path)).histories
    derived = Histories.of_log(log, 5, aggregate)
    assert (derived.pairs.digest(), derived.seen.digest()) == (pairs.digest(), seen.digest())
    later = pd.DataFrame([(1, 10, 1, 2), (1, 13, 5, 8)], columns=LOG.columns)
    histories = [state_of(one.update(later)).histories for one in (old, model)]
    assert len({(one.pairs.digest(), one.seen.digest()) for one in histories}) == 1
    assert old.recommend(1)["item"].tolist() == [14]


def reopened_from_format_2(path, log):
    """Stores a Repeat of the log's `units` as that format did, with times for the positive events alone."""
    (model := kr.Repeat().fit(kr.Interactions.from_frame(log, value="units", time="day"))).save(path)
    arrays, metadata = array_files.read(path, lambda _: None)
    pairs, *_, events = state_of(model).histories
    likes = events.of_likes(pairs)
    arrays = {name: array for name, array in arrays.items() if not name.startswith("events.")}
    arrays |= {"timeline.indptr": likes.indptr, "timeline.items": likes.items, "timeline.times": likes.times * 1.0}
    array_files.write(path, arrays, metadata | {"format_version": "2"})
    return kr.load(path)


def test_a_full_return_cancels_a_sum_that_does_not_divide_evenly(tmp_path):
    bought = [(user, 10, units, day) for user in range(1, 30) for day, units in enumerate([1] * (user % 9) + [user])]
    log = pd.DataFrame([*bought, (0, 11, 1, 0)], columns=["user", "item", "units", "day"])
    returns = -log[:-1].groupby("user")[["units"]].sum()
    model = reopened_from_format_2(tmp_path / "model.kith", log).update(returns.reset_index().assign(item=10, day=9))
    pairs, _, seen, _ = state_of(model).histories
    assert (pairs.nnz, seen.nnz) == (1, 29)


def test_dislikes_do_not_pull_the_clock_to_a_stray_time(tmp_path):
    rows = [(user, item, 1, 1000 + user + item) for user in range(100) for item in range(3)]
    rows += [(user, 3, -1, 1050) for user in range(150)] + [(0, 4, 1, 0)]
    model = reopened_from_format_2(
        tmp_path / "model.kith", pd.DataFrame(rows, columns=["user", "item", "units", "day"])
    )
    start, now, _ = Clock.of(state_of(model).histories.log)
    assert 1000 <= start <= 1001 < now


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("timeline.indptr", np.array([0, 9, 4, 5])),
        ("timeline.items", np.int32([0, 0, 1, 3, 99])),
        ("timeline.times", np.array([1, 3, 5, 6, np.nan])),
        ("latest.pairs", np.arange(6) << 40),
        ("latest.times", np.arange(2)),
        ("low.indices", np.int32([-1])),
    ],
)
def test_damage_is_named(tmp_path, name, wrong):
    _, arrays, metadata = as_format_2(path := tmp_path / "model.kith", kr.Repeat, "last")
    array_files.write(path, arrays | {name: wrong}, metadata)
    with refused("is damaged"):
        kr.load(path)
