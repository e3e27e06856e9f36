"""A friendship graph as it was given, and its users beside those of the events."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Positions
from .._errors import InputError
from .._limits import flag
from .._messages import option, quoted
from ._columns import Column, Wanted
from ._dialect import Dialect
from ._files import read_files
from ._frames import read_frame
from ._graph import Graph
from ._ids import Ids
from ._matrices import is_sparse, read_graph
from ._parsing import parse_ids
from ._table import Labels, Table


@dataclass(frozen=True)
class Friends:
    """A friendship graph as it was given: files, a frame, a matrix or None."""

    given: Any
    columns: Sequence[Column] | None
    directed: bool
    dialect: Dialect

    def tables(self) -> list[Table]:
        flag("directed", self.directed)
        if self.given is None and self.columns is not None:
            raise InputError(f"{option('friend_columns')} needs a friends table. Give one with {option('friends')}.")
        if self.given is None or is_sparse(self.given):
            return []
        columns = (None, None) if self.columns is None else self.columns
        if not isinstance(columns, list | tuple) or len(columns) != 2:
            raise InputError(f"{option('friend_columns')} takes two columns, not {quoted(self.columns)}.")
        wanted = [Wanted(role, "friend_columns", columns[j], "label") for j, role in enumerate(("user", "friend"))]
        if isinstance(self.given, str | os.PathLike | list | tuple):
            return read_files(self.given, wanted, self.dialect)
        return [with_rows(read_frame(self.given, wanted, "The friends table"))]

    def graph(self, users: Ids, ends: list[Positions]) -> Graph | None:
        """`ends` holds the positions in `users` of each table's two columns in turn."""
        if not ends:
            return None if self.given is None else read_graph(self.given, len(users), self.directed)
        return Graph.from_links(np.concatenate(ends[::2]), np.concatenate(ends[1::2]), len(users), self.directed)


def with_rows(table: Table) -> Table:
    if not table.n_rows:
        raise InputError(f"{table.source} is empty. It needs a row for each pair.")
    return table


def link_ends(tables: list[Table]) -> list[Labels]:
    return [parse_ids(table, role) for table in tables for role in ("user", "friend")]
