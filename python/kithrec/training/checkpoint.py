"""A fit's progress between epochs, in a file from which the same fit goes on after a kill."""

import json
import numbers
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from kithrec._util import array_files
from kithrec._util.array_files import checksum
from kithrec._util.arrays import Array
from kithrec._util.outputs import require_kind, require_writable
from kithrec._util.paths import PathLike, shown
from kithrec._util.remote import remove_file, version_of
from kithrec._util.version import __version__
from kithrec.data.blocks import BlockedMatrix
from kithrec.data.ids import Ids
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError
from kithrec.training.algorithm import Algorithm
from kithrec.training.data import TrainingData
from kithrec.training.shards import SHARD_KEY, Shards, remove_shards, shards_folder
from kithrec.training.weights import Params

# What saving may take. Epochs go unsaved while it has taken more.
_FREE_SECONDS = 1.0
_SHARE_OF_TIME = 0.1
_PARAMS_THAT_MAY_CHANGE = "epochs", "threads", "device"


class Progress(NamedTuple):
    trainer: dict[str, Array]
    scores: list[float]
    best: dict[str, Any]  # The weights at the first highest score, if there are scores.


def digest(users: Ids, items: Ids, *matrices: SparseRows | BlockedMatrix) -> str:
    """Return a digest of some IDs and matrices, which is the same however the rows are spread over machines."""
    return checksum(
        *users.packed().values(), *items.packed().values(), np.array([rows.digest() for rows in matrices], np.uint64)
    )


def _flattened(arrays: dict[str, Any]) -> dict[str, Array]:
    """Return `arrays` with an array for each field of any sparse rows, named as in "neighbours:indptr"."""
    flat = {name: array for name, array in arrays.items() if not isinstance(array, SparseRows)}
    for name in arrays.keys() - flat.keys():
        flat |= {f"{name}:{field}": np.atleast_1d(part) for field, part in arrays[name]._asdict().items()}
    return flat


def _unflattened(flat: dict[str, Array]) -> dict[str, Any]:
    arrays: dict[str, Any] = {name: array for name, array in flat.items() if ":" not in name}
    for name in {name.partition(":")[0] for name in flat if ":" in name}:
        indptr, indices, values, n_columns = (flat[f"{name}:{field}"] for field in SparseRows._fields)
        arrays[name] = SparseRows(indptr, indices, values, int(n_columns[0]))
    return arrays


def _is_checkpoint(path: PathLike) -> bool:
    return "checkpoint_of" in (array_files.read_metadata(path) or {})


def require_checkpoint_output(path: PathLike) -> None:
    """Refuse a path that holds a file of another kind, before the work begins."""
    require_kind(path, "a checkpoint", (), lambda _: _is_checkpoint(path))


def remove_checkpoint(path: PathLike) -> None:
    """Remove a checkpoint and its shards. Anything else of that name stays, such as a device that it went to."""
    if _is_checkpoint(path):
        remove_file(path)
    remove_shards(shards_folder(path))


class Checkpoint:
    """The file of one fit's progress. `context` is whatever else the fit's course depends on, as JSON can hold it."""

    def __init__(
        self, path: PathLike, algorithm: Algorithm[Any], arguments: Params, data: TrainingData, context: object
    ) -> None:
        require_writable(path)
        fixed = {name: value for name, value in arguments.items() if name not in _PARAMS_THAT_MAY_CHANGE}
        if not isinstance(fixed.get("random_state"), numbers.Integral):
            fixed.pop("random_state", None)  # A generator counts as no seed, so the fit keeps the one that it drew.
        links = [] if data.graph is None else [data.graph.links]
        if data.log is not None:
            context = [context, data.log.checksum()]
        context = [context, [features and features.digest() for features in (data.item_features, data.user_features)]]
        fit = [algorithm.name, algorithm.checked(fixed), digest(data.users, data.items, data.matrix, *links), context]
        self._fit_digest = checksum(np.frombuffer(json.dumps([__version__, *fit]).encode(), np.uint8))
        self.path = path
        self.seed: int | None = None
        self._started = monotonic()
        self._seconds_spent = 0.0
        self._saved: Progress | None = None
        if (version_of(path) or (0,))[0]:
            self._read()

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"{shown(self.path)} {cause}. Move it away to start afresh, or name another file.")

    def _require_same_fit(self, metadata: dict[str, str]) -> None:
        if "checkpoint_of" not in metadata:
            raise self._refusal("is not a checkpoint")
        if metadata["checkpoint_of"] != self._fit_digest:
            raise self._refusal("is the checkpoint of a fit with other data or settings, or by another kithrec version")

    def _read(self) -> None:
        try:
            arrays, metadata = array_files.read(self.path, self._require_same_fit)
        except array_files.DamageError:
            raise self._refusal("is damaged, or is not a checkpoint") from None
        parts: dict[str, dict[str, Array]] = {"trainer": {}, "best": {}}
        for key, array in arrays.items():
            part, _, name = key.partition(".")
            parts[part][name] = array
        self.seed = json.loads(metadata["seed"])
        self._saved = Progress(parts["trainer"], json.loads(metadata["scores"]), _unflattened(parts["best"]))

    def take(self, reads_shards: bool) -> Progress | None:
        """Return what the file held, once. A cluster's shards of factors are read here unless the trainer does so."""
        saved = self._saved
        self._saved = None
        if saved is None or reads_shards or SHARD_KEY not in saved.trainer:
            return saved
        shards = Shards.of(shards_folder(self.path), saved.trainer)
        return saved._replace(trainer=saved.trainer | {side: shards.rows(side) for side in shards.bounds})

    @property
    def is_due(self) -> bool:
        return self._seconds_spent < _FREE_SECONDS + _SHARE_OF_TIME * (monotonic() - self._started)

    def save(self, progress: Progress, seed: int) -> None:
        started = monotonic()
        parts = {"trainer": progress.trainer, "best": _flattened(progress.best)}
        arrays = {f"{part}.{name}": array for part, named in parts.items() for name, array in named.items()}
        metadata = {"checkpoint_of": self._fit_digest, "seed": json.dumps(seed), "scores": json.dumps(progress.scores)}
        array_files.write(self.path, arrays, metadata)
        self._seconds_spent += monotonic() - started
