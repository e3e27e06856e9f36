"""Arrays and their description in one safetensors file, with checksums that show any damage."""

import hashlib
import json
from collections.abc import Callable

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from .._arrays import Array
from .._paths import PathLike, readable, replacing, shown
from .._resources import require_memory
from ._fitted import checksum


class DamageError(Exception):
    """What is wrong with a file, as a clause."""


def seal(metadata: dict[str, str]) -> str:
    rest = {key: value for key, value in metadata.items() if key != "metadata_checksum"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()


def write(path: PathLike, arrays: dict[str, Array], metadata: dict[str, str]) -> None:
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}  # safetensors ignores strides.
    metadata = metadata | {"checksums": json.dumps({name: checksum(array) for name, array in arrays.items()})}
    with replacing(path) as scratch:
        try:
            save_file(arrays, scratch, metadata | {"metadata_checksum": seal(metadata)})
        except SafetensorError as error:
            raise OSError(str(error).rpartition("error: ")[2]) from error


def read(path: PathLike, check_kind: Callable[[dict[str, str]], None]) -> tuple[dict[str, Array], dict[str, str]]:
    """`check_kind` sees the metadata first, since another kind of file may be sealed otherwise. Raises DamageError."""
    file = readable(path)
    require_memory(file.stat().st_size, f"Loading {shown(path)}", "Use a larger machine.")
    try:
        with safe_open(file, framework="numpy") as opened:
            check_kind(metadata := opened.metadata() or {})
            if metadata.get("metadata_checksum") != seal(metadata):
                raise DamageError("its description fails its checksum")
            arrays = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118  Not a dict.
    except (SafetensorError, TypeError, AttributeError) as error:  # The last two are for dtypes that NumPy lacks.
        raise DamageError(str(error)) from None
    if json.loads(metadata["checksums"]) != {name: checksum(array) for name, array in arrays.items()}:
        raise DamageError("its arrays fail their checksums")
    return arrays, metadata
