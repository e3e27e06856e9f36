import pickle

import numpy as np
from numpy.testing import assert_array_equal

from kithrec._util.patched import Patched


def test_patches_read_as_the_array_that_they_stand_for_and_change_no_other():
    rng = np.random.default_rng(0)
    expected = [rng.random((30, 3), np.float32)]
    versions = [Patched(expected[0].copy())]
    for _ in range(20):
        whole = np.pad(expected[-1], ((0, rng.integers(3)), (0, 0)))
        rows = rng.permutation(len(whole))[: rng.integers(4)]
        whole[rows] = rng.random((len(rows), 3))
        expected.append(whole)
        versions.append(versions[-1].grown(len(whole)).with_rows(rows, whole[rows]))
    for version, whole in zip(versions, expected, strict=True):
        assert len(version) == len(whole)
        assert_array_equal(version.take(np.arange(-1, len(whole))), np.vstack([np.zeros(3), whole]))
        assert_array_equal(version.whole(), whole)


def test_a_pickle_holds_no_replaced_row():
    secret = np.full((1, 4), 1234.5, np.float32)
    patched = Patched(np.vstack([secret, secret * 0])).with_rows(np.array([0]), secret * 0)
    assert secret.tobytes() not in pickle.dumps(patched)
