"""Conditions on rows, as (column, operator, value). They are data, and never reach SQL or Python's eval."""

import datetime
import math
import numbers
import operator
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask
from kithrec._util.limits import Choice, as_float
from kithrec._util.messages import listed, option, quoted, warn
from kithrec.data.ids import as_text, as_whole_number
from kithrec.data.readers.options import Column
from kithrec.data.readers.parsing import DUMPED_NULL, comma_remedy, parse_times, stripped, to_numbers
from kithrec.data.readers.table import Table
from kithrec.data.readers.times import joined_times, parse_dates
from kithrec.errors import InputError, InputTypeError

_Value: TypeAlias = bool | int | float | str

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPERATORS = Choice("==", "!=", *_ORDERS, "in", "not in")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d.*)?")
_TRUTHS = {True: ["true", "t", "yes", "y", "1", "1.0"], False: ["false", "f", "no", "n", "0", "0.0"]}
_NULLS = ["", DUMPED_NULL]
_NULL_NUMBERS = ["null", "na", "n/a", "nan", "none"]


class Condition(NamedTuple):
    """As JSON can hold it. A date is ISO text."""

    column: Column
    operator: str
    value: _Value | list[_Value]

    @property
    def values(self) -> list[_Value]:
        return self.value if isinstance(self.value, list) else [self.value]

    @property
    def is_denial(self) -> bool:
        return self.operator in ("!=", "not in")

    def __str__(self) -> str:
        return f"{self.column} {self.operator} {listed(self.values, 4)}"


def checked_conditions(where: object) -> list[Condition]:
    if isinstance(where, tuple) and len(where) == 3 and isinstance(where[1], str):
        where = [where]
    is_list = isinstance(where, Iterable) and not isinstance(where, str | Mapping)
    given: list[Any] = list(where) if is_list else [where]  # type: ignore[call-overload]
    if not is_list or not all(isinstance(triple, list | tuple) and len(triple) == 3 for triple in given):
        raise InputTypeError(f'where takes a list of conditions such as [("quantity", ">", 0)], not {quoted(where)}.')
    return [_checked(*triple) for triple in given]


def _checked(column: Any, name: object, value: object) -> Condition:
    name = _OPERATORS("The operator of a condition", "==" if isinstance(name, str) and name == "=" else name)
    column = int(column) if isinstance(column, np.integer) else column
    if name not in ("in", "not in"):
        return Condition(column, name, _plain(value))
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise InputTypeError(f"The operator {quoted(name)} takes a list of values, not {quoted(value)}.")
    return Condition(column, name, [_plain(member) for member in value])


def _plain(value: object) -> _Value:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral) and math.isfinite(as_float(value)):
        return int(value)
    if isinstance(value, str):
        return as_text(value)
    if isinstance(value, datetime.date | np.datetime64) and not pd.isna(value):
        return pd.Timestamp(value).isoformat()
    if not math.isfinite(number := as_float(value)):
        raise InputError(
            f"A condition compares with a number, a text, a date or a truth value, not {quoted(value)}. "
            "A row with nothing in the column fails every condition."
        )
    return number


def is_date(value: object) -> bool:
    """Whether it is text that writes one the ISO way."""
    return isinstance(value, str) and _ISO_DATE.fullmatch(value) is not None


class Spelling(NamedTuple):
    """How the table writes its numbers and dates."""

    decimal: str
    date_format: str | None
    day_first: bool | None


def passing(table: Table, role: str, condition: Condition, spelling: Spelling) -> Mask:
    """The rows that meet the condition. It is worked out once for each distinct value of the column."""
    labels = table.labels[role]
    cells = _Cells(table, role, pd.Series(labels.distinct).infer_objects(), spelling)
    if condition.operator in _ORDERS:
        comparable, bound = cells.ordered_with(condition.values[0])
        holds = np.zeros(len(cells.present), bool)
        holds[cells.present] = _ORDERS[condition.operator](comparable, bound)
    else:
        holds = cells.among(condition.values) == (condition.operator in ("==", "in"))
    return labels.rows_with(holds & cells.present)


def count_empty(table: Table, role: str, spelling: Spelling) -> int:
    labels = table.labels[role]
    cells = _Cells(table, role, pd.Series(labels.distinct).infer_objects(), spelling)
    return int(np.count_nonzero(~labels.rows_with(cells.present)))


