import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kithrec._util.arrays import unit_rows
from tests.reference import rank
from tests.support import as_csr


def exact_scores(kernels, queries, items):
    pairs = np.indices((len(queries), len(items)), np.int32).reshape(2, -1)
    return kernels.score_pairs(queries, items, np.zeros(len(items), np.float32), *pairs, 1).reshape(len(queries), -1)


@pytest.mark.parametrize("seed", range(24))
def test_lists_are_the_best_of_the_nearest_cells(kernels, seed):
    """The centres are axes, and a query's numbers are far apart, so that rounding cannot reorder its cells."""
    rng = np.random.default_rng(seed)
    factors = rng.choice([1, 5, 37])
    n_items = rng.choice([1, 33, 900])
    queries = unit_rows(rng.permuted(np.tile(np.arange(factors, dtype="f4") - 2.5, (rng.integers(1, 20), 1)), axis=1))
    spread = rng.choice([0.003, 1])  # Near twins differ by less than rounding does.
    items = unit_rows((rng.normal(size=factors) + spread * rng.normal(size=(n_items, factors))).astype("f4"))
    items[n_items // 2 :: 7] = items[0]
    centres = np.eye(factors, dtype="f4")
    members = rng.integers(-1, factors, n_items) == np.c_[:factors]
    candidates = int(rng.choice([1, 200, 2000]))
    excluded = rng.random((len(queries), n_items)) < rng.choice([0, 0.1, 1], (len(queries), 1))
    n = int(min(rng.choice([1, 10, 60]), n_items))
    groups = rng.integers(-1, rng.choice([3, 70]), n_items, np.int32)
    most = seed % 3
    cap = (groups, most) if most else ()

    search = queries, items, centres, as_csr(members), candidates, as_csr(excluded), n
    found, scores, counts = kernels.top_n_in_cells(*search, 2, *cap)
    exact = exact_scores(kernels, queries, items)
    left_out = excluded | ~rank.in_nearest_cells(queries, centres, members, candidates)
    for query, wanted in enumerate(rank.capped_top_n(exact, left_out, groups[:, None] == np.r_[:70], most or n, n)):
        assert found[query].tolist() == wanted + [-1] * (n - len(wanted))
        assert counts[query] == len(wanted)
        assert_array_equal(scores[query], np.r_[exact[query, wanted], np.zeros(n - len(wanted))])


def test_many_batches_get_their_own_lists_on_any_team(kernels, rng):
    items = unit_rows(rng.normal(size=(4500, 6)).astype("f4"))
    members = as_csr(np.arange(4500) % 40 == np.c_[:40])
    itself = np.arange(4501), np.arange(4500, dtype=np.int32), np.ones(4500, "f4"), 4500
    exact = kernels.top_n(items, kernels.build_catalogue(items, np.zeros(4500, "f4"), 1), itself, None, 3, 1)
    for threads in 1, 3:
        found = kernels.top_n_in_cells(items, items, items[:40], members, 4500, itself, 3, threads)
        for part, wanted in zip(found, exact, strict=True):
            assert_array_equal(part, wanted)


def test_bad_arguments_are_refused(kernels):
    items = np.eye(4, dtype="f4")
    good = {"queries": items[:3], "items": items, "centres": items[:2], "members": as_csr(np.eye(2, 4))}
    good |= {"candidates": 2, "excluded": as_csr(np.zeros((3, 4))), "n": 1, "threads": 1}
    good |= {"groups": np.zeros(4, np.int32), "most_per_group": 1}
    assert kernels.top_n_in_cells(**good)[0].tolist() == [[0], [1], [0]]
    for name, bad in [
        ("queries", np.full((3, 4), np.nan, "f4")),
        ("items", np.eye(4, 5, dtype="f4")),
        ("centres", items[::2]),
        ("members", as_csr(np.eye(3, 4))),
        ("candidates", 0),
        ("excluded", as_csr(np.zeros((3, 5)))),
        ("n", 0),
        ("n", 5),
        ("groups", np.zeros(3, np.int32)),
        ("most_per_group", 0),
    ]:
        with pytest.raises(ValueError, match=rf"\b{name} must"):
            kernels.top_n_in_cells(**good | {name: bad})
