import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.native.sparse_rows import whole_numbers
from tests.reference import rank
from tests.support import as_csr


@pytest.mark.parametrize("factors", [0, 5])
@pytest.mark.parametrize("share", [0, 0.1, 1])
@pytest.mark.parametrize("threads", [1, 3])
def test_pairs_and_lists_add_the_sparse_term(kernels, rng, factors, share, threads):
    queries = rng.integers(-3, 4, (60, factors)).astype(np.float32)
    items = rng.integers(-3, 4, (300, factors)).astype(np.float32)
    bias = rng.integers(-5, 5, 300).astype(np.float32)
    sparse = 10 * whole_numbers(rng, (60, 300), share)
    exact = queries @ items.T + bias + sparse
    rows = rng.integers(60, size=20_000, dtype=np.int32)
    columns = rng.integers(300, size=20_000, dtype=np.int32)
    scores = kernels.score_pairs(queries, items, bias, rows, columns, threads, as_csr(sparse))
    assert_array_equal(scores, exact[rows, columns])

    excluded = rng.random((60, 300)) < 0.2
    catalogue = kernels.build_catalogue(items, bias, threads)
    found, best, _ = kernels.top_n(queries, catalogue, as_csr(excluded), None, 12, threads, as_csr(sparse))
    assert found.tolist() == rank.top_n(exact, excluded, 12)
    assert_array_equal(best, np.take_along_axis(exact, found, axis=1))


@pytest.mark.parametrize("sparse", [np.ones((1, 2)), np.ones((2, 3)), [[1, np.inf], [0, 0]], [[0, 0], [np.nan, 1]]])
def test_a_sparse_term_of_another_shape_or_not_finite_is_refused(kernels, sparse):
    vectors = np.eye(2, dtype=np.float32)
    both = np.arange(2, dtype=np.int32)
    with pytest.raises(ValueError, match="sparse must"):
        kernels.score_pairs(vectors, vectors, vectors[0], both, both, 1, as_csr(sparse))
