"""Factor matrices as the kernels take them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats
from kithrec._util.threads import in_parallel, runs_of

_COPIED_AT_ONCE = 1 << 20


def _aligned(allocate: Callable[..., Array], n_rows: int, width: int, dtype: type) -> Array:
    """Starting on a cache line."""
    memory = allocate(n_rows * width + 16, dtype)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + n_rows * width].reshape(n_rows, width)


def padded(n_rows: int, factors: int) -> Floats:
    """Zeros, with columns added up to a whole number of registers."""
    return Layout(factors).zeros(n_rows)


def padded_halves(n_rows: int, columns: int) -> Array:
    """Zeros in half precision, as wide as `padded` makes them. The kernels take their bits, as uint16."""
    return np.zeros((n_rows, Layout(columns).width), np.float16)


def padded_copy(vectors: Floats) -> Floats:
    def fill(rows: slice) -> None:
        copy[rows, : vectors.shape[1]] = vectors[rows]

    copy = padded(*vectors.shape)
    step = _COPIED_AT_ONCE // max(vectors.shape[1], 1) + 1
    in_parallel(fill, runs_of(len(vectors), step))
    return copy


class Layout(NamedTuple):
    """Padded floats, or pairs of factors packed into words as cpp/core/packed.hpp describes."""

    factors: int
    is_packed: bool = False

    @property
    def width(self) -> int:
        multiple = 2 * kernels.PACKED_MULTIPLE if self.is_packed else kernels.FACTOR_MULTIPLE
        return -(-self.factors // multiple) * multiple

    @property
    def dtype(self) -> type:
        return np.uint32 if self.is_packed else np.float32

    def empty(self, n_rows: int) -> Array:
        return _aligned(np.empty, n_rows, self.width // (1 + self.is_packed), self.dtype)

    def zeros(self, n_rows: int) -> Array:
        return _aligned(np.zeros, n_rows, self.width // (1 + self.is_packed), self.dtype)

    def product(self, vectors: Array, small: Array, threads: int) -> Array:
        """vectors · small, in this layout. `vectors` may be in any."""
        return multiply(vectors, small, self.empty(len(vectors)), threads)

    def gram(self, vectors: Array, threads: int) -> Floats:
        kernel = kernels.rough_gram if self.is_packed else kernels.gram
        return kernel(vectors, threads)[: self.factors, : self.factors]


def multiply(vectors: Array, small: Array, out: Array, threads: int) -> Array:
    """Returns `out`, which may be `vectors`, and whose padding becomes zero."""
    kernel = kernels.rough_multiply if out.dtype == np.uint32 else kernels.multiply  # Packing rounds far more.
    kernel(vectors, np.ascontiguousarray(small, np.float32), out, threads)
    return out


def plain_product(vectors: Array, small: Array, threads: int) -> Floats:
    """As floats with no padding."""
    return multiply(vectors, small, _aligned(np.empty, len(vectors), small.shape[1], np.float32), threads)
