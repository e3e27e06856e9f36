from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kithrec._native import AVAILABLE
from tests.reference import rank
from tests.support import as_csr


@pytest.mark.parametrize("seed", range(25))
def test_lists_match_a_full_sort(kernels, seed):
    """Small whole numbers make every score exact and ties common; a long tail of norms makes the early stop fire."""
    rng = np.random.default_rng(seed)
    n_queries = rng.integers(1, 40)
    n_items = rng.choice([1, 15, 17, 300, 2500])
    factors = rng.choice([0, 1, 5, 33])
    queries = rng.integers(-3, 4, (n_queries, factors)).astype(np.float32)
    items = (rng.integers(-2, 3, (n_items, factors)) * np.minimum(rng.zipf(2, (n_items, 1)), 99)).astype(np.float32)
    bias = (rng.integers(-50, 50, n_items) * rng.choice([0, 1, 20])).astype(np.float32)
    excluded = rng.random((n_queries, n_items)) < rng.choice([0, 0.1, 1], (n_queries, 1))
    allowed = rng.random(n_items) < 0.5 if seed % 2 else None
    n = int(min(rng.choice([1, 10, 400]), n_items))

    catalogue = kernels.build_catalogue(items, bias, 2)
    found, scores, counts = kernels.top_n(queries, catalogue, as_csr(excluded), allowed, n, 1 + seed % 3)
    exact = queries @ items.T + bias
    for query, wanted in enumerate(rank.top_n(exact, excluded if allowed is None else excluded | ~allowed, n)):
        assert found[query].tolist() == wanted + [-1] * (n - len(wanted))
        assert counts[query] == len(wanted)
        assert_array_equal(scores[query, : len(wanted)], exact[query, wanted])


def test_the_early_stop_allows_for_rounding_and_pairs_get_the_same_bits(kernels, rng):
    """Items parallel to the query sit right on the Cauchy–Schwarz bound."""
    query = rng.normal(size=(1, 100)).astype(np.float32)
    items = (query * (1 + 1e-7 * rng.normal(size=(3000, 100)))).astype(np.float32)
    bias = np.zeros(3000, np.float32)
    everything = np.arange(3000, dtype=np.int32)
    exact = kernels.score_pairs(query, items, bias, np.zeros_like(everything), everything, 2)
    assert exact == pytest.approx(items.astype(float) @ query[0], rel=1e-5)

    catalogue = kernels.build_catalogue(items, bias, 1)
    nothing = np.zeros((1, 3000), bool)
    found, scores, _ = kernels.top_n(query, catalogue, as_csr(nothing), None, 20, 1)
    assert found.tolist() == rank.top_n(exact[None], nothing, 20)
    assert_array_equal(scores[0], exact[found[0]])


@pytest.mark.parametrize("factors", [1, 2, 3, 64, 301, 2048])
@pytest.mark.parametrize("shape", ["normal", "one large factor", "constant", "any scale", "near twins", "bias rules"])
def test_rounding_to_bytes_never_loses_an_item(kernels, rng, factors, shape):
    vectors = rng.normal(size=(607, factors))
    bias = np.zeros(600)
    if shape == "one large factor":
        vectors[:, :2] *= 1000
    elif shape == "constant":
        vectors = rng.choice([-1, 1], (607, 1)) + 0.003 * vectors
    elif shape == "any scale":
        vectors *= 10 ** rng.uniform(-36, 12, (607, 1))
    elif shape == "near twins":
        vectors = vectors[0] + 0.01 * vectors
    elif shape == "bias rules":
        bias = 1e7 + rng.normal(size=600)
    queries = vectors[:7].astype(np.float32)
    items = vectors[7:].astype(np.float32)
    bias = bias.astype(np.float32)
    exact = kernels.score_pairs(queries, items, bias, *np.indices((7, 600), np.int32).reshape(2, -1), 1).reshape(7, 600)
    nothing = np.zeros((7, 600), bool)
    found = kernels.top_n(queries, kernels.build_catalogue(items, bias, 1), as_csr(nothing), None, 10, 1)[0]
    assert found.tolist() == rank.top_n(exact, nothing, 10)


