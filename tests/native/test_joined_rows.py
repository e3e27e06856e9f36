import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

from kithrec._native.joined_rows import JoinedRows
from tests.support import as_csr


def random_blocks(rng, items, widths):
    return [(rng.standard_normal((items, width + 1), np.float32)[:, :-1], rng.random(items, "f4")) for width in widths]


@pytest.mark.parametrize("widths", [(1,), (5, 0, 3), (64, 64, 37, 9)], ids=str)
@pytest.mark.parametrize("threads", [1, 3])
def test_blocks_give_the_bits_of_the_whole_matrix(kernels, rng, widths, threads):
    blocks = random_blocks(rng, 3000, widths)
    whole = np.hstack([vectors * scales[:, None] for vectors, scales in blocks])
    joined = JoinedRows(blocks)
    for rows in (7, slice(3, 9), rng.integers(3000, size=5)):
        assert_array_equal(joined[rows], whole[rows], strict=True)
    assert_array_equal(np.asarray(joined), whole, strict=True)

    queries = rng.standard_normal((20, sum(widths)), np.float32)
    bias = rng.random(3000, "f4")
    excluded, sparse = (as_csr(rng.random((20, 3000)) < 0.02) for _ in range(2))
    pairs = rng.integers(20, size=9000, dtype="i4"), rng.integers(3000, size=9000, dtype="i4")

    def answers(items):
        index = kernels.build_catalogue(items, bias, threads)
        lists = kernels.top_n(queries, index, excluded, None, 10, threads, sparse)
        return lists, kernels.score_pairs(queries, items, bias, *pairs, threads, sparse)

    assert_equal(answers(joined), answers(whole))


def test_wrong_blocks_are_refused(kernels, rng):
    (vectors, scales), other = random_blocks(rng, 6, (3, 2))
    bias = np.zeros(6, np.float32)
    huge = np.float32(1e30)
    for wrong, message in (
        ((vectors[:5], scales[:5]), "shape"),
        ((vectors, scales[:5]), "length"),
        ((vectors, scales.astype(float)), "dtype"),
        ((vectors, list(scales)), "arrays"),
        ((vectors * huge, scales * huge), "finite"),
    ):
        with pytest.raises(ValueError, match=message):
            kernels.build_catalogue(JoinedRows([other, wrong]), bias, 1)
    with pytest.raises(ValueError, match="shape"):
        kernels.score_pairs(vectors, JoinedRows([other]), bias, *np.zeros((2, 1), np.int32), 1)
    with pytest.raises(TypeError):
        kernels.build_catalogue([other], bias, 1)
