"""Handing a model's answers, or its vectors, to other systems."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array, Floats
from .._errors import InputError
from .._limits import flag
from .._outputs import replacing
from .._paths import PathLike, as_path
from .._resources import require_memory
from .._tables import check_destination, write_table
from ..data._ids import OneOrMoreIds, as_id_array
from ..data._names import ItemNames, as_names
from ._fitted import Fitted
from ._queries import LIST_LENGTH, Queries

_BATCH_ROWS = 250_000


def batches(ids: Array, rows_each: int) -> Iterator[Array]:
    """At least one, so that a table of nothing still has its columns."""
    size = max(_BATCH_ROWS // rows_each, 1)
    return (ids[start : start + size] for start in range(0, max(len(ids), 1), size))


class Serving(Queries):
    def write_recommendations(
        self,
        path: PathLike,
        users: OneOrMoreIds | None = None,
        n: int = 10,
        *,
        names: ItemNames | None = None,
        raw: bool = False,
        **options: Any,
    ) -> None:
        """Streams :meth:`recommend` into a CSV, TSV or Parquet file, in memory that does not grow with the users.

        `options` are those of `recommend`, except `candidates`. `names` replace the items' IDs. In CSV, an ID that a
        spreadsheet would run as a formula is escaped, unless `raw`.
        """
        check_destination(path)
        if "candidates" in options:
            raise InputError("write_recommendations ranks the whole catalogue. For candidates, use recommend.")
        tables, names = self._lists(users, n, options), as_names(names)
        write_table(tables if names is None else map(names._shown_in, tables), path, flag("raw", raw))

    def _lists(self, users: OneOrMoreIds | None, n: int, options: dict[str, Any]) -> Iterator[pd.DataFrame]:
        model = self._frozen()
        asked = model.user_ids_ if users is None else as_id_array(users)
        options = options | {
            name: as_id_array(ids) for name in ("allow", "deny") if (ids := options.get(name)) is not None
        }
        for batch in batches(asked, min(LIST_LENGTH("n", n), len(model.item_ids_))):
            yield model.recommend(batch, n, **options)

    def export(
        self, path: PathLike | None = None, *, names: ItemNames | None = None, raw: bool = False
    ) -> dict[str, Array]:
        """Vectors whose inner products are the scores, for a vector index such as Faiss.

        Two columns follow the factors. An item has its bias and its popularity there. A user has (1, 0), or (0, 1) if
        they are ranked for by popularity.

        Returns the arrays ``user_ids, user_vectors, item_ids, item_vectors`` and ``fit_id``, and with `names`
        ``item_names``. A `path` that ends in .npz gets those arrays. One that ends in .parquet or .csv gets a row for
        each vector, with columns ``kind, id, fit_id, factor_0, ...``.

        Examples
        --------
        >>> import kithrec as kr
        >>> kr.WMF(factors=8).fit(kr.datasets.synthetic(random_state=0)).export()["user_vectors"].shape
        (1000, 10)
        """
        fitted, names = self._state, as_names(names)
        is_npz = path is not None and as_path(path).suffix.lower() == ".npz"
        check_destination(path, also=[".npz"])
        arrays = _exported(fitted) | ({} if names is None else {"item_names": names._of(fitted.items.values)})
        if path is not None and is_npz:
            with replacing(path) as scratch, scratch.open("wb") as stream:
                plain: Any = {name: _without_objects(array) for name, array in arrays.items()}
                np.savez(stream, **plain)
        elif path is not None:
            write_table(_vector_rows(arrays), path, flag("raw", raw))
        return arrays


def _exported(fitted: Fitted) -> dict[str, Array]:
    users, items, bias, _ = fitted.learned
    informed = users.any(axis=1)
    user_vectors: Floats = np.column_stack([users, informed, ~informed])
    return {
        "user_ids": fitted.users.values,
        "user_vectors": user_vectors,
        "item_ids": fitted.items.values,
        "item_vectors": np.column_stack([items, bias, fitted.popularity]),
        "fit_id": np.array(fitted.fit_id),
    }


def _without_objects(array: Array) -> Array:
    """NumPy would pickle an array of strings, unless all have one width."""
    if array.dtype != object:
        return array
    require_memory(4 * len(array) * max(map(len, array)), "Padding every ID to the longest", "Export to Parquet.")
    return array.astype(str)


def _vector_rows(arrays: dict[str, Array]) -> Iterator[pd.DataFrame]:
    all_integers = arrays["user_ids"].dtype == arrays["item_ids"].dtype == np.int64
    for kind in ("user", "item"):
        ids, vectors = arrays[f"{kind}_ids"], arrays[f"{kind}_vectors"]
        for rows in batches(np.arange(len(ids)), vectors.shape[1] // 4 + 1):
            labels = {"kind": kind, "id": ids[rows] if all_integers else pd.Series(ids[rows], dtype=object)}
            if "item_names" in arrays:
                labels["name"] = arrays["item_names"][rows] if kind == "item" else ""
            table = pd.DataFrame(labels | {"fit_id": str(arrays["fit_id"])})
            yield pd.concat([table, pd.DataFrame(vectors[rows]).add_prefix("factor_")], axis=1)
