"""A large log is read in blocks, on threads. That changes no result."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kithrec as kr
from kithrec._util.resources import using_threads
from kithrec.data import clock, ragged, sparse
from kithrec.data.event_log import EventLog
from kithrec.data.interactions import as_dataset
from kithrec.data.sparse import SparseRows
from kithrec.evaluation.holdout import time_cutoff
from kithrec.models.blend.holdout import hold_out
from kithrec.signals import blocks
from kithrec.signals.counting import LocalUsers, count_statistics
from kithrec.signals.table import available_signals
from kithrec.signals.trend import best_half_life
from kithrec.training.data import TrainingData


def shrink_blocks(monkeypatch):
    monkeypatch.setattr(sparse, "_BLOCK_ENTRIES", 700)
    monkeypatch.setattr(ragged, "_RUN", 500)
    monkeypatch.setattr(clock, "_RUN", 200)
    monkeypatch.setattr(clock, "_SAMPLED_TIMES", 1000)
    monkeypatch.setattr(blocks, "_LEAST_EVENTS", 1500)


def shop(count=8000):
    rng = np.random.default_rng(0)
    users = rng.integers(300, size=count)
    days = rng.integers(12, size=count) * 30 + users % 30
    events = {"user": users, "item": rng.zipf(1.3, count) % 90, "time": days, "basket": days * 300 + users}
    frame = pd.DataFrame(events | {"kind": rng.choice(["view", "buy"], count, p=[0.3, 0.7])})
    return as_dataset(kr.Interactions.from_frame(frame, time="time", basket="basket", kind="kind", target="buy"))


def arrays_of(dataset, threads):
    """Return the arrays of the holdout and of the statistics."""
    with using_threads(threads):
        data = TrainingData.of(dataset, False)
        holdout = hold_out(data, 0.1, 0)
        params = {"neighbours": 90, "history_discount": 0.5}
        found = count_statistics(available_signals(data), LocalUsers.of(data), params, best_half_life(data))
    parts = [*found[:3], *found.by_name.values(), holdout.past.rows, holdout.window]
    for examples in holdout.lists, holdout.sessions, holdout.carts:
        parts += [examples.targets, examples.rows.history]
    return [array for part in parts for array in (part[:3] if isinstance(part, SparseRows) else [part])]


def test_blocks_change_only_the_rounding_and_threads_not_even_that(monkeypatch):
    dataset = shop()
    whole = arrays_of(dataset, 1)
    shrink_blocks(monkeypatch)
    assert len(list(LocalUsers.of(TrainingData.of(dataset, False)).by_block(id))) > 3
    for expected, alone, shared in zip(whole, arrays_of(dataset, 1), arrays_of(dataset, 3), strict=True):
        assert_allclose(alone, expected, rtol=1e-6, atol=1e-7)
        assert_array_equal(shared, alone)


@pytest.mark.parametrize("reach", [1, 64])
@pytest.mark.parametrize("distinct", [1, 7, 10**9])
def test_the_time_at_a_place_is_exact_even_if_the_sample_misleads(monkeypatch, reach, distinct):
    shrink_blocks(monkeypatch)
    monkeypatch.setattr(clock, "_SAMPLE_REACH", reach)
    times = np.random.default_rng(0).integers(distinct, size=5000)
    log = EventLog(indptr=np.arange(5001), items=np.zeros(5000, np.int32), times=times)
    places = [0, 1, 2500, 4500, 4999]
    assert [clock.time_at(log, place) for place in places] == np.sort(times)[places].tolist()


@pytest.mark.parametrize("share", [0.03, 0.1, 0.37, 0.5])
@pytest.mark.parametrize("step", [1, 50, 200, 1000])
def test_the_window_begins_where_a_split_by_time_would(share, step):
    data = TrainingData.of(shop(), False)
    log = replace(data.log, times=data.log.times // step)
    holdout = hold_out(replace(data, histories=data.histories._replace(log=log)), share, 0)
    assert holdout.cutoff == time_cutoff(log.times, share)


@pytest.mark.parametrize("n_replaced", [0, 3, 200])
def test_ragged_rows_follow_plain_lists(monkeypatch, n_replaced):
    rng = np.random.default_rng(0)
    shrink_blocks(monkeypatch)
    lengths = rng.choice([0, 0, 1, 4, 700], 300, p=[0.3, 0.2, 0.2, 0.28, 0.02])
    indptr = ragged.offsets(lengths)
    values = np.arange(indptr[-1])
    rows = np.split(values, indptr[1:-1])

    def as_lists(starts, arrays):
        return [row.tolist() for row in np.split(arrays[0], starts[1:-1])]

    assert_array_equal(ragged.row_numbers(indptr), np.repeat(np.arange(300), lengths))
    keep = rng.random(len(values)) < 0.6
    assert as_lists(*ragged.where(indptr, [values], keep)) == [row[keep[row]].tolist() for row in rows]

    replaced = np.sort(rng.choice(310, n_replaced, replace=False))
    new_indptr = ragged.offsets(rng.integers(4, size=n_replaced))
    new_values = -np.arange(new_indptr[-1])
    expected = [row.tolist() for row in rows] + [[]] * 10
    for place, row in enumerate(replaced):
        expected[row] = new_values[new_indptr[place] : new_indptr[place + 1]].tolist()
    assert as_lists(*ragged.with_rows(indptr, replaced, new_indptr, [(values, new_values)], 310)) == expected
