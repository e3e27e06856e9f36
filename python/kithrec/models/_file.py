"""The model file: safetensors arrays, with checksums in the metadata. docs/model-file.md has the format."""

import json
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from .._errors import InputError
from .._messages import printable, quoted
from .._paths import PathLike, shown
from ..data._graph import Graph
from ..data._ids import Ids
from ..data._latest import LatestTimes
from ..data._meaning import like_training
from ..data._sparse import SparseRows
from ..data._tokeniser import Tokeniser
from . import _sealed
from ._fitted import Fitted, Learned, is_bounded
from ._sealed import DamageError

FORMAT_VERSION = 2

# Queries divide by these statistics, or take their roots. Each lies strictly between its bounds.
_STATISTICS = {"exposure": (0, 1), "idf": (0, 100), "mean_confidence": (0, np.inf), "mean_length": (0, np.inf)}


class Contents(NamedTuple):
    model: str
    given: dict[str, Any]  # The constructor's arguments.
    fitted: Fitted


def damaged(path: PathLike, clause: str) -> InputError:
    cause = printable(clause[:200]).rstrip(".")
    return InputError(
        f"{shown(path)} is damaged or is not a kithrec model: {cause}. Restore it, or fit the model again."
    )


def _id_arrays(name: str, ids: Ids) -> dict[str, Array]:
    return {name + suffix: array for suffix, array in ids.packed().items()}


def write(path: PathLike, contents: Contents) -> str:
    """Returns the file's seal."""
    fitted = contents.fitted
    arrays = _id_arrays("user_ids", fitted.users) | _id_arrays("item_ids", fitted.items)
    if fitted.history is not None:
        arrays |= {f"history.{part}": getattr(fitted.history, part) for part in ("indptr", "indices", "values")}
    if fitted.graph is not None:
        arrays |= {"friends.indptr": fitted.graph.links.indptr, "friends.indices": fitted.graph.links.indices}
    if fitted.low is not None:
        arrays |= {"low.indptr": fitted.low.indptr, "low.indices": fitted.low.indices}
    if fitted.latest is not None:
        pairs, times = fitted.latest
        arrays["latest.pairs"] = pairs
        arrays |= {"latest.dates": times.view(np.int64)} if times.dtype.kind == "M" else {"latest.times": times}
    arrays |= {name: getattr(fitted.learned, name) for name in ("user_vectors", "item_vectors", "item_bias")}
    arrays |= {"popularity": fitted.popularity} | {
        f"extra.{name}": array for name, array in fitted.learned.extra.items()
    }
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "model": contents.model,
        "fit_id": fitted.fit_id,
        "params": json.dumps(contents.given),
        "fitted_params": json.dumps(fitted.params),
        "validation_scores": json.dumps(fitted.validation_scores),
        "directed": json.dumps(fitted.graph is not None and fitted.graph.directed),
        "tokeniser": json.dumps(fitted.tokeniser and vars(fitted.tokeniser)),
        "reading": json.dumps(fitted.reading),
    }
    return _sealed.write(path, arrays, metadata)


def read(path: PathLike) -> tuple[Contents, str]:
    """The contents, and the file's seal."""
    try:
        arrays, metadata = _sealed.read(path, lambda metadata: _check_version(path, metadata.get("format_version", "")))
        given, fitted = dict(json.loads(metadata["params"])), _fitted(metadata, _Arrays(arrays))
        return Contents(metadata["model"], given, fitted), metadata["metadata_checksum"]
    except InputError:
        raise
    except KeyError as error:
        raise damaged(path, f"it has no {error}") from None
    except (DamageError, ValueError, TypeError, RecursionError) as error:
        raise damaged(path, str(error)) from None


def _check_version(path: PathLike, version: str) -> None:
    if not version.isdecimal() or int(version) < 1:
        raise DamageError("it has no format version")
    if int(version) > FORMAT_VERSION:
        raise InputError(
            f"{shown(path)} has format version {quoted(int(version))}, and this kithrec reads up to {FORMAT_VERSION}. "
            "Upgrade with: pip install --upgrade kithrec"
        )


