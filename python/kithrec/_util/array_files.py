"""Arrays and their description in one safetensors file, with checksums that show any damage."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from kithrec._util.arrays import Array
from kithrec._util.outputs import replacing
from kithrec._util.paths import PathLike, shown, utf8_named
from kithrec._util.remote import fetched, opened, version_of
from kithrec._util.resources import require_memory

_LONGEST_HEADER = 100_000_000  # As safetensors has it.
_NUMBERS_AT_ONCE = 1 << 21


class DamageError(Exception):
    """A file is damaged. The message says how, as a clause."""


@dataclass(frozen=True)
class Streamed:
    """An array that is never in memory whole. It will do wherever one is only written or summed."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    parts: Callable[[], Iterable[Array]]  # In order, along the first axis.

    def view(self, dtype: type) -> "Streamed":
        return Streamed(np.dtype(dtype), self.shape, lambda: (part.view(dtype) for part in self.parts()))

    def whole(self) -> Array:
        array = np.empty(self.shape, self.dtype)
        start = 0
        for part in self.parts():
            array[start : start + len(part)] = part
            start += len(part)
        return array


def checksum(*arrays: Array | Streamed, copy_to: Callable[[memoryview], object] | None = None) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype.name}{list(array.shape)}".encode())
        for part in array.parts() if isinstance(array, Streamed) else [array]:
            digest.update(data := np.ascontiguousarray(part).reshape(-1).data)
            if copy_to is not None:
                copy_to(data)
    return digest.hexdigest()


def metadata_checksum(metadata: dict[str, str]) -> str:
    rest = {key: value for key, value in metadata.items() if key != "metadata_checksum"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()


def write(path: PathLike, arrays: dict[str, Array], metadata: dict[str, str]) -> str:
    """Write the file, and return the checksum of its metadata, which differs between any two contents."""
    if any(isinstance(array, Streamed) for array in arrays.values()):
        with replacing(path) as scratch, scratch.open("wb") as stream:
            return _write_in_parts(stream, arrays, metadata)
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}  # safetensors ignores strides.
    metadata = metadata | {"checksums": json.dumps({name: checksum(array) for name, array in arrays.items()})}
    with replacing(path) as scratch, utf8_named(scratch.parent) as folder:
        try:
            save_file(arrays, Path(folder, scratch.name), metadata | {"metadata_checksum": metadata_checksum(metadata)})
        except SafetensorError as error:
            raise OSError(str(error).rpartition("error: ")[2]) from error
    return metadata_checksum(metadata)


def to_bytes(arrays: dict[str, Array], metadata: dict[str, str]) -> bytes:
    """Return the file that `write` would make. The same contents give the same bytes, as hashes of pickles need."""
    _write_in_parts(stream := BytesIO(), arrays, metadata)
    return stream.getvalue()


def from_bytes(file: bytes, check_kind: Callable[[dict[str, str]], None]) -> tuple[dict[str, Array], dict[str, str]]:
    """Return the arrays and the metadata of a file in memory, with the checks of `read`."""
    slices = ArraySlices(BytesIO(file))
    check_kind(slices.metadata)
    slices.check()
    return {name: slices.rows(name).copy() for name in slices.shapes}, slices.metadata


def _write_in_parts(stream: IO[bytes], arrays: dict[str, Any], metadata: dict[str, str]) -> str:
    """Write the file a part at a time, where safetensors' own writer needs every array in memory.

    The header is written last, over one of the same length.
    """
    layout = {}
    end = 0
    for name in sorted(arrays, key=lambda name: -arrays[name].dtype.itemsize):  # Which keeps each one aligned.
        dtype = arrays[name].dtype
        offsets = [end, end := end + dtype.itemsize * math.prod(arrays[name].shape)]
        layout[name] = {
            "dtype": f"{dtype.kind.upper()}{8 * dtype.itemsize}",
            "shape": arrays[name].shape,
            "data_offsets": offsets,
        }

    def header(checksums: dict[str, str]) -> tuple[bytes, str]:
        described = metadata | {"checksums": json.dumps(checksums)}
        whole = metadata_checksum(described)
        text = json.dumps({"__metadata__": described | {"metadata_checksum": whole}} | layout, separators=(",", ":"))
        text += " " * (-len(text) % 8)
        return len(text).to_bytes(8, "little") + text.encode(), whole

    stream.write(header(dict.fromkeys(layout, checksum()))[0])
    start, whole = header({name: checksum(arrays[name], copy_to=stream.write) for name in layout})
    stream.seek(0)
    stream.write(start)
    return whole


