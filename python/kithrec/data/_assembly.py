"""From tables of events and links to the parts of an Interactions."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, Floats, Positions
from .._errors import InputError
from .._limits import Choice, Real, flag
from .._messages import counted, listed, note, option, quoted, warn
from ._delimited import Dialect
from ._events import Events
from ._files import read_files
from ._frames import read_frame
from ._graph import Graph, check_match
from ._ids import Ids, merge
from ._matrices import is_sparse, read_graph
from ._parsing import check_value_map, map_values, parse_ids, parse_times, parse_values
from ._sparse import LARGEST_VALUE, SparseRows
from ._table import Column, Labels, Table, Wanted


class Parts(NamedTuple):
    rows: SparseRows
    users: Ids
    items: Ids
    graph: Graph | None = None
    log: Events | None = None  # Kept only where there are times, or events that cancel earlier ones.
    reading: Mapping[str, Any] = MappingProxyType({})  # The options by which more events would be read alike.


def wants_text(ids: str) -> bool:
    return Choice("auto", "text")("ids", ids) == "text"


@dataclass(frozen=True)
class Meaning:
    """What the columns of a table of events mean."""

    user: Column | None
    item: Column | None
    value: Column | None
    time: Column | None
    ids: str
    aggregate: str
    min_value: float | None
    value_map: Mapping[Any, float] | None
    decimal: str
    date_format: str | None

    def wanted(self) -> list[Wanted]:
        """Checks the options, before any row is read."""
        wants_text(self.ids)
        Choice("sum", "max", "last")("aggregate", self.aggregate)
        Choice(".", ",")("decimal", self.decimal)
        if self.min_value is not None:
            Real(-LARGEST_VALUE, LARGEST_VALUE)("min_value", self.min_value)
        for name, column in (("min_value", "value"), ("value_map", "value"), ("date_format", "time")):
            if getattr(self, name) is not None and getattr(self, column) is None:
                raise InputError(f"{option(name)} needs a {column} column. Name one with {option(column)}.")
        wanted = [Wanted("user", "user", self.user, "label"), Wanted("item", "item", self.item, "label")]
        if self.value_map is not None:
            check_value_map(self.value_map)
            wanted.append(Wanted("value", "value", self.value, "label"))
        elif self.value is not None:
            wanted.append(Wanted("value", "value", self.value, "number" if self.decimal == "." else "text"))
        if self.time is not None:
            wanted.append(Wanted("time", "time", self.time, "time"))
        return wanted

    def for_later_events(self) -> dict[str, Any]:
        """The options on which IDs and values depend, as JSON can hold them."""
        kept: dict[str, Any] = {"user": self.user, "item": self.item, "value": self.value, "aggregate": self.aggregate}
        if self.value is not None:
            kept["decimal"] = self.decimal
            kept["min_value"] = None if self.min_value is None else float(self.min_value)
            kept["value_map"] = None if self.value_map is None else check_value_map(self.value_map)
        if self.aggregate == "last":
            kept |= {"time": self.time, "date_format": self.date_format}
        return {
            name: int(given) if isinstance(given, np.integer) else given
            for name, given in kept.items()
            if given is not None
        }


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
        return [_with_rows(read_frame(self.given, wanted, "The friends table"))]

    def graph(self, users: Ids, ends: list[Positions]) -> Graph | None:
        """`ends` holds the positions in `users` of each table's two columns in turn."""
        if not ends:
            return None if self.given is None else read_graph(self.given, len(users), self.directed)
        return Graph.from_links(np.concatenate(ends[::2]), np.concatenate(ends[1::2]), len(users), self.directed)


def _with_rows(table: Table) -> Table:
    if not table.n_rows:
        raise InputError(f"{table.source} is empty. It needs a row for each pair.")
    return table


def link_ends(tables: list[Table]) -> list[Labels]:
    return [parse_ids(table, role) for table in tables for role in ("user", "friend")]


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _recoded(columns: list[Labels], positions: list[Positions]) -> list[Positions]:
    return [position[column.codes] for column, position in zip(columns, positions, strict=True)]


def columns_taken(table: Table) -> str:
    taken = ", ".join(f"{role} from {quoted(name)}" for role, name in table.names.items())
    return f"{table.source}: took {taken}" + (f"; did not use {listed(table.unused)}." if table.unused else ".")


