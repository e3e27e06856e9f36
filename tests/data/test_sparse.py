import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kithrec.data.sparse import SparseRows

DENSE = np.array([[0, 0, 0], [1, 0, 2], [0, 0, 0], [0, 3, 0], [4, 0, -5], [0, 0, 0]], np.float32)
SPARSE = SparseRows.from_triplets(*DENSE.nonzero(), DENSE[DENSE != 0], DENSE.shape)


@pytest.mark.parametrize("rows", [[], [0], [-1], [1, 3, 4], [-1, 0, 1, 3, 4, 5], [1, 4], [1, 3, 3, 4], [3, 1, 4]])
def test_taken_rows_are_those_of_the_dense_matrix(rows):
    expected = np.vstack([DENSE, np.zeros(3)])[rows]
    assert_array_equal(SPARSE.take(np.array(rows, int)).to_scipy().toarray(), expected)


def test_a_pair_is_contained_whatever_its_value():
    rows = np.arange(-1, 6)[:, None]
    columns = np.arange(-1, 3)
    assert_array_equal(SPARSE.with_values(0 * SPARSE.values).contains(rows, columns), np.pad(DENSE != 0, (1, 0)))
