"""A fitted state in one safetensors file. docs/reference/model-file.md describes the format."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kithrec._util import array_files
from kithrec._util.array_files import DamageError
from kithrec._util.arrays import Array
from kithrec._util.limits import Integer
from kithrec._util.messages import printable, quoted
from kithrec._util.paths import PathLike, shown
from kithrec._util.version import UPGRADE_ADVICE
from kithrec.data.graph import Graph
from kithrec.data.histories import Histories
from kithrec.data.ids import Ids
from kithrec.data.kinds import MOST_KINDS, Kinds
from kithrec.data.readers.schema import options_for_update
from kithrec.data.tokeniser import Tokeniser
from kithrec.errors import InputError
from kithrec.storage import migrations
from kithrec.storage.erasure_file import checked_erasures
from kithrec.storage.stored_arrays import (
    ArrayReader,
    arrays_of_ids,
    arrays_of_log,
    arrays_of_rows,
    arrays_of_weights,
)
from kithrec.storage.stored_features import arrays_of_features, description_of, read_features
from kithrec.training.algorithm import Algorithm
from kithrec.training.state import FIT_ID, FittedState, Removals
from kithrec.training.weights import Params, Weights

_NUMBER = Integer(0, 2**62)
_FEATURES = "item_features", "user_features"


class KnownModel(NamedTuple):
    algorithm: Algorithm[Any]
    param_names: list[str]


class StoredModel(NamedTuple):
    arguments: Params  # The constructor's.
    state: FittedState[Any]
    checksum: str  # It differs between any two files.


class _NewerFileError(InputError):
    pass


def write(path: PathLike, arguments: Params, state: FittedState[Weights]) -> str:
    """Write the model file, and return its checksum."""
    return array_files.write(path, *_contents(arguments, state))


def to_bytes(state: FittedState[Weights]) -> bytes:
    """Return the file for a pickle, which keeps the constructor's arguments beside it, as they were given."""
    return array_files.to_bytes(*_contents({}, state))


def from_pickle(file: bytes | migrations.RawFile, model: KnownModel) -> FittedState[Any]:
    """Return the state in `to_bytes`, or in the file that a released pickle stands for."""
    name = "The pickle"
    with naming_damage(name):
        if isinstance(file, bytes):
            file = migrations.RawFile(*array_files.from_bytes(file, partial(require_known_version, name)))
        return stored_model(name, file, lambda _: model).state


def _contents(arguments: Params, state: FittedState[Weights]) -> migrations.RawFile:
    arrays = arrays_of_ids("user_ids", state.users) | arrays_of_ids("item_ids", state.items)
    arrays |= {"popularity": state.popularity} | arrays_of_weights(state.weights)
    if state.histories is not None:
        arrays |= _arrays_of_histories(state.histories)
    metadata = {
        "format_version": str(migrations.FORMAT_VERSION),
        "model": state.model_name,
        "fit_id": state.fit_id,
        "params": json.dumps(arguments),
        "fitted_params": json.dumps(state.params),
        "validation_scores": json.dumps(state.validation_scores),
        "directed": json.dumps(state.graph is not None and state.graph.directed),
        "tokeniser": json.dumps(state.tokeniser and vars(state.tokeniser)),
        "reading": json.dumps(state.reading),
    }
    if state.files and state.histories is not None:
        metadata["files"] = json.dumps(state.files)
    if state.absorbed:
        metadata["absorbed"] = json.dumps(dict(state.absorbed))
    if state.removals:
        metadata["removals"] = json.dumps(state.removals._asdict())
    if state.erased:
        metadata["erased"] = json.dumps(dict(state.erased))
    for name in _FEATURES:
        if (features := getattr(state, name)) is not None:
            arrays |= arrays_of_features(name, features)
            metadata[name] = json.dumps(description_of(features))
    return migrations.RawFile(arrays, metadata)


