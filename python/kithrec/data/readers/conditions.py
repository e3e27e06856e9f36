"""Conditions on rows, as (column, operator, value). They are data, and never reach SQL or Python's eval."""

import datetime
import math
import numbers
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask
from kithrec._util.limits import Choice, as_float
from kithrec._util.messages import listed, option, quoted, warn
from kithrec.data.catalog.truths import TRUTHS, are_truths
from kithrec.data.ids import as_text, as_whole_number
from kithrec.data.readers.amounts import has_unit, is_word, parse_amounts
from kithrec.data.readers.options import Column
from kithrec.data.readers.parsing import DUMPED_NULL, NULL_WORDS, comma_remedy, parse_times, stripped, to_numbers
from kithrec.data.readers.table import Table
from kithrec.data.readers.times import parse_dates, without_zones
from kithrec.data.time_units import as_dates, in_one_unit, in_unit, joined_times, unix_unit
from kithrec.errors import InputError, InputTypeError

_Value: TypeAlias = bool | int | float | str

ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPERATORS = Choice("==", "!=", *ORDERS, "in", "not in")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d.*)?")
_DAY_LENGTH = len("2024-03-01")
# With each digit as 0. Texts that all have one of these forms sort as what they stand for: A100, 09:30 and 2024-W05.
_SORTABLE = re.compile(r"[^\W\d]+-?0+|00:00(:00)?|0000-[A-Z]?00?")


class Condition(NamedTuple):
    """A test of one column, in types that JSON can hold. A date is ISO text."""

    column: Column
    operator: str
    value: _Value | list[_Value]

    @property
    def values(self) -> list[_Value]:
        return self.value if isinstance(self.value, list) else [self.value]

    @property
    def is_negated(self) -> bool:
        return self.operator in ("!=", "not in")

    @property
    def names_blank(self) -> bool:
        """Whether it compares with "", which an empty cell equals."""
        return self.operator not in ORDERS and "" in self.values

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
        is_day = not isinstance(value, datetime.datetime) and getattr(value, "dtype", "M8[D]") == "M8[D]"
        return str(value) if is_day else pd.Timestamp(value).isoformat()
    if not math.isfinite(number := as_float(value)):
        raise InputError(
            f"A condition compares with a number, a text, a date or a truth value, not {quoted(value)}. "
            'An empty cell equals "".'
        )
    return number


def is_date(value: object) -> bool:
    """Whether `value` is the ISO text of a day or a moment."""
    return isinstance(value, str) and _ISO_DATE.fullmatch(value) is not None


def as_number(text: str) -> int | float | None:
    """Return the number in a condition's text, such as "20", "$1,000" or "19,99 €", if it has one."""
    if (whole := as_whole_number(text)) is not None:
        return whole
    amounts = parse_amounts([text], None, is_settled="." not in text)
    number = float(
        (parse_amounts([text], ",", True) if amounts.is_money and amounts.is_doubtful[0] else amounts).values[0]
    )
    return number if math.isfinite(number) and not is_word(text) else None


class Spelling(NamedTuple):
    """How a table writes its numbers and dates. None leaves it to the cells."""

    decimal: str | None = None
    date_format: str | None = None
    day_first: bool | None = None


def passing(table: Table, role: str, condition: Condition, spelling: Spelling) -> Mask:
    """Return the rows that meet the condition. != and not in take just the rows that == and in leave."""
    labels = table.labels[role]
    cells = _DistinctCells(table, role, spelling)
    if condition.operator in ORDERS:
        holds = cells.compare(ORDERS[condition.operator], condition.values[0])
    else:
        holds = cells.among(condition.values)
    holds = np.where(cells.present, holds, condition.names_blank)
    return labels.rows_with(holds, absent=condition.names_blank) ^ condition.is_negated


