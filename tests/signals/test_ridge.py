import numpy as np
import pytest
from numpy.testing import assert_allclose

from kithrec.data.sparse import SparseRows
from kithrec.signals.content import ridge
from kithrec.signals.content.terms import Descriptions
from tests.support import as_csr


@pytest.mark.parametrize(("n_terms", "width"), [(30, 0), (0, 5), (30, 5)])
def test_it_matches_a_dense_solve(n_terms, width):
    """With too few rows to choose by, the penalty is 1."""
    rng = np.random.default_rng(0)
    terms = rng.random((40, n_terms)) * (rng.random((40, n_terms)) < 0.1)
    vectors = rng.normal(0, 0.3, (40, width)).astype(np.float32)
    targets = np.column_stack([rng.normal(size=(40, 3)), np.zeros(40)]).astype(np.float32)
    confidence = rng.random(40)
    descriptions = Descriptions(SparseRows(*as_csr(terms)), vectors)
    found = ridge.fit_projection(descriptions, targets, confidence, 2)

    inputs = np.hstack([terms, vectors])
    deviations = targets - np.average(targets, axis=0, weights=confidence)
    weighted = inputs.T * confidence
    wanted = np.linalg.solve(weighted @ inputs + np.eye(n_terms + width), weighted @ deviations)
    assert_allclose(found, wanted, atol=1e-4)
    assert_allclose(ridge.predict(descriptions, found, 2), inputs @ wanted, atol=1e-4)
