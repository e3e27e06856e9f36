"""The largest part of a matrix in which every row and column has enough entries."""

import numpy as np

from kithrec._util.arrays import Mask
from kithrec.data.sparse import SparseRows


def k_core(rows: SparseRows, row_least: int, column_least: int) -> tuple[Mask, Mask]:
    """Mark the rows and the columns that stay. Each entry is visited at most twice, however many rounds it takes."""
    sides = (rows, rows.transposed())
    least = (row_least, column_least)
    counts = [side.lengths() for side in sides]
    kept = [count >= minimum for count, minimum in zip(counts, least, strict=True)]
    leaving = [np.flatnonzero(~mask) for mask in kept]
    while len(leaving[0]) or len(leaving[1]):
        for side, other in ((0, 1), (1, 0)):
            touched, losses = np.unique(sides[side].take(leaving[side]).indices, return_counts=True)
            counts[other][touched] -= losses
            fallen = touched[kept[other][touched] & (counts[other][touched] < least[other])]
            kept[other][fallen] = False
            leaving[side] = leaving[side][:0]
            leaving[other] = np.concatenate([leaving[other], fallen])
    return kept[0], kept[1]
