"""Between dense matrices and the sparse rows that kernels take and give."""

import numpy as np
from numpy.testing import assert_array_equal

from tests.support import as_csr


def whole_numbers(rng, shape, share, low=-3):
    """Small enough that every sum is exact and ties are common. About a fifth of the rows are empty."""
    is_stored = (rng.random(shape) < share) & (rng.random((shape[0], 1)) < 0.8)
    return rng.integers(low, 4, shape) * is_stored


def as_terms(rng, dense):
    """Each entry as two halves, and each row in any order."""
    indptr, indices, values, width = as_csr(dense)
    rows = np.repeat(np.arange(len(dense)), np.diff(indptr))
    order = np.lexsort((rng.random(2 * len(rows)), np.tile(rows, 2)))
    return 2 * indptr, np.tile(indices, 2)[order], np.tile(values / 2, 2)[order], width


def as_dense(found, n_columns):
    """Also checks what SparseRows relies on: its dtypes, sorted and distinct columns, and no stored zero."""
    indptr, indices, values = found
    assert [part.dtype for part in found] == [np.int64, np.int32, np.float32]
    rows = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
    assert (np.diff(rows * n_columns + indices) > 0).all()
    assert values.all()
    dense = np.zeros((len(indptr) - 1, n_columns))
    dense[rows, indices] = values
    return dense


def assert_same_bits(found, again):
    for first, second in zip(found, again, strict=True):
        assert first.size
        assert_array_equal(first.view(np.uint8), second.view(np.uint8))