class _DistinctCells:
    """A column's distinct values, read as the kind of thing that they are compared with."""

    def __init__(self, table: Table, role: str, spelling: Spelling) -> None:
        self._table = table
        self._role = role
        self._cells = cells = pd.Series(table.labels[role].distinct).infer_objects()
        self._spelling = spelling
        self._is_numeric = cells.dtype.kind in "iuf"
        self.present = np.array(cells.notna())
        if not self._is_numeric:
            self._texts = stripped(cells).str.normalize("NFC").str.replace("\xa0", " ").fillna("")
            self.present &= ~self._texts.isin(["", DUMPED_NULL]).to_numpy()

    def among(self, values: list[_Value]) -> Mask:
        found = np.zeros(len(self._cells), bool)
        texts = [value.replace("\xa0", " ") for value in values if isinstance(value, str)]
        numbers = [value for value in values if not isinstance(value, str | bool)]
        prices = [text for text in texts if has_unit(text)]
        if numbers := numbers + [number for number in map(as_number, prices) if number is not None]:
            found |= self._equal_numbers(numbers)
        if truths := self._truths_among(values):
            spellings = [word for word, truth in TRUTHS.items() if truth in truths]
            found |= self._spelled.str.lower().isin(spellings).to_numpy()
        if texts:
            found |= self._spelled.isin(texts).to_numpy()
            if not truths:
                self._warn_of_case(set(texts).difference(self._spelled[found]))
        if whole := {number for text in texts if (number := as_whole_number(text)) is not None}:
            found |= np.array([as_whole_number(text) in whole for text in self._spelled], bool)
        dates = list(filter(is_date, texts))
        for of_one_kind in (list(filter(_is_day, dates)), [date for date in dates if not _is_day(date)]):
            if of_one_kind:
                found |= np.isin(*self._dates(of_one_kind))
        return found

    def compare(self, order: Callable[[Any, Any], Any], value: _Value) -> Mask:
        """Return the cells for which order(cell, value) holds, as dates or as numbers."""
        if is_date(value):
            dates, (bound,) = self._dates([str(value)])
            self._warn_of_words("date")
            return np.asarray(order(dates, bound))
        if (bound := as_number(value) if isinstance(value, str) else value) is None:
            return self._compare_texts(order, str(value))
        cells = self._numbers
        is_number = cells.notna().to_numpy() & self.present
        is_time = self._table.layout.positions.get("time") == self._table.layout.positions[self._role]
        if is_time and (self._filled & ~is_number).any() and (moment := as_dates(np.array([bound]))) is not None:
            return self.compare(order, str(moment[0]))
        may_be_number = self._filled if is_number.any() else self.present & ~self._is_null_word
        if (bad := may_be_number & ~is_number).any():
            is_comma = "," in str(self._cells[bad].iloc[0]) and self._spelling.decimal == "."
            remedy = f"{option('where')} compares it with the number {value}. Give plain numbers, in one currency."
            raise self._refuse(bad, comma_remedy() if is_comma else remedy)
        self._warn_of_words("number", is_number)
        numbers = np.asarray(cells[is_number])
        if is_time:
            numbers = in_one_unit(numbers)
            numbers = numbers if unix_unit(numbers) is None else in_unit(numbers, unix_unit(bound))
        is_number[is_number] = order(numbers, bound)
        return np.asarray(is_number)

    def _compare_texts(self, order: Callable[[Any, Any], Any], value: str) -> Mask:
        """Compare as text only where that gives the true order, which it does not for S, M and L, or 9 kg and 10 kg."""
        form = re.sub(r"\d", "0", value)
        differs = self.present & (self._spelled.str.replace(r"\d", "0", regex=True) != form).to_numpy(bool)
        if _SORTABLE.fullmatch(form) and not differs.any():
            return np.asarray(order(self._spelled.to_numpy(object), value), bool)
        if re.search(r"\d[/.-]\d+[/.-]\d", value):
            raise InputError(f"{option('where')} takes a date written as 2024-03-01, not {quoted(value)}.")
        raise InputError(
            f"{option('where')} would compare column {quoted(self._table.names[self._role])} with {quoted(value)} as "
            "text, letter by letter. Compare it with a number or a date such as 2024-03-01, or list its values with in."
        )

    @cached_property
    def _spelled(self) -> "pd.Series[str]":
        return self._cells.map(as_text).astype("string") if self._is_numeric else self._texts

    @cached_property
    def _filled(self) -> Mask:
        """The cells that may hold a number or a date, unlike a blank, "call us" or "TBA"."""
        return (
            self.present
            if self._is_numeric
            else self.present & ~np.fromiter(map(is_word, self._texts.to_numpy(object)), bool)
        )

    @cached_property
    def _is_null_word(self) -> Mask:
        words = [word.lower() for word in NULL_WORDS if word[0] != "#"]  # A spreadsheet's error gets a warning.
        return ~self.present if self._is_numeric else self._spelled.str.lower().isin(words).to_numpy()

    @cached_property
    def _numbers(self) -> "pd.Series[Any]":
        plain = to_numbers(self._cells, self._spelling.decimal or ".")
        if self._is_numeric or not (plain.isna().to_numpy() & self.present & ~self._is_null_word).any():
            return plain  # Long integers keep their last digits.
        return pd.Series(parse_amounts(self._texts.to_numpy(object), self._spelling.decimal).values)

    def _truths_among(self, values: list[_Value]) -> set[bool]:
        """Return the truth values that `values` name. 1 and "yes" name one only in a column of them."""
        truths = {value for value in values if isinstance(value, bool)}
        words = [word for value in values if (word := str(value).lower()) in TRUTHS]
        if words and self.present.sum() < 100 and are_truths([*self._spelled[self.present], *set(words)]):
            truths |= {TRUTHS[word] for word in words}
        return truths

    def _warn_of_case(self, unmatched: set[str]) -> None:
        if self._is_numeric or not (folded := {text.lower(): text for text in sorted(unmatched)}):
            return
        if len(near := self._texts[self._texts.str.lower().isin(folded) & self.present]):
            cell = near.iloc[0]
            warn(
                f"{option('where')} names {quoted(folded[cell.lower()])}, which matches no cell of column "
                f"{quoted(self._table.names[self._role])}. That has {quoted(cell)}, and case counts."
            )

    def _warn_of_words(self, kind: str, were_read: Mask | bool = False) -> None:
        if (words := self.present & ~(self._filled | self._is_null_word | were_read)).any():
            warn(str(self._refuse(words, f"That is no {kind}, so it meets no <, <=, > or >=.")))

    def _equal_numbers(self, values: list[Any]) -> Mask:
        cells = self._numbers
        if cells.dtype.kind == "f":
            wanted = np.array(values, np.float32 if self._cells.dtype == np.float32 else np.float64)
            found = np.array(cells.isin(wanted))
            if not self._is_numeric:  # A long integer is compared as it was written, since a float would round it.
                long = np.flatnonzero(found & (cells.abs() >= 2**53).fillna(False).to_numpy(bool))
                found[long] = [as_whole_number(self._texts.iloc[j]) in values for j in long]
            return found
        return np.array(cells.isin([int(value) for value in values if value == int(value)]))

    def _dates(self, values: list[str]) -> tuple[Array, Array]:
        """Return the cells, with NaT for blanks and words, and `values`, which are all days or all moments.

        Beside a day, a cell stands for the day that it writes, in its own zone.
        """
        if np.isnat(wanted := parse_dates(pd.Series(values, dtype="string"), None)).any():
            raise InputError(f"{option('where')} has a date that does not exist, among {listed(values, 4)}.")
        cells = self._cells[chosen := self._filled]
        _, date_format, day_first = self._spelling
        if (are_days := _is_day(values[0])) and not self._is_numeric:
            cells = without_zones(cells)
            date_format = date_format and re.sub(r"(?<=%[MSf]) ?(%z|Z)(?= |$)", "", date_format)
        rows = self._first_rows()[chosen]
        table = self._table
        rows = rows if table.row_numbers is None else table.row_numbers[rows]
        distinct = replace(table, labels={}, plain={self._role: cells}, row_numbers=rows)
        times = parse_times([distinct], self._role, date_format, day_first)[0] if len(rows) else wanted[:0]
        if (dates := as_dates(times)) is None:
            raise self._refuse(chosen, f"Compare it with a number, not with the date {values[0]}.")
        both = joined_times([dates, wanted])
        both = both.astype("datetime64[D]") if are_days else both
        placed = np.full(len(chosen), "NaT", both.dtype)
        placed[chosen] = both[: len(dates)]
        return placed, both[len(dates) :]

    def _first_rows(self) -> Array:
        codes = self._table.labels[self._role].codes
        rows = np.zeros(len(self._cells) + 1, np.int64)
        rows[codes[::-1]] = np.arange(len(codes))[::-1]
        return rows[:-1]

    def _refuse(self, bad: Mask, remedy: str) -> InputError:
        labels = self._table.labels[self._role]
        rows = labels.rows_with(bad)
        return self._table.refuse(self._role, rows, quoted(labels.distinct[labels.codes[rows.argmax()]]), remedy)


def _is_day(date: str) -> bool:
    return len(date) == _DAY_LENGTH
