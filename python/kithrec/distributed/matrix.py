"""A sparse matrix whose rows lie on a cluster, in blocks of consecutive rows.

Each block is the result of a pure task, so Dask builds it again from the files if its worker dies.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from kithrec._util.arrays import Array
from kithrec.data.blocks import BlockedMatrix
from kithrec.data.sparse import SparseRows
from kithrec.distributed.cluster import Cluster, Future, itself, worker_threads

_ROW_COST = 16  # Rotating and solving a row takes as long as so many entries do.


def balanced_bounds(rows: Array, weights: Array, n_rows: int, n_blocks: int) -> Array:
    """Return the bounds of blocks of about equal work. The ascending `rows` have `weights` entries each."""
    work = np.cumsum(weights) + _ROW_COST * (rows + 1.0)
    steps = np.column_stack([work - weights - _ROW_COST, work]).ravel()
    total = weights.sum() + _ROW_COST * n_rows
    edges = np.column_stack([rows, rows + 1]).ravel()
    inner = np.interp(total * np.arange(1, n_blocks) / n_blocks, [0, *steps, total], [0, *edges, n_rows])
    return np.unique(np.concatenate([[0], inner.round(), [n_rows]]).astype(np.int64))


def _transposed(first_row: int, block: SparseRows) -> SparseRows:
    if not np.isfinite(block.values).all():
        raise FloatingPointError
    columns = block.transposed(worker_threads())
    return columns._replace(indices=columns.indices + np.int32(first_row))


def rows_between(start: int, stop: int, rows: SparseRows) -> SparseRows:
    """Return a copy of those rows, so that the whole can be dropped."""
    indptr = rows.indptr[start : stop + 1]
    entries = slice(indptr[0], indptr[-1])
    return SparseRows(indptr - indptr[0], rows.indices[entries].copy(), rows.values[entries].copy(), rows.n_columns)


def _hstack(n_columns: int, parts: list[SparseRows]) -> SparseRows:
    rows = np.concatenate([part.row_numbers() for part in parts])
    indices, values = (np.concatenate([part[j] for part in parts]) for j in (1, 2))
    return SparseRows.from_triplets(rows, indices, values, (parts[0].n_rows, n_columns))


def _digest(first_row: int, rows_of: Callable[[Any], SparseRows], block: Any) -> int:
    return rows_of(block).digest(first_row)


def _applied(function: Callable[[SparseRows], Any], rows_of: Callable[[Any], SparseRows], block: Any) -> Any:
    return function(rows_of(block))


class DistributedMatrix(BlockedMatrix):
    def __init__(
        self,
        cluster: Cluster,
        blocks: list[Future],
        bounds: Array,
        n_columns: int,
        rows_of: Callable[[Any], SparseRows] = itself,
    ) -> None:
        """Wrap `blocks`, in each of whose results `rows_of` finds the rows."""
        self.cluster = cluster
        self.blocks = blocks
        self.bounds = bounds
        self._n_columns = n_columns
        self._rows_of = rows_of

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.bounds[-1]), self._n_columns

    def tasks(self, function: Callable[[SparseRows], Any]) -> list[Future]:
        task = partial(_applied, function, self._rows_of)
        return [self.cluster.submit(task, block, home=b) for b, block in enumerate(self.blocks)]

    def total(self, function: Callable[[SparseRows], Any]) -> Any:
        return sum(self.cluster.results(self.tasks(function)))

    def digest(self) -> int:
        pairs = zip(self.bounds.tolist(), self.blocks, strict=False)
        tasks = (self.cluster.submit(partial(_digest, start, self._rows_of), block) for start, block in pairs)
        return int(sum(self.cluster.results(tasks))) % 2**64

    def mapped(self, function: Callable[[SparseRows], SparseRows]) -> "DistributedMatrix":
        return DistributedMatrix(self.cluster, self.tasks(function), self.bounds, self._n_columns)

    def column_bounds(self, n_blocks: int) -> Array:
        return balanced_bounds(np.arange(self._n_columns), self.column_counts(), self._n_columns, n_blocks)

    def transposed(self, bounds: Array) -> "DistributedMatrix":
        submit = self.cluster.submit
        starts = self.bounds.tolist()
        turned = [
            submit(partial(_applied, partial(_transposed, starts[b]), self._rows_of), block, home=b)
            for b, block in enumerate(self.blocks)
        ]
        blocks = [
            submit(
                partial(_hstack, self.shape[0]),
                [submit(partial(rows_between, *span), one) for one in turned],
                home=b,
            )
            for b, span in enumerate(pairwise(bounds.tolist()))
        ]
        return DistributedMatrix(self.cluster, blocks, bounds, self.shape[0])
