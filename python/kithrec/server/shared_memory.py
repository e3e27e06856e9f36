"""Handing an object to other processes as a pickle whose arrays they all map, and so hold once between them.

The file is scratch: only a server's own child writes one, into a folder of its user's alone.
"""

import mmap
import pickle
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from kithrec._util.arrays import Array
from kithrec._util.cache import Cache
from kithrec.data.ids import Ids
from kithrec.training.state import FittedState

_CACHE_LINE = 64  # An array keeps its place within a cache line, which some kernels chose.
_LEAST_MAPPED = 256


def _blank(kind: type[Any]) -> Any:
    return object.__new__(kind)


class _Writer(pickle.Pickler):
    def __init__(self, arrays: BinaryIO, rest: BytesIO) -> None:
        super().__init__(rest, pickle.HIGHEST_PROTOCOL)
        self._arrays = arrays
        self._written: dict[int, tuple[Array, int]] = {}  # It holds each array, so that no other gets its id.

    def persistent_id(self, value: object) -> object:
        """Write an array to the file, and return its place there. A view shares the bytes of its base."""
        if not isinstance(value, np.ndarray) or value.dtype.hasobject or value.nbytes < _LEAST_MAPPED:
            return None
        whole = value
        while isinstance(whole.base, np.ndarray):
            whole = whole.base
        if not whole.flags.c_contiguous:
            value = whole = np.ascontiguousarray(value)
        if id(whole) not in self._written:
            self._arrays.write(bytes((whole.ctypes.data - self._arrays.tell()) % _CACHE_LINE))
            self._written[id(whole)] = whole, self._arrays.tell()
            self._arrays.write(whole.reshape(-1).view(np.uint8).data)
        offset = self._written[id(whole)][1] + value.ctypes.data - whole.ctypes.data
        return value.shape, value.dtype.str, offset, value.strides

    def reducer_override(self, value: Any) -> Any:
        """Keep the indexes that an object has built, which its own pickle would leave out."""
        if isinstance(value, Cache):
            return Cache, (), None, None, iter(value.items())
        if isinstance(value, FittedState | Ids):
            return _blank, (type(value),), vars(value)
        return NotImplemented


class _Reader(pickle.Unpickler):
    def __init__(self, memory: mmap.mmap) -> None:
        super().__init__(BytesIO(memory[int.from_bytes(memory[-8:]) : -8]))
        self._memory = memory

    def persistent_load(self, place: Any) -> Array:
        shape, dtype, offset, strides = place
        return np.ndarray(shape, dtype, self._memory, offset, strides)


def write(path: Path, value: object) -> None:
    with path.open("wb") as stream:
        rest = BytesIO()
        _Writer(stream, rest).dump(value)
        stream.write(rest.getvalue() + stream.tell().to_bytes(8))


def read(path: Path) -> Any:
    with path.open("rb") as stream:
        memory = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    np.frombuffer(memory, np.uint8)[:: mmap.PAGESIZE].max()  # So that no request waits for a page.
    return _Reader(memory).load()
