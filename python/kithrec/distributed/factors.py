"""Factors that stay on the workers, and the rows of them that each block of the other side is sent."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from kithrec._native.padding import Layout, plain_product
from kithrec._util.arrays import Array, Floats, Positions
from kithrec.data.sparse import SparseRows
from kithrec.distributed.cluster import Cluster, Future, worker_threads
from kithrec.distributed.matrix import DistributedMatrix

_WHOLE_FROM = 0.75  # A block that touches this share of another's rows gets them all, which saves picking them.


class Factors(NamedTuple):
    """The rows of `blocks`, times `change` if there is one. Whoever next reads them applies it, in the same pass."""

    blocks: list[Future]
    change: Floats | None = None
    is_packed: bool = False

    def times(self, change: Array) -> "Factors":
        assert self.change is None
        return self._replace(change=np.ascontiguousarray(change, np.float32))

    def applied(self, cluster: Cluster, layout: Layout | None = None) -> "Factors":
        """Apply `change`. Pack the result if `layout` is packed; else leave no padding, which differs between CPUs."""
        packing = layout if layout and layout.is_packed else None
        if self.change is None and self.is_packed == bool(packing):
            return self
        assert self.change is not None or packing
        task = partial(_product, self.change, packing)
        return Factors([cluster.submit(task, one, home=b) for b, one in enumerate(self.blocks)], None, bool(packing))


def _product(change: Floats | None, layout: Layout | None, rows: Array) -> Array:
    small = np.eye(rows.shape[1]) if change is None else np.array(change)
    multiply = plain_product if layout is None else layout.product
    return multiply(rows, small, worker_threads())


class Narrowed(NamedTuple):
    """A block's rows, with only the columns that it will be sent."""

    rows: SparseRows
    wanted: list[Positions | None]  # Of each block of the other side: which rows, or None for all.


def _narrowed(column_bounds: Array, rows: SparseRows) -> Narrowed:
    touched = rows.column_counts() > 0
    wanted: list[Positions | None] = []
    for start, stop in pairwise(column_bounds.tolist()):
        if is_whole := touched[start:stop].mean() >= _WHOLE_FROM:
            touched[start:stop] = True
        wanted.append(None if is_whole else np.flatnonzero(touched[start:stop]).astype(np.int32))
    return Narrowed(rows.compact_columns(touched), wanted)


def _counts(block: Narrowed) -> list[int | None]:
    return [None if rows is None else len(rows) for rows in block.wanted]


def _wanted(number: int, block: Narrowed) -> Positions | None:
    return block.wanted[number]


def _run(
    kernel: Callable[..., object],
    layout: Layout,
    change: Floats | None,
    block: Narrowed,
    pieces: list[Floats],
    start: Floats | None,
    *more: Any,
) -> tuple[Floats, Floats]:
    """Run `kernel` on one block, and return its new factors and their Gram matrix."""
    threads = worker_threads()
    stored = slice(None if layout.is_packed else layout.factors)
    fixed = (layout.empty if layout.is_packed else layout.zeros)(block.rows.n_columns)
    if pieces:
        np.concatenate(pieces, out=fixed[:, stored])
    if start is None:
        out = layout.zeros(block.rows.n_rows)
    else:
        out = layout.product(start, np.eye(layout.factors) if change is None else np.array(change), threads)
    kernel(block.rows, fixed, out, threads, *more)
    return np.ascontiguousarray(out[:, stored]), layout.gram(out, threads)


class Routes:
    """One side of a matrix, whose blocks' tasks get the rows that they touch from the workers that hold them."""

    def __init__(self, matrix: DistributedMatrix, column_bounds: Array) -> None:
        self._cluster = cluster = matrix.cluster
        self.bounds = matrix.bounds
        self._blocks = matrix.tasks(partial(_narrowed, column_bounds))
        counts = cluster.results([cluster.submit(_counts, block) for block in self._blocks])
        # By block, and then by each of the other side's that it needs: a task's result that says which rows, or None.
        self._wanted = [
            {a: count and cluster.submit(partial(_wanted, a), block) for a, count in enumerate(theirs) if count != 0}
            for block, theirs in zip(self._blocks, counts, strict=True)
        ]

    def run(
        self,
        kernel: Callable[..., object],
        layout: Layout,
        fixed: Factors,
        start: Factors | None = None,
        *more: list[Future],
    ) -> tuple[Factors, Floats]:
        """Run kernel(rows, fixed, out, threads, *more) on each block from `start`. Return `out` and its Gram matrix."""
        cluster = self._cluster
        fixed = fixed.applied(cluster, layout)
        task = partial(_run, kernel, layout, start and start.change)
        results = []
        for b, (block, wanted) in enumerate(zip(self._blocks, self._wanted, strict=True)):
            pieces = [
                fixed.blocks[a]
                if rows is None
                else cluster.submit(partial(np.take, axis=0), fixed.blocks[a], rows, home=a)
                for a, rows in wanted.items()
            ]
            results.append(
                cluster.submit(task, block, pieces, start and start.blocks[b], *(one[b] for one in more), home=b)
            )
        blocks, grams = ([cluster.submit(partial(_part, j), result) for result in results] for j in range(2))
        del results
        gram = np.sum(list(cluster.results(grams)), axis=0, dtype=np.float64)
        return Factors(blocks, None, layout.is_packed), np.asarray(gram, np.float32)


def _part(number: int, result: tuple[Any, ...]) -> Any:
    return result[number]
