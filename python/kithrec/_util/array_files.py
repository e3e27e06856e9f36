"""Arrays and their description in one safetensors file, with checksums that show any damage."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from kithrec._util.arrays import Array
from kithrec._util.outputs import replacing
from kithrec._util.paths import PathLike, readable, shown, utf8_named
from kithrec._util.resources import require_memory


class DamageError(Exception):
    """What is wrong with a file, as a clause."""


def checksum(*arrays: Array) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype.name}{list(array.shape)}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).data)
    return digest.hexdigest()


def metadata_checksum(metadata: dict[str, str]) -> str:
    rest = {key: value for key, value in metadata.items() if key != "metadata_checksum"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()


def write(path: PathLike, arrays: dict[str, Array], metadata: dict[str, str]) -> str:
    """Returns the checksum of the metadata, which differs between any two contents."""
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}  # safetensors ignores strides.
    metadata = metadata | {"checksums": json.dumps({name: checksum(array) for name, array in arrays.items()})}
    with replacing(path) as scratch, utf8_named(scratch.parent) as folder:
        try:
            save_file(arrays, Path(folder, scratch.name), metadata | {"metadata_checksum": metadata_checksum(metadata)})
        except SafetensorError as error:
            raise OSError(str(error).rpartition("error: ")[2]) from error
    return metadata_checksum(metadata)


def read_metadata(path: PathLike) -> dict[str, str] | None:
    """The metadata alone, unchecked. None if there is no such file, or it is of another kind."""
    try:
        with utf8_named(readable(path)) as name, safe_open(name, framework="numpy") as opened:
            return dict(opened.metadata() or {})
    except (SafetensorError, OSError):
        return None


def read(path: PathLike, check_kind: Callable[[dict[str, str]], None]) -> tuple[dict[str, Array], dict[str, str]]:
    """`check_kind` sees the metadata first, since another kind of file may have other checksums. Raises DamageError."""
    file = readable(path)
    require_memory(file.stat().st_size, f"Loading {shown(path)}", "Use a larger machine.")
    try:
        with utf8_named(file) as name, safe_open(name, framework="numpy") as opened:
            check_kind(metadata := opened.metadata() or {})
            if metadata.get("metadata_checksum") != metadata_checksum(metadata):
                raise DamageError("its description fails its checksum")
            arrays = {key: opened.get_tensor(key) for key in opened.keys()}  # noqa: SIM118  Not a dict.
    except (SafetensorError, TypeError, AttributeError) as error:  # The last two are for dtypes that NumPy lacks.
        raise DamageError(str(error)) from None
    if json.loads(metadata["checksums"]) != {name: checksum(array) for name, array in arrays.items()}:
        raise DamageError("its arrays fail their checksums")
    return arrays, metadata
