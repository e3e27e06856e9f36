"""A model's vectors, for a vector index."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec._util.limits import flag
from kithrec._util.messages import warn
from kithrec._util.outputs import replacing
from kithrec._util.paths import PathLike, as_path
from kithrec._util.resources import require_memory
from kithrec._util.table_files import check_destination, write_table
from kithrec.data.catalog.names import ItemNames, names_of
from kithrec.ranking.tables import batches
from kithrec.training.state import FittedState


def export(
    state: FittedState[Any], threads: int, path: PathLike | None, names: ItemNames | None, raw: bool
) -> dict[str, Array]:
    check_destination(path, also=[".npz"])
    parts = (state.stored_queries(batch.astype(np.int32), threads) for batch in state.batches(len(state.users)))
    user_vectors = [np.column_stack([part.vectors, ~part.by_popularity, part.by_popularity]) for part in parts]
    if state.weights.has_sparse_term and not state.scorer.item_vectors.size:
        warn(f"{state.model_name} has no vectors, and they could not hold its sparse term. This is only popularity.")
    elif state.weights.has_sparse_term:
        warn(
            f"This is only the dense part of {state.model_name}'s scores. Its sparse term, which vectors cannot hold, "
            "was left out, so an index will rank otherwise."
        )
    scorer = state.scorer
    arrays: dict[str, Array] = {
        "user_ids": state.users.without_guests(state.users.values),
        "user_vectors": state.users.without_guests(np.concatenate(user_vectors)),
        "item_ids": state.items.values,
        "item_vectors": np.column_stack([scorer.item_vectors, scorer.item_bias, scorer.popularity]),
        "fit_id": np.array(state.fit_id),
    }
    if names is not None:
        arrays["item_names"] = names_of(names, state.items.values)
    if path is not None and as_path(path).suffix.lower() == ".npz":
        with replacing(path) as scratch, scratch.open("wb") as stream:
            plain: Any = {name: _without_objects(array) for name, array in arrays.items()}
            np.savez(stream, **plain)
    elif path is not None:
        write_table(_vector_rows(arrays), path, flag("raw", raw))
    return arrays


def _without_objects(array: Array) -> Array:
    """Return an array of strings at one width, since NumPy would otherwise pickle it."""
    if array.dtype != object:
        return array
    require_memory(4 * len(array) * max(map(len, array)), "Padding every ID to the longest", "Export to Parquet.")
    return array.astype(str)


def _vector_rows(arrays: dict[str, Array]) -> Iterator[pd.DataFrame]:
    all_integers = arrays["user_ids"].dtype == arrays["item_ids"].dtype == np.int64
    for kind in ("user", "item"):
        ids = arrays[f"{kind}_ids"]
        vectors = arrays[f"{kind}_vectors"]
        for rows in batches(np.arange(len(ids)), vectors.shape[1] // 4 + 1):
            labels = {"kind": kind, "id": ids[rows] if all_integers else pd.Series(ids[rows], dtype=object)}
            if "item_names" in arrays:
                labels["name"] = arrays["item_names"][rows] if kind == "item" else ""
            table = pd.DataFrame(labels | {"fit_id": str(arrays["fit_id"])})
            yield pd.concat([table, pd.DataFrame(vectors[rows]).add_prefix("factor_")], axis=1)
