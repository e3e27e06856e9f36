"""Fixtures of the contract suite, test_contract_*.py, which every model in the table of models must pass.

`@pytest.mark.models(where=...)` limits a test to the model classes for which a function is true.
"""

import numpy as np
import pytest
import scipy.sparse as sp

import kithrec as kr
from kithrec.models.registry import MODELS


def pytest_collection_modifyitems(items):
    # Every test keeps the one list of parameters, by which pytest orders them so that each model is fitted once.
    items[:] = [
        item
        for item in items
        if all(mark.kwargs["where"](item.callspec.params["kind"]) for mark in item.iter_markers("models"))
    ]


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
