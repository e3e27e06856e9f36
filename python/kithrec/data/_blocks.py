"""A sparse matrix that is worked on in blocks of rows, so that one fit serves a machine and a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array, Floats, Offsets
from ._sparse import SparseRows


class Blocks(ABC):
    """Each function is given a block, and must treat a row alike whichever block it is in."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @property
    @abstractmethod
    def entries_here(self) -> int:
        """How many are in this process's memory."""

    @abstractmethod
    def per_row(self, function: Callable[[SparseRows], Array]) -> Array: ...

    @abstractmethod
    def total(self, function: Callable[[SparseRows], Any]) -> Any: ...

    @abstractmethod
    def mapped(self, function: Callable[[SparseRows], SparseRows]) -> "Blocks": ...

    @abstractmethod
    def transposed(self, threads: int) -> "Blocks": ...

    @abstractmethod
    def against(self, kernel: Callable[..., object], fixed: Floats, out: Floats, threads: int, *by_row: Array) -> None:
        """Runs kernel(block, fixed, out, threads, *by_row), which reads `fixed` only where the block has entries."""

    def lengths(self) -> Offsets:
        return self.per_row(SparseRows.lengths)

    def column_counts(self) -> Offsets:
        return np.asarray(self.total(SparseRows.column_counts))

    def absolute_sum(self) -> float:
        return float(self.total(SparseRows.absolute_sum))

    def row_digests(self) -> Array:
        return self.per_row(SparseRows.row_digests)


@dataclass(frozen=True)
class Whole(Blocks):
    """One block, here."""

    rows: SparseRows

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    @property
    def entries_here(self) -> int:
        return self.rows.nnz

    def per_row(self, function: Callable[[SparseRows], Array]) -> Array:
        return function(self.rows)

    def total(self, function: Callable[[SparseRows], Any]) -> Any:
        return function(self.rows)

    def mapped(self, function: Callable[[SparseRows], SparseRows]) -> "Whole":
        return Whole(function(self.rows))

    def transposed(self, threads: int) -> "Whole":
        return Whole(self.rows.transposed(threads))

    def against(self, kernel: Callable[..., object], fixed: Floats, out: Floats, threads: int, *by_row: Array) -> None:
        kernel(self.rows, fixed, out, threads, *by_row)
