"""The scorer against brute force. Small whole numbers make every score exact, and ties common."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kithrec.data.sparse import SparseRows
from kithrec.ranking.queries import Queries
from kithrec.ranking.rules import Rules
from kithrec.ranking.scorer import Scorer
from tests.reference import rank
from tests.support import as_csr

QUERIES = 23


def rows_of(dense):
    return SparseRows(*as_csr(dense))


def random_case(rng, n_items, factors, sparse_share):
    def whole_numbers(limit, *shape):
        return rng.integers(-limit, limit + 1, shape).astype(np.float32)

    scorer = Scorer(whole_numbers(2, n_items, factors), whole_numbers(3, n_items), whole_numbers(3, n_items))
    sparse = whole_numbers(30, QUERIES, n_items) * (rng.random((QUERIES, n_items)) < (sparse_share or 0))
    queries = Queries(whole_numbers(2, QUERIES, factors), rng.random(QUERIES) < 0.3, sparse_share and rows_of(sparse))
    terms = queries.vectors, scorer.item_vectors, scorer.item_bias, queries.by_popularity, scorer.popularity
    return scorer, queries, rank.scores(*terms, sparse)


@pytest.mark.parametrize("n_items", [1, 40, 700])
@pytest.mark.parametrize("factors", [0, 3, 40])
@pytest.mark.parametrize("sparse_share", [None, 0.1, 1])
@pytest.mark.parametrize("filters", ["", "excluded", "allowed", "excluded allowed"])
def test_lists_scores_and_reranking_are_those_of_brute_force(n_items, factors, sparse_share, filters):
    rng = np.random.default_rng([n_items, factors, len(filters)])
    scorer, queries, scores = random_case(rng, n_items, factors, sparse_share)
    excluded = rng.random(scores.shape) < rng.random((QUERIES, 1)) * ("excluded" in filters)
    allowed = rng.random(n_items) < 0.5 if "allowed" in filters else None
    left_out = excluded if allowed is None else excluded | ~allowed
    offered = rng.random(scores.shape) < 0.4

    pairs = np.indices(scores.shape, np.int32).reshape(2, -1)
    assert_array_equal(scorer.score_pairs(queries, *pairs, 2), scores.ravel())
    for n in (1, 10, 10**9):
        whole = scorer.top_n(queries, n, rows_of(excluded), allowed, 3).flattened()
        reranked = Rules(allowed).best_of(
            scorer.score_candidates(queries, rows_of(offered), rows_of(excluded), 3), n, 3
        )
        for found, banned in ((whole, left_out), (reranked, left_out | ~offered)):
            lists = enumerate(rank.top_n(scores, banned, n))
            expected = [(q, item, place, scores[q, item]) for q, best in lists for place, item in enumerate(best, 1)]
            assert list(zip(*found, strict=True)) == expected


def test_a_negative_sparse_term_takes_the_best_item_out_of_the_list():
    scorer = Scorer(np.array([[3], [2], [1]], np.float32), *np.zeros((2, 3), np.float32))
    queries = Queries(np.ones((1, 1), np.float32), np.zeros(1, bool), rows_of(np.array([[-2.5, 0, 1]])))
    found = scorer.top_n(queries, 2, SparseRows.empty(1, 3), None, 1)
    assert (found.items.tolist(), found.scores.tolist()) == ([[1, 2]], [[2, 2]])


def test_a_vector_of_zeros_is_ranked_by_the_bias_unless_the_query_says_otherwise():
    scorer = Scorer(np.ones((2, 1), np.float32), np.array([1, 0], np.float32), np.array([0, 1], np.float32))
    queries = Queries(np.zeros((2, 1), np.float32), np.array([False, True]))
    assert scorer.top_n(queries, 1, SparseRows.empty(2, 2), None, 1).items.tolist() == [[0], [1]]


def test_a_list_and_a_pair_score_have_the_same_bits_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    scorer = Scorer(*(rng.normal(size=shape).astype(np.float32) for shape in ((3000, 37), 3000, 3000)))
    sparse = rows_of(10 * rng.normal(size=(90, 3000)) * (rng.random((90, 3000)) < 0.05))
    queries = Queries(rng.normal(size=(90, 37)).astype(np.float32), np.zeros(90, bool), sparse)
    pickled = len(pickle.dumps(scorer))
    one, five = (scorer.top_n(queries, 50, SparseRows.empty(90, 3000), None, count).flattened() for count in (1, 5))
    np.testing.assert_equal(one, five)
    assert_array_equal(scorer.score_pairs(queries, one.queries.astype(np.int32), one.items, 2), one.scores)
    assert len(pickle.dumps(scorer)) == pickled  # The search index does not travel.
