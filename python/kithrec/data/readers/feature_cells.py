"""From the cells of one column of a table of features to a column of some kind, which is stated or inferred."""

import re
from collections.abc import Sequence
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
from kithrec.data.readers.conditions import is_date
from kithrec.data.readers.parsing import DUMPED_NULL, to_numbers
from kithrec.data.readers.times import in_utc, parse_dates
from kithrec.errors import InputError

MOST_VECTOR_LENGTH = 4096

_SAMPLE = 2000  # Distinct cells, from which the shape of a column's texts is judged.
_GAPS = {"", DUMPED_NULL, "NULL", "null", "NaN", "nan", "<NA>", "#N/A", "[]"}
_NUMBER_GAPS = {"na", "n/a", "none", "-", "?"}  # Elsewhere these may be a country or a brand.
_KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|code|sku|isbn|ean|upc|zip))$|[a-z](Id|ID|Code)$")
_TEXT_NAME = re.compile(r"(?i)((item|product)[\W_]?)?(name|title|description|text|abstract|summary)")
_TAGS_NAME = re.compile(r"(?i)tags?|keywords?|genres|categories|labels")
_NOT_A_QUANTITY = re.compile(r"[+-]?(0\d+|\d{16,})")  # As a float, it would lose its zeros or its last digits.
_COMMA_NUMBER = re.compile(r"[+-]?[\d.]*\d,\d+(\.\d+)?")
_LIST_MEMBER = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^,\s][^,]*)""")
_LISTS = list, tuple, set, frozenset, np.ndarray


def _text_of(cell: object) -> str:
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, float | np.floating) and not abs(float(cell)) < 2**24:  # `as_text` guards IDs against these.
        return "" if cell != cell else f"{cell:.15g}"
    text = "" if cell is pd.NA or cell is pd.NaT else as_text(str(cell) if isinstance(cell, dict) else cell)
    return "" if text in _GAPS else text


def _is_bracketed(text: str) -> bool:
    return text[0] + text[-1] in ("[]", "{}") and not re.search(r"[\]}]", text[:-1])


def _members(text: str) -> list[str]:
    """Of a list as JSON, Python, DuckDB or PostgreSQL writes it."""
    return [re.sub(r"\\(.)", r"\1", "".join(groups)) for groups in _LIST_MEMBER.findall(text[1:-1])]


@dataclass(frozen=True)
class Cells:
    source: str
    name: str
    series: "pd.Series[Any]"
    decimal: str
    kinds_option: str

    @cached_property
    def _holds_lists(self) -> bool:
        return self.series.dtype == object and any(isinstance(cell, _LISTS) for cell in self.series)

    @cached_property
    def _texts(self) -> tuple[Positions, Array]:
        """Each cell's position among the distinct texts, or -1; and those."""
        series = self.series.map(str, na_action="ignore") if self._holds_records else self.series
        codes, distinct = distinct_values(in_utc(series) if series.dtype.kind == "M" else series)
        if distinct.dtype.kind == "M":
            distinct = pd.Series(distinct).astype(str).to_numpy(object)
        spelled = np.fromiter((_text_of(cell) or None for cell in distinct), object, len(distinct))
        numbers, texts = distinct_values(spelled)
        return gather(numbers.astype(np.int32), codes, -1), texts

    @property
    def _holds_records(self) -> bool:
        return self.series.dtype == object and any(isinstance(cell, (dict, *_LISTS)) for cell in self.series)

    @cached_property
    def _sample(self) -> list[str]:
        texts = self._texts[1]
        return list(texts[:: len(texts) // _SAMPLE + 1])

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
            return self._kind_of_lists([cell for cell in self.series if isinstance(cell, _LISTS)][:_SAMPLE])
        if self.series.dtype.kind in "iuf":
            is_long = self.series.dtype.kind != "f" and (self.series.abs() >= 10**15).any()
            return "category" if is_long or _KEY_NAME.search(self.name) else "number"
        sample = self._sample
        if not sample or _KEY_NAME.search(self.name):
            return "category"
        if all(map(_is_bracketed, sample)):
            return self._kind_of_lists([re.split(r"[,\s]+", text[1:-1].strip()) for text in sample])
        if self._are_numbers():
            return "number"
        if all(map(is_date, sample)) and not np.isnat(self._dates()).any():
            return "date"
        if _TEXT_NAME.fullmatch(self.name.strip()):
            return "text"
        if _TAGS_NAME.fullmatch(self.name.strip()) or self._has_recurring_parts():
            return "tags"
        codes, texts = self._texts
        words = np.mean([len(text.split()) for text in sample])
        return "text" if words > 6 or (words >= 2 and 2 * len(texts) > np.count_nonzero(codes >= 0)) else "category"

    def _kind_of_lists(self, lists: Sequence[Any]) -> Kind:
        """Whole numbers are the numbers of tags, unless they repeat within a list."""
        lists = [list(cell) for cell in lists if len(cell)]
        numbers = pd.to_numeric(pd.Series(list(chain.from_iterable(lists[:100])), dtype=object).astype(str), "coerce")
        if not len(numbers) or numbers.isna().mean() > 0.5:
            return "tags"
        repeats = len(set(map(len, lists))) == 1 and any(len(set(cell)) < len(cell) for cell in lists)
        return "vector" if repeats or (numbers % 1 != 0).any() else "tags"

    def _parsed_numbers(self) -> tuple[Array, Mask]:
        """Of the distinct texts; and which of them are neither a number nor a gap."""
        texts = pd.Series(self._texts[1], dtype=object)
        numbers = to_numbers(texts, self.decimal).to_numpy(np.float64, na_value=np.nan)
        is_finite = np.isfinite(numbers)
        return np.where(is_finite, numbers, np.nan), ~is_finite & ~texts.str.lower().isin(_NUMBER_GAPS).to_numpy()

    def _are_numbers(self) -> bool:
        sample = self._sample
        if sum(text[-1].isdecimal() for text in sample) * 2 < len(sample) or _TEXT_NAME.fullmatch(self.name.strip()):
            return False
        codes, texts = self._texts
        if any(map(_NOT_A_QUANTITY.fullmatch, texts)):
            return False
        numbers, is_stray = self._parsed_numbers()
        if not is_stray.any():
            return bool(np.isfinite(numbers).any())
        strays = gather(is_stray, codes, False)
        if all(map(_COMMA_NUMBER.fullmatch, texts[is_stray])) and not _TAGS_NAME.fullmatch(self.name.strip()):
            remedy = (
                f"Pass {option('feature_decimal', ',')} if that is a decimal comma; remove it if it marks thousands;"
            )
            raise self._refuse(strays, "a plain number", f"{remedy} or state a kind with {option(self.kinds_option)}.")
        if is_stray.mean() <= 0.1 and (numbers % 1 > 0).any():
            remedy = f"So the column was not taken for numbers. Mend it, or confirm with {option(self.kinds_option)}."
            warn(str(self._refuse(strays, "a number", remedy)))
        return False

    def _dates(self) -> Array:
        return parse_dates(pd.Series(self._texts[1], dtype="string"), None)

    @cached_property
    def _separator(self) -> str:
        """Between tags: the first of these that a tenth of the cells have, or else that any has."""
        shares = {mark: np.mean([mark in text for text in self._sample or [""]]) for mark in "|;,"}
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
            raise self._refuse(np.array([isinstance(cell, _LISTS) for cell in self.series]), f"one {kind}")
        if kind == "number":
            return NumberColumn(self.name, "number", self._numbers())
        codes, texts = self._texts
        if kind == "date" and (is_stray := np.isnat(self._dates())).any():
            raise self._refuse(gather(is_stray, codes, False), "a date such as 2024-03-01")
        rows = np.flatnonzero(codes >= 0)
        return LabelColumn.of(self.name, cast(Kind, kind), rows, texts[codes[rows]], len(codes))

    def _numbers(self) -> Array:
        if self.series.dtype.kind in "biuf":
            numbers = self.series.to_numpy(np.float64, na_value=np.nan)
            if "float32" in str(self.series.dtype).lower():  # So that 19.99 equals 19.99.
                numbers = numbers.astype(np.float32).astype(str).astype(np.float64)
            if np.isinf(numbers).any():
                raise self._refuse(np.isinf(numbers), "a finite number")
            return numbers
        numbers, is_stray = self._parsed_numbers()
        if is_stray.any():
            has_comma = "," in self._texts[1][is_stray][0] and self.decimal == "."
            remedy = f"Pass {option('feature_decimal', ',')} if that is a decimal comma." if has_comma else ""
            raise self._refuse(gather(is_stray, self._texts[0], False), "a number", remedy)
        return gather(numbers, self._texts[0], np.nan)

    def _tags(self) -> LabelColumn:
        if self._holds_lists:
            lists = [cell if isinstance(cell, _LISTS) else [cell] for cell in self.series]
            codes = np.arange(len(lists), dtype=np.int32)
        else:
            codes, texts = self._texts
            lists = [_members(text) if _is_bracketed(text) else text.split(self._separator) for text in texts]
        tags = np.fromiter(map(_text_of, chain.from_iterable(lists)), object)
        owners = np.repeat(np.arange(len(lists)), list(map(len, lists)))
        return LabelColumn.of(self.name, "tags", owners[tags != ""], tags[tags != ""], len(lists)).take(codes)

    def _vectors(self) -> Array:
        rows = list(map(_as_vector, self.series))
        lengths = np.array([-1 if row is None else len(row) for row in rows])
        if (lengths < 0).any():
            raise self._refuse(lengths < 0, "a list of finite numbers")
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
    if not isinstance(cell, _LISTS):
        cell = _text_of(cell).strip("[]{}").replace(",", " ").split()
    try:
        vector = np.ma.filled(np.ma.asarray(cell, np.float64), np.nan) if np.ma.isMA(cell) else np.asarray(cell, float)
    except (TypeError, ValueError):
        return None
    if vector.ndim == 1 and np.isnan(vector).all():
        return vector[:0]
    return vector.astype(np.float32) if vector.ndim == 1 and (np.abs(vector) < 1e18).all() else None
