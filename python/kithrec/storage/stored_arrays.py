"""IDs, sparse rows, events and weights as a file's flat arrays, and back again with checks."""

from itertools import pairwise
from typing import Any

import numpy as np

from kithrec._util.array_files import DamageError
from kithrec._util.arrays import Array
from kithrec.data.event_log import EventLog
from kithrec.data.events import USUAL_VALUES
from kithrec.data.ids import Ids
from kithrec.data.sparse import SparseRows
from kithrec.training.array_specs import Axis, DenseSpec, SparseSpec, Specs
from kithrec.training.weights import Weights

_SCORE_TERMS = "user_vectors", "item_vectors", "item_bias"


def name_in_file(name: str) -> str:
    return name if name in _SCORE_TERMS else f"extra.{name}"


def arrays_of_ids(name: str, ids: Ids) -> dict[str, Array]:
    return {name + suffix: array for suffix, array in ids.packed().items()}


def arrays_of_rows(name: str, rows: SparseRows, has_values: bool) -> dict[str, Array]:
    arrays: dict[str, Array] = {f"{name}.indptr": rows.indptr, f"{name}.indices": rows.indices}
    return arrays | {f"{name}.values": rows.values} if has_values else arrays


def arrays_of_log(log: EventLog) -> dict[str, Array]:
    columns = log.mapped_columns(lambda column: column.view(np.uint8) if column.dtype == bool else column)
    arrays = {f"events.{name}": column for name, column in columns.items()} | {"events.indptr": log.indptr}
    if log.are_dates:
        arrays["events.dates"] = arrays.pop("events.times").view(np.int64)
    return arrays


def arrays_of_weights(weights: Weights) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for name, array in weights.arrays().items():
        is_sparse = isinstance(array, SparseRows)
        arrays |= arrays_of_rows(name_in_file(name), array, True) if is_sparse else {name_in_file(name): array}
    return arrays


def _require_in_range(name: str, array: Array, spec: DenseSpec | SparseSpec) -> None:
    if array.size and not (spec.low < float(array.min()) and float(array.max()) < spec.high):
        raise DamageError(f"{name} is out of range")


class ArrayReader:
    """Hands out each array once, checked. Raises DamageError, or KeyError for one that is absent."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        self.unread = arrays

    def take(self, name: str, dtype: type, *shape: int | None) -> Array:
        array = self.unread.pop(name)
        fits = array.ndim == len(shape) and all(
            size in (None, found) for size, found in zip(shape, array.shape, strict=True)
        )
        if array.dtype != dtype or not fits or (dtype is np.float32 and not np.isfinite(array).all()):
            raise DamageError(f"{name} has the wrong type, shape or values")
        return array

    def _offsets(self, name: str, count: int | None, total: int) -> Array:
        offsets = self.take(name, np.int64, None if count is None else count + 1)
        if len(offsets) == 0 or offsets[0] != 0 or offsets[-1] != total or (offsets[1:] < offsets[:-1]).any():
            raise DamageError(f"{name} is out of bounds")
        return offsets

    def texts(self, name: str) -> Array:
        text = self.take(f"{name}.utf8", np.uint8, None).tobytes()
        spans = pairwise(self._offsets(f"{name}.offsets", None, len(text)).tolist())
        return np.fromiter((text[begin:end].decode(errors="surrogatepass") for begin, end in spans), object)

    def ids(self, name: str) -> Ids:
        ids = Ids(self.take(name, np.int64, None) if name in self.unread else self.texts(name))
        if not len(ids) or ids.first_repeat() is not None:
            raise DamageError(f"{name} is empty or repeats an ID")
        return ids

    def rows(self, name: str, n_rows: int, n_columns: int, has_values: bool) -> SparseRows:
        indices = self.take(f"{name}.indices", np.int32, None)
        indptr = self._offsets(f"{name}.indptr", n_rows, len(indices))
        falls = np.flatnonzero(indices[1:] <= indices[:-1]) + 1  # Allowed only where a row starts.
        if indices.min(initial=0) < 0 or indices.max(initial=-1) >= n_columns or not np.isin(falls, indptr).all():
            raise DamageError(f"{name}.indices is out of bounds or out of order")
        values = self.take(f"{name}.values", np.float32, len(indices)) if has_values else np.ones(len(indices), "f4")
        if not values.all():
            raise DamageError(f"{name}.values holds a zero")
        return SparseRows(indptr, indices, values, n_columns)

    def log(self, n_users: int, n_items: int) -> EventLog:
        items = self.take("events.items", np.int32, None)
        indptr = self._offsets("events.indptr", n_users, len(items))
        if items.min(initial=0) < 0 or items.max(initial=0) >= n_items:
            raise DamageError("events.items is out of bounds")
        times = None
        if "events.dates" in self.unread:
            times = self.take("events.dates", np.int64, len(items)).view("datetime64[us]")
        elif "events.times" in self.unread:
            dtype = np.int64 if self.unread["events.times"].dtype == "i8" else np.float64
            times = self.take("events.times", dtype, len(items))
        if times is not None:
            falls = np.flatnonzero(times[1:] < times[:-1]) + 1
            if not (np.isfinite(times).all() and np.isin(falls, indptr).all()):
                raise DamageError("the events are out of order")
        optional: dict[str, Any] = {
            name: self.take(f"events.{name}", np.uint8 if usual.dtype == bool else type(usual), len(items)).astype(
                usual.dtype, copy=False
            )
            for name, usual in USUAL_VALUES.items()
            if f"events.{name}" in self.unread
        }
        return EventLog(indptr=indptr, items=items, times=times, **optional)

    def declared(self, specs: Specs, n_users: int, n_items: int) -> dict[str, Any]:
        """Return the arrays of a model's weights."""
        lengths = {"user": n_users, "item": n_items}
        present = {name.removesuffix(".indptr") for name in self.unread}
        return {
            name: self._declared(name_in_file(name), spec, lengths)
            for name, spec in specs.items()
            if name_in_file(name) in present or not spec.is_optional
        }

    def _declared(self, name: str, spec: DenseSpec | SparseSpec, lengths: dict[str, int]) -> Array | SparseRows:
        """Read one array. `lengths` gains those of the axes that it is the first to have."""
        if isinstance(spec, SparseSpec):
            rows = self.rows(name, lengths[spec.rows.side], lengths[spec.columns.side], has_values=True)
            _require_in_range(name, rows.values, spec)
            return rows
        for size, found in zip(spec.shape, self.unread[name].shape, strict=False):
            if isinstance(size, Axis):
                lengths.setdefault(size.side, found)
        shape = [size.each * lengths[size.side] if isinstance(size, Axis) else size for size in spec.shape]
        array = self.take(name, spec.dtype, *shape)
        _require_in_range(name, array, spec)
        return array
