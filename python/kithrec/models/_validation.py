"""The score by which a fit stops early."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .._errors import InputError
from .._messages import quoted
from ..data._assembly import Parts
from ..data._corpus import Corpus
from ..data._ids import Ids
from ..data._interactions import Interactions
from ..data._sparse import SparseRows
from ..data._splits import per_user
from ..evaluation._evaluate import evaluate
from ._requests import NewRows

if TYPE_CHECKING:
    from ._base import Model


def scorer(model: "Model", data: Interactions, validation: Interactions, metric: str) -> Callable[[], float]:
    """Scores the model as it then stands. Higher is better."""
    if not _are_new_rows(data, validation, model._uses_friends):
        if metric in model._row_metrics:
            raise InputError(f"The metric {quoted(metric)} needs held-out documents or users, not held-out pairs.")
        return lambda: evaluate(model, validation, metrics=metric)[metric]

    rows = validation._rows_for(validation.user_ids[validation._rows.lengths() > 0], data._items)
    if not rows.nnz:
        raise InputError("The validation data has none of the training data's items. Check that the IDs are alike.")
    if metric in model._row_metrics:
        return lambda: float(getattr(model, metric)(rows.to_scipy()).mean())
    return _completion(model, rows, data._items, metric)


def _are_new_rows(data: Interactions, validation: Interactions, uses_friends: bool) -> bool:
    """Whether the validation data holds other rows, or other pairs of the training rows."""
    if isinstance(validation, Corpus):  # Two corpora may both number their documents from 0.
        return validation._users is not data._users or not _has_history(data, validation)
    if uses_friends:
        return bool((data._users.find(validation.user_ids) < 0).all())
    return not _has_history(data, validation)


def _has_history(data: Interactions, validation: Interactions) -> bool:
    return data._rows.take(data._users.find(validation.user_ids[validation._rows.lengths() > 0])).nnz > 0


def _completion(model: "Model", rows: SparseRows, items: Ids, metric: str) -> Callable[[], float]:
    """Encodes four fifths of each row, and ranks the rest."""
    known, test = per_user(Interactions._of(Parts(rows, Ids(np.arange(rows.n_rows)), items)), random_state=0)

    def score() -> float:
        fitted, stand_in = model._state, model._frozen()
        learned = fitted.learned._replace(
            user_vectors=model._vectors(fitted, NewRows.of_strangers(fitted, known._rows))
        )
        stand_in._fitted = replace(fitted, users=known._users, history=known._rows, low=None, learned=learned)
        return evaluate(stand_in, test, metrics=metric)[metric]

    return score
