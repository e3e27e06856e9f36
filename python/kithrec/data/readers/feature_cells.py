"""From the cells of one column of a table of features to a column of some kind, which is stated or inferred."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, cast

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask, Positions, distinct_values, gather
from kithrec._util.messages import counted, option, quoted, warn
from kithrec.data.catalog.features import FeatureColumn, Kind, LabelColumn, NumberColumn
from kithrec.data.ids import as_text
from kithrec.data.readers.parsing import DUMPED_NULL, to_numbers
from kithrec.data.readers.times import day_comes_first, in_utc, parse_dates
from kithrec.errors import InputError

MOST_VECTOR_LENGTH = 4096

_SAMPLE = 2000  # Distinct cells, from which the shape of a column's texts is judged.
_LIST_SAMPLE = 100
_GAPS = {"", DUMPED_NULL, "NULL", "null", "NaN", "nan", "<NA>", "#N/A", "[]"}
_NUMBER_GAPS = {"na", "n/a", "none", "(null)", "-", "?"}  # Of dates too. Elsewhere they may be a country or a brand.
KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|code|sku|isbn|ean|upc|zip))$|[a-z](Id|ID|Code)$")
_TEXT_NAME = re.compile(r"(?i)((item|product)[\W_]?)?(name|title|description|text|abstract|summary)")
_TAGS_NAME = re.compile(r"(?i)tags?|keywords?|genres|categories|labels")
_NOT_A_QUANTITY = re.compile(r"[+-]?(0\d+|\d{16,})")  # As a float, it would lose its zeros or its last digits.
_MARKED_NUMBER = {  # By the decimal mark: a number that has the other mark.
    ".": re.compile(r"[+-]?[\d. \u00a0\u202f]*\d,\d+(\.\d+)?"),
    ",": re.compile(r"[+-]?\d+((,\d{3})*\.\d+|([. \u00a0\u202f]\d{3})+(,\d+)?)"),
}
_GROUPED_NUMBER = {  # By the decimal mark: a number with marks of thousands. The group is its fraction.
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(?:[, \u00a0\u202f]\d{3})+(\.\d+)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(?:[. \u00a0\u202f]\d{3})+(,\d+)?"),
}
_DECIMAL_POINT = re.compile(r"(?<!\d)(0|\d{4,})\.\d|\.(\d{1,2}|\d{4,})(?!\d)")  # It cannot mark thousands.
_UNIT = re.compile(r"[$€£¥₹₽₩%]")
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d|(\d\d?[/.-]\d\d?[/.-]|\d\d?[ -][A-Za-z]+[ -]|[A-Za-z]+ \d\d?, )\d{4}")
_LIST_MEMBER = re.compile(r"""(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)')(:?)|([^,\s\[\]{}][^,\[\]{}]*)""")
_LISTS = list, tuple, set, frozenset, np.ndarray
_NESTED = dict, *_LISTS
_A_DATE = "a date whose day and month are plain, such as 2024-03-01"


def _text_of(cell: object) -> str:
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, float | np.floating) and not abs(float(cell)) < 2**24:  # `as_text` guards IDs against these.
        return "" if cell != cell else f"{cell:.15g}"
    text = "" if cell is pd.NA or cell is pd.NaT or cell is np.ma.masked else as_text(cell)
    return "" if text in _GAPS else text


def _is_bracketed(text: str) -> bool:
    """Unlike "[New] Tea [500 g]"."""
    return text[0] + text[-1] in ("[]", "{}") and (text[1] in "[{\"'" or not re.search(r"[\]}]", text[:-1]))


def _members(text: str) -> Iterator[str]:
    """As `_flattened`, of a list or a record as JSON, Python, DuckDB or PostgreSQL writes it."""
    key = ""
    for double, single, colon, bare in _LIST_MEMBER.findall(text):
        member = _text_of(re.sub(r"\\(u[\da-fA-F]{4}(?:\\ud[c-f]..)?|.)", _unescaped, double + single + bare))
        if colon:
            key = f"{member}="
        elif member and bare != "None":
            yield key + member


def _unescaped(found: re.Match[str]) -> str:
    try:
        return str(json.loads(f'"{found[0]}"'))
    except ValueError:
        return found[1]


