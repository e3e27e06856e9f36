import numpy as np
import scipy.sparse as sp
from numpy.testing import assert_allclose

import kithrec as kr


def test_a_vector_solves_the_weighted_problem():
    """v = log2(1 + count) · idf, divided by the length of its row to the power 0.75."""
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 9, (30, 20)) * (rng.random((30, 20)) < 0.3)
    counts[0] = 0
    model = kr.WMF(factors=4, alpha=5, regularization=0.5, regularization_exponent=0, weighting="scaled-tfidf")
    model.set_params(random_state=0).fit(sp.csr_array(counts))

    idf = 1 + np.log((1 + counts.any(axis=1).sum()) / (1 + (counts > 0).sum(axis=0)))
    items = model.item_embeddings_.astype(float)
    new = np.vstack([counts[1:5], 100 * counts[5]])
    for row, found in zip(new, model.transform(sp.csr_array(new)), strict=True):
        weights = np.log2(1 + row) * idf
        confidence = 1 + 5 * weights / np.linalg.norm(weights) ** 0.75
        wanted = np.linalg.solve((items.T * confidence) @ items + 0.5 * np.eye(4), items.T @ (confidence * (row > 0)))
        assert_allclose(found, wanted, atol=1e-4)
