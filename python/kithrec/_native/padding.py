"""Factor matrices as the kernels take them."""

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Floats


def padded(n_rows: int, factors: int) -> Floats:
    """Zeros, with columns added up to a whole number of registers, starting on a cache line."""
    width = -(-factors // kernels.FACTOR_MULTIPLE) * kernels.FACTOR_MULTIPLE
    memory = np.zeros(n_rows * width + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + n_rows * width].reshape(n_rows, width)


def padded_copy(vectors: Floats) -> Floats:
    copy = padded(*vectors.shape)
    copy[:, : vectors.shape[1]] = vectors
    return copy
