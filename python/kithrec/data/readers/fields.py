"""Dotted names, which reach the fields of records and of lists of records in a table's cells."""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from kithrec._util.messages import listed, option, quoted
from kithrec.data.ids import as_text
from kithrec.data.readers.columns import (
    AbsentColumnError,
    ColumnRequest,
    Layout,
    choose,
    is_position,
    likely_columns,
    other_positions,
)
from kithrec.data.readers.table import Categorical, Table, refuse_records
from kithrec.errors import InputError, InputTypeError

Route: TypeAlias = tuple[Any, ...]  # A column's position, and then a key for each record on the way to the field.
# What to do with a list that a step meets: give a row for each member, take its only member, or keep it as it is.
Step: TypeAlias = Literal["each", "only", "keep"]

LISTS = list, np.ndarray
_MOST_NESTED_FEATURES = 200  # More are the keys of a mapping, which its record's tags hold anyway.


class Selection(NamedTuple):
    """The columns and fields to read from a table, and the steps that reach them."""

    source: str
    wanted: Sequence[ColumnRequest]
    names: list[Any]
    routes: list[Route]  # Of each name.
    positions: list[int]  # Among the names, of each wanted column.
    others: list[int]
    is_by_place: bool
    steps: dict[Route, Step]  # The shallowest first.
    needed: Route | None  # An event with nothing there is about no item, and gives no row.

    @property
    def chosen(self) -> list[Route]:
        return [self.routes[j] for j in self.positions]

    def table(self, header: bool, columns: list[Any], others: dict[int, Any]) -> Table:
        """Return the table of those contents: of the wanted columns in order, and of the others by position."""
        source, wanted, names, _, positions, *_ = self
        by_name = {as_text(names[j]): column for j, column in others.items()}
        if len(by_name) < len(others):
            raise InputError(f"{source} has two columns of one name, among {listed(names)}. Rename one.")
        places = {request.role: j for request, j in zip(wanted, positions, strict=True)}
        layout = Layout({role: str(names[j]) for role, j in places.items()}, places, len(names), header)
        plain = dict(zip(places, columns, strict=True))
        labels = {w.role: Categorical.of(plain.pop(w.role)) for w in wanted if w.kind == "label"}
        unused = [str(name) for j, name in enumerate(names) if j not in positions]
        table = Table(source, layout, labels, plain, unused, others=by_name)
        for request in wanted[:2]:
            if request.kind == "label" and not request.is_condition:
                refuse_records(table, request)
        return table

    def list_error(self, route: Route) -> InputError:
        """Return the error for a list of several members at `route`, which is not the one that gives the rows."""
        pairs = zip(self.wanted, self.positions, strict=True)
        request, j = next(((w, j) for w, j in pairs if self.routes[j][: len(route)] == route), (self.wanted[0], 0))
        return InputError(
            f"{self.source} has {quoted(self.names[j])} in a list of several that is not the items' list, so they "
            f"cannot be paired. Name a field of the items' list, or of none, with {option(request.option)}."
        )


