import mmap
import os
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import as_csr, run_python


@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (101, 64), (2003, 150), (9000, 19), (140_000, 4)])
def test_gram_and_multiply_match_numpy_with_the_same_bits_on_any_team(kernels, rng, shape):
    tall = rng.normal(size=(shape[0], shape[1] + 5)).astype(np.float32)[:, : shape[1]]
    small = rng.normal(size=(shape[1], shape[1])).astype(np.float32)
    assert_allclose(kernels.gram(tall, 2), tall.T.astype(float) @ tall, atol=1e-5 * shape[0])
    assert_array_equal(kernels.gram(tall, 1), kernels.gram(tall, 5))

    out = np.empty(shape, np.float32)
    in_place = tall.copy()
    kernels.multiply(tall, small, out, 1)
    kernels.multiply(in_place, small, in_place, 5)
    assert_allclose(out, tall.astype(float) @ small, atol=1e-4)
    assert_array_equal(out, in_place)


def test_eigenbasis_rebuilds_the_matrix(kernels, rng):
    half = rng.normal(size=(5, 12)).astype(np.float32)
    values, vectors = kernels.eigenbasis(half.T @ half)
    assert_allclose(values, np.linalg.eigvalsh(half.T @ half)[::-1], atol=1e-4)
    assert_allclose(vectors * values @ vectors.T, half.T @ half, atol=1e-4)
    assert_allclose(vectors.T @ vectors, np.eye(12), atol=1e-6)


def test_uniform_draws_depend_on_the_seed_alone(kernels):
    first, again, other = np.empty((3, 4000, 10), np.float32)
    kernels.fill_uniform(first, 1, 1)
    kernels.fill_uniform(again, 1, 5)
    kernels.fill_uniform(other, 2, 1)
    assert_array_equal(first, again)
    assert_allclose(np.histogram(first, bins=10, range=(-1, 1))[0], 4000, rtol=0.06)
    correlations = np.corrcoef(np.hstack([first[:-1], first[1:], other[1:]]).T)
    assert np.abs(correlations - np.eye(30)).max() < 0.07


@pytest.mark.parametrize(("aggregate", "merge"), [("sum", sum), ("max", max), ("last", lambda values: values[-1])])
def test_compress_merges_repeats(kernels, rng, aggregate, merge):
    rows = rng.integers(600, size=5000, dtype=np.int32)
    columns = rng.integers(6, size=5000, dtype=np.int32)
    values = rng.integers(-2, 3, size=5000).astype(np.float32)
    expected = np.zeros((601, 7))
    for row, column in set(zip(rows, columns, strict=True)):
        expected[row, column] = merge(values[(rows == row) & (columns == column)])
    for found, wanted in zip(
        kernels.compress(rows, columns, values, 601, 7, aggregate, 2), as_csr(expected), strict=False
    ):
        assert_array_equal(found, wanted)


def test_transpose_and_sparse_multiply_match_numpy(kernels, rng):
    dense = rng.random((700, 90), np.float32) * (rng.random((700, 90)) < 0.05)
    for found, wanted in zip(kernels.transpose(as_csr(dense), 2), as_csr(dense.T), strict=False):
        assert_array_equal(found, wanted)
    right = rng.normal(size=(90, 37)).astype(np.float32)
    out = np.empty((700, 37), np.float32)
    kernels.sparse_multiply(as_csr(dense), right, out, 2)
    assert_allclose(out, dense @ right, atol=1e-5)


def test_canonical_sorts_rows_sums_repeats_and_drops_zeros(kernels, rng):
    lengths = rng.integers(6, size=3000)
    rows = np.repeat(np.arange(3000), lengths)
    columns = rng.integers(12, size=len(rows), dtype=np.int32)
    values = rng.integers(-2, 3, size=len(rows)).astype(np.float32)
    expected = np.zeros((3000, 12))
    np.add.at(expected, (rows, columns), values)
    found = kernels.canonical((np.append(0, lengths.cumsum()), columns, values, 12), "sum", 3)
    for part, wanted in zip(found, as_csr(expected), strict=False):
        assert_array_equal(part, wanted)


