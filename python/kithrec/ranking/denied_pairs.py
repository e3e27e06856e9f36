"""A file of pairs for `deny`, which may hold all that was ever sent to everyone. It is read a piece at a time."""

from collections.abc import Iterable, Mapping
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from kithrec._util.arrays import Array
from kithrec._util.duckdb_connection import using_memory
from kithrec._util.paths import PathLike
from kithrec.data.ids import Ids, normalised
from kithrec.data.readers.table import Table
from kithrec.data.sparse import SparseRows
from kithrec.ranking.user_items import UserItems, read_pair_tables

_READER_BYTES = 128 << 20  # DuckDB keeps the rest of a file on disk.


def read_denied(path: PathLike, reading: Mapping[str, Any], known: Ids) -> UserItems:
    """Return the file's pairs in 4 bytes each, and in no order. The `known` users' IDs are not held again."""
    strangers: dict[str, int] = {}
    items: dict[str, int] = {}
    with TemporaryFile() as spill, using_memory(_READER_BYTES):

        def write_keys(table: Table) -> None:
            piece = UserItems.of_tables([table])
            assert piece.users is not None
            users = known.find(piece.users.values).astype(np.int64)
            users[users < 0] = len(known) + _numbers(strangers, piece.users.values[users < 0])
            columns = _numbers(items, piece.items.values)
            spill.write((users[piece.rows.row_numbers()] << 32 | columns[piece.rows.indices]).data)

        read_pair_tables(path, "deny", reading, write_keys)
        spill.seek(0)
        keys = np.fromfile(spill, np.int64)
    keys.sort()
    indptr = keys.searchsorted(np.arange(len(known) + len(strangers) + 1, dtype=np.int64) << 32).astype(np.int64)
    repeats = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    indices = keys.astype(np.int32)  # The low half.
    del keys
    indices = np.delete(indices, repeats)
    indptr -= repeats.searchsorted(indptr)

    ids = np.concatenate([known.values, np.array([*strangers], object)]) if strangers else known.values
    rows = SparseRows(np.unique(indptr), indices, np.broadcast_to(np.float32(1), len(indices)), len(items))
    return UserItems(Ids(normalised(ids[np.diff(indptr) > 0])), Ids(normalised(np.array([*items], object))), rows)


def _numbers(numbered: dict[str, int], ids: Iterable[object]) -> Array:
    """Return the number of each ID, and give the next ones to those that have none."""
    return np.array([numbered.setdefault(str(id), len(numbered)) for id in ids], np.int64)
