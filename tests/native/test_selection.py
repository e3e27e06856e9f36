"""Caps on groups, indexes of some items, and greedy picks from a pool."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.native.sparse_rows import whole_numbers
from tests.reference import rank
from tests.support import as_csr


@pytest.mark.parametrize("seed", range(24))
def test_capped_lists_of_a_subset_match_a_full_sort(kernels, seed):
    rng = np.random.default_rng(seed)
    n_queries = rng.integers(1, 12)
    n_items = rng.choice([1, 17, 300, 1500])
    factors = rng.choice([0, 1, 5, 33])
    queries = rng.integers(-3, 4, (n_queries, factors)).astype(np.float32)
    items = (rng.integers(-2, 3, (n_items, factors)) * np.minimum(rng.zipf(2, (n_items, 1)), 99)).astype(np.float32)
    bias = (rng.integers(-50, 50, n_items) * rng.choice([0, 1, 20])).astype(np.float32)
    sparse = 10 * whole_numbers(rng, (n_queries, n_items), rng.choice([0, 0.05, 0.5]))
    excluded = rng.random((n_queries, n_items)) < rng.choice([0, 0.1, 1], (n_queries, 1), p=[0.4, 0.5, 0.1])
    allowed = rng.random(n_items) < rng.choice([0, 0.1, 0.5], p=[0.1, 0.4, 0.5]) if seed % 2 else None
    subset = np.flatnonzero(allowed).astype(np.int32) if seed % 4 == 1 else None
    n_groups = rng.choice([1, 3, 65, 130])
    groups = rng.integers(-rng.integers(2), n_groups, n_items).astype(np.int32)
    most = int(rng.choice([1, 2, 5]))
    n = int(min(rng.choice([1, 10, 80]), n_items))

    catalogue = kernels.build_catalogue(items, bias, 2, subset)
    found, scores, counts = kernels.top_n(
        queries, catalogue, as_csr(excluded), allowed, n, 1 + seed % 3, as_csr(sparse), groups, most
    )
    exact = queries @ items.T + bias + sparse
    left_out = excluded if allowed is None else excluded | ~allowed
    for query, wanted in enumerate(rank.capped_top_n(exact, left_out, groups[:, None] == np.arange(n_groups), most, n)):
        assert found[query].tolist() == wanted + [-1] * (n - len(wanted))
        assert counts[query] == len(wanted)
        assert_array_equal(scores[query, : len(wanted)], exact[query, wanted])


@pytest.mark.parametrize("size", [0, 1, 16, 17, 200])
def test_an_index_of_a_subset_finds_no_other_item(kernels, rng, size):
    items = rng.integers(-3, 4, (200, 7)).astype(np.float32)
    subset = np.sort(rng.permutation(200)[:size]).astype(np.int32)
    catalogue = kernels.build_catalogue(items, np.zeros(200, np.float32), 1, subset)
    found, _, counts = kernels.top_n(items[:9], catalogue, as_csr(np.zeros((9, 200))), None, 20, 1)
    others = np.tile(~np.isin(np.arange(200), subset), (9, 1))
    assert [row[:count].tolist() for row, count in zip(found, counts, strict=True)] == rank.top_n(
        items[:9] @ items.T, others, 20
    )


@pytest.mark.parametrize("seed", range(24))
def test_picks_match_the_plain_greedy_ones(kernels, seed):
    """Every gain is exact, so ties are real."""
    rng = np.random.default_rng(seed)
    n_items = rng.choice([1, 20, 150])
    members = rng.random((n_items, rng.choice([0, 2, 100]))) < rng.choice([0.02, 0.3])
    limits = rng.integers(0, 4, members.shape[1]).astype(np.int32)
    vectors = (rng.integers(-1, 2, (n_items, rng.choice([0, 3, 37]))) / 8).astype(np.float32)
    diversity = [0, 0.25, 0.5, 1][seed % 4]
    n = int(min(rng.choice([1, 5, 40]), n_items))
    pools = [np.sort(rng.permutation(n_items)[: rng.choice([0, 1, n_items])])[::-1] for _ in range(6)]
    scores = [np.sort([*[0, 8][: len(pool)], *rng.integers(9, size=len(pool[2:]))])[::-1] - 3 for pool in pools]
    indptr = np.cumsum([0, *map(len, pools)])
    rows = indptr, np.concatenate(pools).astype(np.int32), np.concatenate(scores).astype(np.float32), n_items

    places = kernels.select(rows, as_csr(members), limits, vectors, diversity, n, 1 + seed % 3)
    for found, pool, values in zip(places, pools, scores, strict=True):
        wanted = rank.select(pool, values, members, limits, n, vectors, diversity)
        assert found.tolist() == wanted + [-1] * (n - len(wanted))


def test_bad_arguments_are_refused(kernels):
    items = np.ones((4, 2), np.float32)
    bias = np.zeros(4, np.float32)
    for subset in ([1, 1], [2, 1], [-1], [4]):
        with pytest.raises(ValueError, match="subset"):
            kernels.build_catalogue(items, bias, 1, np.array(subset, np.int32))

    search = items, kernels.build_catalogue(items, bias, 1), as_csr(np.zeros((4, 4))), None, 2, 1, None
    with pytest.raises(ValueError, match="most_per_group"):
        kernels.top_n(*search, np.zeros(4, np.int32), 0)
    with pytest.raises(ValueError, match="groups"):
        kernels.top_n(*search, np.zeros(3, np.int32), 1)

    good = {"pools": as_csr(np.ones((2, 4))), "groups": as_csr(np.ones((4, 1))), "limits": np.ones(1, np.int32)}
    good |= {"vectors": items, "diversity": 0.5, "n": 2, "threads": 1}
    assert kernels.select(**good).tolist() == [[0, -1], [0, -1]]
    for name, bad in [
        ("pools", as_csr(np.ones((2, 5)))),
        ("limits", np.ones(2, np.int32)),
        ("vectors", items[:3]),
        ("diversity", 1.5),
        ("diversity", np.nan),
        ("n", 0),
        ("n", 5),
    ]:
        with pytest.raises(ValueError, match=rf"\b{name} must"):
            kernels.select(**good | {name: bad})
