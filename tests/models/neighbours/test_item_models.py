import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import kithrec as kr
from kithrec.data.interactions import as_dataset
from kithrec.signals.similarities import bounded
from tests.support import arrays_of


@pytest.fixture(scope="module")
def likes(small):
    return (small.matrix.toarray() > 0).astype(float)


def learned(model):
    return arrays_of(model)["neighbours"].to_scipy().toarray()


def dense_ease(likes, ridge):
    inverse = np.linalg.inv(likes.T @ likes + ridge * np.eye(likes.shape[1]))
    return np.eye(len(inverse)) - inverse / inverse.diagonal()


@pytest.mark.parametrize(("history", "popularity"), [(0, 0.5), (0.5, 0.3), (1, 0)])
def test_item_neighbours_follow_their_equation(small, likes, history, popularity):
    counts = likes.T @ (likes / likes.sum(axis=1, keepdims=True) ** history)
    own = counts.diagonal()
    expected = counts / np.outer(own ** (1 - popularity), own**popularity) * (1 - np.eye(len(own)))
    whole = kr.ItemKNN(history_discount=history, popularity_discount=popularity).fit(small)
    assert_allclose(learned(whole), expected, rtol=1e-4)
    few = learned(whole.set_params(neighbours=5).fit(small))
    assert_allclose(np.sort(few)[:, -5:], np.sort(expected)[:, -5:], rtol=1e-4)
    assert np.count_nonzero(few) == 5 * len(own)


def test_a_small_catalogue_gets_the_exact_ease(small, likes):
    model = kr.EASE(regularization=20).fit(small)
    expected = dense_ease(likes, 20)
    assert_allclose(learned(model), expected, atol=1e-5)
    assert_allclose(model.score(small.user_ids[0], small.item_ids), likes[0] @ expected, atol=1e-4)


def test_blocks_keep_the_recall_of_the_exact_ease():
    train, test = kr.split.per_user(kr.datasets.synthetic(items=600, tastes=10, random_state=0), random_state=0)
    exact, blocked = (kr.EASE(block_size=size).fit(train) for size in (600, 200))
    assert not np.allclose(learned(exact), learned(blocked), atol=1e-3)
    assert kr.evaluate(blocked, test)["recall@20"] > 0.97 * kr.evaluate(exact, test)["recall@20"]


@pytest.mark.parametrize("kind", [kr.ItemKNN, kr.EASE])
def test_similar_items_are_the_strongest_weights(kind, small):
    model = kind().fit(small)
    found = model.similar_items(small.item_ids[3], n=4)
    weights = learned(model)[3]
    assert found["similar"].tolist() == small.item_ids[np.argsort(-weights, kind="stable")[:4]].tolist()
    assert_allclose(found["score"], np.sort(weights)[::-1][:4])


def test_a_huge_catalogue_needs_no_square_of_memory():
    pairs = sp.eye_array(300_000, format="csr") + sp.eye_array(300_000, k=1, format="csr")
    assert set(kr.ItemKNN().fit(pairs).recommend(10, n=2)["item"]) == {9, 12}


def test_only_long_histories_are_sampled():
    rows = as_dataset(sp.csr_array(np.arange(20_000) < np.array([[20_000], [50]]))).rows
    long, short = bounded(rows, 500).lengths()
    assert (long, short) == (pytest.approx(500, rel=0.2), 50)