def _flattened(cell: Any, key: str = "") -> Iterator[str]:
    """What is in a list, however deep. A record's fields come as "colour=red"."""
    if isinstance(cell, dict):
        for name, member in cell.items():
            yield from _flattened(member, f"{name}=")
    elif isinstance(cell, _LISTS) and cell is not np.ma.masked:
        for member in cell:
            is_entry = isinstance(member, tuple) and len(member) == 2  # Of a map, as Arrow gives it.
            yield from _flattened(member[1], f"{member[0]}=") if is_entry else _flattened(member, key)
    elif text := _text_of(cell):
        yield key + text


def _ungrouped(figures: list[str], decimal: str) -> list[str]:
    """Without marks of thousands, if a figure such as 1,249.00 shows which mark is which."""
    grouped = list(map(_GROUPED_NUMBER[decimal].fullmatch, figures))
    if not any(found and found[1] for found in grouped):
        return figures
    return [
        re.sub(rf"[^\d{decimal}+-]", "", one) if found else one for one, found in zip(figures, grouped, strict=True)
    ]


@dataclass(frozen=True)
class Cells:
    source: str
    name: str
    series: "pd.Series[Any]"
    decimal: str
    kinds_option: str

    @cached_property
    def _holds_lists(self) -> bool:
        return self.series.dtype == object and any(isinstance(cell, _NESTED) for cell in self.series)

    @cached_property
    def _texts(self) -> tuple[Positions, Array]:
        """Each cell's position among the distinct texts, or -1; and those."""
        series = self.series
        codes, distinct = distinct_values(in_utc(series) if series.dtype.kind == "M" else series)
        if distinct.dtype.kind == "M":
            distinct = pd.Series(distinct).astype(str).to_numpy(object)
        spelled = np.fromiter((_text_of(cell) or None for cell in distinct), object, len(distinct))
        if all(text is None or text.lower() in ("true", "false") for text in spelled):
            spelled = np.fromiter((text and text.lower() for text in spelled), object, len(spelled))
        numbers, texts = distinct_values(spelled)
        return gather(numbers.astype(np.int32), codes, -1), texts

    @cached_property
    def _sample(self) -> list[str]:
        texts = self._texts[1]
        return list(texts[:: len(texts) // _SAMPLE + 1])

    @cached_property
    def _is_gap(self) -> Mask:
        """Of the distinct texts, in a column of numbers or dates."""
        return np.fromiter((text.lower() in _NUMBER_GAPS for text in self._texts[1]), bool)

    @cached_property
    def _filled_sample(self) -> list[str]:
        return [text for text in self._sample if text.lower() not in _NUMBER_GAPS]

    def _refuse(self, bad: Mask, kind: str, remedy: str = "") -> InputError:
        row = int(bad.argmax())
        others = f" (and {counted(int(bad.sum()) - 1, 'other row')})" if bad.sum() > 1 else ""
        return InputError(
            f"{self.source} has {quoted(self.series.iloc[row])} in column {quoted(self.name)}, data row {row + 1:,}"
            f"{others}, which is not {kind}. "
            + (remedy or f"Mend it, or state another kind with {option(self.kinds_option)}.")
        )

    def kind(self) -> Kind:
        if self._holds_lists:
            nested = [cell for cell in self.series if isinstance(cell, _NESTED)][:_LIST_SAMPLE]
            return self._kind_of_lists([list(_flattened(cell)) for cell in nested])
        if self.series.dtype.kind in "iuf":
            is_long = self.series.dtype.kind != "f" and (self.series.abs() >= 10**15).any()
            return "category" if is_long or KEY_NAME.search(self.name) else "number"
        sample = self._sample
        if not sample or KEY_NAME.search(self.name):
            return "category"
        if all(map(_is_bracketed, sample)) or np.mean([text[:2] + text[-2:] == '[""]' for text in sample]) > 0.1:
            is_record = any(text[0] == "{" and ":" in text for text in sample)
            lists = [re.split(r"[,\s]+", text[1:-1].strip()) for text in sample[:_LIST_SAMPLE]]
            return "tags" if is_record else self._kind_of_lists(lists)
        if self._are_numbers():
            return "number"
        if self._are_dates():
            return "date"
        if _TEXT_NAME.fullmatch(self.name.strip()):
            return "text"
        if _TAGS_NAME.fullmatch(self.name.strip()) or self._has_recurring_parts():
            return "tags"
        codes, texts = self._texts
        words = np.mean([len(text.split()) for text in sample])
        return "text" if words > 6 or (words >= 2 and 2 * len(texts) > np.count_nonzero(codes >= 0)) else "category"

    def _kind_of_lists(self, lists: Sequence[list[str]]) -> Kind:
        """Whole numbers are the numbers of tags, unless they repeat within a list."""
        lists = [cell for cell in lists if cell]
        numbers = pd.to_numeric(pd.Series(list(chain.from_iterable(lists)), dtype=object), "coerce")
        if not len(numbers) or numbers.isna().mean() > 0.5:
            return "tags"
        repeats = len(set(map(len, lists))) == 1 and any(len(set(cell)) < len(cell) for cell in lists)
        return "vector" if repeats or (numbers % 1 != 0).any() else "tags"

    @cached_property
    def _figures(self) -> "pd.Series[Any]":
        """The distinct texts, without the sign of a currency or of per cent if they have just one between them."""
        texts = self._texts[1]
        if len(units := set(_UNIT.findall("".join(texts)))) == 1:
            unit = units.pop()
            texts = [re.sub(rf"^([+-]?)\{unit}\s*|\s*\{unit}$", r"\1", text) for text in texts]  # type: ignore[assignment]
        return pd.Series(_ungrouped(list(texts), self.decimal), dtype=object)

    @cached_property
    def _decimal(self) -> str:
        """Parquet's decimals and JSON's numbers have points, whatever the files that came with them have."""
        joined = "\n".join(self._figures) if self.decimal == "," else ""
        return "." if "," not in joined and _DECIMAL_POINT.search(joined) else self.decimal

    def _parsed_numbers(self) -> tuple[Array, Mask]:
        """Of the distinct texts; and which of them are neither a number nor a gap."""
        numbers = to_numbers(self._figures, self._decimal).to_numpy(np.float64, na_value=np.nan)
        is_finite = np.isfinite(numbers)
        return np.where(is_finite, numbers, np.nan), ~is_finite & ~self._is_gap

    def _are_numbers(self) -> bool:
        sample = self._filled_sample
        figures = sum(_UNIT.sub("", text).rstrip()[-1:].isdecimal() for text in sample)
        if figures * 2 < len(sample) or _TEXT_NAME.fullmatch(self.name.strip()):
            return False
        codes, texts = self._texts
        if any(map(_NOT_A_QUANTITY.fullmatch, texts)):
            return False
        numbers, is_stray = self._parsed_numbers()
        if not is_stray.any():
            return bool(np.isfinite(numbers).any())
        strays = gather(is_stray, codes, False)
        if (remedy := self._remedy_for_marks(is_stray)) and not _TAGS_NAME.fullmatch(self.name.strip()):
            raise self._refuse(strays, "a plain number", f"{remedy} Or state a kind with {option(self.kinds_option)}.")
        if is_stray.sum() <= max(1, 0.1 * len(texts)) and (numbers % 1 > 0).any():
            self._warn_of(strays, "a number", "numbers")
        return False

    def _remedy_for_marks(self, is_stray: Mask) -> str:
        if not all(map(_MARKED_NUMBER[self._decimal].fullmatch, self._figures[is_stray])):
            return ""
        other, name = (",", "comma") if self._decimal == "." else (".", "point")
        return f"Pass {option('feature_decimal', other)} if that is a decimal {name}; remove what marks thousands."

    def _warn_of(self, strays: Mask, kind: str, kinds: str) -> None:
        remedy = f"So the column was not taken for {kinds}. Mend it, or confirm with {option(self.kinds_option)}."
        warn(str(self._refuse(strays, kind, remedy)))

    @cached_property
    def _dates(self) -> Array:
        """Of the distinct texts."""
        texts = pd.Series(self._texts[1], dtype="string").mask(self._is_gap)
        return parse_dates(texts, None, day_comes_first(texts.dropna()))

    def _stray_dates(self) -> Mask:
        return gather(np.isnat(self._dates) & ~self._is_gap, self._texts[0], False)

    def _are_dates(self) -> bool:
        sample = self._filled_sample
        if not sample or not all(len(text) <= 40 and _DATE.match(text) for text in sample):
            return False
        if (strays := self._stray_dates()).any():
            self._warn_of(strays, _A_DATE, "dates")
        return not strays.any()

    def _date_labels(self) -> Array:
        """One spelling, in UTC, so that files and frames agree. None for a gap."""
        if (strays := self._stray_dates()).any():
            raise self._refuse(strays, _A_DATE)
        texts = np.datetime_as_string(self._dates)
        spelled = (text.rstrip("0").rstrip(".").removesuffix("T00:00:00").replace("T", " ") for text in texts)
        return np.where(self._is_gap, None, np.fromiter(spelled, object))  # type: ignore[call-overload,no-any-return]

    @cached_property
    def _separator(self) -> str:
        """Between tags: the first of these that a tenth of the cells have, or else that any has."""
        plain = [text for text in self._sample if not _is_bracketed(text)] or [""]
        shares = {mark: np.mean([mark in text for text in plain]) for mark in "|;,"}
        return next((mark for least in (0.1, 0) for mark, share in shares.items() if share > least), "|")

    def _has_recurring_parts(self) -> bool:
        """A comma is also in titles and in "Portland, OR". Their parts are more than the cells that they make."""
        lists = [text.split(self._separator) for text in self._sample]
        parts = [part.strip() for cell in lists for part in cell]
        if np.mean([len(cell) > 1 for cell in lists]) <= 0.1 or np.mean([len(part.split()) for part in parts]) > 4:
            return False
        return self._separator == "|" or len(set(parts)) <= max(len(lists), len(parts) / 3)

    def column(self, kind: str) -> FeatureColumn:
        """With a row for each cell."""
        if kind == "vector":
            return NumberColumn(self.name, "vector", self._vectors())
        if kind == "tags":
            return self._tags()
        if self._holds_lists:
            raise self._refuse(np.array([isinstance(cell, _NESTED) for cell in self.series]), f"one {kind}")
        if kind == "number":
            return NumberColumn(self.name, "number", self._numbers())
        codes, texts = self._texts
        if kind == "date":
            texts = self._date_labels()
            codes = np.where(gather(self._is_gap, codes, False), -1, codes)
        rows = np.flatnonzero(codes >= 0)
        return LabelColumn.of(self.name, cast(Kind, kind), rows, texts[codes[rows]], len(codes))

    def _numbers(self) -> Array:
        if self.series.dtype.kind in "biuf":
            numbers = self.series.to_numpy(np.float64, na_value=np.nan)
            if (
                getattr(self.series.dtype, "numpy_dtype", self.series.dtype) == np.float32
            ):  # So that 19.99 equals 19.99.
                numbers = numbers.astype(np.float32).astype(str).astype(np.float64)
            if np.isinf(numbers).any():
                raise self._refuse(np.isinf(numbers), "a finite number")
            return numbers
        numbers, is_stray = self._parsed_numbers()
        if is_stray.any():
            raise self._refuse(gather(is_stray, self._texts[0], False), "a number", self._remedy_for_marks(is_stray))
        return gather(numbers, self._texts[0], np.nan)

    def _tags(self) -> LabelColumn:
        if self._holds_lists:
            lists = [list(_flattened(cell)) for cell in self.series]
            codes = np.arange(len(lists), dtype=np.int32)
        else:
            codes, texts = self._texts
            lists = [
                list(_members(text) if _is_bracketed(text) else _flattened(text.split(self._separator)))
                for text in texts
            ]
        tags = np.fromiter(chain.from_iterable(lists), object)
        owners = np.repeat(np.arange(len(lists)), list(map(len, lists)))
        return LabelColumn.of(self.name, "tags", owners, tags, len(lists)).take(codes)

    def _vectors(self) -> Array:
        rows = list(map(_as_vector, self.series))
        lengths = np.array([-1 if row is None else len(row) for row in rows])
        if (lengths < 0).any():
            raise self._refuse(lengths < 0, "a list of finite numbers under 1e18")
        length = int(lengths[np.argmax(lengths > 0)])
        if (is_odd := (lengths != length) & (lengths > 0)).any():
            raise self._refuse(is_odd, f"{counted(length, 'number')} long, like the first")
        if length > MOST_VECTOR_LENGTH:
            raise self._refuse(lengths > 0, f"within the limit of {MOST_VECTOR_LENGTH:,} numbers", "Shorten it.")
        vectors = np.zeros((len(rows), length), np.float32)
        vectors[lengths > 0] = [row for row in rows if row is not None and len(row)] or 0
        return vectors


def _as_vector(cell: Any) -> Array | None:
    """Empty for a gap, and None for what is no vector."""
    if isinstance(cell, dict):
        cell = list(cell.values())
    elif not isinstance(cell, _LISTS):
        cell = _text_of(cell).strip("[]{}").replace(",", " ").split()
    try:
        vector = np.ma.filled(np.ma.asarray(cell, np.float64), np.nan) if np.ma.isMA(cell) else np.asarray(cell, float)
    except (TypeError, ValueError):
        return None
    if vector.ndim == 1 and np.isnan(vector).all():
        return vector[:0]
    return vector.astype(np.float32) if vector.ndim == 1 and (np.abs(vector) < 1e18).all() else None
