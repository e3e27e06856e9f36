"""Converts a model pickled by an earlier release into the model file that that release would have written.

Those formats are fixed, so this file uses none of today's classes. The ordinary migrations do the rest.
"""

import json
from typing import Any

import numpy as np

from kithrec._util.array_files import checksum
from kithrec._util.arrays import Array
from kithrec._util.pickles import as_plain
from kithrec.storage.migrations import RawFile

_Plain = dict[str, Any]

_SCORE_TERMS = "user_vectors", "item_vectors", "item_bias"
# Blend's fields that are tuples of arrays, and what begins their arrays' names.
_BLEND_PARTS = {
    "statistics": "",
    "item_describer": "item_",
    "content": "",
    "user_describer": "user_",
    "profiles": "",
    "mixture": "",
}


def file_of_released(model_name: str, fitted: object) -> RawFile:
    """Return the contents of the file of a pickle's `_fitted` record. It has no constructor's arguments."""
    state = as_plain(fitted)
    is_first_release = "learned" in state
    if is_first_release:
        params = state["params"]
        weights = {name: state["learned"][name] for name in _SCORE_TERMS} | state["learned"]["extra"]
        histories = state["history"] and {"pairs": state["history"], "graph": state["graph"]}
    else:
        params = state["weights"]["params"]
        weights = _weights(state["weights"])
        histories = state["histories"]
    graph = histories and histories["graph"]
    file = RawFile(
        _ids("user_ids", state["users"]) | _ids("item_ids", state["items"]) | {"popularity": state["popularity"]},
        {
            "format_version": "1" if is_first_release else "2",
            "model": model_name,
            "fit_id": _fit_id(model_name, weights, state),
            "params": "{}",
            "fitted_params": json.dumps(params),
            "validation_scores": json.dumps(state["validation_scores"]),
            "directed": json.dumps(bool(graph and graph["directed"])),
            "tokeniser": json.dumps(state["tokeniser"]),
            "reading": json.dumps(state["reading"]),
            "metadata_checksum": "",
        },
    )
    for name, array in weights.items():
        key = name if name in _SCORE_TERMS else f"extra.{name}"
        file.arrays.update(_rows(key, array, has_values=True) if isinstance(array, dict) else {key: array})
    if histories:
        file.arrays.update(_histories(histories))
    if state.get("absorbed"):
        file.metadata["absorbed"] = json.dumps(dict(state["absorbed"]))
    for name in ("item_features", "user_features"):
        if features := state.get(name):
            _add_features(file, name, features)
    file.arrays.update({name: np.ascontiguousarray(array) for name, array in file.arrays.items()})
    return file


def _weights(fields: _Plain) -> _Plain:
    """Return a model's arrays and sparse rows by name, in the order in which its fit ID takes them."""
    if "base" in fields:
        arrays = _weights(fields["base"]) | {"scales": fields["scales"]}
        for part, prefix in _BLEND_PARTS.items():
            arrays |= {prefix + name: array for name, array in fields[part].items()}
        return arrays
    names = [*_SCORE_TERMS, "log_noise_variance"]
    for number, layer in enumerate(fields.get("encoder", ())):
        fields = fields | {f"weights_{number}": layer["weights"], f"bias_{number}": layer["bias"]}
        names += f"weights_{number}", f"bias_{number}"
    names += "idf", "mean_length", "mean_confidence", "has_counts", "exposure", "neighbours", "clock"
    names += "hidden_bias", "social_weights", "social_bias", "votes", "average_vote"
    return {name: fields[name] for name in names if fields.get(name) is not None}


def _fit_id(model_name: str, weights: _Plain, state: _Plain) -> str:
    terms = {
        "user_vectors": np.empty((len(state["users"]), 0), np.float32),
        "item_vectors": np.empty((len(state["items"]), 0), np.float32),
        "item_bias": state["popularity"] * np.float32(1e-6),  # That of the item-item models.
    }
    parts = [weights.get(name, default) for name, default in terms.items()]
    for array in weights.values() if model_name in ("Blend", "EASE", "ItemKNN", "Repeat") else ():
        parts += _rows("", array, has_values=True).values() if isinstance(array, dict) else [array]
    return checksum(*parts)[:16]


def _ids(name: str, ids: Array) -> dict[str, Array]:
    if ids.dtype != object:
        return {name: ids}
    encoded = [text.encode(errors="surrogatepass") for text in ids]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return {f"{name}.utf8": np.frombuffer(b"".join(encoded), np.uint8), f"{name}.offsets": offsets}


def _rows(name: str, rows: _Plain, has_values: bool = False) -> dict[str, Array]:
    return {f"{name}.{part}": rows[part] for part in ("indptr", "indices", "values")[: 3 if has_values else 2]}


def _histories(histories: _Plain) -> dict[str, Array]:
    arrays = _rows("history", histories["pairs"], has_values=True)
    if graph := histories["graph"]:
        arrays |= _rows("friends", graph["links"])
    if low := histories.get("low"):
        arrays |= _rows("low", low)
    if latest := histories.get("latest"):
        times = latest["times"]
        arrays["latest.pairs"] = latest["pairs"]
        arrays |= {"latest.dates": times.view(np.int64)} if times.dtype.kind == "M" else {"latest.times": times}
    if timeline := histories.get("timeline"):
        arrays |= {"timeline.indptr": timeline["indptr"], "timeline.items": timeline["items"]}
        arrays["timeline.dates" if timeline["are_dates"] else "timeline.times"] = timeline["times"]
    return arrays


def _add_features(file: RawFile, name: str, features: _Plain) -> None:
    kinds = {column["name"]: column["kind"] for column in features["columns"]}
    file.metadata[name] = json.dumps({"id": features["id_name"], "kinds": kinds, "reading": features["reading"]})
    for place, column in enumerate(features["columns"]):
        key = f"{name}.{place}"
        if "values" in column:
            file.arrays[key] = column["values"]
        else:
            file.arrays.update(_rows(key, column["members"]) | _ids(key, column["labels"]))
