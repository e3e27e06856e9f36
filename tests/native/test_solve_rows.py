import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.reference import als
from tests.support import as_csr


def problem(rng, width):
    """Rows of every length from 0 to 39, with likes and dislikes."""
    signed = np.zeros((400, 70))
    for row in range(len(signed)):
        columns = rng.choice(70, row % 40, replace=False)
        signed[row, columns] = rng.uniform(1, 30, len(columns)) * rng.choice([1, 1, 1, -1], len(columns))
    fixed = rng.normal(size=(70, width)) * rng.uniform(0.05, 1, width)
    spectrum, rotation = np.linalg.eigh(fixed.T @ fixed)
    ridge = rng.uniform(0.5, 5, len(signed))
    arguments = as_csr(signed), *(array.astype(np.float32) for array in (fixed @ rotation, spectrum, ridge))
    return arguments, (signed > 0).astype(float), np.maximum(np.abs(signed), 1)


@pytest.mark.parametrize("factors", [8, 24, 104])
def test_enough_steps_reach_the_dense_solution(kernels, rng, factors):
    width = factors + -factors % kernels.FACTOR_MULTIPLE
    arguments, targets, confidence = problem(rng, width)
    solution = rng.normal(size=(len(targets), width)).astype(np.float32)
    kernels.solve_rows(*arguments, solution, 500, 1e-6, 1, 2)
    assert_allclose(solution, als.solve(targets, confidence, arguments[1], arguments[3]), atol=5e-4)


@pytest.mark.parametrize("steps", [1, 2, 3])
@pytest.mark.parametrize("relaxation", [1, 1.4, 1.9])
def test_a_few_steps_lower_every_rows_loss_with_the_same_bits_on_any_team(kernels, rng, steps, relaxation):
    arguments, targets, confidence = problem(rng, 16)
    start = rng.normal(size=(len(targets), 16)).astype(np.float32)
    serial = start.copy()
    parallel = start.copy()
    kernels.solve_rows(*arguments, serial, steps, 0, relaxation, 1)
    kernels.solve_rows(*arguments, parallel, steps, 0, relaxation, 5)
    before, after = (als.row_losses(targets, confidence, x, arguments[1], arguments[3]) for x in (start, serial))
    assert (after < before).all()
    assert_array_equal(serial, parallel)


def test_only_a_row_with_a_heavy_confidence_takes_more_steps(kernels, rng):
    fixed = np.linalg.qr(rng.normal(size=(40, 16)))[0].astype(np.float32, order="C")
    signed = np.tile(rng.uniform(1, 900, 40), (3, 1))
    ones = np.ones(16, np.float32)
    signed[:, 0] = 1000, 4000, -9000
    found = np.zeros((3, 16), np.float32)
    kernels.solve_rows(as_csr(signed), fixed, ones, ones[:3], found, 1, 0, 1, 1)
    for row, steps in enumerate((1, 2, 3)):
        assert_allclose(found[row], als.conjugate_gradients(signed[row], fixed, 1, steps), atol=1e-3)


def test_rows_too_long_for_the_cache_reach_the_dense_solution(kernels, rng):
    signed = rng.uniform(1, 30, (3, 20_001)) * (rng.random((3, 20_001)) < [[1], [0.001], [0.9]])
    fixed = np.linalg.qr(rng.normal(size=(20_001, 16)))[0].astype(np.float32, order="C")
    ones = np.ones(16, np.float32)
    solution = np.zeros((3, 16), np.float32)
    kernels.solve_rows(as_csr(signed), fixed, ones, ones[:3], solution, 50, 1e-6, 1, 2)
    assert_allclose(solution, als.solve((signed > 0).astype(float), np.maximum(signed, 1), fixed, ones[:3]), atol=5e-4)
