from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.native.sparse_rows import as_dense, as_terms, assert_same_bits, whole_numbers
from tests.reference import blend
from tests.support import as_csr


def random_signals(rng, n_users, n_items, count):
    """The arguments of the reference. Every other signal has no related items."""
    signals = []
    for number in range(count):
        related = None if number % 2 else whole_numbers(rng, (15, n_items), 0.4, low=0)
        history = whole_numbers(rng, (n_users, n_items if related is None else 15), 0.3, low=0)
        signals.append((history, related, float(rng.choice([0.1, 1, 300])), int(rng.choice([0, 1, 8, 2**40]))))
    of_new, of_own = rng.normal(size=(2, n_users, count)).astype(np.float32)
    is_own = whole_numbers(rng, (n_users, n_items), 0.3) != 0
    return signals, of_new, of_own, is_own, rng.integers(-2, 3, is_own.shape) * is_own


def for_kernel(kernels, rng, signals, of_new, of_own, is_own, own_values):
    given = [
        (as_terms(rng, history), None if related is None else kernels.CheckedCsr(as_csr(related)), scale, most)
        for history, related, scale, most in signals
    ]
    indptr, indices, _, n_items = as_csr(is_own)  # An own item may have the value zero.
    return given, of_new, of_own, (indptr, indices, own_values[is_own].astype(np.float32), n_items)


@pytest.mark.parametrize("seed", range(20))
def test_signals_sum_as_dense_ones_do(kernels, seed):
    rng = np.random.default_rng(seed)
    n_items = int(rng.choice([1, 17, 300]))
    case = random_signals(rng, rng.integers(1, 90), n_items, seed % 5)
    found = kernels.sum_signals(*for_kernel(kernels, rng, *case), 1 + seed % 3)
    assert_allclose(as_dense(found, n_items), blend.sum_signals(*case), atol=1e-5)


def test_own_items_take_no_place_among_the_highest_and_ties_go_to_the_lower(kernels):
    signal = as_csr([[7, 3, 1, 3, 3]]), None, 1, 2
    found = kernels.sum_signals([signal], np.float32([[1]]), np.float32([[-2]]), as_csr([[10, 0, 0, 0, 0]]), 1)
    assert_allclose(as_dense(found, 5), [[10 - 2 * np.log(8), np.log(4), 0, np.log(4), 0]], rtol=1e-6)


def test_a_users_sum_has_the_same_bits_on_any_threads_and_alone(kernels, rng):
    signals, *others = random_signals(rng, 700, 90, 4)
    signals = [(history * rng.random(history.shape), related, scale, 30) for history, related, scale, _ in signals]
    given, of_new, of_own, own = for_kernel(kernels, rng, signals, *others)
    found = kernels.sum_signals(given, of_new, of_own, own, 1)
    assert_same_bits(found, kernels.sum_signals(given, of_new, of_own, own, 3))

    def last_row(indptr, indices, values, width):
        return indptr[-2:] - indptr[-2], indices[indptr[-2] :], values[indptr[-2] :], width

    alone = [(last_row(*history), *rest) for history, *rest in given]
    assert_same_bits(last_row(*found, 90)[:3], kernels.sum_signals(alone, of_new[-1:], of_own[-1:], last_row(*own), 1))


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("history", np.ones((3, 3))),
        ("history", np.ones((2, 4))),
        ("related", np.ones((3, 5))),
        ("most", -1),
        ("of_new", np.ones((2, 2), np.float32)),
        ("of_own", np.ones((1, 1), np.float32)),
        ("of_own", np.ones((2, 1))),
    ],
)
def test_a_sum_refuses_malformed_arguments(kernels, name, wrong):
    weights = np.ones((2, 1), np.float32)
    parts = {"history": np.ones((2, 3)), "related": np.ones((3, 4)), "most": 2, "of_new": weights, "of_own": weights}
    parts[name] = wrong
    signal = as_csr(parts["history"]), kernels.CheckedCsr(as_csr(parts["related"])), 1, parts["most"]
    with pytest.raises(ValueError, match=f"{name} must"):
        kernels.sum_signals([signal], parts["of_new"], parts["of_own"], as_csr(np.eye(2, 4)), 1)


def test_a_history_without_related_items_needs_a_column_for_each_item(kernels):
    weights = np.ones((2, 1), np.float32)
    with pytest.raises(ValueError, match="history must"):
        kernels.sum_signals([(as_csr(np.ones((2, 5))), None, 1, 2)], weights, weights, as_csr(np.eye(2, 4)), 1)


def random_candidates(rng, counts, width):
    total = sum(counts)
    return {
        "indptr": np.cumsum([0, *counts], dtype=np.int64),
        "features": rng.normal(size=(total, width)).astype(np.float32),
        "offsets": rng.normal(size=total).astype(np.float32),
        "targets": rng.choice(np.float32([0, 0, 0.25, 1]), total),
        "weights": rng.normal(0, width**-0.5, (len(counts), width)).astype(np.float32),
    }


def each_user(case):
    for user, (first, end) in enumerate(pairwise(case["indptr"])):
        own = [case[name][first:end] for name in ("features", "offsets", "targets")]
        yield *own, case["weights"][user].astype(float)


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
    found = kernels.softmax_derivatives(np.int64([0, 3]), features, offsets, np.float32([0, 0, 2]), weights, 1)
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
