import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.reference import expomf
from tests.support import as_csr


@pytest.mark.parametrize("shape", [(1, 1, 1), (24, 48, 4), (53, 131, 7), (5, 200, 33)])
@pytest.mark.parametrize("prior_on_rows", [False, True])
@pytest.mark.parametrize("precision", [0.5, 300])
def test_the_tiled_step_is_the_dense_one(kernels, rng, shape, prior_on_rows, precision):
    rows, columns, factors = shape
    likes = rng.random((rows, columns)) < 0.2
    x, y = (rng.normal(0, factors**-0.25, (count, factors)).astype(np.float32) for count in (rows, columns))
    prior = rng.uniform(1e-4, 0.99, (rows, 1) if prior_on_rows else (1, columns))
    odds = (prior / (1 - prior) * expomf.density_at_zero(0, precision)).astype(np.float32).ravel()
    sides = (odds, np.ones(columns, np.float32)) if prior_on_rows else (np.ones(rows, np.float32), odds)
    weights = rng.uniform(1, 3, columns).astype(np.float32)
    pull = np.full_like(x, np.nan)
    again = np.empty_like(x)
    shortfall = kernels.exposure_step(as_csr(likes), x, y, *sides, weights, precision, pull, 1)

    scores = x.astype(float) @ y.T
    at_zero, at_score = (expomf.posterior(likes, s, prior, precision) for s in (0 * scores, scores))
    assert_allclose(pull, (weights * (at_zero - at_score) * scores) @ y, rtol=1e-4, atol=1e-4)
    assert_allclose(shortfall, (at_zero - at_score) @ weights, rtol=1e-4, atol=1e-6)
    assert_array_equal(kernels.exposure_step(as_csr(likes), x, y, *sides, weights, precision, again, 5), shortfall)
    assert_array_equal(again, pull)
