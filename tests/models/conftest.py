"""Fixtures of the contract suite, test_contract_*.py, which every model in the table of models must pass."""

import numpy as np
import pytest
import scipy.sparse as sp

import kithrec as kr
from kithrec.models.internals import state_of
from kithrec.models.registry import MODELS


@pytest.fixture(scope="session", params=MODELS.values(), ids=MODELS)
def kind(request):
    return request.param


@pytest.fixture(scope="session")
def make(kind):
    """Builds a quick, seeded model, with those of the settings that it takes."""

    def make(**settings):
        settings = {"factors": 6, "epochs": 4, "pretraining_epochs": 2, "random_state": 0} | settings
        return kind(**{name: value for name, value in settings.items() if name in kind().get_params()})

    return make


@pytest.fixture(scope="session")
def needs_epochs(kind):
    if "epochs" not in kind().get_params():
        pytest.skip("this model has no epochs")


@pytest.fixture(scope="session")
def needs_dense_scores(model):
    if state_of(model).stored_queries(np.zeros(1, np.int32), 1).sparse is not None:
        pytest.skip("this model's scores have a sparse term")


@pytest.fixture(scope="session")
def train(small):
    """With a user who has nothing, one who has everything, one who only dislikes, and an item that nobody has."""
    dense = small.matrix.toarray()
    extra = np.zeros((3, dense.shape[1]))
    extra[1] = 1
    extra[2, dense.sum(axis=0).argmax()] = -1
    return kr.Interactions.from_matrix(
        sp.csr_array(np.pad(np.vstack([dense, extra]), [(0, 0), (0, 1)])),
        user_ids=[*small.user_ids, "nobody", "glutton", "grump"],
        item_ids=[*small.item_ids, "unused"],
        friends=sp.block_diag([small.friends, sp.csr_array((3, 3))]),
    )


@pytest.fixture(scope="session")
def model(make, train):
    return make().fit(train)
