"""A table of features as a file's flat arrays and a description, and back again with checks."""

from dataclasses import replace
from typing import Any

import numpy as np

from kithrec._util.array_files import DamageError
from kithrec._util.arrays import Array
from kithrec.data.catalog.features import LABEL_KINDS, FeatureColumn, Features, LabelColumn, NumberColumn, Variants
from kithrec.data.ids import Ids
from kithrec.data.readers.dialect import Dialect
from kithrec.storage.stored_arrays import ArrayReader, arrays_of_ids, arrays_of_rows

_STYLES = {"separator": ("|", ";", ",", ""), "decimal": (".", ","), "day_first": (True, False), "of_variants": (True,)}


def description_of(features: Features) -> dict[str, Any]:
    described: dict[str, Any] = {"id": features.id_name, "kinds": features.kinds(), "reading": dict(features.reading)}
    if features.variants is not None:
        described["variants"] = description_of(replace(features.variants.table, reading={}))
    return described | {"read_at": features.read_at} if features.read_at else described


def arrays_of_features(name: str, features: Features) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for place, column in enumerate(features.columns):
        if column.name in features.changed_at:
            arrays[f"{name}.{place}.changed_at"] = features.changed_at[column.name]
        if isinstance(column, NumberColumn):
            arrays[f"{name}.{place}"] = column.values
        else:
            arrays |= arrays_of_rows(f"{name}.{place}", column.members, has_values=False)
            arrays |= arrays_of_ids(f"{name}.{place}", column.label_ids)
    if (variants := features.variants) is not None:
        arrays |= arrays_of_features(f"{name}.variants", variants.table) | {f"{name}.variants.items": variants.owners}
    return arrays


def read_features(arrays: ArrayReader, name: str, description: Any, n_rows: int) -> Features:
    kinds = dict(description["kinds"])
    if not kinds:
        raise DamageError(f"{name} has no column")
    columns = [_read_column(arrays, f"{name}.{j}", *named, n_rows) for j, named in enumerate(kinds.items())]
    keys = {column: f"{name}.{j}.changed_at" for j, column in enumerate(kinds)}
    changed_at = {column: arrays.take(key, np.float64, n_rows) for column, key in keys.items() if key in arrays.unread}
    reading = _checked_reading(dict(description.get("reading", {})))
    table = Features(tuple(columns), str(description["id"]), reading, float(description.get("read_at", 0)), changed_at)
    if "variants" not in description:
        return table
    owners = arrays.take(f"{name}.variants.items", np.int32, None)
    if not len(owners) or (np.diff(owners, prepend=0, append=n_rows - 1) < 0).any():
        raise DamageError(f"{name}.variants.items is out of bounds or out of order")
    own = read_features(arrays, f"{name}.variants", description["variants"], len(owners))
    if not own.kinds().keys() <= kinds.keys():
        raise DamageError(f"{name}.variants has a column that the items lack")
    return replace(table, variants=Variants(own, owners))


def _checked_reading(reading: dict[str, Any]) -> dict[str, Any]:
    try:
        Dialect(**reading.get("dialect", {}))
        is_sound = reading.get("decimal", ",") == "," and all(type(name) is str for name in reading.get("ignored", ()))
        is_sound &= all(
            value in _STYLES[key] for style in reading.get("styles", {}).values() for key, value in style.items()
        )
    except (ValueError, TypeError, KeyError, AttributeError):
        is_sound = False
    if not is_sound:
        raise DamageError("it has an unknown option for reading features")
    return reading


def _read_column(arrays: ArrayReader, key: str, name: str, kind: Any, n_rows: int) -> FeatureColumn:
    if kind == "vector":
        return NumberColumn(name, kind, arrays.take(key, np.float32, n_rows, None))
    if kind == "number":
        if np.isinf(values := arrays.take(key, np.float64, n_rows)).any():
            raise DamageError(f"{key} is out of range")
        return NumberColumn(name, kind, values)
    labels = arrays.texts(key)
    members = arrays.rows(key, n_rows, len(labels), has_values=False)
    if not all(labels):
        raise DamageError(f"{key} lacks a label")
    if kind not in LABEL_KINDS or (kind != "tags" and members.lengths().max() > 1):
        raise DamageError(f"{key} is not of its kind")
    return LabelColumn(name, kind, members, Ids(labels))
