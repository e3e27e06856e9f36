"""The file beside a model that remembers who was erased, and where else users' IDs may be. It needs no extra.

docs/reference/erasure.md has the format. It outlives every version of the model, and holds no ID and no password.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kithrec._util.array_files import read_metadata
from kithrec._util.file_locks import locked
from kithrec._util.outputs import named_failure, replacing
from kithrec._util.paths import PathLike, as_path, is_url, shown, without_file_scheme
from kithrec.data.user_changes import Erasures, missing_from, united
from kithrec.errors import InputError

_SUFFIX = ".erasures"


@dataclass
class ErasureFile:
    erased: dict[str, float] = field(default_factory=dict)
    revision: int = 0  # It grows whenever `erased` does.
    # By each store's name: its "address", and the "revision" that it is known to have been cleared through.
    stores: dict[str, dict[str, Any]] = field(default_factory=dict)
    snapshots: list[str] = field(default_factory=list)  # Servers' temporary folders.
    served_with: list[str] = field(default_factory=list)  # Other model files, by their paths from this file's folder.

    @classmethod
    def read(cls, path: Path) -> "ErasureFile":
        try:
            found = cls(**json.loads(path.read_bytes() or b"{}")) if os.path.isfile(path) else cls()  # noqa: PTH113
            found.erased = checked_erasures(found.erased)
        except (ValueError, TypeError):
            raise InputError(f"{shown(path)} is damaged. It remembers who was erased, so restore it.") from None
        return found

    def add(self, erasures: Erasures) -> None:
        if new := missing_from(self.erased, erasures):
            self.erased |= new
            self.revision += 1


def checked_erasures(stored: Any) -> dict[str, float]:
    return {digest: float(moment) for digest, moment in dict(stored).items()}


def model_names(model_files: Iterable[PathLike]) -> list[Path]:
    """Return each local file under the name given and under its real one, since a link may be pointed elsewhere."""
    paths = [as_path(path) for path in map(without_file_scheme, model_files) if not is_url(path)]
    names = (
        name for path in paths for name in (os.path.realpath(path), Path(os.path.realpath(path.parent), path.name))
    )
    return [Path(name) for name in dict.fromkeys(map(str, names)) if os.path.isfile(name) or not os.path.exists(name)]  # noqa: PTH110, PTH113


def erasure_files(model_files: Iterable[PathLike]) -> list[Path]:
    return [Path(f"{name}{_SUFFIX}") for name in model_names(model_files)]


def applied_erasures(model_file: Path) -> dict[str, float]:
    """Return the erasures that a model file has applied. One that cannot be read has none."""
    try:
        return checked_erasures(json.loads((read_metadata(model_file) or {}).get("erased", "{}")))
    except (ValueError, TypeError, OSError):
        return {}


def known_erasures(model_files: Iterable[PathLike]) -> dict[str, float]:
    """Return the erasures that the model files, and the files beside them, remember."""
    names = model_names(model_files)
    return united(*map(applied_erasures, names), *(ErasureFile.read(path).erased for path in erasure_files(names)))


@contextmanager
def editing(path: Path) -> Iterator[ErasureFile]:
    """Yield the file's contents, and write them back durably if the block changed them. Editors take turns."""
    with named_failure(path, "It remembers who was erased, and which stores an erasure must reach."):
        model = Path(str(path).removesuffix(_SUFFIX))
        mode = model.stat().st_mode & 0o666 | 0o600 if model.exists() else 0o666  # As private as the model.
        os.close(os.open(path, os.O_CREAT | os.O_RDONLY, mode))
        with locked(path, quietly=True):
            before = json.dumps(vars(contents := ErasureFile.read(path)))
            yield contents
            if (after := json.dumps(vars(contents))) != before:
                with replacing(path) as scratch:
                    scratch.write_text(after)
