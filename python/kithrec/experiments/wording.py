"""A report in words and rounded figures, as the terminal, the page and the explorer all show it."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np

from kithrec._util.messages import counted, printable, quoted
from kithrec.data.time_units import DAY
from kithrec.experiments.counting import CLICK_RATE, CREDIT_DAYS, PURCHASES
from kithrec.experiments.results import Period, Report, SlotResult
from kithrec.experiments.sequences import ALPHA, GAIN, LEAST_ACTIVE, LEAST_USERS, growth_needed, is_split_wrong

_HEADER = ["measure", "variant", "users", "lists", "value", "difference", f"{1 - ALPHA:.0%} interval"]
_RECENT_DAYS = 7  # Those whose traffic counts as today's.
_MOST_PERIODS = 5
_NO_LISTS = "There are no lists yet. A server records each one that it serves."
_NO_EXPERIMENT = "No slot has variants, so there is nothing to compare."
_METHOD = (
    "A user counts under the variant of their first list. Purchases and revenue are all of theirs from then on, less "
    f"returns. Credited ones name a list, or follow a click on the item in it within {CREDIT_DAYS} days; they flatter "
    "any recommender, and decide nothing. The intervals hold however often you look: where the variants are alike, "
    f"each experiment has at most a {ALPHA:.0%} chance of ever naming a winner."
)


def in_words(report: Report) -> dict[str, Any]:
    """Return the report as JSON can hold it."""
    slots = [_slot(result, report.made) for result in report.slots]
    verdicts = [slot["verdict"] for slot in slots if slot["verdict"]]
    return {
        "made": f"{datetime.fromtimestamp(report.made, UTC):%Y-%m-%d %H:%M:%S} UTC",
        "slots": slots,
        "method": _METHOD,
        "verdicts": verdicts or [_NO_EXPERIMENT if slots else _NO_LISTS],
    }


def _slot(result: SlotResult, now: float) -> dict[str, Any]:
    has_variants = len(result.shares) > 1
    order = list(result.counts.sums)
    rows = [_cells(*row[1:]) for row in sorted(result.rows(), key=lambda row: order.index(str(row[2])))]
    shown = range(len(_HEADER)) if has_variants else (0, 2, 3, 4)
    return {
        "title": "Lists with no slot" if result.slot is None else printable(result.slot),
        "notes": list(_notes(result)),
        "header": [_HEADER[column] for column in shown],
        "rows": [[row[column] for column in shown] for row in rows],
        "measure": result.deciding_measure if has_variants else None,
        "courses": list(_courses(result)),
        "verdict": f"In {quoted(result.slot)}, {_verdict(result, now)}." if has_variants else None,
    }


def _cells(variant: Any, measure: Any, users: Any, lists: Any, *figures: Any) -> list[str]:
    def text(figure: float, sign: str = "+") -> str:
        if math.isnan(figure):
            return ""
        if measure == CLICK_RATE:  # A difference is in percentage points.
            return f"{100 * figure:{sign}.2f}{' pts' if sign else '%'}"
        return f"{figure:{sign},.{2 if 'revenue' in measure else 4}f}"

    value, difference, low, high = figures
    interval = "" if math.isnan(low) else f"{text(low)} to {text(high)}"
    return [measure, printable(variant or ""), f"{users:,}", f"{lists:,}", text(value, ""), text(difference), interval]


def _dates(period: Period) -> str:
    first, last = (f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d}" for moment in (period.first, period.last))
    return f"on {first}" if first == last else f"from {first} to {last}"


def _notes(result: SlotResult) -> Iterator[str]:
    counts = result.counts
    if (experiment := result.period.experiment) is None:
        yield f"Served {_dates(result.period)}."
    else:
        split = ", ".join(f"{quoted(variant)} {100 * share:.3g}%" for variant, share in result.shares.items())
        yield f"Experiment {experiment}, served {_dates(result.period)}: {split}. The first is the control."
    if _has_wrong_split(result):
        users = _users(result)
        split = ", ".join(f"{100 * share:.3g}%" for share in users / users.sum())
        yield f"The split is not the one asked for: it is {split}. Look for a cache, or a variant that fails."
    if counts.mixed:
        yield f"{counted(counts.mixed, 'user')} saw more than one variant. Each counts under the first."
    if result.unsplit_lists:
        yield f"No variant's figures have the {counted(result.unsplit_lists, 'list')} with no user or visitor."
    elif counts.unnamed_lists:
        yield f"Only the click rate has the {counted(counts.unnamed_lists, 'list')} with no user or visitor."
    for other in result.other_periods[:_MOST_PERIODS]:
        name = "the lists with no experiment" if other.experiment is None else f"experiment {other.experiment}"
        yield f"Not counted: {name}, served {_dates(other)}."
    if (more := len(result.other_periods) - _MOST_PERIODS) > 0:
        yield f"Not counted: {counted(more, 'earlier experiment')}."


def _users(result: SlotResult) -> Any:
    return result.counts.sums[PURCHASES].users[:, -1]


def _has_wrong_split(result: SlotResult) -> bool:
    return bool(is_split_wrong(_users(result), list(result.shares.values())))


def _courses(result: SlotResult) -> Iterator[dict[str, Any]]:
    """Yield each variant's difference in the deciding measure, from the first day on which it has an interval."""
    control, *others = map(quoted, result.shares)
    for place, variant in enumerate(others, 1):
        course = result.course(result.deciding_measure, place)
        if (is_known := np.isfinite(course.low)).any():
            yield {
                "title": f"{result.deciding_measure.capitalize()}: {variant} less {control}, as it stood each day",
                "days": result.counts.days[is_known].astype("datetime64[D]").astype(str).tolist(),
                **{name: part[is_known].tolist() for name, part in course._asdict().items()},
            }