class _Cells:
    """A column's distinct values, read as the kind of thing that they are compared with."""

    def __init__(self, table: Table, role: str, cells: "pd.Series[Any]", spelling: Spelling) -> None:
        self._table = table
        self._role = role
        self._cells = cells
        self._spelling = spelling
        self._is_numeric = cells.dtype.kind in "iuf"
        self.present = np.array(cells.notna())
        if not self._is_numeric:
            self._texts = stripped(cells).str.normalize("NFC").fillna("")
            self.present &= ~self._texts.isin(_NULLS).to_numpy()

    def among(self, values: list[_Value]) -> Mask:
        found = np.zeros(len(self._cells), bool)
        texts = [value for value in values if isinstance(value, str)]
        if numbers := [value for value in values if not isinstance(value, str | bool)]:
            found |= self._equal_numbers(numbers)
        spelled = self._cells.map(as_text) if self._is_numeric else self._texts
        for truth in {value for value in values if isinstance(value, bool)}:
            found |= spelled.astype("string").str.lower().isin(_TRUTHS[truth]).to_numpy()
        if texts:
            found |= spelled.isin(texts).to_numpy()
            self._warn_of_case(set(texts).difference(spelled[found]))
        if whole := {number for text in texts if (number := as_whole_number(text)) is not None}:
            found |= np.array([as_whole_number(text) in whole for text in spelled], bool)
        if (dates := [text for text in texts if _ISO_DATE.fullmatch(text)]) and len(dates) == len(values):
            cell_dates, wanted = self._dates(dates)
            found[self.present] |= np.isin(cell_dates, wanted)
        return found

    def _warn_of_case(self, unmatched: set[str]) -> None:
        if self._is_numeric or not (folded := {text.lower(): text for text in sorted(unmatched)}):
            return
        if len(near := self._texts[self._texts.str.lower().isin(folded) & self.present]):
            cell = near.iloc[0]
            warn(
                f"{option('where')} names {quoted(folded[cell.lower()])}, which matches no cell of column "
                f"{quoted(self._table.names[self._role])}. That has {quoted(cell)}, and case counts."
            )

    def ordered_with(self, value: _Value) -> tuple[Array, Any]:
        """The cells that are present, and the value, as things that compare."""
        if isinstance(value, str) and _ISO_DATE.fullmatch(value):
            dates, (bound,) = self._dates([value])
            return dates, bound
        bound = to_numbers(pd.Series([value])).iloc[0] if isinstance(value, str) else value
        cells = self._numbers()
        if pd.isna(bound):
            if cells.notna().any() and (cells.notna() | ~self.present).all():
                raise self._refuse(self.present, f"Compare it with a number, not with {quoted(value)}.")
            if re.search(r"\d[/.-]\d+[/.-]\d", str(value)):
                raise InputError(f"{option('where')} takes a date written as 2024-03-01, not {quoted(value)}.")
            return self._texts.to_numpy(object)[self.present], value
        if not self._is_numeric:
            self.present &= ~self._texts.str.lower().isin(_NULL_NUMBERS).to_numpy()
        if (bad := self.present & cells.isna().to_numpy()).any():
            is_comma = "," in str(self._cells[bad].iloc[0]) and self._spelling.decimal == "."
            remedy = f"{option('where')} compares it with the number {value}. Mend the row."
            raise self._refuse(bad, comma_remedy() if is_comma else remedy)
        return np.asarray(cells[self.present]), bound

    def _numbers(self) -> "pd.Series[Any]":
        return to_numbers(self._cells, self._spelling.decimal)

    def _equal_numbers(self, values: list[Any]) -> Mask:
        cells = self._numbers()
        if cells.dtype.kind == "f":
            wanted = np.array(values, np.float32 if self._cells.dtype == np.float32 else np.float64)
            found = np.array(cells.isin(wanted))
            if not self._is_numeric:  # A long integer is compared as it was written, since a float would round it.
                long = np.flatnonzero(found & (cells.abs() >= 2**53).fillna(False).to_numpy(bool))
                found[long] = [as_whole_number(self._texts.iloc[j]) in values for j in long]
            return found
        return np.array(cells.isin([int(value) for value in values if value == int(value)]))

    def _dates(self, values: list[str]) -> tuple[Array, Array]:
        if np.isnat(wanted := parse_dates(pd.Series(values, dtype="string"), None)).any():
            raise InputError(f"{option('where')} has a date that does not exist, among {listed(values, 4)}.")
        rows = self._first_rows()[self.present]
        table = self._table
        rows = rows if table.row_numbers is None else table.row_numbers[rows]
        distinct = replace(table, labels={}, plain={self._role: self._cells[self.present]}, row_numbers=rows)
        dates = parse_times([distinct], self._role, *self._spelling[1:])[0] if len(rows) else wanted[:0]
        if dates.dtype.kind != "M":
            raise self._refuse(self.present, f"Compare it with a number, not with the date {values[0]}.")
        both = joined_times([dates, wanted])
        return both[: len(dates)], both[len(dates) :]

    def _first_rows(self) -> Array:
        codes = self._table.labels[self._role].codes
        rows = np.zeros(len(self._cells) + 1, np.int64)
        rows[codes[::-1]] = np.arange(len(codes))[::-1]
        return rows[:-1]

    def _refuse(self, bad: Mask, remedy: str) -> InputError:
        labels = self._table.labels[self._role]
        rows = labels.rows_with(bad)
        return self._table.refuse(self._role, rows, quoted(labels.distinct[labels.codes[rows.argmax()]]), remedy)