class Fields:
    """A table's columns, and the fields that have been seen in their cells."""

    def __init__(self, columns: Iterable[Any], wanted: Sequence[ColumnRequest]) -> None:
        self.columns = list(columns)
        self._wanted = wanted
        self._named = {w.column.casefold() for w in wanted if isinstance(w.column, str)}
        self._nested: dict[Route, None] = {}
        self._records: set[Route] = set()
        self._lists: dict[Route, bool] = {}  # Whether any had a member.

    @property
    def names(self) -> list[Any]:
        return self._with_names()[0]

    def is_reached(self, column: object) -> bool:
        """Return whether a wanted name leads into the column of that name."""
        return any(name.startswith(f"{column}.".casefold()) for name in self._named)

    def usable_columns(self) -> list[int]:
        """Return the columns whose fields could be read, and so are worth looking for."""
        is_open = any(w.column is None or w.preview for w in self._wanted) or not self.has_wanted()
        return [j for j, name in enumerate(self.columns) if is_open or str(name).casefold() in self._named]

    def has_wanted(self) -> bool:
        """Return whether no field that later rows may bring is needed."""
        takes_all = not self._wanted or self._wanted[0].with_others
        return not takes_all and not any(self.lacks(name) and not is_position(name) for name in self._named)

    def add(self, route: Route, cell: object) -> None:
        """Take note of the fields in a cell."""
        if isinstance(cell, dict):
            for key, value in cell.items():
                self._records.add(route)
                self._nested[*route, key] = None
                self.add((*route, key), value)
        elif isinstance(cell, LISTS):
            self._lists[route] = self._lists.get(route) or len(cell) > 0
            for member in cell if len(cell) and (cell[0] is None or isinstance(cell[0], dict)) else ():
                self.add(route, member)

    def lacks(self, name: object) -> bool:
        return str(name).casefold() not in {str(known).casefold() for known in self.names}

    def assume(self, names: Iterable[str]) -> None:
        """Add those of the fields that no row here has, with nothing in them."""
        for name in filter(self.lacks, names):
            column, *keys = name.split(".")
            self.columns += [column] * (column not in self.columns)
            if keys:
                self._nested[self.columns.index(column), *keys] = None

    def _with_names(self) -> tuple[list[Any], list[Route]]:
        """Return the columns and then the fields, with their routes. Of two with one name, the shallower wins."""
        taken = set(self.columns)
        dotted: dict[str, Route] = {}
        for route in sorted(self._nested, key=len):
            if (name := ".".join(map(str, (self.columns[route[0]], *route[1:])))) not in taken:
                dotted.setdefault(name, route)
        return [*self.columns, *dotted], [*((j,) for j in range(len(self.columns))), *dotted.values()]

    def _offered(self) -> tuple[list[Any], list[Route]]:
        """Return the names to choose among. A record gives way to its fields, so that no guess falls on it."""
        keeps_columns = self._wanted[0].with_others or any(is_position(w.column) for w in self._wanted)
        offered = [
            (name, route)
            for name, route in zip(*self._with_names(), strict=True)
            if route not in self._records
            or (keeps_columns and len(route) == 1)
            or str(name).casefold() in self._named
            or (self._wanted[0].with_others and route in self._lists)
        ]
        return [name for name, _ in offered], [route for _, route in offered]

    def _lists_on(self, route: Route) -> list[Route]:
        return [start for start in _starts(route) if self._lists.get(start)]

    def select(self, source: str) -> Selection:
        wanted = self._wanted
        for name, route in zip(*self._with_names(), strict=True):
            if self._lists.get(route) is False:  # Lists that are all empty may be of any records.
                self.assume(str(w.column) for w in wanted if str(w.column).startswith(f"{name}."))
        names, routes = self._offered()
        positions, is_by_place = self._choose(source, names, routes)
        chosen = [routes[j] for j in positions]
        item = chosen[:2][-1]
        main = max(item, chosen[0], key=lambda route: len(self._lists_on(route)))
        others = [j for j in other_positions(names, wanted, positions) if routes[j] not in _starts(main)[:-1]]
        fields = [j for j in others if len(routes[j]) > 1 and set(self._lists_on(routes[j][:-1])) <= {*_starts(main)}]
        others = [j for j in others if len(routes[j]) == 1] + (fields if len(fields) <= _MOST_NESTED_FEATURES else [])

        reached = {start for route in [*chosen, *(routes[j] for j in others)] for start in _starts(route)}
        opened = {route[:-1] for route in reached} | (self._lists.keys() & chosen)
        steps: dict[Route, Step] = {
            route: "keep" if route not in opened else "each" if route in _starts(main) else "only"
            for route in sorted(reached, key=len)
        }
        needed = [item, *self._lists_on(item)][-1] if main == item and item[:1] in opened else None
        return Selection(source, wanted, names, routes, positions, others, is_by_place, steps, needed)

    def _choose(self, source: str, names: list[Any], routes: list[Route]) -> tuple[list[int], bool]:
        nested = {*self._records, *self._lists}
        plain = [j for j, route in enumerate(routes) if route not in nested]
        if self._wanted[0].with_others and self._wanted[0].column == 0 and plain:  # A key's place means nothing.
            return plain[:1], False
        try:
            positions, is_by_place = choose(source, names, self._wanted)
        except AbsentColumnError as error:
            if self._nested:
                column = next(str(w.column) for w in self._wanted if w.role == error.role)
                error.args = (f"{error} The nearest names are {_nearest(column, names)}.",)
            raise
        for request, j in zip(self._wanted, positions, strict=True):
            is_guess = request.column is None and is_by_place and (len(routes[j]) > 1 or routes[j] in self._lists)
            if (is_guess and not likely_columns(request.role, [names[j]])) or routes[j] in self._records:
                fields = [name for name, route in zip(names, routes, strict=True) if len(route) > 1]
                example = f", such as {_nearest(f'{names[j]}.id', fields)}" if fields else ""
                raise InputTypeError(
                    f"{source} holds lists or records where the {request.role} should be. "
                    f"Name a column or a field with {option(request.option)}{example}."
                )
        return positions, is_by_place


def _starts(route: Route) -> list[Route]:
    return [route[:length] for length in range(1, len(route) + 1)]


def _nearest(wanted: str, names: Sequence[object]) -> str:
    def likeness(name: str) -> tuple[bool, float]:
        return name.endswith(f".{wanted}"), SequenceMatcher(None, wanted, name).ratio()

    return listed(sorted(map(str, names), key=likeness, reverse=True)[:8])
