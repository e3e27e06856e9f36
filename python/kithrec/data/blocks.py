"""A sparse matrix that is worked on in blocks of rows, so that one fit serves a machine and a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kithrec._util.arrays import Array, Floats, Offsets
from kithrec.data.sparse import SparseRows


class BlockedMatrix(ABC):
    """A local or a distributed matrix. A function that is given a block must treat a row alike in any block."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @property
    @abstractmethod
    def local_entries(self) -> int:
        """How many entries are in this process's memory."""

    @abstractmethod
    def per_row(self, function: Callable[[SparseRows], Array]) -> Array: ...

    @abstractmethod
    def total(self, function: Callable[[SparseRows], Any]) -> Any: ...

    @abstractmethod
    def mapped(self, function: Callable[[SparseRows], SparseRows]) -> "BlockedMatrix": ...

    @abstractmethod
    def transposed(self, threads: int) -> "BlockedMatrix": ...

    @abstractmethod
    def map_with_factors(
        self, kernel: Callable[..., object], fixed: Floats, out: Floats, threads: int, *by_row: Array
    ) -> None:
        """Runs kernel(block, fixed, out, threads, *by_row), which reads `fixed` only where the block has entries."""

    @abstractmethod
    def gathered(self) -> SparseRows:
        """All the rows, in this process."""

    def lengths(self) -> Offsets:
        return self.per_row(SparseRows.lengths)

    def column_counts(self) -> Offsets:
        return np.asarray(self.total(SparseRows.column_counts))

    def absolute_sum(self) -> float:
        return float(self.total(SparseRows.absolute_sum))

    def row_digests(self) -> Array:
        return self.per_row(SparseRows.row_digests)


@dataclass(frozen=True)
class LocalMatrix(BlockedMatrix):
    """A matrix in this process's memory, as one block."""

    rows: SparseRows

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    @property
    def local_entries(self) -> int:
        return self.rows.nnz

    def per_row(self, function: Callable[[SparseRows], Array]) -> Array:
        return function(self.rows)

    def total(self, function: Callable[[SparseRows], Any]) -> Any:
        return function(self.rows)

    def mapped(self, function: Callable[[SparseRows], SparseRows]) -> "LocalMatrix":
        return LocalMatrix(function(self.rows))

    def transposed(self, threads: int) -> "LocalMatrix":
        return LocalMatrix(self.rows.transposed(threads))

    def map_with_factors(
        self, kernel: Callable[..., object], fixed: Floats, out: Floats, threads: int, *by_row: Array
    ) -> None:
        kernel(self.rows, fixed, out, threads, *by_row)

    def gathered(self) -> SparseRows:
        return self.rows
