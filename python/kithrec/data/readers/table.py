"""The chosen columns of a file or a data frame, as they were found there."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask, distinct_values
from kithrec._util.messages import counted, listed, note, option, quoted
from kithrec.data.ids import numbered
from kithrec.data.readers.columns import ColumnRequest, Layout
from kithrec.errors import InputError, InputTypeError

# A record, or a list of records, of texts or of several numbers, as JSON or Python writes it.
JSON_TEXT = re.compile(r"""\s*((\[\s*)?\{\s*["'][^"']*["']\s*:|\[\s*(["'].*["']|\d+(,\s*\d+)+)\s*\]$)""")


class Categorical(NamedTuple):
    """A column by its distinct values: row r holds distinct[codes[r]], or nothing where the code is -1."""

    codes: Array
    distinct: Array

    @classmethod
    def of(cls, column: "Categorical | pd.Series[Any]") -> "Categorical":
        if isinstance(column, Categorical):
            return column
        if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i":
            return cls(*numbered(column.to_numpy()))
        if len(column) and isinstance(column.iloc[0], bytearray):  # As MySQL's driver gives a binary key.
            column = column.map(bytes, na_action="ignore")
        try:
            codes, distinct = distinct_values(column)
        except (TypeError, NotImplementedError):
            raise InputTypeError("A column of IDs holds lists or records. Give one ID a row.") from None
        return cls(codes.astype(np.int32), distinct)

    def rows_with(self, marked: Mask, absent: bool = False) -> Mask:
        """Return the rows whose value is among the `marked` distinct ones. An empty row counts as `absent`."""
        return np.asarray(np.append(marked, absent)[self.codes])

    def counts(self) -> Array:
        return np.bincount(self.codes + 1, minlength=len(self.distinct) + 1)[1:]

    def select(self, keep: Mask) -> "Categorical":
        return Categorical(self.codes[keep], self.distinct).compacted()

    def compacted(self) -> "Categorical":
        """Drop the distinct values that no row holds."""
        codes = self.codes
        is_used = np.zeros(len(self.distinct) + 1, bool)
        is_used[codes] = True
        numbers = np.append(np.cumsum(is_used[:-1]) - 1, -1).astype(np.int32)
        return Categorical(numbers[codes], self.distinct[is_used[:-1]])


@dataclass(frozen=True)
class Table:
    source: str  # What messages call it.
    layout: Layout
    labels: dict[str, Categorical]
    plain: dict[str, "pd.Series[Any]"]
    unused: list[str]
    row_numbers: Array | None = None  # In the source, from 0, once rows were left out, or a list gave several.
    others: dict[str, "pd.Series[Any]"] = field(default_factory=dict)  # By name, where they were asked for.
    absent: dict[str, Mask] = field(default_factory=dict)  # The JSON records without the key of one of `others`.
    digest: str | None = None  # Of a file of events: its bytes, and which sheet and columns were read.
    itemless: int = 0  # The nested events that gave no row, since they are about no item.
    spread: tuple[str, ...] = ()  # The columns that were given once for each order, and are now on all its lines.

    @property
    def names(self) -> dict[str, str]:
        return self.layout.names

    @property
    def header(self) -> list[str]:
        """The names of all the source's columns, in order."""
        taken = {self.layout.positions[role]: name for role, name in self.names.items()}
        unused = iter(self.unused)
        return [taken[j] if j in taken else next(unused, "") for j in range(self.layout.width)]

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.labels.values())).codes if self.labels else next(iter(self.plain.values())))

    def select(self, keep: Mask) -> "Table":
        if keep.all():
            return self
        return replace(
            self,
            labels={role: column.select(keep) for role, column in self.labels.items()},
            plain={role: column[keep] for role, column in self.plain.items()},
            others={name: column[keep] for name, column in self.others.items()},
            absent={name: marks[keep] for name, marks in self.absent.items()},
            row_numbers=np.flatnonzero(keep) if self.row_numbers is None else self.row_numbers[keep],
        )

    def refuse(self, role: str, bad: Mask, fault: str, remedy: str) -> InputError:
        """Return the error that names the first of the `bad` rows, and counts the others."""
        rows = np.flatnonzero(bad) if self.row_numbers is None else self.row_numbers[bad]
        others = f" (and in {counted(len(rows) - 1, 'other row')})" if len(rows) > 1 else ""
        where = f"column {quoted(self.names[role])}, data row {rows[0] + 1:,}{others}"
        error = InputError(f"{self.source} has {fault} in {where}. {remedy}")
        error.role = role
        return error

    def columns_taken(self) -> str:
        roles = {role: name for role, name in self.names.items() if not role.startswith("condition")}
        taken = ", ".join(f"{role} from {quoted(name)}" for role, name in roles.items())
        taken += f"; gave all of an order's lines its {listed(self.spread)}" if self.spread else ""
        return f"{self.source}: took {taken}" + (f"; did not use {listed(self.unused)}." if self.unused else ".")


def refuse_records(table: Table, request: ColumnRequest) -> None:
    """Refuse IDs that are the text of lists or records. A few names are in brackets too, but never all."""
    ids = table.labels[request.role].distinct
    texts = [one for one in [*ids[:: len(ids) // 1000 + 1], *ids[-1:]] if isinstance(one, str)]
    are_bracketed = all(text[:1] + text[-1:] in ("[]", "{}") for text in texts)
    for text in texts:
        if JSON_TEXT.match(text) or (are_bracketed and re.search("[,=]", text)):  # As Athena and PostgreSQL print them.
            name = table.names[request.role]
            raise InputError(
                f"{table.source} has a list or a record, {quoted(text)}, as the {request.role} in column "
                f"{quoted(name)}. If that is JSON, name a field of it, as in {option(request.option, name + '.id')}. "
                f"Otherwise export a row for each {request.role}."
            )


def report_itemless(count: int, name: str, wanted: Sequence[ColumnRequest] = ()) -> None:
    if count and not any(request.preview or request.is_again for request in wanted):
        note(f"Left out {counted(count, 'record')} with nothing in {quoted(name)}.")
