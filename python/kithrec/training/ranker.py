"""A fitted state, as `evaluate` sees it."""

import numpy as np

from kithrec._util.arrays import Array, Floats, Positions
from kithrec.data.dataset import Dataset
from kithrec.data.ids import Ids
from kithrec.data.sparse import SparseRows
from kithrec.evaluation.discovery import Past
from kithrec.evaluation.rankers import Ranker
from kithrec.ranking.recommender import Recommender
from kithrec.ranking.request import ListRequest
from kithrec.ranking.user_items import UserItems
from kithrec.ranking.visits import with_cart
from kithrec.training.state import FittedState
from kithrec.training.weights import Weights


class StateRanker(Ranker):
    def __init__(self, state: FittedState[Weights], threads: int | None = None, carts: Dataset | None = None) -> None:
        """Rank with `state`, by default on as many threads as its fit used."""
        self.users = state.users
        self.items = state.items
        self.has_kinds = state.kinds is not None and state.histories is not None
        self._state = state
        self._carts = carts
        self._threads: int = threads or state.params["threads"]

    def with_carts(self, carts: Dataset) -> "StateRanker":
        """Return a ranker that completes each user's row of `carts`."""
        return StateRanker(self._state, self._threads, carts)

    def past(self, user_ids: Array) -> Past:
        users = self._state.stored_users(self.users.find(user_ids))
        return Past(users.history, users.had() if users.seen is None else users.had().union(users.seen))

    @property
    def user_vectors(self) -> Floats:
        return self._state.user_vectors

    def rank(
        self, user_ids: Array, n: int, excluded: SparseRows, exclude_seen: bool, history: Dataset | None
    ) -> tuple[Positions, SparseRows]:
        state = self._state
        recommender = Recommender(state, self._threads)
        numbers = Ids(np.arange(len(user_ids)))  # They stand for the users' IDs, and are quicker to find.
        stored = state.stored_users(state.users.find(user_ids), numbers.values)
        if self._carts is not None:
            stored = with_cart(state, stored, self._carts.rows_for(user_ids, state.items))
        left_out = recommender.excluded(stored, exclude_seen).union(excluded)
        parts = [stored]
        if history is not None:
            given = state.rows_in(history, user_ids)._replace(ids=numbers.values)
            left_out = left_out.union(recommender.excluded(given, exclude_seen))
            is_fresh = (given.history.lengths() > 0) | (stored.user_numbers < 0)
            parts = [stored.take(np.flatnonzero(~is_fresh)), given.take(np.flatnonzero(is_fresh))]
        has_more = history is not None or excluded.nnz > 0  # Than the users' own rows leave out.
        request = ListRequest.of(state, n, {"exclude_seen": exclude_seen and not has_more})
        if has_more:
            denied = UserItems(numbers, state.items, left_out)
            request = request._replace(denied=(denied, np.arange(len(state.items), dtype=np.int32)))
        ranked = np.full((len(user_ids), min(n, len(state.items))), -1, np.int32)
        for users in parts:
            if users.ids is not None and len(users.ids):
                found = recommender.recommend(users, request).found
                ranked.put((users.ids * ranked.shape[1] - 1)[found.queries] + found.ranks, found.items)
        return ranked, left_out
