import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kithrec._util.arrays import unit_rows
from kithrec.data.sparse import SparseRows
from kithrec.ranking.queries import Queries
from kithrec.ranking.rules import Caps, Rules
from kithrec.ranking.scorer import Scorer
from tests.reference import rank
from tests.support import as_csr


def rows(dense):
    return SparseRows(*as_csr(dense))


def problem(rng, n_queries, n_items):
    """A scorer, queries, each score, and what is excluded. The first items are by far the best."""
    items = rng.integers(-2, 3, (n_items, 4)).astype(np.float32)
    bias = -(np.arange(n_items) // 10).astype(np.float32)
    popularity = rng.integers(9, size=n_items).astype(np.float32)
    vectors = rng.integers(-2, 3, (n_queries, 4)).astype(np.float32)
    by_popularity = rng.random(n_queries) < 0.2
    sparse = rng.integers(-9, 10, (n_queries, n_items)) * (rng.random((n_queries, n_items)) < 0.05)
    scores = rank.scores(vectors, items, bias, by_popularity, popularity, sparse)
    excluded = rng.random(scores.shape) < rng.choice([0, 0.3, 1], (n_queries, 1), p=[0.4, 0.5, 0.1])
    return Scorer(items, bias, popularity), Queries(vectors, by_popularity, rows(sparse)), scores, excluded


def groups(rng, kind, n_items):
    """Items × groups, and their limits."""
    brands = rng.integers(-1, 70, (n_items, 1)) == np.arange(70)
    blocks = (np.arange(n_items) * 3 // n_items)[:, None] == np.arange(3)  # One block fills any shallow pool.
    members, limits = {
        "brands": (brands, [1] * 70),
        "blocks": (blocks, [2] * 3),
        "tags": (rng.random((n_items, 6)) < 0.4, [2] * 6),
        "several": (np.hstack([brands, blocks]), [1] * 70 + [3] * 3),
        "uneven": (blocks, [1, 2, 9]),
        "no groups": (blocks[:, :0], []),
    }[kind]
    return members, np.array(limits, np.int32)


def lists_of(found):
    return [row[:count].tolist() for row, count in zip(found.items, found.counts, strict=True)]


KINDS = ["brands", "blocks", "tags", "several", "uneven", "no groups"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "share"), [(1, 1), (12, 1), (12, 0.5), (12, 0), (10**6, 0.1)])
def test_capped_lists_are_the_best_that_the_rules_allow(kind, n, share):
    rng = np.random.default_rng(n)
    scorer, queries, scores, excluded = problem(rng, 12, 900)
    members, limits = groups(rng, kind, 900)
    allowed = rng.random(900) < share
    rules = Rules(None if share == 1 else allowed, Caps(rows(members), limits))
    wanted = rank.capped_top_n(scores, excluded | ~allowed, members, limits, n)

    found = rules.top_n(scorer, queries, n, rows(excluded), 2)
    assert lists_of(found) == wanted
    flat = found.flattened()
    assert_array_equal(flat.scores, scores[flat.queries, flat.items])
    offered = scorer.score_candidates(queries, rows(np.ones_like(scores)), rows(excluded), 1)
    for part, same in zip(rules.best_of(offered, n, 1), flat, strict=True):
        assert_array_equal(part, same)


@pytest.mark.parametrize("kind", ["blocks", "tags", "no groups", None])
@pytest.mark.parametrize("share", [0, 0.3])
def test_a_large_batch_gets_the_same_lists_from_its_own_index(kind, share):
    rng = np.random.default_rng(0)
    scorer, queries, scores, excluded = problem(rng, 1000, 60)
    members, limits = groups(rng, kind or "no groups", 60)
    allowed = rng.random(60) < share
    rules = Rules(allowed, kind and Caps(rows(members), limits))
    found = rules.top_n(scorer, queries, 4, rows(excluded), 2)
    assert_array_equal(rules._restricted[scorer].subset, np.flatnonzero(allowed))
    assert lists_of(found) == rank.capped_top_n(scores, excluded | ~allowed, members, limits, 4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("diversity", [0.5, 1])
@pytest.mark.parametrize("n", [6, 50])
def test_diverse_lists_are_picked_from_growing_pools(kind, diversity, n):
    rng = np.random.default_rng(1)
    scorer, queries, scores, excluded = problem(rng, 10, 900)
    members, limits = groups(rng, kind, 900)
    directions = unit_rows(rng.normal(size=(900, 5)).astype(np.float32))
    rules = Rules(None, Caps(rows(members), limits), diversity, directions)
    found = lists_of(rules.top_n(scorer, queries, n, rows(excluded), 2))
    offered = scorer.score_candidates(queries, rows(np.ones_like(scores)), rows(excluded), 1)
    assert rules.best_of(offered, n, 1).items.tolist() == [item for listed in found for item in listed]
    for query, ranked in enumerate(rank.top_n(scores, excluded, 900)):
        assert found[query] == rank.diverse(ranked, scores[query], members, limits, n, directions, diversity)