def _verdict(result: SlotResult, now: float) -> str:
    if _has_wrong_split(result):
        return "there is no verdict, since the split is not the one asked for"
    measure = result.deciding_measure
    names = list(map(quoted, result.shares))
    latest = {place: [part[-1] for part in result.course(measure, place)] for place in range(1, len(names))}
    better = [place for place, (_, low, _) in latest.items() if low > 0]
    worse = [place for place, (_, _, high) in latest.items() if high < 0]

    def called(places: list[int], word: str) -> str:
        subject = " and ".join(names[place] for place in places)
        return f"{subject} {'is' if len(places) == 1 else 'are'} {word} than {names[0]}"

    def amounts(places: list[int]) -> str:
        base = result.latest(measure, 0).value()
        sizes = [abs(latest[place][0]) for place in places]
        return " and ".join(
            f"{100 * size / base:.{int(size < base / 10)}f}%" if base > 0 else f"{size:.3g}" for size in sizes
        )

    if better:
        return f"{called(better, 'better')}, by about {amounts(better)} in {measure}"
    if not (undecided := [place for place in latest if place not in worse]):
        return f"{called(worse, 'worse')}, by about {amounts(worse)} in {measure}"
    opening = f"{called(worse, 'worse')}, and for the rest " if worse else ""
    return f"{opening}it is too early to tell: {_outlook(result, undecided, now)}"


def _outlook(result: SlotResult, places: list[int], now: float) -> str:
    """Say how much longer the undecided variants need."""
    measure = result.deciding_measure
    control = result.latest(measure, 0)
    comparisons = len(result.shares) - 1
    growth = np.max([growth_needed(control, result.latest(measure, place), comparisons) for place in places])
    events = result.counts.sums[measure].events.sum(axis=0)
    highs = np.array([result.course(measure, place).high[-1] for place in places])
    if not events[-1]:
        return "no purchase has been counted yet"
    if np.isnan(growth) or (growth <= 1 and np.isnan(highs).any()):
        return f"each variant needs {LEAST_USERS} users and about {LEAST_ACTIVE} buyers, who do not all spend alike"
    if (highs < GAIN * control.value()).all():
        return f"any gain in {measure} is under {GAIN:.0%}"
    start = (now // DAY - _RECENT_DAYS) * DAY
    recent = events[-1] - np.append(0, events)[np.searchsorted(result.counts.days * DAY, start)]
    goal = f"finding a gain of {GAIN:.0%} in {measure} takes"
    if recent <= 0 or result.period.last < start:
        return f"{goal} about {_rounded(max(growth, 1) * _users(result).sum()):,} users, and the traffic has stopped"
    days = (growth - 1) * events[-1] / recent * (now - max(start, result.period.first)) / DAY
    return f"at today's traffic, {goal} about {_duration(days)}"


def _rounded(number: float) -> int:
    """Round up to a whole number, and then to two digits."""
    return int(float(f"{max(math.ceil(number), 1):.2g}"))


def _duration(days: float) -> str:
    length, unit = (365.25, "year") if days > 730 else (30.4, "month") if days > 90 else (1, "day")
    return counted(_rounded(days / length), f"more {unit}")
