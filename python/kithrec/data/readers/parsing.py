"""Parsing a table's columns as IDs, values and times, and refusing whatever is missing or ambiguous."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Floats, Mask, gather
from kithrec._util.limits import as_float
from kithrec._util.messages import listed, mid_sentence, option, quoted
from kithrec.data.ids import Ids, as_text, as_texts, normalised
from kithrec.data.readers.table import Categorical, Table
from kithrec.data.readers.times import YEAR_LAST, day_comes_first, in_utc, parse_dates
from kithrec.data.sparse import LARGEST_VALUE, as_values
from kithrec.data.time_units import joined_times, unix_unit, were_rounded
from kithrec.errors import InputError, InputTypeError

DUMPED_NULL = "\\N"  # As PostgreSQL, MySQL and Hive write it.
NULL_WORDS = ["NULL", "null", "Null", "(null)", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "None"]
NULL_WORDS += ["undefined", "(not set)", "(none)", "00000000-0000-0000-0000-000000000000"]
NO_ID = frozenset(["", DUMPED_NULL, *NULL_WORDS])

_ROUNDED = r"[1-9](?:[.,]\d{1,5})?E\+(?:09|1\d)"
_ROUNDING_REMEDY = "A spreadsheet rounded the times, and their order is lost. Export them again, with all their digits."


def spelled(labels: Categorical, known: Ids | None = None) -> Categorical:
    """Return the column with normalised IDs. Binary ones that a model of text IDs knows get its spelling."""
    distinct = normalised(labels.distinct)
    if known is not None and known.are_text and len(distinct) and isinstance(labels.distinct[0], bytes):
        found = known.find(labels.distinct)
        distinct = np.where(found >= 0, known.values[found], as_texts(distinct))
    return Categorical(labels.codes, distinct)


def missing_ids(labels: Categorical) -> Mask | None:
    """Return the rows with no ID, or None if there are none. The IDs are already normalised."""
    distinct = labels.distinct
    blank = (distinct == "") | (distinct == DUMPED_NULL) if distinct.dtype == object else np.zeros(len(distinct), bool)
    return labels.rows_with(blank, absent=True) if blank.any() or labels.codes.min(initial=0) < 0 else None


def refuse_missing(table: Table, role: str, labels: Categorical, missing: Mask, remedy: str) -> InputError:
    code = labels.codes[missing.argmax()]
    null = f", only {DUMPED_NULL}," if code >= 0 and labels.distinct[code] else ""
    return table.refuse(role, missing, f"no {role} ID{null}", remedy)


def parse_ids(table: Table, role: str) -> Categorical:
    if (missing := missing_ids(labels := spelled(table.labels[role]))) is not None:
        raise refuse_missing(table, role, labels, missing, "Fill it in, or remove the row.")
    return labels


def _first_bad_cell(column: "pd.Series[Any]", bad: Array) -> str:
    value = column.iloc[int(bad.argmax())]
    return "nothing" if pd.isna(value) and (column.dtype.kind != "f" or value is pd.NA) else quoted(value)


def stripped(column: "pd.Series[Any]") -> "pd.Series[Any]":
    return column.astype("string").str.strip()


def to_numbers(column: "pd.Series[Any]", decimal: str = ".") -> "pd.Series[Any]":
    """Return the column as plain numbers, with NaN for what does not parse."""
    if column.dtype.kind in "biuf":
        return column
    text = stripped(column)
    if decimal == ",":  # A point is then a thousands mark or a mistake, so it is made to fail.
        text = text.str.translate(str.maketrans(",.", ".?"))
    return pd.to_numeric(text, errors="coerce")


def comma_remedy() -> str:
    return f"Pass {option('decimal', ',')} if that is a decimal comma; remove it if it marks thousands."


def parse_values(table: Table, decimal: str) -> Floats:
    column = table.plain["value"]
    if column.dtype.kind == "c":
        raise InputError(
            f"Column {quoted(table.names['value'])} of {mid_sentence(table.source)} is complex. Give real numbers."
        )
    values = to_numbers(column, decimal).to_numpy(np.float64, na_value=np.nan)
    if (bad := ~(np.abs(values) <= LARGEST_VALUE)).any():
        found = _first_bad_cell(column, bad)
        if "," in found and decimal == ".":
            remedy = comma_remedy()
        elif column.dtype.kind not in "biuf" and np.isnan(values).all():
            remedy = f"If these are types of event, give each a value with {option('value_map')}."
        else:
            remedy = f"Values must be plain, finite numbers below {LARGEST_VALUE:.0e}. Mend or remove the row."
        raise table.refuse("value", bad, found, remedy)
    return as_values(values)


def check_value_map(value_map: Mapping[Any, float]) -> dict[str, float]:
    if not isinstance(value_map, Mapping):
        raise InputTypeError('value_map must be a mapping such as {"view": 1, "buy": 5}.')
    for event, value in value_map.items():
        if not abs(as_float(value)) <= LARGEST_VALUE:
            raise InputError(f"{option('value_map')} gives {quoted(event)} {quoted(value)}. Give it a finite number.")
    return {as_text(event): float(value) for event, value in value_map.items()}


def map_values(table: Table, value_map: dict[str, float]) -> Floats:
    labels = table.labels["value"]
    events = as_texts(labels.distinct)
    known = np.array([value_map.get(event, np.nan) for event in events], np.float32)
    values = gather(known, labels.codes, absent=value_map.get("", np.nan))
    if (bad := np.isnan(values)).any():
        unmapped = listed(sorted({quoted(event) for event in gather(events, np.unique(labels.codes[bad]), "")}))
        remedy = f"Add it to {option('value_map')}; a value of 0 leaves its rows out."
        raise table.refuse("value", bad, f"an event with no value ({unmapped})", remedy)
    return values


def _distinct_texts(column: "pd.Series[Any]") -> tuple[Array, "pd.Series[str]"]:
    codes, distinct = pd.factorize(column)
    return codes, stripped(pd.Series(distinct))


def parse_times(
    tables: Sequence[Table], role: str, date_format: str | None, day_first: bool | None
) -> tuple[Array, bool | None]:
    """Return the times, as int64, float64 or datetime64, and whether their day comes before their month.

    `day_first` holds where the dates themselves do not say.
    """
    columns = [table.plain[role] for table in tables]
    numbers = [None if date_format else _numbered_times(table, role) for table in tables]
    texts = {
        j: _distinct_texts(column)
        for j, column in enumerate(columns)
        if numbers[j] is None and column.dtype.kind != "M"
    }
    if texts and date_format is None:
        settled = day_comes_first(pd.concat([distinct for _, distinct in texts.values()]))
        day_first = day_first if settled is None else settled
    parts = []
    for j, (table, column, moments) in enumerate(zip(tables, columns, numbers, strict=True)):
        if moments is None and j in texts:
            moments = gather(parse_dates(texts[j][1], date_format, day_first), texts[j][0], "NaT")
        elif moments is None:
            moments = in_utc(column)
        if moments.dtype.kind == "M" and (bad := np.isnat(moments)).any():
            raise table.refuse(
                role, bad, _first_bad_cell(column, bad), _time_remedy(column.iloc[bad.argmax()], date_format)
            )
        parts.append(moments)
    return joined_times(parts), day_first


def _numbered_times(table: Table, role: str) -> Array | None:
    """Return a column of numbers, or None if it has dates, which may stand among Unix times."""
    if to_numbers((column := table.plain[role]).iloc[:1]).isna().any():
        return None
    numbers = to_numbers(column)
    if (bad := ~np.isfinite(floats := numbers.to_numpy(np.float64, na_value=np.nan))).any():
        if numbers is not column and unix_unit(floats[0]) is not None:
            return None
        raise table.refuse(role, bad, _first_bad_cell(column, bad), "Give every row a time, all of one kind.")
    times = numbers.to_numpy(np.int64) if numbers.dtype.kind == "i" else floats
    is_written = numbers is not column and times is floats
    bad = stripped(column).str.contains("E+", regex=False).to_numpy(bool) if is_written else bad
    # Some programs write every large number so, and then only a few are short.
    if bad.any() and stripped(column[bad]).str.fullmatch(_ROUNDED).all():
        raise table.refuse(role, bad, _first_bad_cell(column, bad), _ROUNDING_REMEDY)
    if were_rounded(times, least_unit=0 if is_written else 1):
        raise table.refuse(role, np.ones(len(times), bool), str(column.iloc[0]), _ROUNDING_REMEDY)
    return times


def _time_remedy(found: object, date_format: str | None) -> str:
    if re.fullmatch(_ROUNDED, str(found).strip()):
        return _ROUNDING_REMEDY
    if date_format is not None:
        return f"That does not match {option('date_format', date_format)}. Mend the row or the format."
    example = option("date_format", "%d/%m/%Y")
    if YEAR_LAST.match(str(found).strip()):
        return f"The column does not settle the order of day, month and year. State it, as in {example}."
    return f"Times are numbers or dates such as 2024-03-01 12:30; other dates need a format, as in {example}."