def assemble(tables: list[Table], meaning: Meaning, friends: Friends) -> Parts:
    note(columns_taken(first := _with_rows(tables[0])))
    link_tables, as_text = friends.tables(), wants_text(meaning.ids)
    people = [parse_ids(table, "user") for table in tables] + link_ends(link_tables)
    things = [parse_ids(table, "item") for table in tables]
    users, user_positions = merge([column.distinct for column in people], "user", as_text)
    items, item_positions = merge([column.distinct for column in things], "item", as_text)
    split = len(tables)
    if link_tables:
        check_match(link_tables[0].source, users, _joined(user_positions[:split]), _joined(user_positions[split:]))
    people_rows = _recoded(people, user_positions)

    values, tally = event_values(tables, meaning)
    tally.report(meaning, first.source)
    times = (
        None if meaning.time is None else joined_times([parse_times(table, meaning.date_format) for table in tables])
    )
    owners, used = _joined(people_rows[:split]), _joined(_recoded(things, item_positions))
    events = Events(owners, used, values, times, meaning.aggregate).in_order()
    rows = events.merged((len(users), len(items)))
    report_merging(len(events), rows.nnz, meaning, first.source)
    log = None if events.times is None and events.values.all() else events
    return Parts(rows, users, items, friends.graph(users, people_rows[split:]), log, meaning.for_later_events())


class Tally(NamedTuple):
    rows: int
    low: int  # Below min_value.
    zeros: int

    def report(self, meaning: Meaning, source: str) -> None:
        if self.low:
            note(f"Left out {counted(self.low, 'row')} below {option('min_value', meaning.min_value)}.")
        if 0 < self.zeros < self.rows:
            tell = warn if meaning.value_map is None else note
            tell(f"Left out {counted(self.zeros, 'row')} of {source} with the value 0, which means no interaction.")


def event_values(tables: list[Table], meaning: Meaning) -> tuple[Floats, Tally]:
    """Zero for an event that is left out."""
    if meaning.value_map is not None:
        values = _joined([map_values(table, check_value_map(meaning.value_map)) for table in tables])
    elif meaning.value is not None:
        values = _joined([parse_values(table, meaning.decimal) for table in tables])
    else:
        values = np.ones(sum(table.n_rows for table in tables), np.float32)
    n_low = 0
    if meaning.min_value is not None and (low := values < np.float32(meaning.min_value)).any():
        n_low, values = int(low.sum()), np.where(low, np.float32(0), values)
    return values, Tally(len(values), n_low, len(values) - int(np.count_nonzero(values)) - n_low)


def joined_times(parts: list[Array]) -> Array:
    if len({part.dtype.kind == "M" for part in parts}) > 1:
        raise InputError("Some of the files have dates for times, and some have numbers. Make them alike.")
    return _joined(parts)


def report_merging(events: int, pairs: int, meaning: Meaning, source: str) -> None:
    if not pairs:
        cause = "come to zero" if meaning.min_value is None else f"are below {option('min_value', meaning.min_value)}"
        raise InputError(f"No interaction is left of {source}: all its values {cause}. Check the value column.")
    if events > pairs:
        note(f"Merged {counted(events - pairs, 'repeated row')} by {option('aggregate', meaning.aggregate)}.")


def with_friends(rows: SparseRows, users: Ids, items: Ids, friends: Friends) -> Parts:
    """Adds a graph to a matrix whose rows keep their order. Users found only in the graph come after them."""
    tables = friends.tables()
    if not tables:
        return Parts(rows, users, items, friends.graph(users, []))
    ends = link_ends(tables)
    everyone, (own, *linked) = merge([users.values] + [end.distinct for end in ends], "user")
    check_match(tables[0].source, everyone, own, _joined(linked))
    order = np.concatenate([own, np.setdiff1d(np.arange(len(everyone)), own)])
    row_of = np.argsort(order).astype(np.int32)
    users = Ids(everyone.values[order])
    rows = rows._replace(indptr=np.pad(rows.indptr, (0, len(users) - rows.n_rows), mode="edge"))
    return Parts(rows, users, items, friends.graph(users, _recoded(ends, [row_of[group] for group in linked])))
