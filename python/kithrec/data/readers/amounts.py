"""Numbers as a shop writes them: with a currency or per cent, and marks between thousands."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec.data.readers.parsing import to_numbers

_CODES = "USD|EUR|GBP|JPY|CNY|INR|CAD|AUD|NZD|CHF|SEK|NOK|DKK|PLN|CZK|HUF|RON|TRY|RUB|UAH|BRL|MXN|ZAR|KRW|SGD|HKD|AED"
_UNIT = rf"[A-Z]{{0,3}}[$£¥\u20a0-\u20bf฿]|{_CODES}|(?i:kr|rs|fr|руб)\.?|zł|Kč|Ft|lei|円|元|%"
_AMOUNT = re.compile(
    rf"(?P<sign>[-+\u2212(]?)\s{{0,3}}(?P<before>{_UNIT})?\s{{0,3}}(?P<inner>[-\u2212(]?)"
    rf"(?P<figure>[.,]?\d(?:[\d.,'\u2019\s]*\d)?)(?:[.,]-)?\s*(?P<after>{_UNIT})?(?P<end>\)?)"
)
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0xFFE5: 0xA5}  # From East Asia's full-width forms.
_POINT_UNITS = re.compile(r"(?!R\$).*[$£¥₹₩円元]|USD|GBP|JPY|CNY|INR")  # These are written with a decimal point.


def _grouped(other: str, decimal: str) -> re.Pattern[str]:
    """Match a number with marks between its thousands. India has them after every second digit, too."""
    return re.compile(rf"[1-9]\d{{0,2}}(?:(?:,\d\d)*[{other}'\u2019\s]\d{{3}})+(?:[{decimal}]\d+)?")


def _proof(decimal: str, other: str) -> re.Pattern[str]:
    """Match what only a number with this decimal mark can have: 4.99, 0.125, 1,249.000 or 2,000,000."""
    return re.compile(
        rf"(?m)^(0|\d{{4,}})?[{decimal}]\d+$|[{decimal}](\d\d?|\d{{4,}})$|[{other}]\d{{3}}[{decimal}]\d"
        rf"|[{other}]\d{{2,3}}[{other}]\d{{3}}$"
    )


_GROUPED = {".": _grouped(",", "."), ",": _grouped(r"\.", ",")}
_PROOF = {".": _proof(".", ","), ",": _proof(",", ".")}


class Amounts(NamedTuple):
    values: Array  # float64, with NaN for a text that is no amount.
    decimal: str
    is_money: bool
    is_marked: bool  # Whether any has a decimal comma or a mark of thousands, which later tables should share.
    is_doubtful: Array  # The texts that would be amounts, if their marks were plain.


def is_word(text: str) -> bool:
    """Whether a cell says that there is no number or date, as "call us" and "#DIV/0!" do. "2 for 5" may be one."""
    return not text[:1].isdecimal() and (text.startswith("#") or not any(map(str.isdecimal, text)))


def looks_like_amount(text: str) -> bool:
    return _AMOUNT.fullmatch(text) is not None


def has_unit(text: str) -> bool:
    return (found := _AMOUNT.fullmatch(text)) is not None and bool(found["before"] or found["after"])


def parse_amounts(texts: Sequence[str] | Array, decimal: str | None, is_settled: bool = False) -> Amounts:
    """Read trimmed texts as numbers. Those in another currency than the commonest are none.

    `decimal` is the mark to expect, if any. 1,249 is read only where something shows which mark is which: another
    figure, the currency, or `is_settled`.
    """
    series = pd.Series(texts, dtype=object)
    if decimal != "," and not np.isnan(plain := _floats(series, ".")).any():
        return Amounts(plain, ".", False, False, np.zeros(len(plain), bool))
    found = [_AMOUNT.fullmatch(text if text.isascii() else text.translate(_NARROW)) for text in texts]
    units = Counter(one["before"] or one["after"] for one in found if one and (one["before"] or one["after"]))
    unit = max(units, key=units.__getitem__, default=None)
    is_money = unit not in (None, "%")
    parts = [one if one and _is_in_unit(unit, one) else None for one in found]
    figures = "\n".join(one["figure"] for one in parts if one)
    proven = [mark for mark in ".," if _PROOF[mark].search(figures)]
    mark = decimal or "."
    # Parquet's decimals and JSON's numbers have points, whatever the files that came with them have.
    if (proven == [","] and (is_money or decimal is None)) or (proven == ["."] and "," not in figures):
        mark = proven[0]
    is_settled = is_settled or mark in proven or (mark == "." and bool(_POINT_UNITS.fullmatch(unit or "")))

    def plain_figure(text: str, one: re.Match[str] | None) -> str:
        if one is None:
            return "0" if text.lower() == "free" else text
        figure = one["figure"]
        if is_settled and _GROUPED[mark].fullmatch(figure):
            figure = re.sub(rf"[^\d{mark}]", "", figure)
        elif is_money and mark == "." and not is_settled and "." in figure:  # 1.249 € may well be over a thousand.
            return ""
        return "-" * (one["sign"] + one["inner"] not in ("", "+")) + figure

    values = _floats(pd.Series(list(map(plain_figure, texts, parts)), dtype=object), mark)
    is_doubtful = np.isnan(values) & np.array([one is not None for one in parts], bool)
    is_marked = is_settled and bool(re.search(r"[^\d.\n]" if mark == "." else r"[^\d\n]", figures))
    return Amounts(values, mark, is_money, is_marked, is_doubtful)


def _is_in_unit(unit: str | None, amount: re.Match[str]) -> bool:
    """Whether the amount has that unit or none, and closes any bracket, which is how accountants write a minus."""
    is_closed = ("(" in amount["sign"] + amount["inner"]) == bool(amount["end"])
    return is_closed and (amount["before"] or amount["after"]) in (unit, None)


def _floats(texts: "pd.Series[str]", decimal: str) -> Array:
    return to_numbers(texts, decimal).to_numpy(np.float64, na_value=np.nan)