class _Arrays:
    """Hands out each array once, checked."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        self.left = arrays

    def take(self, name: str, dtype: type, *shape: int | None) -> Array:
        array = self.left.pop(name)
        fits = array.ndim == len(shape) and all(
            size in (None, found) for size, found in zip(shape, array.shape, strict=True)
        )
        if array.dtype != dtype or not fits or (dtype is np.float32 and not np.isfinite(array).all()):
            raise DamageError(f"{name} has the wrong type, shape or values")
        return array

    def offsets(self, name: str, count: int | None, total: int) -> Array:
        offsets = self.take(name, np.int64, None if count is None else count + 1)
        if len(offsets) == 0 or offsets[0] != 0 or offsets[-1] != total or (offsets[1:] < offsets[:-1]).any():
            raise DamageError(f"{name} is out of bounds")
        return offsets

    def ids(self, name: str) -> Ids:
        if name in self.left:
            ids = Ids(self.take(name, np.int64, None))
        else:
            text = self.take(f"{name}.utf8", np.uint8, None).tobytes()
            spans = pairwise(self.offsets(f"{name}.offsets", None, len(text)).tolist())
            ids = Ids(np.fromiter((text[begin:end].decode(errors="surrogatepass") for begin, end in spans), object))
        if not len(ids) or ids.first_repeat() is not None:
            raise DamageError(f"{name} is empty or repeats an ID")
        return ids

    def rows(self, name: str, n_rows: int, n_columns: int, has_values: bool) -> SparseRows:
        indices = self.take(f"{name}.indices", np.int32, None)
        indptr = self.offsets(f"{name}.indptr", n_rows, len(indices))
        falls = np.flatnonzero(indices[1:] <= indices[:-1]) + 1  # Allowed only where a row starts.
        if indices.min(initial=0) < 0 or indices.max(initial=0) >= n_columns or not np.isin(falls, indptr).all():
            raise DamageError(f"{name}.indices is out of bounds or out of order")
        values = self.take(f"{name}.values", np.float32, len(indices)) if has_values else np.ones(len(indices), "f4")
        if not values.all():
            raise DamageError(f"{name}.values holds a zero")
        return SparseRows(indptr, indices, values, n_columns)

    def latest(self, n_users: int, n_items: int) -> LatestTimes:
        pairs = self.take("latest.pairs", np.int64, None)
        is_within = (pairs >= 0) & (pairs >> 32 < n_users) & (pairs & 0xFFFFFFFF < n_items)
        if not is_within.all() or (pairs[1:] <= pairs[:-1]).any():
            raise DamageError("latest.pairs is out of bounds or out of order")
        if "latest.dates" in self.left:
            return LatestTimes(pairs, self.take("latest.dates", np.int64, len(pairs)).view("datetime64[us]"))
        kind = np.int64 if self.left["latest.times"].dtype == np.int64 else np.float64
        return LatestTimes(pairs, self.take("latest.times", kind, len(pairs)))


def _fitted(metadata: dict[str, str], arrays: _Arrays) -> Fitted:
    users, items = arrays.ids("user_ids"), arrays.ids("item_ids")
    history, graph, low, latest = None, None, None, None
    if "history.indptr" in arrays.left:
        history = arrays.rows("history", len(users), len(items), has_values=True)
        if "low.indptr" in arrays.left:
            low = arrays.rows("low", len(users), len(items), has_values=False)
        if "latest.pairs" in arrays.left:
            latest = arrays.latest(len(users), len(items))
    if "friends.indptr" in arrays.left:
        graph = Graph(arrays.rows("friends", len(users), len(users), has_values=False), metadata["directed"] == "true")
    popularity = arrays.take("popularity", np.float32, len(items))
    params = dict(json.loads(metadata["fitted_params"]))
    learned = Learned(
        arrays.take("user_vectors", np.float32, len(users), params.get("factors", 0)),
        arrays.take("item_vectors", np.float32, len(items), params.get("factors", 0)),
        arrays.take("item_bias", np.float32, len(items)),
        {
            name.removeprefix("extra."): arrays.take(name, np.float32, *array.shape)
            for name, array in [*arrays.left.items()]
        },
    )
    if not is_bounded(learned.user_vectors, learned.item_vectors, learned.item_bias):
        raise DamageError("its vectors are too large")
    for name, (least, most) in _STATISTICS.items():
        if name in learned.extra and not ((least < learned.extra[name]) & (learned.extra[name] < most)).all():
            raise DamageError(f"extra.{name} is out of range")
    scores = tuple(map(float, json.loads(metadata["validation_scores"])))
    tokeniser = _tokeniser(json.loads(metadata["tokeniser"]), items)
    reading = dict(json.loads(metadata["reading"]))
    try:
        like_training(reading, {})
    except (ValueError, TypeError, KeyError, OverflowError):
        raise DamageError("it has an unknown option for reading") from None
    return Fitted(users, items, history, graph, popularity, params, learned, scores, tokeniser, reading, low, latest)


def _tokeniser(settings: Any, words: Ids) -> Tokeniser | None:
    if settings is None:
        return None
    if not (words.are_text and all(isinstance(value, bool) for value in dict(settings).values())):
        raise DamageError("its tokeniser does not fit its words")
    return Tokeniser(**settings)
