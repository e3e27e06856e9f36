from collections import Counter

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from scipy.stats import chisquare

import kithrec as kr
from tests.support import links, refused, triples


def with_graph(graph, directed=False):
    return kr.Interactions.from_matrix(sp.eye_array(graph.shape[0]), friends=sp.csr_array(graph), directed=directed)


@pytest.fixture(scope="module", params=[False, True], ids=["mirrored", "directed"])
def data(request):
    graph = kr.datasets.synthetic(users=1500, friends=12, random_state=0).friends
    return with_graph(sp.triu(graph), request.param)


def test_degrees_and_symmetry_are_kept(data):
    before = links(data)
    rewired = kr.social.rewire(data, random_state=0)
    for axis in (0, 1):
        assert_array_equal(rewired.friends.sum(axis=axis), data.friends.sum(axis=axis))
    assert ((rewired.friends != rewired.friends.T).nnz == 0) == ((data.friends != data.friends.T).nnz == 0)
    assert (rewired.friends.diagonal().any(), triples(rewired), links(data)) == (False, triples(data), before)
    assert (
        links(rewired) == links(kr.social.rewire(data, random_state=0)) != links(kr.social.rewire(data, random_state=1))
    )


def test_the_share_of_original_links_has_stopped_falling(data):
    def share_left(**options):
        return (
            np.mean(
                [
                    kr.social.rewire(data, random_state=seed, **options).friends.multiply(data.friends).sum()
                    for seed in range(5)
                ]
            )
            / data.friends.nnz
        )

    assert share_left(swaps=1) > 3 * share_left()
    assert share_left() == pytest.approx(share_left(swaps=40), rel=0.1)


def test_every_graph_with_the_degrees_is_equally_likely():
    """Six nodes of degree two make 60 rings and 10 pairs of triangles."""
    ring = with_graph(np.roll(np.eye(6), 1, axis=1))
    counts = Counter(frozenset(links(kr.social.rewire(ring, random_state=seed))) for seed in range(2000))
    assert len(counts) == 70
    assert chisquare(list(counts.values())).pvalue > 0.001


def test_graphs_that_allow_no_swap_or_are_absent():
    for graph in (np.ones((5, 5)), np.eye(2)[::-1]):
        assert links(kr.social.rewire(with_graph(graph))) == links(with_graph(graph))
    with refused("rewire needs a friendship graph"):
        kr.social.rewire(sp.eye_array(3))