@pytest.mark.parametrize(("aggregate", "merge"), [("sum", sum), ("max", max), ("last", lambda values: values[-1])])
@pytest.mark.parametrize("width", [5, 3000, 2**23, 2**31 - 1])
def test_canonical_merges_rows_of_any_length_and_width(kernels, rng, aggregate, merge, width):
    lengths = np.array([*range(70), 95, 96, 97, 191, 192, 193, 256, 257, 900])
    indptr = np.append(0, lengths.cumsum())
    columns = rng.choice(np.append(rng.integers(width, size=300), width - 1), indptr[-1]).astype(np.int32)
    values = rng.integers(-2, 3, size=len(columns)).astype(np.float32)
    starts, indices, merged = kernels.canonical((indptr, columns, values, width), aggregate, 2)
    for row in range(len(lengths)):
        terms = {}
        for j in range(*indptr[row : row + 2]):
            terms.setdefault(columns[j], []).append(values[j])
        expected = sorted((column, merge(own)) for column, own in terms.items() if merge(own))
        assert [(indices[j], merged[j]) for j in range(*starts[row : row + 2])] == expected


@pytest.mark.parametrize("threads", [1, 3])
def test_groups_repeats_and_column_sums_match_numpy(kernels, rng, threads):
    lengths = rng.integers(30, size=9000)
    rows = np.repeat(np.arange(9000), lengths)
    columns = rng.integers(40, size=len(rows), dtype=np.int32)
    values = rng.normal(size=len(rows)).astype(np.float32)
    indptr, order = kernels.group(columns, 42, threads)
    assert_array_equal(order, np.argsort(columns, kind="stable"))
    assert_array_equal(indptr, np.searchsorted(columns[order], np.arange(43)))
    repeats = kernels.count_repeats((np.append(0, lengths.cumsum()), columns, None, 42), threads)
    assert_array_equal(repeats, np.bincount(rows * 42 + columns)[rows * 42 + columns])
    assert_array_equal(kernels.column_sums(columns, values, 42), np.bincount(columns, values, 42))
    with pytest.raises(ValueError, match="keys must"):
        kernels.group(columns, 39, threads)
    with pytest.raises(ValueError, match="values must"):
        kernels.column_sums(columns, values[1:], 42)
    with pytest.raises(ValueError, match="sparse must"):
        kernels.transpose((np.append(0, lengths.cumsum()), columns, None, 42), threads)


@pytest.mark.parametrize("threads", [1, 3])
def test_the_values_of_pairs_are_those_of_the_dense_matrix_and_zero_outside_it(kernels, rng, threads):
    dense = (rng.normal(size=(60, 40)) * (rng.random((60, 40)) < rng.random((60, 1)) ** 3)).astype(np.float32)
    indptr, indices, values, width = as_csr(dense)
    rows, columns = (rng.integers(-2, size + 2, 40_000, np.int32) for size in dense.shape)
    expected = np.pad(dense, 2)[rows + 2, columns + 2]
    assert_array_equal(kernels.values_at((indptr, indices, values, width), rows, columns, threads), expected)
    assert_array_equal(kernels.values_at((indptr, indices, None, width), rows, columns, threads), expected != 0)
    with pytest.raises(ValueError, match="columns must"):
        kernels.values_at((indptr, indices, values, width), rows, columns[1:], threads)


@pytest.mark.parametrize("is_uniform", [False, True])
def test_counts_sums_and_summaries_match_numpy_on_any_team(kernels, rng, is_uniform):
    dense = (2.5 if is_uniform else rng.normal(size=(5000, 200))) * (rng.random((5000, 200)) < 0.3)
    rows = as_csr(dense)
    values = rows[2].astype(float)
    for threads in (1, 4):
        assert_array_equal(kernels.column_counts(rows[1], 200, threads), np.count_nonzero(dense, axis=0))
        assert_allclose(kernels.absolute_row_sums(rows, threads), np.abs(dense).sum(axis=1), rtol=1e-6)
        expected = values.min(), np.abs(values).min(), np.abs(values).max(), np.square(values).sum()
        assert_allclose(kernels.summarise(rows[2], threads), expected, rtol=1e-12)
        assert_array_equal(kernels.transpose(rows, threads)[2], as_csr(dense.T)[2])
    assert kernels.summarise(rows[2], 1) == kernels.summarise(rows[2], 4)
    rows[2][123_456] = np.nan
    assert np.isnan(kernels.summarise(rows[2], 2)[3])


