"""The two decisions that every holdout rests on."""

import numpy as np
import pytest

from kithrec.evaluation.holdout import held_pairs, time_cutoff


@pytest.mark.parametrize("dtype", ["int64", "float64", "datetime64[us]"])
@pytest.mark.parametrize("share", [0.001, 0.2, 0.5, 0.999])
def test_no_other_cutoff_is_nearer_to_the_share_and_the_order_of_times_is_free(dtype, share):
    times = np.random.default_rng(0).integers(12, size=200).astype(dtype)
    cutoff = time_cutoff(times, share)
    misses = {time: abs((times >= time).mean() - share) for time in np.unique(times)[1:]}
    assert misses[cutoff] == pytest.approx(min(misses.values()))
    assert cutoff == time_cutoff(np.sort(times), share)


@pytest.mark.parametrize("times", [[], [3], [3, 3, 3]])
def test_equal_times_have_no_cutoff(times):
    assert time_cutoff(np.array(times), 0.2) is None


@pytest.mark.parametrize("share", [0.1, 0.9])
def test_each_row_gives_up_its_share_and_keeps_an_entry(share):
    lengths = np.tile([0, 1, 2, 25], 500)
    indptr = np.append(0, lengths.cumsum())
    held = held_pairs(indptr, share, np.random.default_rng(0))
    counts = np.diff(np.append(0, held.cumsum())[indptr])
    assert (counts <= np.maximum(lengths - 1, 0)).all()
    assert counts[3::4].mean() == pytest.approx(25 * share, abs=0.1)
    assert held.reshape(500, -1)[:, 3:].mean(axis=0) == pytest.approx(share, abs=0.06)
    assert (held == held_pairs(indptr, share, np.random.default_rng(0))).all()
