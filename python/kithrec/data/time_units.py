"""Unix times in seconds, milli-, micro- or nanoseconds, brought to one unit. Other numbers stay as they are."""

import time

import numpy as np

from kithrec._util.arrays import Array
from kithrec.errors import InputError

UNIX_SECONDS = 631_152_000, 4_102_444_800  # The years 1990 to 2099.
# Those years in each unit. The ranges lie far apart, so a number's size tells its unit.
_EDGES = np.outer(1000.0 ** np.arange(4), UNIX_SECONDS).ravel()
_NAMES = "seconds", "milliseconds", "microseconds", "nanoseconds"
_LEAST_SHARE = 0.9  # Of a column's times that lie in those ranges. A counter that passes through them has fewer.
_SAMPLE = 1000
_NANOSECOND_YEARS = np.datetime64("1678", "us"), np.datetime64("2262", "us")

DAY = 86_400.0  # In seconds. No time zone puts a clock further ahead.


def _units(times: Array) -> Array:
    """Return each time's unit, as a power of 1000 (0 for seconds), or -1 outside the ranges."""
    places = np.searchsorted(_EDGES, times, "right")
    return np.where(places % 2, places // 2, -1)


def unix_unit(times: Array | float | None) -> int | None:
    """Return the unit that nearly all of `times` are in, or None if they are not plainly Unix times."""
    if times is None or (every := np.atleast_1d(times)).dtype.kind == "M":
        return None
    sample = every[:: len(every) // _SAMPLE + 1]
    counts = np.bincount(_units(sample[sample > 0]) + 1, minlength=5)  # 0 and -1 stand for no time.
    return int(counts[1:].argmax()) if counts[1:].max() > _LEAST_SHARE * counts.sum() else None


def commonest_unit(times: Array) -> int | None:
    """Return the unit of most of `times`, or None if most are no Unix times. Many senders need not agree on one."""
    place = int(np.bincount(_units(times) + 1, minlength=1).argmax())
    return place - 1 if place else None


def in_unit(times: Array, unit: int | None) -> Array:
    """Return `times` with the Unix times among them in `unit`. Integers stay integers where no digit is lost."""
    if unit is None or times.dtype.kind == "M":
        return times
    units = _units(times)
    if not (steps := np.where(units < 0, 0, unit - units).astype(np.int64)).any():
        return times
    divisors = 1000 ** (-steps).clip(min=0)
    factors = 1000 ** steps.clip(min=0)
    is_exact = times.dtype.kind == "i" and not (times % divisors).any()
    return np.asarray((times // divisors if is_exact else times / divisors) * factors)


def in_one_unit(times: Array) -> Array:
    """Return `times` in the coarsest unit among them, if they are Unix times in several."""
    if times.dtype.kind == "M" or not len(times):
        return times
    low, high = np.searchsorted(_EDGES, [times.min(), times.max()], "right")
    if high - low < 2:
        return times
    units = _units(times)
    if len(found := np.flatnonzero(np.bincount(units + 1)[1:])) < 2:
        return times
    strays = times[(units < 0) & (times > _EDGES[2 * found[0]]) & (times < _EDGES[2 * found[-1]])]
    if not len(strays):
        return in_unit(times, int(found[0]))
    if np.count_nonzero(units >= 0) > _LEAST_SHARE * np.count_nonzero(times > 0):
        raise InputError(
            f"The times mix Unix {' and '.join(_NAMES[unit] for unit in found)}, and {strays[0]} is plainly in "
            "neither unit. Give them all in one."
        )
    return times


def joined_times(parts: list[Array]) -> Array:
    """Concatenate columns of times, in one unit. Beside dates, Unix times become dates."""
    if any(part.dtype.kind == "M" for part in parts):
        parts = [in_scale(part, None, are_dates=True) for part in parts]
    return in_one_unit(concatenated_times(parts))


def concatenated_times(parts: list[Array]) -> Array:
    """Concatenate columns of times whose unit is settled. A few of a log's times are too few to judge it by."""
    if len({part.dtype.kind == "M" for part in parts}) > 1:
        raise InputError("Some of the files have dates for times, and some have numbers. Make them alike.")
    low, high = _NANOSECOND_YEARS
    if any(part.dtype == "datetime64[us]" and ((part < low) | (part >= high)).any() for part in parts):
        parts = [part.astype("datetime64[us]") for part in parts]  # Nanoseconds would overflow.
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def in_scale(times: Array, unit: int | None, are_dates: bool) -> Array:
    """Return dates or Unix times as another log has its own: as dates, or in `unit`. Other numbers stay as they are."""
    if times.dtype.kind != "M":
        dates = as_dates(times) if are_dates else None
        return in_unit(times, unit) if dates is None else dates
    if unit is None:
        return times
    ticks = times.astype(f"datetime64[{('s', 'ms', 'us', 'ns')[unit]}]")
    return (
        ticks.view(np.int64)
        if (ticks == times).all()
        else (times - np.datetime64(0, "s")) / np.timedelta64(1, "s") * 1000.0**unit
    )


def in_seconds(times: Array | None, unit: int | None = None) -> Array | None:
    """Return dates, or Unix times in `unit`, as seconds from 1970; or None for other times."""
    if times is not None and times.dtype.kind == "M":
        return np.asarray(times.astype("datetime64[us]", copy=False).view(np.int64) / 1e6)
    return None if times is None or unit is None else np.asarray(times / 1000.0**unit)


def were_rounded(times: Array, least_unit: int) -> bool:
    """Whether Unix times, in that unit or a finer one, are a few values of six digits or fewer, as 1.70925E+12 is."""
    if (unit := unix_unit(times)) is None or unit < least_unit:
        return False
    step = 10_000 * 1000**unit
    return not ((times[:_SAMPLE] % step).any() or (times % step).any()) and 1 < len(np.unique(times)) <= len(times) / 2


def latest_credible_second() -> float:
    """Return the Unix time past which an event's clock must have been wrong."""
    return time.time() + DAY


def as_dates(times: Array) -> Array | None:
    """Return dates or Unix times as datetime64, or None for other numbers."""
    if times.dtype.kind == "M":
        return times
    if (unit := unix_unit(times := in_one_unit(times))) is None:
        return None
    return np.asarray(np.round(times * 1000.0 ** (2 - unit)).clip(-9e18, 9e18).astype(np.int64).view("datetime64[us]"))
