"""Arrays whose blocks lie on the workers, and pass through this machine a few megabytes at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from kithrec._util.array_files import Streamed
from kithrec._util.arrays import Array
from kithrec.distributed.cluster import Cluster, Future, itself

_PART_BYTES = 1 << 22


def _slice(array_of: Callable[[Any], Array], start: int, stop: int, offset: int, dtype: Any, block: Any) -> Array:
    part = array_of(block)[start:stop].astype(dtype)
    return part + offset if offset else part


def streamed(
    cluster: Cluster,
    blocks: list[Future],
    lengths: Sequence[int] | Array,
    dtype: Any,
    row_shape: tuple[int, ...] = (),
    array_of: Callable[[Any], Array] = itself,
    offsets: Sequence[int] | Array | None = None,
) -> Streamed:
    """Stream the first `lengths` rows of the array that `array_of` finds in each block, plus its block's offset."""
    step = max(_PART_BYTES // (np.dtype(dtype).itemsize * max(math.prod(row_shape), 1)), 1)

    def tasks() -> Iterator[Future]:
        for b, (block, length) in enumerate(zip(blocks, map(int, lengths), strict=True)):
            offset = 0 if offsets is None else int(offsets[b])
            for start in range(0, length, step):
                yield cluster.submit(partial(_slice, array_of, start, min(start + step, length), offset, dtype), block)

    return Streamed(np.dtype(dtype), (int(sum(lengths)), *row_shape), lambda: cluster.results(tasks(), 4))
