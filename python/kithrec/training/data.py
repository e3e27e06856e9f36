"""The data of a fit, and what a fitted model keeps of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats
from kithrec.data.blocks import BlockedMatrix, LocalMatrix
from kithrec.data.catalog.features import Features
from kithrec.data.dataset import Dataset
from kithrec.data.graph import Graph
from kithrec.data.ids import Ids
from kithrec.data.latest_times import LatestTimes
from kithrec.data.sparse import SparseRows
from kithrec.data.timeline import Timeline
from kithrec.data.tokeniser import Tokeniser
from kithrec.errors import InputError
from kithrec.ranking.user_batch import UserBatch


class Histories(NamedTuple):
    """What each user did. A model may be saved without any of it."""

    pairs: SparseRows
    graph: Graph | None = None  # Only for models that use it.
    low: SparseRows | None = None  # The pairs below min_value, which count as seen.
    latest: LatestTimes | None = None  # Where repeats merge by "last" and have times.
    timeline: Timeline | None = None  # Only for models that use it.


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

    @classmethod
    def of(cls, dataset: Dataset, with_friends: bool, with_times: bool = False) -> "TrainingData":
        matrix = LocalMatrix(dataset.rows)
        graph = dataset.graph if with_friends else None
        timeline = Timeline.of(dataset.events, dataset.rows) if with_times else None
        return cls(
            dataset.users,
            dataset.items,
            matrix,
            popularity_of(matrix),
            Histories(dataset.rows, graph, dataset.low_pairs(), LatestTimes.of(dataset.events), timeline),
            dataset.is_text,
            dataset.tokeniser,
            dataset.reading if timeline is None else {**dataset.reading, **dataset.time_reading},
            dataset.item_features,
            dataset.user_features,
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
    def timeline(self) -> Timeline | None:
        return None if self.histories is None else self.histories.timeline

    def all_users(self) -> UserBatch:
        return UserBatch.of_all_users(self.rows, self.graph)._replace(timeline=self.timeline)


def _like_counts(rows: SparseRows) -> Array:
    return rows.likes().column_counts()


def popularity_of(matrix: BlockedMatrix) -> Floats:
    return np.asarray(matrix.total(_like_counts) / matrix.shape[0], np.float32)


def require_likes(has_any: object) -> None:
    if not has_any:
        raise InputError("The training data has no like. It needs at least one pair with a positive value.")