@pytest.mark.parametrize(("size", "threads"), [(200_003, 5), (2_200_001, 2)])
def test_sorts_that_threads_share_keep_the_order_of_entries(kernels, rng, size, threads):
    rows = 3 * rng.integers(2000, size=size, dtype=np.int32)
    columns = rng.integers(900, size=size, dtype=np.int32)
    values = np.arange(1, size + 1, dtype=np.float32)
    expected = np.zeros((6001, 900), np.float32)
    np.maximum.at(expected, (rows, columns), values)
    merged = kernels.compress(rows, columns, values, *expected.shape, "last", threads)
    for found, dense in ((merged, expected), (kernels.transpose((*merged, 900), threads), expected.T)):
        for part, wanted in zip(found, as_csr(dense), strict=False):
            assert_array_equal(part, wanted)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda indptr, indices, values: (indptr, indices + 1, values),
        lambda indptr, indices, values: (indptr, indices - 1, values),
        lambda indptr, indices, values: (indptr + 1, indices, values),
        lambda indptr, indices, values: (indptr[[0, 2, 1, 3]], indices, values),
        lambda indptr, indices, values: (indptr * 2, indices, values),
        lambda indptr, indices, values: (indptr[:0], indices, values),
        lambda indptr, indices, values: (indptr, indices, values[1:]),
        lambda indptr, indices, values: (indptr, indices.astype(np.int64), values),
        lambda indptr, indices, values: (indptr, indices[::-1], values),
    ],
)
def test_bindings_refuse_malformed_rows(kernels, spoil):
    with pytest.raises(ValueError, match="sparse must"):
        kernels.transpose((*spoil(*as_csr(np.eye(3))[:3]), 3), 1)


def test_bindings_refuse_wrong_shapes_and_read_only_outputs(kernels):
    square = np.eye(3, dtype=np.float32)
    with pytest.raises(ValueError, match="shape"):
        kernels.multiply(square, square, square[:2], 1)
    with pytest.raises(ValueError, match="writeable"):
        kernels.multiply(square, square, np.broadcast_to(square, (3, 3)), 1)


def test_kernels_leave_subnormal_numbers_working(kernels):
    kernels.gram(np.ones((10_000, 4), np.float32), 2)
    assert np.float32(1e-38) / np.float32(100) > 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs memory that is mapped but never touched")
def test_offsets_pass_two_to_the_31(kernels):
    width = kernels.FACTOR_MULTIPLE
    rows = 2**31 // width + 2
    no_reserve = getattr(mmap, "MAP_NORESERVE", 0x4000)
    memory = mmap.mmap(-1, rows * width * 4, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | no_reserve)
    fixed = np.frombuffer(memory, np.float32).reshape(rows, width)
    fixed[-1, 0] = 2
    last = np.array([0, 1]), np.array([rows - 1], np.int32), np.array([3], np.float32), rows
    out = np.zeros((1, width), np.float32)
    kernels.sparse_multiply(last, fixed, out, 1)
    assert out[0, 0] == 6
    kernels.solve_rows(last, fixed, fixed[-1] ** 2, np.ones(1, np.float32), out, 5, 0, 1, 1)
    assert out[0, 0] == pytest.approx(3 * 2 / (3 * 2**2 + 1))


def test_the_environment_can_force_the_baseline():
    code = """
        import kithrec as kr, kithrec._native as native
        kr.WMF().fit(kr.datasets.synthetic(random_state=0))
        print(native.kernels.__name__)
    """
    assert run_python(code, env=os.environ | {"KITHREC_ISA": "generic"}) == "kithrec._native._generic"
    with pytest.raises(AssertionError, match='KITHREC_ISA is "avx9"'):
        run_python(code, env=os.environ | {"KITHREC_ISA": "avx9"})
