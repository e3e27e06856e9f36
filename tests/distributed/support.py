from contextlib import contextmanager

import numpy as np

from kithrec.distributed import cluster
from kithrec.models.internals import state_of


def scores_of(model):
    return model.user_embeddings_ @ model.item_embeddings_.T


def assert_same(found, expected):
    """But for rounding, since a cluster sums each Gram matrix by blocks."""
    assert found.params_ == expected.params_
    assert found.user_ids_.tolist() == expected.user_ids_.tolist()
    assert found.item_ids_.tolist() == expected.item_ids_.tolist()
    np.testing.assert_allclose(scores_of(found), scores_of(expected), atol=1e-3)
    np.testing.assert_equal(state_of(found).popularity, state_of(expected).popularity)


@contextmanager
def submitted(monkeypatch, wanted, then=lambda count: None):
    """The tasks of that function, as they are handed to Dask. `then` is called after each."""
    tasks = []
    submit = cluster.Cluster.submit

    def spy(self, function, *inputs, **options):
        future = submit(self, function, *inputs, **options)
        if getattr(function, "func", None) is wanted:
            tasks.append(function)
            then(len(tasks))
        return future

    with monkeypatch.context() as patch:
        patch.setattr(cluster.Cluster, "submit", spy)
        yield tasks
