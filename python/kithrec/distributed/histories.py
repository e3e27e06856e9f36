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
from kithrec.data.event_log import EventLog
from kithrec.data.histories import Histories
from kithrec.data.ids import Ids
from kithrec.data.sparse import SparseRows
from kithrec.distributed.cluster import Cluster, Future
from kithrec.distributed.matrix import DistributedMatrix
from kithrec.distributed.streams import streamed
from kithrec.training.data import TrainingData


def _arrays(block: Histories) -> dict[str, Array]:
    """Name a block's arrays that have an entry for each pair or event."""
    arrays = {"pairs.indices": block.pairs.indices, "pairs.values": block.pairs.values}
    if block.seen is not None:
        arrays["seen.indices"] = block.seen.indices
    return arrays | ({} if block.log is None else {f"log.{name}": own for name, own in block.log.columns().items()})


def _sizes(block: Histories) -> dict[str, tuple[int, Any]]:
    return {name: (len(array), array.dtype) for name, array in _arrays(block).items()}


def _array(name: str, block: Histories) -> Array:
    """Return one array of a block, which may lack it where others have it."""
    field, _, part = name.partition(".")
    if block.log is not None and field == "log" and part != "indptr":
        return block.log.column(part)
    found: Array = getattr(block.seen_or_empty() if field == "seen" else getattr(block, field), part)
    return found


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
        """Split the ascending `rows` by block, as each numbers its own."""
        spans = pairwise(self.bounds.tolist())
        return [rows[slice(*np.searchsorted(rows, span))] - span[0] for span in spans]

    def sample(self, rows: Array) -> TrainingData:
        """Fetch the data of the ascending `rows`, with everyone's popularity."""
        tasks = (
            self.cluster.submit(partial(Histories.take, rows=own), block)
            for own, block in zip(self.of_blocks(rows), self.blocks, strict=True)
        )
        histories = Histories.stacked(list(self.cluster.results(tasks)))
        users = Ids(self.data.users.values[rows])
        return replace(self.data, users=users, matrix=LocalMatrix(histories.pairs), histories=histories)

    @cached_property
    def _sizes(self) -> list[dict[str, tuple[int, Any]]]:
        return list(self.cluster.results(self.cluster.submit(_sizes, block) for block in self.blocks))

    def count(self, name: str) -> int:
        return sum(sizes[name][0] for sizes in self._sizes if name in sizes)

    def everyone(self, finish: Callable[[Streamed], Any]) -> Histories:
        """Return every user's histories, in which each array is what `finish` makes of a stream."""

        def lengths_of(field: str) -> list[int]:
            return [sizes.get("log.items" if field == "log" else f"{field}.indices", (0,))[0] for sizes in self._sizes]

        def entries(name: str, dtype: Any = None) -> Any:
            dtype = dtype or np.result_type(*(sizes[name][1] for sizes in self._sizes if name in sizes))
            lengths = lengths_of(name.partition(".")[0])
            return finish(streamed(self.cluster, self.blocks, lengths, dtype, (), partial(_array, name), None))

        def pointers(field: str) -> Any:
            rows = np.diff(self.bounds)
            rows[-1] += 1  # The last block also says where its last row ends.
            offsets = np.cumsum([0, *lengths_of(field)])
            return finish(
                streamed(self.cluster, self.blocks, rows, np.int64, (), partial(_array, f"{field}.indptr"), offsets)
            )

        def rows_of(field: str) -> SparseRows:
            parts = pointers(field), entries(f"{field}.indices"), entries(f"{field}.values", np.float32)
            return SparseRows(*parts, len(self.data.items))

        names = {name for sizes in self._sizes for name in sizes}
        columns = {name.removeprefix("log."): entries(name) for name in names if name.startswith("log.")}
        log = EventLog(indptr=pointers("log"), **columns) if columns else None
        return Histories(rows_of("pairs"), None, rows_of("seen") if "seen.indices" in names else None, log)
