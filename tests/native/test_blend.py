from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.native.sparse_rows import assert_same_bits
from tests.reference import blend


def random_candidates(rng, counts, width):
    total = sum(counts)
    return {
        "indptr": np.cumsum([0, *counts], dtype=np.int64),
        "features": rng.normal(size=(total, width)).astype(np.float16).view(np.uint16),
        "offsets": rng.normal(size=total).astype(np.float32),
        "targets": rng.choice(np.float32([0, 0, 0.25, 1]), total),
        "weights": rng.normal(0, width**-0.5, (len(counts), width)).astype(np.float32),
        "factors": np.eye(len(counts), dtype=np.float32),  # So that each user's Hessian comes back.
    }


def each_user(case):
    for user, (first, end) in enumerate(pairwise(case["indptr"])):
        features, *others = (case[name][first:end] for name in ("features", "offsets", "targets"))
        yield features.view(np.float16).astype(float), *others, case["weights"][user].astype(float)


@pytest.mark.parametrize("multiples", [1, 2, 3, 7])
def test_the_softmax_is_the_dense_one_on_any_threads(kernels, rng, multiples):
    """A user with no candidate follows one with many, whose scratch space must leave no trace."""
    counts = [300, 0, 1, 7, 8, 9, 16, 17, *rng.integers(0, 40, 70)]
    case = random_candidates(rng, counts, multiples * kernels.FACTOR_MULTIPLE)
    found = kernels.softmax_derivatives(**case, threads=1)
    for own, loss, gradient, hessian in zip(each_user(case), *found, strict=True):
        wanted_gradient, wanted_hessian = blend.softmax_derivatives(*own)
        assert loss == pytest.approx(blend.softmax_loss(*own), rel=1e-5, abs=1e-6)
        assert_allclose(gradient, wanted_gradient, atol=2e-4)
        assert_allclose(hessian, wanted_hessian.ravel(), rtol=1e-5, atol=2e-4)
    assert_same_bits(found, kernels.softmax_derivatives(**case, threads=3))


def test_candidates_are_scored_by_their_users_weights(kernels, rng):
    case = random_candidates(rng, rng.integers(0, 9, 250), 3 * kernels.FACTOR_MULTIPLE)
    found = kernels.score_candidates(case["indptr"], case["features"], case["weights"], 3)
    assert_allclose(found, np.concatenate([features @ weights for features, *_, weights in each_user(case)]), atol=1e-5)


@pytest.mark.parametrize("count", [0, 1, 7])
def test_the_hessians_are_summed_by_the_factors_on_any_threads(kernels, rng, count):
    case = random_candidates(rng, rng.integers(0, 9, 250), 2 * kernels.FACTOR_MULTIPLE)
    *others, each = kernels.softmax_derivatives(**case, threads=1)
    case["factors"] = rng.normal(size=(250, count)).astype(np.float32)
    found = kernels.softmax_derivatives(**case, threads=1)
    assert_same_bits(found[:2], others)
    assert_allclose(found[2], case["factors"].T @ each, atol=1e-3)
    assert_same_bits(found[: 2 + bool(count)], kernels.softmax_derivatives(**case, threads=3)[: 2 + bool(count)])


def test_the_derivatives_are_the_finite_differences_of_the_loss(kernels, rng):
    width = 2 * kernels.FACTOR_MULTIPLE
    case = random_candidates(rng, [25], width)
    _, gradient, hessian = kernels.softmax_derivatives(**case, threads=1)
    step = np.float32(0.01)
    for signal, shift in enumerate(step * np.eye(width, dtype=np.float32)):
        above = kernels.softmax_derivatives(**case | {"weights": case["weights"] + shift}, threads=1)
        below = kernels.softmax_derivatives(**case | {"weights": case["weights"] - shift}, threads=1)
        assert (above[0] - below[0]) / (2 * step) == pytest.approx(gradient[:, signal], abs=2e-3)
        assert_allclose((above[1] - below[1])[0] / (2 * step), hessian.reshape(width, width)[signal], atol=2e-3)


@pytest.mark.parametrize("level", [-1e4, 0, 1e4])
def test_scores_far_apart_or_far_from_zero_do_not_overflow(kernels, level):
    features = np.eye(3, kernels.FACTOR_MULTIPLE, dtype=np.float32)
    offsets = np.float32([500, 0, -500]) + np.float32(level)
    weights = np.zeros_like(features[:1])
    found = kernels.softmax_derivatives(
        np.int64([0, 3]),
        np.float16(features).view(np.uint16),
        offsets,
        np.float32([0, 0, 2]),
        weights,
        np.ones((1, 1), "f4"),
        1,
    )
    assert_array_equal(found[0], [2000])
    assert_allclose(found[1][0], 2 * (features[0] - features[2]), atol=1e-20)
    assert_allclose(found[2], 0, atol=1e-20)


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("indptr", lambda indptr: indptr[:-1]),
        ("indptr", lambda indptr: indptr + 1),
        ("indptr", lambda indptr: indptr * 2),
        ("indptr", lambda indptr: indptr[[0, 2, 1, 3]]),
        ("features", np.asfortranarray),
        ("offsets", lambda offsets: offsets[1:]),
        ("targets", lambda targets: targets[1:]),
        ("weights", lambda weights: weights[:, 1:]),
        ("factors", lambda factors: factors[1:]),
    ],
)
def test_the_softmax_refuses_malformed_arguments(kernels, rng, name, spoil):
    case = random_candidates(rng, [2, 3, 4], kernels.FACTOR_MULTIPLE)
    with pytest.raises(ValueError, match=f"{name} must"):
        kernels.softmax_derivatives(**case | {name: spoil(case[name])}, threads=1)


@pytest.mark.parametrize("width", [5, 512])
def test_the_softmax_refuses_features_that_are_not_padded_or_too_many(kernels, rng, width):
    with pytest.raises(ValueError, match="features must be few and padded"):
        kernels.softmax_derivatives(**random_candidates(rng, [2], width), threads=1)
