"""Dates as people write them, as times in UTC. That is also the zone of those that name none."""

import datetime
import re
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, gather
from kithrec._util.messages import option, quoted
from kithrec.data.time_units import as_dates, concatenated_times
from kithrec.errors import InputError

_Texts: TypeAlias = "pd.Series[str]"

YEAR_LAST = re.compile(r"^(\d\d?)[/.-](\d\d?)[/.-](\d{4}|\d\d)(?!\d)")
_ZONE = r"(:\d\d(?:\.\d+)?) ?(?:Z|[+-]\d\d(?::?\d\d)?)( |$)"
_DAY_AND_CLOCK = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<day>\w{1,9}[ /.-]{1,2}\w{1,9}[ /.,-]{1,2}\d{1,4})"
    r"(?:(?:,? +|T|:| at )(?P<clock>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?)\s?(?P<half>[AP]M)?)?"
    r" ?(?:UTC|GMT|Z)?(?P<zone>[+-]\d\d(?::?\d\d)?)?$"
)
_DAY_FORMATS = "%Y %m %d", "%b %d %Y", "%B %d %Y", "%d %b %Y", "%d %B %Y", "%Y %b %d", "%Y %B %d"
_SLIPS = {  # Formats that strptime would follow, to the wrong time.
    r"^[^%]*$": "It takes the codes of strptime, and not the letters of Java, .NET or SQL",
    r"%[HI]:%m|%m:%S": "%m is the month, and the minute is %M",
    r"(^|%[^HI])[^%]*%M": "%M is the minute, and the month is %m",
    r"^(?!.*%p).*%I": "%I is the hour from 1 to 12, which needs %p for AM or PM, and the hour from 0 to 23 is %H",
    r"^(?!.*%I).*%p": "%p, for AM or PM, needs the hour as %I",
    r"^(?!.*%[mbB]).*%d": "It has a day and no month, which is %m",
}


def day_comes_first(texts: _Texts) -> bool | None:
    """Whether dates such as 25/12/2010 begin with the day; None if they do not say, as 25/12/10 does not."""
    if not len(texts) or not YEAR_LAST.match(texts.iloc[0]):
        return None
    parts = texts.str.extract(YEAR_LAST.pattern).dropna()
    by_day = int(((parts[0].astype(int) > 12) & (parts[2].str.len() == 4)).sum())
    by_month = int((parts[1].astype(int) > 12).sum())
    return None if by_day == by_month else by_day > by_month  # The fewer then fail, and are named.


def parse_dates(texts: _Texts, date_format: str | None, day_first: bool | None = None) -> Array:
    """Return datetime64, with NaT for what does not parse."""
    texts = texts.mask(texts.isin(["now", "today"]))  # pandas would read the clock.
    if date_format is not None:
        return _by_format(texts, date_format)
    is_zoned = texts.str.contains(r":\d\d(?:\.\d+)? ?[+-]", na=True).to_numpy(bool)
    moments = _parse_iso(texts if is_zoned.all() else texts.mask(is_zoned))  # pandas 2 lends a zone to the next text.
    if (left := np.isnat(moments) & texts.notna().to_numpy()).any():
        others = _parse_written(texts[left], day_first)
        moments = concatenated_times([moments, others])[: len(moments)]
        moments[left] = others
    return moments


def in_utc(column: "pd.Series[Any]") -> Array:
    """Return a column of dates or datetimes in UTC, in microseconds unless that would lose a digit."""
    moments = pd.DatetimeIndex(column)
    exact = (moments if moments.tz is None else moments.tz_convert(None)).to_numpy()
    rounded = exact.astype("datetime64[us]")
    is_finer = exact.dtype == "datetime64[ns]" and (exact != rounded)[~np.isnat(exact)].any()
    return exact if is_finer else rounded


def without_zones(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Return datetimes, or texts of them, as the clock showed them where they were written."""
    if column.dtype.kind == "M":
        return pd.Series(pd.DatetimeIndex(column).tz_localize(None), column.index)
    texts = column.astype("string").str.strip()
    may_have_zone = texts.str.contains(r":[\d.]+ ?[Z+-]").any()  # Far quicker than the replacement.
    return texts.str.replace(_ZONE, r"\1\2", regex=True) if may_have_zone else texts


def _by_format(texts: _Texts, date_format: str) -> Array:
    slip = next((words for pattern, words in _SLIPS.items() if re.search(pattern, str(date_format))), None)
    with suppress(ValueError, TypeError, re.error):
        if slip is None:
            return in_utc(pd.to_datetime(texts, format=date_format, utc=True, errors="coerce"))
    raise InputError(
        f"{quoted(date_format)} is not a date format. {slip or 'strptime does not take its codes'}. "
        f"Give one such as {option('date_format', '%d/%m/%Y %H:%M')}; ISO dates and Unix times need none."
    )


def _parse_iso(texts: _Texts) -> Array:
    return in_utc(pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce"))


def _parse_written(texts: _Texts, day_first: bool | None) -> Array:
    """Parse any other date as a day plus a time of day, and Unix times among them. A log has few distinct days."""
    parts = texts.str.extract(_DAY_AND_CLOCK)
    order = "%d %m" if day_first else "%m %d"
    formats = _DAY_FORMATS if day_first is None else (f"{order} %Y", f"{order} %y", *_DAY_FORMATS)
    codes, days = pd.factorize(parts["day"])
    midnights = gather(np.array([_parse_day(day, formats) for day in days], "datetime64[us]"), codes, "NaT")
    codes, clocks = pd.factorize("1970-01-01 " + parts["clock"].fillna("00:00") + parts["zone"].fillna("Z"))
    moments = midnights + (_parse_iso(pd.Series(clocks)).astype("datetime64[us]") - np.datetime64("1970"))[codes]
    if (half := parts["half"].str.upper().fillna("")).ne("").any():
        hours = parts["clock"].str.replace(":.*", "", regex=True).fillna("0").astype(int).to_numpy()
        shifts = ((half == "PM").to_numpy(bool) & (hours < 12)) * 12 - (
            (half == "AM").to_numpy(bool) & (hours == 12)
        ) * 12
        moments += shifts * np.timedelta64(1, "h")
    is_number = texts.str.fullmatch(r"[0-9]{9,19}(\.[0-9]+)?").to_numpy(bool)
    if (dates := as_dates(texts[is_number].to_numpy(float))) is not None:
        moments[is_number] = dates
    return np.asarray(moments)


def _parse_day(text: str, formats: tuple[str, ...]) -> datetime.datetime | None:
    for day_format in formats:
        with suppress(ValueError):
            return datetime.datetime.strptime(re.sub(r"\W+", " ", text), day_format)
    return None
