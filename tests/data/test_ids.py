import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kithrec.data.ids import Ids, numbered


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


def test_compact_ids_find_what_plain_ones_do_and_make_no_array_of_strings():
    same_hash = ["plumless", "buckeroo"]  # These two have one CRC-32.
    texts = [*same_hash, "", "7", "8.0", "9", "9.0", "é", "a\0b", "\ud800", *(f"sku-{n}" for n in range(300))]
    plain = Ids(np.array(texts, object))
    compact = plain.compact()
    wanted = np.array([*texts, 7.0, "7.0", 8, 9, " sku-1 ", "e\u0301", b"sku-2", "a", "absent", 10], object)
    assert compact.find(wanted).tolist() == [*range(len(texts)), 3, 3, 4, 5, 11, 7, 12, -1, -1, -1]
    assert_array_equal(compact.find(wanted), plain.find(wanted))
    assert Ids(np.array(same_hash[:1], object)).compact().find_one(same_hash[1]) == -1
    assert compact.take([-1, 1]).tolist() == compact.texts([-1, 1]) == ["sku-299", "buckeroo"]
    assert "values" not in vars(compact)
    assert compact.values.tolist() == texts
