"""A fitted state, as `evaluate` sees it."""

import numpy as np

from kithrec._util.arrays import Array, Floats, Positions
from kithrec.data.dataset import Dataset
from kithrec.data.sparse import SparseRows
from kithrec.evaluation.rankers import Ranker
from kithrec.ranking.queries import Queries
from kithrec.ranking.rules import Rules
from kithrec.training.state import FittedState
from kithrec.training.weights import Weights


class StateRanker(Ranker):
    def __init__(self, state: FittedState[Weights], threads: int | None = None) -> None:
        """By default it uses as many threads as the fit did."""
        self.users = state.users
        self.items = state.items
        self._state = state
        self._threads: int = threads or state.params["threads"]

    @property
    def user_vectors(self) -> Floats:
        return self._state.user_vectors

    def rank(
        self, user_ids: Array, n: int, excluded: SparseRows, exclude_seen: bool, history: Dataset | None
    ) -> tuple[Positions, SparseRows]:
        state = self._state
        users = state.users.find(user_ids)
        excluded = state.excluded(users, exclude_seen).union(excluded)
        given = None
        if history is not None:
            given = state.rows_in(history, user_ids)
            excluded = excluded.union(history.excluded_for(user_ids, state.items, exclude_seen))

        def queries_of(batch: Array) -> Queries:
            queries = state.stored_queries(users[batch], self._threads)
            if given is None:
                return queries
            fresh = np.flatnonzero((given.history.lengths()[batch] > 0) | (users[batch] < 0))
            return queries.with_rows(fresh, state.queries(given.take(batch[fresh]), self._threads))

        return state.top_n(queries_of, n, excluded, Rules(), self._threads).items, excluded
