"""Dates as people write them, as times in UTC. That is also the zone of those that name none."""

import datetime
import re
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec._util.messages import option, quoted
from kithrec.data.time_units import in_one_unit
from kithrec.errors import InputError

_Texts: TypeAlias = "pd.Series[str]"

_YEAR_LAST = r"^(\d{1,2})[/.-](\d{1,2})[/.-](\d{4}|\d{2})(?!\d)[,T]?\s*(.*)$"
_MONTH_NAME = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_ZONE = r"(:\d\d(?:\.\d+)?) ?(?:Z|[+-]\d\d(?::?\d\d)?)( |$)"
_TWELVE_HOUR_FORMATS = "%I:%M %p", "%I:%M:%S %p", "%I:%M:%S.%f %p"
_NANOSECOND_YEARS = np.datetime64("1678", "us"), np.datetime64("2262", "us")


def day_comes_first(texts: _Texts) -> bool | None:
    """Whether dates such as 25/12/2010 begin with the day; None if they do not say, as 25/12/10 does not."""
    if not len(texts) or not re.match(_YEAR_LAST, texts.iloc[0]):
        return None
    parts = texts.str.extract(_YEAR_LAST).dropna()
    first = parts[0].astype(int)
    second = parts[1].astype(int)
    by_day = int(((first > 12) & (parts[2].str.len() == 4)).sum())
    by_month = int((second > 12).sum())
    return None if by_day == by_month else by_day > by_month  # The fewer then fail, and are named.


def has_year_last(text: str) -> bool:
    return re.match(_YEAR_LAST, text) is not None


def parse_dates(texts: _Texts, date_format: str | None, day_first: bool | None = None) -> Array:
    """Return datetime64, with NaT for what does not parse. Each parser gets what the ones before it left."""
    texts = texts.mask(texts.isin(["now", "today"]))  # pandas would read the clock.
    ways: list[Callable[[_Texts], Array]]
    if date_format is not None:
        ways = [lambda left: _by_format(left, date_format), lambda left: _parse_distant(left, date_format)]
    else:
        texts = texts if day_first is None else _year_first(texts, day_first)
        ways = [
            _parse_iso,
            lambda left: _parse_iso(_without_utc(left)),
            _parse_twelve_hour,
            _parse_named_months,
            _parse_distant,
        ]
    places = []
    parts = []
    left = np.flatnonzero(texts.notna())
    for way in ways:
        if len(left):
            moments = way(texts.iloc[left])
            places.append(left[~np.isnat(moments)])
            parts.append(moments[~np.isnat(moments)])
            left = left[np.isnat(moments)]
    return _scatter(len(texts), places, parts)


def in_utc(column: "pd.Series[Any]") -> Array:
    """Return a column of datetimes in UTC, in microseconds unless that would lose a digit."""
    exact = (column if column.dt.tz is None else column.dt.tz_convert("UTC").dt.tz_localize(None)).to_numpy()
    rounded = exact.astype("datetime64[us]")
    is_finer = exact.dtype == "datetime64[ns]" and (exact != rounded)[~np.isnat(exact)].any()
    return exact if is_finer else rounded


