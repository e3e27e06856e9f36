"""The chosen columns of a file or a data frame, as they were found there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from .._arrays import Array, Mask
from .._errors import InputError, InputTypeError
from .._messages import counted, listed, option, quoted
from ._ids import as_text, numbered

Column: TypeAlias = str | int


class Wanted(NamedTuple):
    """A column to read."""

    role: str  # "user", "item", "value", ...
    option: str  # The option that names it.
    column: Column | None  # None takes the first column that no other role has.
    kind: Literal["label", "number", "time", "text"]  # A label repeats, and comes back as Labels.


class Labels(NamedTuple):
    """Row r holds distinct[codes[r]], or nothing where the code is -1."""

    codes: Array
    distinct: Array

    @classmethod
    def of(cls, column: "Labels | pd.Series[Any]") -> "Labels":
        if isinstance(column, Labels):
            return column
        if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i":
            return cls(*numbered(column.to_numpy()))
        try:
            codes, distinct = pd.factorize(column)
        except TypeError:
            raise InputTypeError("A column of IDs holds lists or records. Give one ID a row.") from None
        return cls(codes.astype(np.int32), np.asarray(distinct))


@dataclass(frozen=True)
class Table:
    source: str  # What messages call it.
    names: dict[str, str]  # Each role's column name.
    labels: dict[str, Labels]
    plain: dict[str, "pd.Series[Any]"]
    unused: list[str]

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.labels.values())).codes if self.labels else next(iter(self.plain.values())))

    def refuse(self, role: str, bad: Mask, fault: str, remedy: str) -> InputError:
        """The error for the rows that are `bad`."""
        rows = np.flatnonzero(bad)
        others = f" (and in {counted(len(rows) - 1, 'other row')})" if len(rows) > 1 else ""
        where = f"column {quoted(self.names[role])}, data row {rows[0] + 1:,}{others}"
        return InputError(f"{self.source} has {fault} in {where}. {remedy}")


def is_position(column: Column | None) -> bool:
    return isinstance(column, int | np.integer) or (isinstance(column, str) and column.isdecimal())


def _position(source: str, names: Sequence[object], wanted: Wanted) -> int:
    """Finds a column by its exact name, else by name in any case and spacing, else by position from 0."""
    column = wanted.column
    if isinstance(column, bool) or not isinstance(column, str | int | np.integer):
        raise InputTypeError(f"{option(wanted.option)} takes a column's name or position, not {quoted(column)}.")
    matches = [j for j, name in enumerate(names) if name == column]
    if not matches and isinstance(column, str):
        matches = [j for j, name in enumerate(names) if as_text(name).casefold() == as_text(column).casefold()]
    if len(matches) > 1:
        raise InputError(f"{source} has several columns named {quoted(column)}. Choose one by its position, from 0.")
    if matches:
        return matches[0]
    if is_position(column) and 0 <= int(column) < len(names):
        return int(column)
    raise InputError(
        f"{source} has no column {quoted(column)}. Its columns are {listed(names)}. "
        f"Name one with {option(wanted.option)}."
    )


def choose(source: str, names: Sequence[object], wanted: Sequence[Wanted]) -> list[int]:
    """The position of each wanted column."""
    named = {want: _position(source, names, want) for want in wanted if want.column is not None}
    free = (j for j in range(len(names)) if j not in named.values())
    positions = [named[want] if want in named else next(free, -1) for want in wanted]
    if -1 in positions:
        role = wanted[positions.index(-1)].role
        raise InputError(f"{source} has no column left for the {role}. Its columns are {listed(names)}.")
    if len(positions) > 1 and positions[0] == positions[1]:
        raise InputError(
            f"The {wanted[0].role} and the {wanted[1].role} are both column {quoted(names[positions[0]])} "
            f"of {source}. Name two different columns."
        )
    return positions


def table_of(
    source: str, names: Sequence[object], wanted: Sequence[Wanted], positions: list[int], columns: list[Any]
) -> Table:
    """`columns` holds the contents of each wanted column, and `positions` its place among `names`."""
    return Table(
        source,
        names={want.role: str(names[j]) for want, j in zip(wanted, positions, strict=True)},
        labels={w.role: Labels.of(column) for w, column in zip(wanted, columns, strict=True) if w.kind == "label"},
        plain={w.role: column for w, column in zip(wanted, columns, strict=True) if w.kind != "label"},
        unused=[str(name) for j, name in enumerate(names) if j not in positions],
    )
