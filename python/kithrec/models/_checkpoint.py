"""A fit's state between epochs, in a file from which the same fit goes on after a kill."""

import json
from collections.abc import Iterable
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from .. import __version__
from .._arrays import Array
from .._errors import InputError
from .._outputs import require_kind, require_writable
from .._paths import PathLike, as_path, shown
from ..data._blocks import Blocks
from ..data._ids import Ids
from ..data._sparse import SparseRows
from . import _sealed
from ._fitted import Learned, checksum

_FREE_SECONDS, _SHARE_OF_TIME = 1.0, 0.1  # What saving may take. Epochs go unsaved while it has taken more.
_TERMS = "user_vectors", "item_vectors", "item_bias"


class Progress(NamedTuple):
    trainer: dict[str, Array]
    scores: list[float]
    best: Learned | None  # The model at the first highest score.


def digest(users: Ids, items: Ids, *matrices: SparseRows | Blocks) -> str:
    """Of some data, however its rows are spread."""
    return checksum(*users.packed().values(), *items.packed().values(), *(rows.row_digests() for rows in matrices))


def require_checkpoint_output(path: PathLike) -> None:
    """Finds a file of another kind before the work."""
    require_kind(path, "a checkpoint", (), lambda _: "checkpoint_of" in (_sealed.description(path) or {}))


class Checkpoint:
    """`given` are a model's checked arguments, and `rest` whatever else the course of the fit depends on."""

    def __init__(self, path: PathLike, given: dict[str, Any], rest: Iterable[object]) -> None:
        require_writable(path)
        fixed = {name: value for name, value in given.items() if name not in ("epochs", "threads", "device")}
        self._subject = checksum(np.frombuffer(json.dumps([__version__, fixed, *rest]).encode(), np.uint8))
        self.path, self._started, self._spent = path, monotonic(), 0.0
        self.seed: int | None = None
        self._saved: Progress | None = None
        if as_path(path).exists() and as_path(path).stat().st_size:
            self._read()

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"{shown(self.path)} {cause}. Move it away to start afresh, or name another file.")

    def _check_subject(self, metadata: dict[str, str]) -> None:
        if "checkpoint_of" not in metadata:
            raise self._refusal("is not a checkpoint")
        if metadata["checkpoint_of"] != self._subject:
            raise self._refusal("is the checkpoint of a fit with other data or settings, or by another kithrec version")

    def _read(self) -> None:
        try:
            arrays, metadata = _sealed.read(self.path, self._check_subject)
        except _sealed.DamageError:
            raise self._refusal("is damaged, or is not a checkpoint") from None
        parts: dict[str, dict[str, Array]] = {"trainer": {}, "best": {}, "extra": {}}
        for name, array in arrays.items():
            part, _, own = name.partition(".")
            parts[part][own] = array
        best = Learned(**parts["best"], extra=parts["extra"]) if parts["best"] else None
        self.seed, self._saved = (
            json.loads(metadata["seed"]),
            Progress(parts["trainer"], json.loads(metadata["scores"]), best),
        )

    def take(self) -> Progress | None:
        saved, self._saved = self._saved, None
        return saved

    @property
    def is_due(self) -> bool:
        return self._spent < _FREE_SECONDS + _SHARE_OF_TIME * (monotonic() - self._started)

    def save(self, progress: Progress, seed: int) -> None:
        started, parts = monotonic(), {"trainer": progress.trainer}
        if (best := progress.best) is not None:
            parts |= {"best": {name: getattr(best, name) for name in _TERMS}, "extra": best.extra}
        arrays = {f"{part}.{name}": array for part, own in parts.items() for name, array in own.items()}
        metadata = {"checkpoint_of": self._subject, "seed": json.dumps(seed), "scores": json.dumps(progress.scores)}
        _sealed.write(self.path, arrays, metadata)
        self._spent += monotonic() - started