def read_metadata(path: PathLike) -> dict[str, str] | None:
    """The metadata alone, unchecked. None if there is no such file, or it is of another kind."""
    try:
        with opened(path) as stream:
            return ArraySlices(stream).metadata
    except (DamageError, OSError):
        return None


def read(path: PathLike, check_kind: Callable[[dict[str, str]], None]) -> tuple[dict[str, Array], dict[str, str]]:
    """Return a file's arrays and metadata, or raise DamageError.

    `check_kind` sees the metadata first, since another kind of file may have other checksums.
    """
    require_memory((version_of(path) or (0,))[0], f"Loading {shown(path)}", "Use a larger machine.")
    try:
        with fetched(path) as file, utf8_named(file) as name, safe_open(name, framework="numpy") as tensors:
            check_kind(metadata := tensors.metadata() or {})
            if metadata.get("metadata_checksum") != metadata_checksum(metadata):
                raise DamageError("its description fails its checksum")
            arrays = {key: tensors.get_tensor(key) for key in tensors.keys()}  # noqa: SIM118  Not a dict.
    except (SafetensorError, TypeError, AttributeError) as error:  # The last two are for dtypes that NumPy lacks.
        raise DamageError(str(error)) from None
    if json.loads(metadata["checksums"]) != {name: checksum(array) for name, array in arrays.items()}:
        raise DamageError("its arrays fail their checksums")
    return arrays, metadata


class ArraySlices:
    """Parts of a file's arrays, by seeking, which also works in object storage. Raises DamageError."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        if (length := int.from_bytes(stream.read(8), "little")) > _LONGEST_HEADER:
            raise DamageError("it has no header")
        try:
            header = json.loads(stream.read(length))
            self.metadata = {str(key): str(value) for key, value in header.pop("__metadata__", {}).items()}
            self.shapes = {name: tuple(map(int, one["shape"])) for name, one in header.items()}
            self._dtypes = {
                name: np.dtype(f"{one['dtype'][0].lower()}{int(one['dtype'][1:]) // 8}") for name, one in header.items()
            }
            self._starts = {name: 8 + length + int(one["data_offsets"][0]) for name, one in header.items()}
        except (ValueError, TypeError, KeyError, AttributeError, IndexError, RecursionError):
            raise DamageError("it has no header") from None

    def rows(self, name: str, start: int = 0, stop: int | None = None) -> Array:
        length, *rest = self.shapes[name]
        stop = length if stop is None else min(stop, length)
        width = self._dtypes[name].itemsize * math.prod(rest)
        self._stream.seek(self._starts[name] + start * width)
        if len(data := self._stream.read((stop - start) * width)) != (stop - start) * width:
            raise DamageError("it is cut short")
        return np.frombuffer(data, self._dtypes[name]).reshape(stop - start, *rest)

    def check(self) -> None:
        """Check every checksum, reading a little at a time."""
        if self.metadata.get("metadata_checksum") != metadata_checksum(self.metadata):
            raise DamageError("its description fails its checksum")
        if json.loads(self.metadata["checksums"]) != {name: checksum(self._streamed(name)) for name in self.shapes}:
            raise DamageError("its arrays fail their checksums")

    def _streamed(self, name: str) -> Streamed:
        shape = self.shapes[name]
        step = max(_NUMBERS_AT_ONCE // max(math.prod(shape[1:]), 1), 1)
        return Streamed(
            self._dtypes[name], shape, lambda: (self.rows(name, j, j + step) for j in range(0, shape[0], step))
        )
