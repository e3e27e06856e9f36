"""The score by which a fit stops early, or a search chooses."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kithrec._util.messages import quoted
from kithrec.data.dataset import Dataset
from kithrec.data.ids import Ids
from kithrec.data.interactions import as_interactions
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError
from kithrec.evaluation.evaluator import evaluate
from kithrec.evaluation.holdout import split_by_user
from kithrec.evaluation.metrics import Metric
from kithrec.evaluation.rankers import QueryRanker
from kithrec.training.algorithm import Algorithm
from kithrec.training.ranker import StateRanker
from kithrec.training.state import FittedState

Objective: TypeAlias = Callable[[FittedState[Any]], float]  # Higher is better.


class Validation(NamedTuple):
    score: Objective
    metric: str
    patience: int  # Epochs without a better score, after which the fit stops.


def require_metric(algorithm: Algorithm[Any], metric: str) -> None:
    if metric not in algorithm.row_metrics:
        Metric.parse(metric)


def objective(
    algorithm: Algorithm[Any], train: Dataset, held_out: Dataset, metric: str, exclude_seen: bool = True
) -> Objective:
    if not are_new_rows(algorithm, train, held_out):
        if metric in algorithm.row_metrics:
            raise InputError(f"The metric {quoted(metric)} needs held-out documents or users, not held-out pairs.")
        return lambda state: evaluate(StateRanker(state), held_out, metrics=metric, exclude_seen=exclude_seen)[metric]

    rows = held_out.rows_for(_active_users(held_out), train.items)
    if not rows.nnz:
        raise InputError("The validation data has none of the training data's items. Check that the IDs are alike.")
    if metric in algorithm.row_metrics:
        return lambda state: float(algorithm.score_rows(state.weights, metric, rows, state.params["threads"]).mean())
    if held_out.kinds is not None:  # Only target events are hidden, and the rest keep their kinds and times.
        known, test, _ = split_by_user(held_out, share=0.2, seed=0)
        return lambda state: evaluate(StateRanker(state), test, metrics=metric, history=as_interactions(known))[metric]
    return _completion_objective(rows, train.items, metric)


def _active_users(dataset: Dataset) -> Any:
    return dataset.users.values[dataset.rows.lengths() > 0]


def are_new_rows(algorithm: Algorithm[Any], train: Dataset, held_out: Dataset) -> bool:
    """Return whether the held-out data has new users or documents, as against more pairs of the training ones."""
    if held_out.is_text and held_out.users is not train.users:  # Two corpora may both number their documents from 0.
        return True
    if algorithm.takes_friends({}) and train.graph is not None and not held_out.is_text:
        return bool((train.users.find(held_out.users.values) < 0).all())
    return not train.rows.take(train.users.find(_active_users(held_out))).nnz


def _completion_objective(rows: SparseRows, items: Ids, metric: str) -> Objective:
    """Return the objective that encodes four fifths of each row, and ranks the rest."""
    known, test, _ = split_by_user(Dataset(rows, Ids(np.arange(rows.n_rows)), items), share=0.2, seed=0)

    def score(state: FittedState[Any]) -> float:
        threads = state.params["threads"]
        queries = state.queries(state.new_rows(known.rows), threads)
        ranker = QueryRanker(known.users, items, state.scorer, queries, known.rows, threads)
        return evaluate(ranker, test, metrics=metric)[metric]

    return score
