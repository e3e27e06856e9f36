"""Reading someone's recommendations: a table of user, item and rank."""

import re
from typing import Any, NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Positions
from kithrec._util.messages import counted, note, quoted
from kithrec._util.paths import is_paths
from kithrec.data.ids import Ids
from kithrec.data.readers.assembly import merged_ids
from kithrec.data.readers.columns import ColumnRequest
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.files import read_files
from kithrec.data.readers.frames import read_frame
from kithrec.data.readers.parsing import parse_ids, to_numbers
from kithrec.data.readers.table import Table

# Without the name, a log of events would pass for lists.
_NEEDS_RANK = 'Give a kithrec model, or lists under a header with "user", "item" and "rank" (or "score").'


class RankedLists(NamedTuple):
    """A row for each distinct pair, by user and then best first."""

    users: Ids
    items: Ids
    user_numbers: Positions
    item_numbers: Positions


def read_lists(given: Any) -> RankedLists:
    """Read lists from files or a frame. A score may stand in for the rank. Ties keep the order of their rows."""
    wanted = [ColumnRequest(role, role, None, "label") for role in ("user", "item")]
    wanted.append(ColumnRequest("rank", "rank", None, "number", if_unnamed=_NEEDS_RANK))
    if is_paths(given):
        tables = read_files(given, wanted, Dialect(header=True))
    else:
        tables = [read_frame(given, wanted, "The table of lists")]
    note(tables[0].columns_taken())
    users, user_numbers = _numbered(tables, "user")
    items, item_numbers = _numbered(tables, "item")

    order = np.lexsort((np.concatenate([_sort_keys(table) for table in tables]), user_numbers))
    _, firsts = np.unique(user_numbers[order].astype(np.int64) << 32 | item_numbers[order], return_index=True)
    if repeats := len(order) - len(firsts):
        note(f"Left out {counted(repeats, 'row')} that repeat an item of the same list.")
    order = order[np.sort(firsts)]
    return RankedLists(users, items, user_numbers[order], item_numbers[order])


def _numbered(tables: list[Table], role: str) -> tuple[Ids, Positions]:
    columns = [parse_ids(table, role) for table in tables]
    ids, positions = merged_ids([column.distinct for column in columns], role, as_text=False)
    return ids, np.concatenate([found[column.codes] for found, column in zip(positions, columns, strict=True)])


def _sort_keys(table: Table) -> Array:
    cells = table.plain["rank"]
    numbers: Array = to_numbers(cells).to_numpy(np.float64, na_value=np.nan)
    if (bad := np.isnan(numbers)).any():
        raise table.refuse("rank", bad, quoted(cells.iloc[bad.argmax()]), "Give every row a number there.")
    return numbers if re.search("rank|position", table.names["rank"], re.IGNORECASE) else -numbers
