"""A friendship graph as it was given, and its users beside those of the events."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kithrec._util.arrays import Positions
from kithrec._util.limits import flag
from kithrec._util.messages import option, quoted
from kithrec._util.paths import is_paths
from kithrec.data.graph import Graph
from kithrec.data.ids import Ids
from kithrec.data.matrices import is_sparse, read_graph
from kithrec.data.readers.columns import ColumnRequest
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.files import read_files
from kithrec.data.readers.frames import read_frame
from kithrec.data.readers.options import Column, ReadingOptions
from kithrec.data.readers.parsing import parse_ids
from kithrec.data.readers.table import Categorical, Table
from kithrec.errors import InputError


@dataclass(frozen=True)
class FriendsSource:
    """A friendship graph as it was given: files, a frame, a matrix or None."""

    given: Any = None
    columns: Sequence[Column] | None = None
    directed: bool = False
    dialect: Dialect = field(default_factory=lambda: Dialect(prefix="friend_"))

    @classmethod
    def of_files(cls, options: ReadingOptions) -> "FriendsSource":
        dialect = Dialect(**options.for_friends_file(), prefix="friend_")
        return cls(options.friends, options.friend_columns, options.directed, dialect)

    def tables(self) -> list[Table]:
        flag("directed", self.directed)
        if self.given is None and self.columns is not None:
            raise InputError(f"{option('friend_columns')} needs a friends table. Give one with {option('friends')}.")
        if self.given is None or is_sparse(self.given):
            return []
        columns = (None, None) if self.columns is None else self.columns
        if not isinstance(columns, list | tuple) or len(columns) != 2:
            raise InputError(f"{option('friend_columns')} takes two columns, not {quoted(self.columns)}.")
        wanted = [
            ColumnRequest(role, "friend_columns", columns[j], "label") for j, role in enumerate(("user", "friend"))
        ]
        if is_paths(self.given):
            return read_files(self.given, wanted, self.dialect)
        return [require_rows(read_frame(self.given, wanted, "The friends table"))]

    def graph(self, users: Ids, ends: list[Positions]) -> Graph | None:
        """Return the graph of the links. `ends` holds the positions in `users` of each table's two columns."""
        if not ends:
            return None if self.given is None else read_graph(self.given, len(users), self.directed)
        return Graph.from_links(np.concatenate(ends[::2]), np.concatenate(ends[1::2]), len(users), self.directed)


def require_rows(table: Table) -> Table:
    if not table.n_rows:
        raise InputError(f"{table.source} is empty. It needs a row for each pair.")
    return table


def link_ends(tables: list[Table]) -> list[Categorical]:
    return [parse_ids(table, role) for table in tables for role in ("user", "friend")]
