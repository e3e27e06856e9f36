"""Marks that limit a test of the contract suite to some models."""

import pytest

from kithrec.models.internals import algorithm_of


def _marks(where):
    """Return the marks for the model classes of which `where` is true, and for the others."""
    return pytest.mark.models(where=where), pytest.mark.models(where=lambda kind: not where(kind))


with_epochs, without_epochs = _marks(lambda kind: "epochs" in kind().get_params())
with_times, without_times = _marks(lambda kind: algorithm_of(kind).weights_type.uses_times)
with_friends = pytest.mark.models(where=lambda kind: algorithm_of(kind).takes_friends(kind().get_params()))
with_dense_scores = pytest.mark.models(where=lambda kind: not algorithm_of(kind).weights_type.has_sparse_term)
for_documents = pytest.mark.models(
    where=lambda kind: "factors" in kind().get_params() and not algorithm_of(kind).uses_friends
)
