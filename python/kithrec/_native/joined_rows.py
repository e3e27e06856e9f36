"""A matrix made of scaled blocks of columns, which the search reads without joining them."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from kithrec._util.arrays import Floats

_LEAST_BYTES = 1 << 28  # A smaller matrix is worth a copy, whose rows are quicker to read.


class JoinedRows:
    """Row i has vectors[i] · scales[i] of each block, side by side. Indexing by rows gives an array."""

    dtype = np.dtype(np.float32)

    def __init__(self, blocks: Sequence[tuple[Floats, Floats]]) -> None:
        self.blocks = tuple(blocks)  # The kernels read them, as cpp/rank/item_vectors.hpp describes.
        self.shape = len(blocks[0][1]), sum(vectors.shape[1] for vectors, _ in blocks)
        self.size = self.shape[0] * self.shape[1]
        self.nbytes = self.size * self.dtype.itemsize  # Of the whole matrix.

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Floats:
        out = np.empty((*self.blocks[0][1][rows].shape, self.shape[1]), self.dtype)
        start = 0
        for vectors, scales in self.blocks:
            np.multiply(vectors[rows], scales[rows, None], out=out[..., start : start + vectors.shape[1]])
            start += vectors.shape[1]
        return out

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self[:].astype(dtype or self.dtype, copy=False)

    def for_scorer(self) -> Floats:
        """Return the whole matrix, or if that is large, this object typed as one."""
        return self[:] if self.nbytes < _LEAST_BYTES else cast(Floats, self)
