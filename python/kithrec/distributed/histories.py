"""The users' histories on a cluster: a sample of them, or all of them as a model file keeps them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from kithrec._util.array_files import Streamed
from kithrec._util.arrays import Array
from kithrec.data.blocks import LocalMatrix
from kithrec.data.ids import Ids
from kithrec.data.latest_times import LatestTimes
from kithrec.data.sparse import SparseRows
from kithrec.data.timeline import Timeline
from kithrec.distributed.cluster import Cluster, Future
from kithrec.distributed.matrix import DistributedMatrix
from kithrec.distributed.streams import streamed
from kithrec.training.data import Histories, TrainingData

_ARRAYS = "pairs.indices", "low.indices", "latest.times", "timeline.items"


def taken(rows: Array, block: Histories) -> Histories:
    pairs, _, low, _, timeline = block
    return Histories(pairs.take(rows), low=low and low.take(rows), timeline=timeline and timeline.take(rows))


def _sizes(block: Histories) -> dict[str, tuple[int, Any]]:
    """The length and the type of each of the arrays that it has."""
    present = {name: attrgetter(name)(block) for name in _ARRAYS if getattr(block, name.partition(".")[0]) is not None}
    return {name: (len(array), array.dtype) for name, array in present.items()}


@dataclass(frozen=True, eq=False)
class ClusterHistories:
    data: TrainingData  # With every ID. Its matrix is the pairs of the blocks.
    cluster: Cluster
    blocks: list[Future]  # Each gives the Histories of some consecutive users.
    bounds: Array

    @property
    def matrix(self) -> DistributedMatrix:
        return DistributedMatrix(self.cluster, self.blocks, self.bounds, len(self.data.items), attrgetter("pairs"))

    def of_blocks(self, rows: Array) -> list[Array]:
        """The ascending `rows`, as each block numbers its own."""
        spans = pairwise(self.bounds.tolist())
        return [rows[slice(*np.searchsorted(rows, span))] - span[0] for span in spans]

    def sample(self, rows: Array) -> TrainingData:
        """Of the ascending `rows`, with everyone's popularity."""
        tasks = (
            self.cluster.submit(partial(taken, own), block)
            for own, block in zip(self.of_blocks(rows), self.blocks, strict=True)
        )
        parts = list(self.cluster.results(tasks))
        pairs = SparseRows.stacked([part.pairs for part in parts])
        low = parts[0].low and SparseRows.stacked([part.low for part in parts])
        timeline = parts[0].timeline and Timeline.stacked([part.timeline for part in parts])
        users = Ids(self.data.users.values[rows])
        return replace(
            self.data, users=users, matrix=LocalMatrix(pairs), histories=Histories(pairs, low=low, timeline=timeline)
        )

    @cached_property
    def _sizes(self) -> list[dict[str, tuple[int, Any]]]:
        return list(self.cluster.results(self.cluster.submit(_sizes, block) for block in self.blocks))

    def count(self, name: str) -> int:
        return sum(sizes[name][0] for sizes in self._sizes if name in sizes)

    def everyone(self, like: Histories, finish: Callable[[Streamed], Any]) -> Histories:
        """`like` is a sample's. Each array is what `finish` makes of a stream."""

        def stream(name: str, lengths: Any, dtype: Any, offsets: Any = None) -> Any:
            return finish(streamed(self.cluster, self.blocks, lengths, dtype, (), attrgetter(name), offsets))

        def lengths_of(name: str) -> list[int]:
            return [sizes[name][0] for sizes in self._sizes]

        def compressed(field: str, columns: str, values: str, dtype: type) -> tuple[Any, Any, Any]:
            lengths = lengths_of(f"{field}.{columns}")
            rows = np.diff(self.bounds)
            rows[-1] += 1  # The last block also says where its last row ends.
            indptr = stream(f"{field}.indptr", rows, np.int64, np.cumsum([0, *lengths]))
            return indptr, stream(f"{field}.{columns}", lengths, np.int32), stream(f"{field}.{values}", lengths, dtype)

        n_items = len(self.data.items)
        latest = None
        if "latest.times" in self._sizes[0]:
            lengths = lengths_of("latest.times")
            dtype = np.result_type(*(sizes["latest.times"][1] for sizes in self._sizes))
            latest = LatestTimes(
                stream("latest.pairs", lengths, np.int64, self.bounds << 32), stream("latest.times", lengths, dtype)
            )
        return Histories(
            SparseRows(*compressed("pairs", "indices", "values", np.float32), n_items),
            None,
            like.low and SparseRows(*compressed("low", "indices", "values", np.float32), n_items),
            latest,
            like.timeline and Timeline(*compressed("timeline", "items", "times", np.float64), like.timeline.are_dates),
        )
