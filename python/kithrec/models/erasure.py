"""Saving a model so that no erased user is left in its file, its stores, its copies or its variants' files."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from kithrec._util.array_files import Streamed
from kithrec._util.file_locks import locked
from kithrec._util.messages import warn
from kithrec._util.outputs import require_model_output
from kithrec._util.paths import PathLike, shown
from kithrec.data.user_changes import Erasures, UserChanges, missing_from, united
from kithrec.errors import InputError, KithrecError
from kithrec.models.internals import (
    ModelBase,
    change_state,
    erasures_of,
    origin_of,
    save_model,
    state_of,
    updated_state,
    with_erased,
    write_state,
)
from kithrec.models.loading import load_model
from kithrec.storage.erasure_file import applied_erasures, erasure_files, known_erasures
from kithrec.storage.erasures import Places, require_reached
from kithrec.storage.events.access import default_stores
from kithrec.storage.kept import kept_copies
from kithrec.storage.releases import roll_back
from kithrec.training.user_changes import with_user_changes


def apply_user_changes(model: ModelBase, changes: UserChanges) -> None:
    change_state(model, lambda state: with_user_changes(state, changes, partial(updated_state, model)))


def record_erased(model: ModelBase, users: list[str]) -> None:
    """Erase users whom the model does not have, so that the next save takes them out of the stores."""
    change_state(model, lambda state: with_erased(model, state, users))


def record_applied(model: ModelBase, erasures: Erasures) -> None:
    """Record that the training data had none of the rows that the erasures bar."""
    change_state(model, lambda state: replace(state, erased=erasures))


def places_of(model: ModelBase, paths: Iterable[PathLike], stores: Iterable[PathLike | None] = ()) -> Places:
    """Return the places of the `paths`, and those of the file that the model came from if that has any."""
    origins = [origin.path] if (origin := origin_of(model)) else []
    has_any = any(map(Path.exists, erasure_files(origins))) or default_stores(origins)
    return Places([*paths, *(origins if has_any else ())], stores)


def save_without_erased(
    model: ModelBase, path: PathLike, histories: bool, force: bool, stores: Iterable[PathLike | None] = ()
) -> None:
    """Save the model. A store that cannot be reached is an error only after all else is done."""
    require_model_output(path)
    with locked(path):
        others = Places([path]).other_models()
        places = places_of(model, [path, *others], stores)
        if not (erasures := united(known_erasures(places.models), erasures_of(model))):
            save_model(model, path, histories, force)
            return
        if (origin := origin_of(model)) is not None:
            origin.require_unchanged(path)
        places.record(erasures)  # First, so that it outlasts a kill, and the next save finishes the work.
        faults = places.clear_stores()
        erasures = united(erasures, known_erasures(places.models))
        _erase_from_copies(places, erasures)  # The new model is compared with them, and an erasure is no collapse.
        if isinstance(state_of(model).weights.arrays().get("user_vectors"), Streamed):  # They are still on a cluster.
            save_model(model, path, histories, force)
            _erase_from_file(Path(path), erasures)
        else:
            apply_user_changes(model, UserChanges(erasures))
            save_model(model, path, histories, force)
        _erase_from_other_models(others, erasures)
        _erase_from_copies(places, erasures)  # A server may have kept the old file meanwhile.
        places.clear_temporary_files()
    require_reached(faults)


def roll_back_without_erased(path: PathLike) -> None:
    """Roll the file back to a kept copy, from which every erasure that is known by now has been taken out."""
    with locked(path):
        places = Places([path])
        places.record(erasures := places.user_changes().erased)
        _erase_from_copies(places, erasures)
        roll_back(path)
        _erase_from_copies(places, erasures)  # The file that was replaced is now among them.


def _erase_from_copies(places: Places, erasures: Erasures) -> None:
    for copy in {copy for name in places.models for copy in kept_copies(name)}:
        try:
            _erase_from_file(copy, erasures)
        except FileNotFoundError:  # A server has just dropped it.
            continue
        except InputError as error:
            copy.unlink()
            warn(f"Removed the kept copy {shown(copy)}, since erased users cannot be taken out of it. {error}")


def _erase_from_other_models(files: Iterable[Path], erasures: Erasures) -> None:
    """Erase users from the files of models served beside this one, and warn of any that cannot be written now.

    It waits for no lock, since the holder may be waiting for this model's.
    """
    for file in files:
        try:
            if file.exists() and missing_from(applied_erasures(file), erasures):
                with locked(file, wait=False):
                    _erase_from_file(file, erasures)
        except (KithrecError, OSError) as error:
            warn(f"Erased users stay in {shown(file)} until the next save of either model. {error}")


def _erase_from_file(file: Path, erasures: Erasures) -> None:
    if missing_from(applied_erasures(file), erasures):
        apply_user_changes(model := load_model(file), UserChanges(erasures))
        write_state(model, file)
