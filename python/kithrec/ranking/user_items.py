"""Items that a caller names in `allow`, `deny`, `candidates` or `cart`: the same for everyone, or each user's own."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask, Positions
from kithrec._util.messages import counted, listed, option, warn
from kithrec._util.paths import PathLike
from kithrec.data.ids import Ids, as_id_array, as_whole_number, normalised
from kithrec.data.interactions import Interactions
from kithrec.data.readers.columns import ColumnRequest, Layout, plainly_named
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.files import read_tables
from kithrec.data.readers.frames import column_names, read_frame
from kithrec.data.readers.listing import expanded
from kithrec.data.readers.parsing import parse_ids
from kithrec.data.readers.table import Categorical, Table
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError, InputTypeError

_ROLES = "user", "item"


class UserItems(NamedTuple):
    """A row of items for each user. The earlier a pair was given, the higher its value."""

    users: Ids | None  # In order of first appearance. None where there is one row, which holds for everyone.
    items: Ids
    rows: SparseRows

    @classmethod
    def for_everyone(cls, ids: Array) -> "UserItems":
        items, columns = numbered_ids([Categorical(np.arange(len(ids)), normalised(ids))])
        return cls(None, items, _in_order(np.zeros_like(columns), columns, (1, len(items))))

    @classmethod
    def of_tables(cls, tables: Sequence[Table]) -> "UserItems":
        (users, rows), (items, columns) = (
            numbered_ids([parse_ids(table, role) for table in tables]) for role in _ROLES
        )
        return cls(users, items, _in_order(rows, columns, (len(users), len(items))))

    def rows_of(self, user_ids: Array | None, count: int) -> SparseRows:
        """Return the rows of `count` users. One who is not in the table has an empty row."""
        if self.users is None or user_ids is None:
            return self.rows.take(np.full(count, 0 if self.users is None else -1))
        return self.rows.take(self.users.find(user_ids))

    def for_users(self, user_ids: Array) -> "UserItems":
        """Return the table with only these distinct users."""
        return self._replace(users=Ids(user_ids), rows=self.rows_of(user_ids, len(user_ids)))

    def with_items(self, items: Ids, columns: Positions) -> "UserItems":
        """Return the table over other `items`, where its item j is columns[j], or is left out if that is -1."""
        return UserItems(self.users, items, self.rows.with_columns(columns, len(items)))

    def contains(self, user_ids: Array | None, items: Ids, rows: SparseRows) -> Mask:
        """Return whether the table has each entry of `rows`, which are those users' and over those `items`."""
        own = self.rows_of(user_ids, rows.n_rows)
        return own.contains(rows.row_numbers(), self.items.find(items.values)[rows.indices])


def numbered_ids(columns: list[Categorical]) -> tuple[Ids, Positions]:
    """Return the IDs in order of first appearance, with 7 and 7.0 as one, and the number of each cell's."""
    used = [pd.unique(column.codes) for column in columns]  # Only the distinct IDs are compared, to spare memory.
    spelled = []
    for column, codes in zip(columns, used, strict=True):
        ids = column.distinct[codes]
        if ids.dtype == object:
            ids = np.array([text if (number := as_whole_number(text)) is None else number for text in ids], object)
        spelled.append(ids)
    numbers, distinct = pd.factorize(np.concatenate(spelled) if spelled else np.empty(0, np.int64))
    cells = [np.empty(0, np.int32)]
    for column, codes in zip(columns, used, strict=True):
        by_code = np.empty(len(column.distinct), np.int32)
        by_code[codes], numbers = np.split(numbers, [len(codes)])
        cells.append(by_code[column.codes])
    return Ids(normalised(distinct)), np.concatenate(cells)


def warn_of_unknown(ids: Array, noun: str) -> None:
    if len(ids):
        warn(f"Ignored {counted(len(ids), noun)} that the model does not know: {listed(ids, 3)}.")


def _in_order(rows: Array, columns: Array, shape: tuple[int, int]) -> SparseRows:
    return SparseRows.from_triplets(rows, columns, np.arange(len(rows), 0, -1, dtype=np.float32), shape, "max")


def columns_named(role: str, names: Sequence[object], reading: Mapping[str, Any]) -> list[int]:
    """Return the columns that hold the `role`, "user" or "item": by that name, the training data's, or a plain one."""
    layout = reading.get("layout")
    trained = [layout["names"][role]] if layout and layout["header"] else []
    if trained and plainly_named("item" if role == "user" else "user", trained):  # The fit swapped the two.
        trained = []
    for name in (role, *trained):
        if found := [j for j, own in enumerate(names) if str(own).strip().casefold() == name.casefold()]:
            return found
    return plainly_named(role, names)


def read_pairs(path: PathLike, name: str, reading: Mapping[str, Any]) -> UserItems:
    """Read the file, or the folder of parts, of the option `name`."""
    tables: list[Table] = []
    read_pair_tables(path, name, reading, tables.append)
    return UserItems.of_tables(tables)


def read_pair_tables(path: PathLike, name: str, reading: Mapping[str, Any], take: Callable[[Table], None]) -> None:
    """Hand each piece of the file or the folder to `take`. Its header must name the user and the item."""

    def check_and_take(table: Table) -> None:
        if not all(columns_named(role, [table.names[role]], reading) for role in _ROLES):
            names = listed([*table.names.values(), *table.unused])
            raise InputError(f'{table.source} needs the columns "user" and "item" for {option(name)}, and has {names}.')
        take(table)

    layout = Layout(**reading["layout"]) if "layout" in reading else None
    wanted = [ColumnRequest(role, name, None, "label", layout) for role in _ROLES]
    read_tables(expanded(path), wanted, Dialect(header=True), take=check_and_take)


def ids_or_pairs(name: str, given: Any, reading: Mapping[str, Any]) -> Array | UserItems:
    """Read the option `name` as IDs that hold for everyone, or as a table. What could be either is refused."""
    if isinstance(given, UserItems):
        return given
    if isinstance(given, os.PathLike):
        return read_pairs(given, name, reading)
    if isinstance(given, Interactions):
        given = given.to_frame()
    takes = f'{option(name)} takes a list of items, or a table with the columns "user" and "item"'
    if not (isinstance(given, Mapping) or hasattr(given, "columns")):
        if isinstance(given, pd.Series) and columns_named("user", given.index.names, reading):
            raise InputTypeError(f"{takes}, not a Series with users in its index. Call reset_index() on it.")
        ids = as_id_array(sorted(given, key=str) if isinstance(given, Set) else given)
        if len(ids) and isinstance(ids[0], Iterable) and not isinstance(ids[0], str | bytes | bytearray | memoryview):
            raise InputTypeError(f"{takes}, not a list of rows. Make a table of them.")
        return ids
    source = f"The table of {option(name)}"
    names = column_names(given, source)
    found = [columns_named(role, names, reading) for role in _ROLES]
    columns = [names[places[0]] if len(places) == 1 else None for places in found]
    # Only a table of candidates can be nothing but pairs, so that its columns may be taken by place.
    # A mapping with no column named may be from each user to their items.
    if None in columns and (name != "candidates" or (isinstance(given, Mapping) and columns == [None, None])):
        raise InputTypeError(f"{takes}. This one has {listed(names)}. Rename them, or pass the items alone.")
    wanted = [ColumnRequest(role, name, column, "label") for role, column in zip(_ROLES, columns, strict=True)]
    return UserItems.of_tables([read_frame(given, wanted, source)])