@pytest.mark.parametrize("factors", [129, 268, 512, 700])
@pytest.mark.parametrize("leading", [0, 1, 2])
def test_a_lone_query_that_skips_parts_of_the_vectors_loses_no_item(kernels, rng, factors, leading):
    """Each part has a scale of its own, as in Blend. Some items are parallel to the query, right on a part's bound."""
    scales = np.where(np.arange(factors) // 128 == leading, 1, 0.05)
    queries = (rng.normal(size=(5, factors)) * scales).astype(np.float32)
    items = rng.normal(size=(3000, factors)) * rng.lognormal(0, 1, (3000, 6)).repeat(128, axis=1)[:, :factors]
    items[:200] = 30 * queries[0] * (1 + 1e-7 * rng.normal(size=(200, factors)))
    items = items.astype(np.float32)
    bias = (rng.normal(size=3000) * (np.arange(3000) >= 200)).astype(np.float32)
    pairs = np.indices((5, 3000), np.int32).reshape(2, -1)
    exact = kernels.score_pairs(queries, items, bias, *pairs, 2).reshape(5, -1)
    nothing = np.zeros((5, 3000), bool)
    found, _, _ = kernels.top_n(queries, kernels.build_catalogue(items, bias, 2), as_csr(nothing), None, 10, 1)
    assert found.tolist() == rank.top_n(exact, nothing, 10)


def sparse_case(rng, n_queries=31, n_items=3000, factors=64):
    """Most norms are small, so that the scan can end before it has met every sparse term."""
    queries = rng.normal(size=(n_queries, factors)).astype(np.float32)
    items = (rng.normal(size=(n_items, factors)) * rng.choice([0.01, 1], (n_items, 1))).astype(np.float32)
    bias = rng.normal(size=n_items).astype(np.float32)
    sparse = as_csr(rng.normal(0, 15, (n_queries, n_items)) * (rng.random((n_queries, n_items)) < 0.1))
    return queries, items, bias, sparse, rng.random((n_queries, n_items)) < 0.2


def every_score(kernels, queries, items, bias, sparse):
    pairs = np.indices((len(queries), len(items)), np.int32).reshape(2, -1)
    return kernels.score_pairs(queries, items, bias, *pairs, 1, sparse).reshape(len(queries), -1)


@pytest.mark.parametrize("n", [1, 20, 2000])
@pytest.mark.parametrize("is_subset", [False, True])
def test_sparse_terms_that_join_the_bounds_lose_no_item(kernels, rng, n, is_subset):
    """An item of a sparse row is a candidate even where the index leaves it out."""
    queries, items, bias, sparse, excluded = sparse_case(rng)
    allowed = rng.random(len(items)) < 0.9
    is_indexed = rng.random(len(items)) < (0.7 if is_subset else 1)
    catalogue = kernels.build_catalogue(items, bias, 1, np.flatnonzero(is_indexed).astype(np.int32))
    found, scores, counts = kernels.top_n(queries, catalogue, as_csr(excluded), allowed, n, 2, sparse)
    exact = every_score(kernels, queries, items, bias, sparse)
    is_reached = is_indexed | (every_score(kernels, 0 * queries, items, 0 * bias, sparse) != 0)
    for query, wanted in enumerate(rank.top_n(exact, excluded | ~allowed | ~is_reached, n)):
        assert found[query, : counts[query]].tolist() == wanted
        assert_array_equal(scores[query, : len(wanted)], exact[query, wanted])


@pytest.mark.parametrize("factors", [8, 64])
def test_a_rough_search_finds_nearly_the_best_and_gives_up_on_a_full_list(kernels, rng, factors):
    queries, items, bias, sparse, excluded = sparse_case(rng, factors=factors)
    exact = every_score(kernels, queries, items, bias, sparse)
    ordered = np.array(rank.top_n(exact, excluded, 60))
    places = np.resize([5, 59], len(queries))  # Within a list of 30, or well past it.
    give_up_at = exact[np.arange(len(queries)), ordered[np.arange(len(queries)), places]]
    arguments = queries, kernels.build_catalogue(items, bias, 1), as_csr(excluded), None, 30
    found, scores, counts = kernels.top_n(*arguments, 1, sparse, give_up_at=give_up_at)
    assert_array_equal(counts, np.where(places == 5, 30, 0))
    for query in np.flatnonzero(counts):
        assert len(set(found[query]) & set(ordered[query, :30])) >= 28
        assert scores[query] == pytest.approx(exact[query, found[query]], abs=1)
    assert_array_equal(scores, kernels.top_n(*arguments, 3, sparse, give_up_at=give_up_at)[1])


@pytest.mark.parametrize("shape", ["multiples", "unrelated", "cancelling", "some zeros", "any scale"])
@pytest.mark.parametrize("n_queries", [1, 13])
def test_folded_factors_lose_no_item(kernels, rng, shape, n_queries):
    queries, items, bias, sparse, excluded = sparse_case(rng, n_queries, factors=150)
    if shape != "unrelated":
        items[:, :70] = items[:, 70:140] * rng.lognormal(0, 1, (len(items), 1))
    if shape == "cancelling":
        items[:, :70] = 3 * items[:, 70:140]
        queries[:, 70:140] = -3 * queries[:, :70] * (1 + 1e-6 * rng.normal(size=70))
        items[:, 140:] = bias[:] = sparse[2][:] = 0
    elif shape == "some zeros":
        items[::2, 70:140] = items[::3, :70] = 0
    elif shape == "any scale":
        items *= 10 ** rng.uniform(-30, 12, (len(items), 1))
    catalogue = kernels.build_catalogue(items, bias, 2, folded=70)
    assert catalogue[2].shape[1] == 80 * 32
    found, scores, _ = kernels.top_n(queries, catalogue, as_csr(excluded), None, 20, 2, sparse)
    exact = every_score(kernels, queries, items, bias, sparse)
    assert found.tolist() == rank.top_n(exact, excluded, 20)
    assert_array_equal(scores, np.take_along_axis(exact, found, 1))


@pytest.mark.parametrize("builder", AVAILABLE)
def test_an_index_from_another_instruction_set_gives_exact_lists(kernels, rng, builder):
    """A server's workers share one. Items near the queries have the largest products, which would overflow first."""
    queries = rng.choice([-1, 1], (7, 64)).astype(np.float32)
    items = (np.repeat(queries, 100, axis=0) + 0.1 * rng.normal(size=(700, 64))).astype(np.float32)
    bias = np.zeros(700, np.float32)
    nothing = np.zeros((7, 700), bool)
    catalogue = import_module(f"kithrec._native._{builder}").build_catalogue(items, bias, 1)
    found = kernels.top_n(queries, catalogue, as_csr(nothing), None, 10, 1)[0]
    assert found.tolist() == rank.top_n(every_score(kernels, queries, items, bias, None), nothing, 10)
