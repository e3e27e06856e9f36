import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.reference import als
from tests.reference.packed import pack, unpack
from tests.support import as_csr


@pytest.mark.parametrize("size", [1e-20, 1, 1e20])
def test_packing_keeps_eight_bits_of_each_factor_and_every_zero(kernels, rng, size):
    floats = (rng.normal(size=(300, 64)) * size * (rng.random((300, 64)) < 0.8)).astype(np.float32)
    identity = np.eye(64, dtype=np.float32)
    words = np.empty((300, 32), np.uint32)
    kernels.multiply(floats, identity, words, 2)
    assert_array_equal(words, pack(floats + 0.0))
    assert_allclose(unpack(words), floats, rtol=2**-8, atol=0)
    again = np.empty_like(words)
    kernels.multiply(words, identity, again, 1)
    assert_array_equal(unpack(again), unpack(words))


def test_an_overflow_survives_packing(kernels):
    words = np.empty((1, 16), np.uint32)
    for column in (0, 16):
        small = np.zeros((1, 32), np.float32)
        small[0, column] = 1e30
        kernels.multiply(np.full((1, 1), 1e30, np.float32), small, words, 1)
        assert not np.isfinite(kernels.gram(words, 1)).all()


@pytest.mark.parametrize("factors", [20, 32, 90, 150])
def test_dense_and_sparse_products_read_and_write_packed_rows(kernels, rng, factors):
    width = factors + -factors % 32
    words = pack(np.pad(rng.normal(size=(2100, factors)), ((0, 0), (0, width - factors))))
    floats = unpack(words).astype(float)
    assert_allclose(kernels.gram(words, 2), floats.T @ floats, atol=1e-2)

    sparse = rng.random((60, 2100), np.float32) * (rng.random((60, 2100)) < 0.004)
    sums = np.empty((60, width), np.float32)
    kernels.sparse_multiply(as_csr(sparse), words, sums, 2)
    assert_allclose(sums, sparse @ floats, atol=1e-5)
    packed_sums = np.empty((60, width // 2), np.uint32)
    kernels.sparse_multiply(as_csr(sparse), words, packed_sums, 2)
    assert_array_equal(packed_sums, pack(sums))

    small = rng.normal(size=(factors, factors)).astype(np.float32)
    product = np.full((2100, width), np.nan, np.float32)
    kernels.multiply(words, small, product, 1)
    assert_allclose(product[:, :factors], floats[:, :factors] @ small, atol=1e-4)
    assert not product[:, factors:].any()
    kernels.multiply(words, small, words, 3)
    assert_array_equal(words, pack(product))


@pytest.mark.parametrize(("rows", "factors"), [(1, 20), (191, 32), (2101, 90), (4100, 150)])
def test_rough_products_are_right_to_a_share_of_their_vectors_norms(kernels, rng, rows, factors):
    width = factors + -factors % 32
    sizes = 10 ** rng.uniform(-3, 3, (rows, 1)) * 10 ** rng.uniform(-3, 3, factors) * (np.arange(factors) != 3)
    words = pack(np.pad(rng.normal(size=(rows, factors)) * sizes, ((0, 0), (0, width - factors))))
    floats = unpack(words).astype(float)
    norms = np.linalg.norm(floats, axis=0)
    gram = kernels.rough_gram(words, 1)
    assert (np.abs(gram - floats.T @ floats) <= 1e-4 * np.outer(norms, norms)).all()
    assert_array_equal(gram, kernels.rough_gram(words, 3))

    used = floats[:, : factors - 1]  # The last factor is past the rows of `small`.
    small = (rng.normal(size=(factors - 1, factors)) * 10 ** rng.uniform(-3, 3, factors)).astype(np.float32)
    product = np.full((rows, width), np.nan, np.float32)
    kernels.rough_multiply(words, small, product, 1)
    bounds = 1e-4 * np.outer(np.linalg.norm(used, axis=1), np.linalg.norm(small, axis=0))
    assert (np.abs(product[:, :factors] - used @ small) <= bounds).all()
    assert not product[:, factors:].any()

    of_floats = np.empty_like(words)
    kernels.rough_multiply(unpack(words)[:, :factors], small, of_floats, 2)
    kernels.rough_multiply(words, small, words, 3)
    assert_array_equal(words, pack(product))
    assert_array_equal(words, of_floats)


@pytest.mark.parametrize("odd", [np.inf, np.nan, 1e30])
def test_an_overflow_survives_a_rough_product(kernels, odd):
    floats = np.ones((3, 32), np.float32)
    floats[1, 5] = odd
    assert not np.isfinite(kernels.rough_gram(pack(floats), 1)).all()
    kernels.rough_multiply(floats, np.full((32, 32), 1e10, np.float32), floats, 1)
    assert np.isfinite(floats).all(axis=1).tolist() == [True, False, True]


@pytest.mark.parametrize("width", [32, 96])
def test_rows_are_solved_against_packed_factors(kernels, rng, width):
    signed = rng.uniform(1, 30, (200, 300)) * (rng.random((200, 300)) < np.linspace(0, 0.2, 200)[:, None])
    fixed = pack(np.linalg.qr(rng.normal(size=(300, width)))[0])
    ones = np.ones(300, np.float32)
    expected = als.solve((signed > 0).astype(float), np.maximum(signed, 1), unpack(fixed), ones[:200])
    arguments = as_csr(signed), fixed, ones[:width], ones[:200]
    floats = np.zeros((200, width), np.float32)
    words = np.zeros((200, width // 2), np.uint32)
    kernels.solve_rows(*arguments, floats, 200, 1e-6, 1, 1)
    kernels.solve_rows(*arguments, words, 200, 1e-6, 1, 3)
    assert_allclose(floats, expected, atol=3e-3)  # Rounding leaves the columns not quite orthogonal.
    assert_array_equal(words, pack(floats))


def test_draws_fill_only_the_columns_asked_for(kernels):
    floats = np.empty((50, 20), np.float32)
    words = np.empty((50, 16), np.uint32)
    kernels.fill_uniform(floats, 3, 1)
    kernels.fill_uniform(words, 3, 2, 20, 0.5)
    assert_array_equal(words, pack(np.pad(floats / 2, ((0, 0), (0, 12)))))


def test_words_that_do_not_fill_a_register_are_refused(kernels):
    with pytest.raises(ValueError, match="shape"):
        kernels.gram(np.zeros((4, 8), np.uint32), 1)
