"""The .npz files that implicit's models are saved in."""

import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

from kithrec._util.messages import quoted
from kithrec._util.outputs import replacing
from kithrec._util.paths import readable, shown
from kithrec.errors import InputError


def write_npz(fileobj_or_path: Any, arrays: Mapping[str, Any]) -> None:
    if not isinstance(fileobj_or_path, str | os.PathLike):
        np.savez(fileobj_or_path, **arrays)
        return
    with replacing(_with_suffix(fileobj_or_path)) as scratch, scratch.open("wb") as stream:
        np.savez(stream, **arrays)


@contextmanager
def reading_npz(fileobj_or_path: Any, kind: str) -> Iterator[Any]:
    """Yield the arrays, and load no pickle. What fails within the block shows that the file is not of that `kind`."""
    is_path = isinstance(fileobj_or_path, str | os.PathLike)
    source: Any = readable(_with_suffix(fileobj_or_path)) if is_path else fileobj_or_path
    try:
        with source.open("rb") if is_path else nullcontext(source) as stream, NpzFile(stream) as saved:
            yield saved
    except (BadZipFile, EOFError, KeyError, OverflowError, TypeError, ValueError, zlib.error) as error:
        name = shown(source) if is_path else "The file"
        raise InputError(f"{name} is not {kind}'s .npz file: {quoted(error)}. Save it again.") from None


def _with_suffix(path: Any) -> str:
    return str(os.fspath(path)).removesuffix(".npz") + ".npz"
