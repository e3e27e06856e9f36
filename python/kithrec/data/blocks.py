"""A sparse matrix that is summed over in blocks of rows, so that one set of rules serves a machine and a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kithrec._util.arrays import Array, Offsets
from kithrec.data.sparse import SparseRows


class BlockedMatrix(ABC):
    """A local or a distributed matrix. Nothing that it gives has a number for each row."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abstractmethod
    def total(self, function: Callable[[SparseRows], Any]) -> Any:
        """Return the sum of `function` over the blocks."""

    @abstractmethod
    def digest(self) -> int:
        """Return a digest of the entries, which is the same however the rows are spread."""

    def length_sums(self) -> Array:
        return np.asarray(self.total(SparseRows.length_sums))

    def column_counts(self) -> Offsets:
        return np.asarray(self.total(SparseRows.column_counts))

    def absolute_sum(self) -> float:
        return float(self.total(SparseRows.absolute_sum))


@dataclass(frozen=True)
class LocalMatrix(BlockedMatrix):
    """A matrix in this process's memory, as one block."""

    rows: SparseRows

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    def total(self, function: Callable[[SparseRows], Any]) -> Any:
        return function(self.rows)

    def digest(self) -> int:
        return self.rows.digest()
