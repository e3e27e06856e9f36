"""An update of MF or WMF. Its arithmetic follows the rows that changed, and not the size of the model."""

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats, Positions
from kithrec._util.patched import as_patched
from kithrec.data.sparse import SparseRows
from kithrec.models.als.solver import CONVERGED, ROUGH, LeastSquaresProblem, solve_some_rows
from kithrec.models.als.weights import UNWEIGHTED, AlsWeights, confidences, ridges, total_confidence
from kithrec.models.common.weighting import Weighting
from kithrec.training.update import Change
from kithrec.training.weights import Params, require_bounded

_FEW_ITEMS = 16  # Only their users' histories are weighted.


def with_rows_solved(weights: AlsWeights, change: Change, threads: int) -> AlsWeights:
    """Solve the changed users, then the changed items against them, and then those users to convergence.

    `weights` are numbered as `change` is, and may lack the new users and items at the end.
    """

    def shifted(gram: Array, before: Floats, after: Floats) -> Array:
        return np.asarray(gram.astype(np.float64) + kernels.gram(after, threads) - kernels.gram(before, threads))

    history = change.data.rows
    users = as_patched(weights, "user_vectors").grown(history.n_rows)
    items = as_patched(weights, "item_vectors").grown(history.n_columns)
    weighting = _with_new_items(weights.weighting, history, change.new_items)
    params = UNWEIGHTED | weights.params
    of_users = confidences(weighting, params["alpha"], history.take(change.users))
    user_problem = LeastSquaresProblem(of_users, ridges(total_confidence(of_users) / weights.mean_confidence, params))
    item_problem = _item_problem(weighting, params, history, change.items)
    old_users = users.take(change.users)
    old_items = items.take(change.items)

    rough = solve_some_rows(user_problem, items, weights.item_gram(threads), old_users, ROUGH, threads)
    gram = shifted(weights.user_gram(threads), old_users, rough)
    new_items = solve_some_rows(item_problem, users.with_rows(change.users, rough), gram, old_items, ROUGH, threads)
    items = items.with_rows(change.items, new_items)
    item_gram = shifted(weights.item_gram(threads), old_items, new_items)
    new_users = solve_some_rows(user_problem, items, item_gram, rough, CONVERGED, threads)
    require_bounded(new_users, new_items)
    grams = shifted(weights.user_gram(threads), old_users, new_users), item_gram
    return weights.revised(users.with_rows(change.users, new_users), items, grams, weighting.idf)


def _with_new_items(weighting: Weighting, history: SparseRows, new_items: Array) -> Weighting:
    if weighting.idf is None or not len(new_items):
        return weighting
    idf = np.pad(weighting.idf, (0, history.n_columns - len(weighting.idf)))
    fitted = Weighting.fit(weighting.name, history).idf
    assert fitted is not None
    idf[new_items] = fitted[new_items]
    return weighting._replace(idf=idf)


def _item_problem(weighting: Weighting, params: Params, history: SparseRows, items: Positions) -> LeastSquaresProblem:
    if params["regularization_exponent"] or len(items) > _FEW_ITEMS:
        confidence = confidences(weighting, params["alpha"], history)
        by_item = confidence.columns_as_rows(items)
        mean_total = (confidence.absolute_sum() - confidence.nnz) / history.n_columns + history.n_rows
        return LeastSquaresProblem(by_item, ridges(total_confidence(by_item) / mean_total, params))
    by_item = history.columns_as_rows(items)
    users = np.unique(by_item.indices)
    theirs = confidences(weighting, params["alpha"], history.take(users)).columns_as_rows(items)
    return LeastSquaresProblem(by_item.with_values(theirs.values), ridges(np.ones(len(items)), params))