def _arrays_of_histories(histories: Histories) -> dict[str, Array]:
    arrays = arrays_of_rows("history", histories.pairs, has_values=True)
    if histories.graph is not None:
        arrays |= arrays_of_rows("friends", histories.graph.links, has_values=False)
    if histories.seen is not None:
        arrays |= arrays_of_rows("seen", histories.seen, has_values=False)
    if histories.log is not None:
        arrays |= arrays_of_log(histories.log)
    return arrays


def read(path: PathLike, find_model: Callable[[str], KnownModel | None]) -> StoredModel:
    with naming_damage(path):
        file = migrations.RawFile(*array_files.read(path, partial(require_known_version, path)))
        return stored_model(path, file, find_model)


def stored_model(
    path: PathLike, file: migrations.RawFile, find_model: Callable[[str], KnownModel | None]
) -> StoredModel:
    migrations.migrate(file)
    if (model := find_model(name := file.metadata["model"])) is None:
        raise _NewerFileError(
            f"{shown(path)} holds a model that this kithrec does not have, {quoted(name)}. {UPGRADE_ADVICE}"
        )
    arguments, params = _read_params(path, file.metadata, model)
    return StoredModel(arguments, _read_state(file, model.algorithm, params), file.metadata["metadata_checksum"])


@contextmanager
def naming_damage(path: PathLike) -> Iterator[None]:
    try:
        yield
    except _NewerFileError:
        raise
    except KeyError as error:
        raise _damaged(path, f"it has no {error}") from None
    except (DamageError, ValueError, TypeError, RecursionError) as error:
        raise _damaged(path, str(error)) from None


def _damaged(path: PathLike, cause: str) -> InputError:
    cause = printable(cause[:200]).rstrip(".")
    return InputError(
        f"{shown(path)} is damaged or is not a kithrec model: {cause}. Restore it, or fit the model again."
    )


def require_known_version(path: PathLike, metadata: dict[str, str]) -> None:
    version = metadata.get("format_version", "")
    if not version.isdecimal() or int(version) < 1:
        raise DamageError("it has no format version")
    if int(version) > migrations.FORMAT_VERSION:
        raise _NewerFileError(
            f"{shown(path)} has format version {quoted(int(version))}, and this kithrec reads up to "
            f"{migrations.FORMAT_VERSION}. {UPGRADE_ADVICE}"
        )


def _read_params(path: PathLike, metadata: dict[str, str], model: KnownModel) -> tuple[Params, Params]:
    """Return the constructor's arguments, and the values used in the fit."""
    algorithm, names = model
    arguments = algorithm.added_params | dict(json.loads(metadata["params"]))
    params = algorithm.added_params | dict(json.loads(metadata["fitted_params"]))
    if unknown := sorted(arguments.keys() - set(names)):
        raise _NewerFileError(
            f"{shown(path)} is damaged, or comes from a newer kithrec: {algorithm.name} has no parameter "
            f"{quoted(unknown[0])}. {UPGRADE_ADVICE}"
        )
    algorithm.checked(arguments)
    if set(params) != set(names) or None in algorithm.checked(params).values():
        raise DamageError(f"its parameters are not those of {algorithm.name}")
    return arguments, params


