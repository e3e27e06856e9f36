import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kithrec.data.ids import numbered


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(0, 50, np.int64), (90, 128, np.int8), (-5, 50, np.int32), (0, 2**63, np.int64), (-(2**63), 0, np.int64)],
)
@pytest.mark.parametrize("count", [0, 1, 300])
def test_integers_are_numbered_in_order_however_they_are_spread(low, high, dtype, count):
    integers = np.random.default_rng(0).integers(low, high, count, dtype)
    positions, distinct = numbered(integers)
    assert_array_equal(distinct, np.unique(integers))
    assert_array_equal(distinct[positions], integers)
    assert positions.dtype == np.int32
