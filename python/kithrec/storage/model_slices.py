"""A model file's items and some of its users, for a process that cannot hold them all."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from kithrec._util.array_files import ArraySlices
from kithrec._util.arrays import Array
from kithrec._util.paths import PathLike
from kithrec._util.remote import opened
from kithrec.data.events import COLUMNS
from kithrec.data.ids import Ids
from kithrec.storage import migrations
from kithrec.storage.model_file import KnownModel, naming_damage, require_known_version, stored_model
from kithrec.storage.stored_arrays import ArrayReader, name_in_file
from kithrec.training.array_specs import Axis, DenseSpec
from kithrec.training.state import FittedState

# Arrays with a run of entries for each user, by the array of where each run begins.
_RUNS = {
    "history.indptr": ("history.indices", "history.values"),
    "seen.indptr": ("seen.indices",),
    "events.indptr": ("events.dates", *(f"events.{name}" for name in COLUMNS)),
    "user_ids.offsets": ("user_ids.utf8",),
    # Those of format 2, which are migrated once they are cut.
    "low.indptr": ("low.indices",),
    "timeline.indptr": ("timeline.items", "timeline.times", "timeline.dates"),
}
_NOT_FOR_LISTS = "latest.", "user_features.", "friends."


def check(path: PathLike) -> None:
    with naming_damage(path), opened(path) as stream:
        require_known_version(path, (file := ArraySlices(stream)).metadata)
        file.check()


def count_users(path: PathLike) -> int:
    with naming_damage(path), opened(path) as stream:
        shapes = ArraySlices(stream).shapes
        return shapes["user_ids"][0] if "user_ids" in shapes else shapes["user_ids.offsets"][0] - 1


def user_ids(path: PathLike) -> Ids:
    with naming_damage(path), opened(path) as stream:
        file = ArraySlices(stream)
        arrays = {name: file.rows(name) for name in file.shapes if name.startswith("user_ids")}
        return ArrayReader(arrays).ids("user_ids")


def read_users(
    path: PathLike, start: int, stop: int, find_model: Callable[[str], KnownModel | None]
) -> FittedState[Any]:
    """Read a state that makes those users' lists, and no more: it has no friends. `check` the file first."""
    with naming_damage(path), opened(path) as stream:
        file = ArraySlices(stream)
        require_known_version(path, file.metadata)
        arrays: dict[str, Array] = {}
        for pointers in _RUNS.keys() & file.shapes.keys():
            offsets = file.rows(pointers, start, stop + 1)
            arrays[pointers] = offsets - offsets[0]
            arrays |= {
                name: file.rows(name, int(offsets[0]), int(offsets[-1]))
                for name in _RUNS[pointers]
                if name in file.shapes
            }
        rows_each = _rows_for_each_user(file.metadata, find_model)
        for name in file.shapes.keys() - arrays.keys():
            if name in rows_each:
                arrays[name] = file.rows(name, start * rows_each[name], stop * rows_each[name])
            elif not name.startswith(_NOT_FOR_LISTS):
                arrays[name] = file.rows(name)
        if "friends.indptr" in file.shapes:
            arrays |= {"friends.indptr": np.zeros(stop - start + 1, np.int64), "friends.indices": np.empty(0, np.int32)}
        metadata = {key: value for key, value in file.metadata.items() if key != "user_features"}
        return stored_model(path, migrations.RawFile(arrays, metadata), find_model).state


def _rows_for_each_user(metadata: dict[str, str], find_model: Callable[[str], KnownModel | None]) -> dict[str, int]:
    rows = {"user_ids": 1, "user_vectors": 1}
    if (model := find_model(metadata["model"])) is not None:
        params = model.algorithm.added_params | dict(json.loads(metadata["fitted_params"]))
        for name, spec in model.algorithm.weights_type.specs(params).items():
            if isinstance(spec, DenseSpec) and isinstance(axis := spec.shape[0], Axis) and axis.side == "user":
                rows[name_in_file(name)] = axis.each
    return rows
