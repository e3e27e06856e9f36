"""What a fit learns, and how that turns a history into a query for the scorer. All in row and column numbers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from kithrec._util.arrays import Floats, Positions
from kithrec._util.cache import Cache
from kithrec._util.patched import as_patched, patchable
from kithrec.data.catalog.features import Features
from kithrec.data.clock import Clock
from kithrec.data.sparse import SparseRows, ValueSummary
from kithrec.ranking.queries import Queries
from kithrec.ranking.results import Reasons
from kithrec.ranking.scorer import Scorer
from kithrec.ranking.shares import Pairs, Shares
from kithrec.ranking.user_batch import UserBatch
from kithrec.training.array_specs import ITEMS, USERS, Axis, DenseSpec, SparseSpec, Specs

Params: TypeAlias = dict[str, Any]

_LARGEST = 1e14  # A sum of 2³¹ squares of it fits in float32, so no score or Gram matrix overflows.


@dataclass(frozen=True, eq=False, kw_only=True)
class Weights(ABC):
    """What a fit learns. A subclass has a field for each array, and declares the same names in `specs`."""

    uses_friends: ClassVar[bool] = False
    uses_times: ClassVar[bool] = False  # Whether the model keeps each user's events, where the data has times.
    has_sparse_term: ClassVar[bool] = False  # Its queries are then large, and are made a batch at a time.
    explains_by_signal: ClassVar[bool] = False
    scores_are_log_odds: ClassVar[bool] = False  # Up to a constant for each user. A boost needs it.

    params: Params  # The value of every parameter in the fit.
    cache: Cache = field(default_factory=Cache, init=False)

    @classmethod
    @abstractmethod
    def specs(cls, params: Params) -> Specs:
        """Declare the arrays that a fit with these parameters has."""

    @abstractmethod
    def scorer(self, popularity: Floats) -> Scorer:
        """Return the items' side of the score. `popularity` is the share of users who like each item."""

    @abstractmethod
    def queries(self, rows: UserBatch, threads: int) -> Queries:
        """Return a query for each row, which is `by_popularity` where there is nothing to go on."""

    @property
    def follows_friends(self) -> bool:
        """Whether these weights use friends, which for some models depends on the fit."""
        return self.uses_friends

    @property
    def reads_features(self) -> bool:
        return False

    def own_clock(self) -> Clock | None:
        """Return the clock by which these weights tell the age of an event, if they do."""
        return None

    def can_read(self, item_features: Features | None, user_features: Features | None) -> bool:
        """Return whether a file's tables have the columns that were learned from."""
        return True

    def stored_queries(self, users: Positions) -> Queries | None:
        """Return training users' queries, where -1 is a stranger; or None if they must be made from the histories."""
        return None

    def queries_of_histories(self, rows: UserBatch, threads: int) -> Queries:
        """Return training users' queries, made from their stored rows."""
        return self.queries(rows, threads)

    def exact_shares(self, pairs: Pairs, threads: int) -> Shares | dict[str, Shares] | None:
        """Split each score over its user's likes and friends, whole or for each signal; None if no split is exact."""
        return None

    def reasons(self, pairs: Pairs, threads: int) -> Reasons | None:
        """Return each pair's strongest cause, for a model that has more reasons than likeness and popularity."""
        return None

    def placed_vectors(self) -> Floats | None:
        """Return vectors whose cosines say which items are alike, if the model places items by their features too."""
        return None

    def item_neighbours(self) -> SparseRows | None:
        """Return items × items, if the model tells which are alike by other means than vectors."""
        return None

    def arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.specs(self.params)}

    @classmethod
    def from_arrays(cls, params: Params, arrays: Mapping[str, Any]) -> Self:
        return cls(params=params, **arrays)

    def realigned(self, user_rows: Positions, item_rows: Positions) -> Self:
        """Return a copy in which user j is the old user user_rows[j], and likewise for items. -1 gives zeros."""
        old_rows = {"user": user_rows, "item": item_rows}
        arrays = self.arrays()
        specs = self.specs(self.params)
        for name in arrays:
            if isinstance(spec := specs[name], SparseSpec):
                arrays[name] = _moved_sparse(
                    arrays[name], old_rows.get(spec.rows.side), old_rows.get(spec.columns.side)
                )
            elif isinstance(axis := spec.shape[0], Axis) and axis.side in old_rows:
                arrays[name] = _moved_dense(arrays[name], old_rows[axis.side], axis.each)
            else:
                arrays[name] = arrays[name].copy()
        return self.from_arrays(self.params, arrays)


def _moved_dense(array: Floats, rows: Positions, each: int) -> Floats:
    moved = array.take((rows[:, None] * np.int64(each) + np.arange(each)).ravel(), axis=0)
    moved[np.repeat(rows < 0, each)] = 0
    return moved


def _moved_sparse(matrix: SparseRows, rows: Positions | None, columns: Positions | None) -> SparseRows:
    matrix = matrix if rows is None else matrix.take(rows)
    if columns is None:
        return matrix
    new_numbers = np.full(matrix.n_columns, -1, np.int32)
    new_numbers[columns[columns >= 0]] = np.flatnonzero(columns >= 0)
    return matrix.with_columns(new_numbers, len(columns))


@dataclass(frozen=True, eq=False, kw_only=True)
class ItemScores(Weights):
    """The same score of each item for everyone: the model's own measure of popularity."""

    item_bias: Floats

    @classmethod
    def specs(cls, params: Params) -> Specs:
        return {"item_bias": DenseSpec((ITEMS,), -_LARGEST, _LARGEST)}

    def scorer(self, popularity: Floats) -> Scorer:
        return Scorer.without_vectors(self.item_bias, popularity=self.item_bias)

    def queries(self, rows: UserBatch, threads: int) -> Queries:
        return Queries.popular(rows.history.n_rows)

    def stored_queries(self, users: Positions) -> Queries:
        return Queries.popular(len(users))


@dataclass(frozen=True, eq=False, kw_only=True)
class Factors(Weights):
    """score(u, i) = user_vectors[u] · item_vectors[i] + item_bias[i].

    A user about whom nothing is known has a vector of zeros, in files too, and gets a query by popularity.
    """

    user_vectors: Floats = patchable()
    item_vectors: Floats = patchable()
    item_bias: Floats

    @classmethod
    def specs(cls, params: Params) -> Specs:
        return {
            "user_vectors": DenseSpec((USERS, params["factors"]), -_LARGEST, _LARGEST),
            "item_vectors": DenseSpec((ITEMS, params["factors"]), -_LARGEST, _LARGEST),
            "item_bias": DenseSpec((ITEMS,), -_LARGEST, _LARGEST),
        }

    @abstractmethod
    def encode(self, rows: UserBatch, threads: int) -> Floats:
        """Return rows × factors, with zeros where there is nothing to go on."""

    def scorer(self, popularity: Floats) -> Scorer:
        return Scorer(self.item_vectors, self.item_bias, popularity)

    def queries(self, rows: UserBatch, threads: int) -> Queries:
        return queries_of_vectors(self.encode(rows, threads))

    def stored_queries(self, users: Positions) -> Queries | None:
        return queries_of_vectors(as_patched(self, "user_vectors").take(users))


def queries_of_vectors(vectors: Floats) -> Queries:
    return Queries(vectors, np.logical_not(vectors.any(axis=1)))


def require_bounded(*arrays: Floats) -> None:
    """Raise FloatingPointError for vectors that a model file could not hold."""
    if not all(np.isfinite(one.squares) and one.most_size < _LARGEST for one in map(ValueSummary.of, arrays)):
        raise FloatingPointError
