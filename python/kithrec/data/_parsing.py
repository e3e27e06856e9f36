"""From a table's columns to IDs, values and times, refusing whatever is missing or ambiguous."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array, Floats, gather
from .._errors import InputError, InputTypeError
from .._limits import as_float
from .._messages import listed, option, quoted
from ._ids import as_text, as_texts, normalised
from ._sparse import LARGEST_VALUE, as_values
from ._table import Labels, Table


def parse_ids(table: Table, role: str) -> Labels:
    labels = table.labels[role]
    distinct = normalised(labels.distinct)
    blank = distinct == "" if distinct.dtype == object else np.zeros(len(distinct), bool)
    if blank.any() or labels.codes.min(initial=0) < 0:
        missing = gather(blank, labels.codes, absent=True)
        raise table.refuse(role, missing, f"no {role} ID", "Fill it in, or remove the row.")
    return Labels(labels.codes, distinct)


def _first(column: "pd.Series[Any]", bad: Array) -> str:
    value = column.iloc[int(bad.argmax())]
    return "nothing" if pd.isna(value) and (column.dtype.kind != "f" or value is pd.NA) else quoted(value)


def _stripped(column: "pd.Series[Any]") -> "pd.Series[Any]":
    return column.astype("string").str.strip()


def _to_numbers(column: "pd.Series[Any]", decimal: str = ".") -> "pd.Series[Any]":
    """What does not parse is NaN."""
    if column.dtype.kind in "biuf":
        return column
    text = _stripped(column)
    if decimal == ",":  # A point is then a thousands mark or a mistake, so it is made to fail.
        text = text.str.translate(str.maketrans(",.", ".?"))
    return pd.to_numeric(text, errors="coerce")


def parse_values(table: Table, decimal: str) -> Floats:
    column = table.plain["value"]
    if column.dtype.kind == "c":
        raise InputError(f"Column {quoted(table.names['value'])} of {table.source} is complex. Give real numbers.")
    values = _to_numbers(column, decimal).to_numpy(np.float64, na_value=np.nan)
    if (bad := ~(np.abs(values) <= LARGEST_VALUE)).any():
        found = _first(column, bad)
        if "," in found and decimal == ".":
            remedy = f"Pass {option('decimal', ',')} if that is a decimal comma; remove it if it marks thousands."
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


def to_moments(column: "pd.Series[Any]", date_format: str | None) -> Array:
    """Times in UTC, which is also the zone of those that name none. Those that do not parse are NaT."""
    if column.dtype.kind != "M":
        column = _stripped(column)
        column = column.mask(column.isin(["now", "today"]))  # pandas would read the clock.
    try:
        moments = pd.to_datetime(column, format=date_format or "ISO8601", utc=True, errors="coerce")
    except (ValueError, TypeError):
        example = option("date_format", "%d/%m/%Y %H:%M")
        raise InputError(f"{quoted(date_format)} is not a date format. Give one such as {example}.") from None
    return moments.dt.tz_localize(None).to_numpy("datetime64[us]")


def parse_times(table: Table, date_format: str | None) -> Array:
    """int64 or float64 for a column of numbers, and datetime64 for one of dates."""
    column = table.plain["time"]
    if date_format is None and _to_numbers(column.iloc[:1]).notna().all():
        plain = _to_numbers(column)
        if (bad := ~np.isfinite(plain.to_numpy(np.float64, na_value=np.nan))).any():
            raise table.refuse("time", bad, _first(column, bad), "Give every row a time, all of one kind.")
        return plain.to_numpy(np.int64 if plain.dtype.kind == "i" else np.float64)
    moments = to_moments(column, date_format)
    if (bad := np.isnat(moments)).any():
        if date_format is not None:
            remedy = f"That does not match {option('date_format', date_format)}. Mend the row or the format."
        else:
            example = option("date_format", "%d/%m/%Y")
            remedy = f"Times are numbers or dates such as 2024-03-01 12:30; other dates need a format, as in {example}."
        raise table.refuse("time", bad, _first(column, bad), remedy)
    return moments
