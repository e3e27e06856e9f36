"""A sparse matrix whose rows lie on a cluster. Of B blocks, block b has the rows b, b + B, b + 2B, ...

Taking rows in turn evens the blocks with no need to count first. Each block is the result of a pure task, so
Dask builds it again from the files if its worker dies.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from kithrec._native.padding import padded_copy
from kithrec._util.arrays import Array, Floats, Mask
from kithrec.data.blocks import BlockedMatrix
from kithrec.data.sparse import SparseRows
from kithrec.distributed.cluster import Cluster, Future, worker_threads


def partition_rows(rows: Array, others: Sequence[Array], n_blocks: int) -> list[list[Array]]:
    """For each block, its own numbers of the `rows` that it has and those entries of `others`, in their order."""
    local_rows, block = np.divmod(rows, np.int32(n_blocks))
    order = np.argsort(block.astype(np.min_scalar_type(n_blocks)), kind="stable")
    parts = np.split(order, np.cumsum(np.bincount(block, minlength=n_blocks))[:-1])
    return [[array[part] for array in (local_rows, *others)] for part in parts]


def shuffle_to_blocks(
    cluster: Cluster, partitions: list[Future], n_blocks: int, join: Callable[..., Any]
) -> list[Future]:
    """join(b, the part for block b of each of `partitions`), for each block."""
    return [
        cluster.submit(
            partial(join, b), [cluster.submit(partial(_pick, b), partition) for partition in partitions], home=b
        )
        for b in range(n_blocks)
    ]


def _pick(number: int, partition: list[Any]) -> Any:
    return partition[number]


def _partition_columns(number: int, n_blocks: int, block: SparseRows) -> list[list[Array]]:
    return partition_rows(
        block.indices, (block.row_numbers() * np.int32(n_blocks) + np.int32(number), block.values), n_blocks
    )


def _join_columns(shape: tuple[int, int], n_blocks: int, number: int, parts: list[list[Array]]) -> SparseRows:
    rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
    if not np.isfinite(values).all():
        raise FloatingPointError
    return SparseRows.from_triplets(rows, columns, values, (len(range(number, shape[0], n_blocks)), shape[1]))


def _touched(block: SparseRows) -> Array:
    return np.packbits(block.column_counts() > 0)


def _unpacked(bits: Array, count: int) -> Mask:
    return np.unpackbits(bits, count=count).view(bool)


def _apply_to_block(
    kernel: Callable[..., object], fixed: Floats, out: Floats, by_row: list[Array], block: SparseRows, touched: Array
) -> Floats:
    result = padded_copy(out)
    narrow = block.compact_columns(_unpacked(touched, block.n_columns))
    kernel(narrow, padded_copy(fixed), result, worker_threads(), *map(np.array, by_row))
    return np.ascontiguousarray(result[:, : out.shape[1]])


class DistributedMatrix(BlockedMatrix):
    def __init__(self, cluster: Cluster, blocks: list[Future], shape: tuple[int, int]) -> None:
        self._cluster = cluster
        self.blocks = blocks
        self._shape = shape

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @property
    def local_entries(self) -> int:
        return 0

    def _tasks(self, function: Callable[[SparseRows], Any]) -> Iterator[Future]:
        return (self._cluster.submit(function, block) for block in self.blocks)

    def per_row(self, function: Callable[[SparseRows], Array]) -> Array:
        parts = list(self._cluster.results(self._tasks(function)))
        whole = np.empty(self._shape[0], parts[0].dtype)
        for number, part in enumerate(parts):
            whole[number :: len(parts)] = part
        return whole

    def total(self, function: Callable[[SparseRows], Any]) -> Any:
        return sum(self._cluster.results(self._tasks(function)))

    def mapped(self, function: Callable[[SparseRows], SparseRows]) -> "DistributedMatrix":
        return DistributedMatrix(self._cluster, list(self._tasks(function)), self._shape)

    def transposed(self, threads: int) -> "DistributedMatrix":
        count = len(self.blocks)
        shape = self._shape[::-1]
        partitions = [
            self._cluster.submit(partial(_partition_columns, b, count), block) for b, block in enumerate(self.blocks)
        ]
        return DistributedMatrix(
            self._cluster,
            shuffle_to_blocks(self._cluster, partitions, count, partial(_join_columns, shape, count)),
            shape,
        )

    @cached_property
    def _touched(self) -> list[Future]:
        return list(self._tasks(_touched))

    def map_with_factors(
        self, kernel: Callable[..., object], fixed: Floats, out: Floats, threads: int, *by_row: Array
    ) -> None:
        """Results come to the driver and go out again as constants, so that no task depends on an earlier epoch's."""
        count = len(self.blocks)

        def tasks() -> Iterator[Future]:
            for b, (block, bits) in enumerate(zip(self.blocks, self._touched, strict=True)):
                touched = _unpacked(bits.result(), len(fixed))
                block_out, *rest = (np.ascontiguousarray(array[b::count]) for array in (out, *by_row))
                task = partial(_apply_to_block, kernel, fixed if touched.all() else fixed[touched], block_out, rest)
                yield self._cluster.submit(task, block, bits)

        for b, result in enumerate(self._cluster.results(tasks())):
            out[b::count] = result

    def gathered(self) -> SparseRows:
        indptr = np.concatenate([[0], np.cumsum(self.lengths())], dtype=np.int64)
        whole = SparseRows(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32), self._shape[1])
        for b, block in enumerate(self._cluster.results(self.blocks)):
            starts = indptr[:-1][b :: len(self.blocks)]
            places = np.repeat(starts - block.indptr[:-1], block.lengths()) + np.arange(block.nnz)
            whole.indices[places] = block.indices
            whole.values[places] = block.values
        return whole
