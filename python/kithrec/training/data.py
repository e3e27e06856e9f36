"""The data of a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kithrec._util.arrays import Array, Floats
from kithrec.data.blocks import BlockedMatrix, LocalMatrix
from kithrec.data.catalog.features import Features
from kithrec.data.dataset import Dataset
from kithrec.data.event_log import EventLog
from kithrec.data.graph import Graph
from kithrec.data.histories import Histories
from kithrec.data.ids import Ids
from kithrec.data.kinds import Kinds
from kithrec.data.sparse import SparseRows
from kithrec.data.tokeniser import Tokeniser
from kithrec.errors import InputError
from kithrec.ranking.user_batch import UserBatch


@dataclass(frozen=True, eq=False)
class TrainingData:
    users: Ids
    items: Ids
    matrix: BlockedMatrix  # Users × items, here or on a cluster.
    popularity: Floats  # The share of users who like each item.
    histories: Histories | None = None  # None while the matrix is on a cluster.
    is_text: bool = False
    tokeniser: Tokeniser | None = None
    reading: Mapping[str, Any] = field(default_factory=dict)
    item_features: Features | None = None
    user_features: Features | None = None
    files: tuple[str, ...] = ()  # The digests of the files that were read.

    @classmethod
    def of(cls, dataset: Dataset, with_friends: bool) -> "TrainingData":
        matrix = LocalMatrix(dataset.rows)
        graph = dataset.graph if with_friends else None
        log = dataset.log()  # Even a model that scores without it needs it to know an event that comes again.
        return cls(
            dataset.users,
            dataset.items,
            matrix,
            popularity_of(matrix),
            Histories(dataset.rows, graph, dataset.seen, log),
            dataset.is_text,
            dataset.tokeniser,
            dataset.reading if log is None else {**dataset.reading, **dataset.time_reading},
            dataset.item_features,
            dataset.user_features,
            dataset.files,
        )

    @property
    def rows(self) -> SparseRows:
        """The matrix, for a model that trains on one machine."""
        assert isinstance(self.matrix, LocalMatrix)
        return self.matrix.rows

    @property
    def graph(self) -> Graph | None:
        return None if self.histories is None else self.histories.graph

    @property
    def log(self) -> EventLog | None:
        return None if self.histories is None else self.histories.log

    @property
    def kinds(self) -> Kinds | None:
        return Kinds.of(self.reading)

    @property
    def aggregate(self) -> str:
        return str(self.reading.get("aggregate", "sum"))

    def all_users(self) -> UserBatch:
        return UserBatch.of_all_users(self.rows, self.graph)._replace(log=self.log)


def _like_counts(rows: SparseRows) -> Array:
    return rows.likes().column_counts()


def popularity_of(matrix: BlockedMatrix) -> Floats:
    return np.asarray(matrix.total(_like_counts) / matrix.shape[0], np.float32)


def require_likes(has_any: object) -> None:
    if not has_any:
        raise InputError("The training data has no like. It needs at least one pair with a positive value.")