def without_zones(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Return datetimes, or texts of them, as the clock showed them where they were written."""
    if column.dtype.kind == "M":
        return column.dt.tz_localize(None) if getattr(column.dt, "tz", None) else column
    texts = column.astype("string").str.strip()
    may_have_zone = texts.str.contains(r":[\d.]+ ?[Z+-]").any()  # Far quicker than the replacement.
    return texts.str.replace(_ZONE, r"\1\2", regex=True) if may_have_zone else texts


def joined_times(parts: list[Array]) -> Array:
    """Concatenate columns of times, in one unit."""
    return in_one_unit(concatenated_times(parts))


def concatenated_times(parts: list[Array]) -> Array:
    """Concatenate columns of times whose unit is settled. A few of a log's times are too few to judge it by."""
    if len({part.dtype.kind == "M" for part in parts}) > 1:
        raise InputError("Some of the files have dates for times, and some have numbers. Make them alike.")
    low, high = _NANOSECOND_YEARS
    if any(part.dtype == "datetime64[us]" and ((part < low) | (part >= high)).any() for part in parts):
        parts = [part.astype("datetime64[us]") for part in parts]  # Nanoseconds would overflow.
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _scatter(count: int, places: list[Array], parts: list[Array]) -> Array:
    found = joined_times([np.empty(0, "datetime64[us]"), *parts])
    moments = np.full(count, "NaT", found.dtype)
    moments[np.concatenate([np.empty(0, np.int64), *places])] = found
    return moments


def _by_format(texts: _Texts, date_format: str) -> Array:
    try:
        return in_utc(pd.to_datetime(texts, format=date_format, utc=True, errors="coerce"))
    except (ValueError, TypeError, re.error):
        example = option("date_format", "%d/%m/%Y %H:%M")
        raise InputError(f"{quoted(date_format)} is not a date format. Give one such as {example}.") from None


def _parse_iso(texts: _Texts) -> Array:
    """Parse ISO dates. Those with a zone go apart, since pandas 2 would lend it to the next that has none."""
    is_zoned = texts.str.contains(r":\d\d(?:\.\d+)? ?[+-]").to_numpy(bool)
    places = [np.flatnonzero(is_zoned), np.flatnonzero(~is_zoned)]
    return _scatter(len(texts), places, [_by_format(texts.iloc[place], "ISO8601") for place in places if len(place)])


def _without_utc(texts: _Texts) -> _Texts:
    return texts.str.replace(r"\s*(?:UTC|GMT)$", "", regex=True)


def _year_first(texts: _Texts, day_first: bool) -> _Texts:
    parts = texts.str.extract(_YEAR_LAST)
    day = parts[0 if day_first else 1]
    month = parts[1 if day_first else 0]
    year = parts[2]
    year = year.mask(year.str.len().eq(2).fillna(False), ("19" + year).where(year.ge("69").fillna(False), "20" + year))
    return (year + "-" + month + "-" + day + " " + parts[3]).str.strip().fillna(texts)


def _by_formats(texts: _Texts, formats: list[str]) -> Array:
    found = [_by_format(texts, date_format) for date_format in formats]
    places = [np.flatnonzero(~np.isnat(moments)) for moments in found]
    return _scatter(len(texts), places, [moments[place] for moments, place in zip(found, places, strict=True)])


def _parse_twelve_hour(texts: _Texts) -> Array:
    return _by_formats(texts.str.replace("/", "-"), [f"%Y-%m-%d {clock}" for clock in _TWELVE_HOUR_FORMATS])


def _parse_named_months(texts: _Texts) -> Array:
    from pandas.tseries.api import guess_datetime_format

    texts = _without_utc(texts)
    formats = []
    date = re.sub(r"\s+\d{1,2}:[\d:.]+ ?[AP]M$", "", first := texts.iloc[0], flags=re.IGNORECASE)
    with warnings.catch_warnings(action="ignore"):  # Of the day coming first, and of zones that it does not know.
        guess = guess_datetime_format(date) if _MONTH_NAME.search(first) else None
    if guess is not None and "%Y" in guess and "%d" in guess and "%Z" not in guess:
        dates = dict.fromkeys([guess.replace("%B", "%b"), guess.replace("%b", "%B")])  # "May" is both.
        formats = (
            list(dates) if date == first else [f"{date} {clock}" for date in dates for clock in _TWELVE_HOUR_FORMATS]
        )
    return _by_formats(texts, formats)


def _parse_distant(texts: _Texts, date_format: str | None = None) -> Array:
    """Parse dates such as 9999-12-31, which pandas holds only in some versions, and never beside nanoseconds."""
    moments = np.full(len(texts), "NaT", "datetime64[us]")
    for place, text in enumerate(texts if date_format else _without_utc(texts)):
        try:
            moment = (
                datetime.datetime.strptime(text, date_format) if date_format else datetime.datetime.fromisoformat(text)
            )
        except ValueError:
            break
        moments[place] = np.datetime64(moment.replace(tzinfo=None)) - np.timedelta64(moment.utcoffset() or 0, "us")
    return moments