def _read_state(file: migrations.RawFile, algorithm: Algorithm[Any], params: Params) -> FittedState[Any]:
    arrays = ArrayReader(file.arrays)
    metadata = file.metadata
    users = arrays.ids("user_ids")
    items = arrays.ids("item_ids")
    histories = None
    if "history.indptr" in arrays.unread:
        has_graph = algorithm.needs_friends(params) or (
            algorithm.takes_friends({}) and "friends.indptr" in arrays.unread
        )
        histories = _read_histories(arrays, len(users), len(items), has_graph, metadata["directed"] == "true")
    reading = _checked_reading(dict(json.loads(metadata["reading"])))
    _check_log(histories, reading)
    declared = arrays.declared(algorithm.weights_type.specs(params), len(users), len(items))
    popularity = arrays.take("popularity", np.float32, len(items))
    if popularity.min() < 0 or popularity.max() > 1:
        raise DamageError("popularity is out of bounds")
    item_features, user_features = (
        read_features(arrays, name, json.loads(metadata[name]), len(ids)) if name in metadata else None
        for name, ids in zip(_FEATURES, (items, users), strict=True)
    )
    if arrays.unread:
        raise DamageError(f"{algorithm.name} has no array {quoted(min(arrays.unread))}, unless in a newer kithrec")
    weights = algorithm.weights_type.from_arrays(params, declared)
    weights.cache[FIT_ID] = metadata["fit_id"]  # A migration may have moved the arrays that it was made of.
    if not weights.can_read(item_features, user_features):
        raise DamageError("its tables of features are not those that it learned from")
    return FittedState(
        algorithm.name,
        weights,
        users,
        items,
        popularity,
        histories,
        _read_tokeniser(json.loads(metadata["tokeniser"]), items),
        reading,
        tuple(map(float, json.loads(metadata["validation_scores"]))),
        item_features,
        user_features,
        tuple(
            (identity, _NUMBER("absorbed", last))
            for identity, last in dict(json.loads(metadata.get("absorbed", "{}"))).items()
        ),
        erased=checked_erasures(json.loads(metadata.get("erased", "{}"))),
        removals=read_removals(metadata),
        files=tuple(map(str, json.loads(metadata.get("files", "[]")))),
    )


def read_removals(metadata: dict[str, str]) -> Removals | None:
    if "removals" not in metadata:
        return None
    since, counts = Removals(**json.loads(metadata["removals"]))
    return Removals(str(since), {what: _NUMBER("removals", count) for what, count in dict(counts).items()})


def _read_histories(arrays: ArrayReader, n_users: int, n_items: int, has_graph: bool, directed: bool) -> Histories:
    return Histories(
        arrays.rows("history", n_users, n_items, has_values=True),
        Graph(arrays.rows("friends", n_users, n_users, has_values=False), directed) if has_graph else None,
        arrays.rows("seen", n_users, n_items, has_values=False) if "seen.indptr" in arrays.unread else None,
        arrays.log(n_users, n_items) if "events.indptr" in arrays.unread else None,
    )


def _check_log(histories: Histories | None, reading: dict[str, Any]) -> None:
    """Check that the kinds, the events and the options for reading agree."""
    log = histories and histories.log
    if (kinds := Kinds.of(reading)) is not None:
        words = [*kinds.targets, *kinds.others, *kinds.undos]
        are_named = all(isinstance(word, str) for word in words) and len(set(words)) == len(words) <= MOST_KINDS
        are_valued = len(kinds.values) == len(kinds.others) and all(0 < value <= 1 for value in kinds.values)
        if not (are_named and are_valued and kinds.targets) or (histories and log is None):
            raise DamageError("its kinds of event are not whole")
    if log is not None and log.times is None and kinds is None and not reading.keys() & {"basket", "event_id"}:
        raise DamageError("its events have no times")
    codes = list(kinds.codes().values()) if kinds else []
    if log is not None and log.kinds is not None and not np.isin(log.kinds, codes).all():
        raise DamageError("events.kinds is out of bounds")


def _read_tokeniser(settings: Any, words: Ids) -> Tokeniser | None:
    if settings is None:
        return None
    if not (words.are_text and all(isinstance(value, bool) for value in dict(settings).values())):
        raise DamageError("its tokeniser does not fit its words")
    return Tokeniser(**settings)


def _checked_reading(reading: dict[str, Any]) -> dict[str, Any]:
    try:
        options_for_update(reading, {})
    except (ValueError, TypeError, KeyError, OverflowError):
        raise DamageError("it has an unknown option for reading") from None
    return reading
