"""Turning the cells of one column of features into a column of some kind, which is stated or inferred."""

import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, cast

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask, Positions, distinct_values, gather
from kithrec._util.messages import counted, option, quoted, warn
from kithrec.data.catalog.column_names import CATEGORY, TAGS
from kithrec.data.catalog.features import FeatureColumn, Kind, LabelColumn, NumberColumn, with_truths_of
from kithrec.data.catalog.truths import TRUTHS
from kithrec.data.readers.amounts import Amounts, is_word, looks_like_amount, parse_amounts
from kithrec.data.readers.cell_values import NESTED, as_vector, is_bracketed, tags_in, tags_in_text, text_of
from kithrec.data.readers.times import day_comes_first, in_utc, parse_dates, without_zones
from kithrec.errors import InputError

MOST_VECTOR_LENGTH = 4096

_SAMPLE = 2000  # Distinct cells, from which the shape of a column's texts is judged.
_LIST_SAMPLE = 100
_FEW_WORDS = 2  # An update with more, and with no number or date beside them, has the wrong column.
_NUMBER_GAPS = {"na", "n/a", "none", "(null)", "-", "?"}  # Of dates too. Elsewhere they may be a country or a brand.
KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|code|sku|isbn|ean|upc|zip))$|[a-z](Id|ID|Code)$")
_TEXT_NAME = re.compile(r"(?i)((item|product)[\W_]?)?(name|title|description|text|abstract|summary)")
_NOT_A_QUANTITY = re.compile(r"[+-]?(0\d+|\d{16,})")  # As a float, it would lose its zeros or its last digits.
_MARKED_NUMBER = re.compile(r"^(?=.*[.,])\D*(\d{1,3}([.,\s]\d{3})+|\d+(?=[.,]))([.,]\d+)?\D*$")
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d|(\d\d?[/.-]\d\d?[/.-]|\d\d?[ -][A-Za-z]+[ -]|[A-Za-z]+ \d\d?, )\d{4}")
_SEPARATOR = re.compile("[|;,]")
_EXPECTED_DATE = "a date whose day and month are plain, such as 2024-03-01"


def _is_number_gap(text: str) -> bool:
    """Whether the text stands for no number or date, as "n/a" and a spreadsheet's "#DIV/0!" do."""
    return text.lower() in _NUMBER_GAPS or (text[0] == "#" and text[-1] in "!?")


def _spelled_dates(dates: Array) -> Array:
    texts = np.datetime_as_string(dates)
    spelled = (text.rstrip("0").rstrip(".").removesuffix("T00:00:00").replace("T", " ") for text in texts)
    return np.fromiter(spelled, object, len(texts))


@dataclass(frozen=True)
class Cells:
    source: str
    name: str
    series: "pd.Series[Any]"
    decimal: str
    kinds_option: str
    trained: FeatureColumn | None = None  # The model's column, where these cells update it.
    known_style: Mapping[str, Any] = field(default_factory=dict)  # As `style` gives it: the model's, or the user's.

    @cached_property
    def _holds_lists(self) -> bool:
        return self.series.dtype == object and any(isinstance(cell, NESTED) for cell in self.series)

    @cached_property
    def _texts(self) -> tuple[Positions, Array]:
        """Each cell's position among the distinct texts, or -1; and those."""
        series = self.series
        is_in_utc = series.dtype.kind == "M" and getattr(series.dt, "tz", None) is None
        codes, distinct = distinct_values(in_utc(series) if is_in_utc else series)
        if series.dtype.kind == "M":
            distinct = pd.Series(distinct).astype(str).to_numpy(object)
        spelled = np.fromiter((text_of(cell) or None for cell in distinct), object, len(distinct))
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
        """The distinct texts that stand for a gap, in a column of numbers or dates."""
        return np.fromiter((_is_number_gap(text) for text in self._texts[1]), bool)

    @cached_property
    def _filled_sample(self) -> list[str]:
        return [text for text in self._sample if not _is_number_gap(text)]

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
            nested = [cell for cell in self.series if isinstance(cell, NESTED)][:_LIST_SAMPLE]
            return self._kind_of_lists([list(tags_in(cell)) for cell in nested])
        if self.series.isna().all() or (self.series.dtype.kind not in "iuf" and not self._sample):
            return "tags" if TAGS.matches(self.name) else "category"
        if self.series.dtype.kind in "iuf":
            is_long = self.series.dtype.kind != "f" and (self.series.abs() >= 10**15).any()
            return "category" if is_long or KEY_NAME.search(self.name) else "number"
        sample = self._sample
        if KEY_NAME.search(self.name):
            return "category"
        if all(map(is_bracketed, sample)) or np.mean([text[:2] + text[-2:] == '[""]' for text in sample]) > 0.1:
            is_record = any(text[0] == "{" and ":" in text for text in sample)
            lists = [re.split(r"[,\s]+", text[1:-1].strip()) for text in sample[:_LIST_SAMPLE]]
            return "tags" if is_record else self._kind_of_lists(lists)
        if self._are_numbers():
            return "number"
        if self._are_dates():
            return "date"
        if _TEXT_NAME.fullmatch(self.name.strip()):
            return "text"
        if TAGS.matches(self.name):
            return "tags"
        if all(is_word(text) or looks_like_amount(text) for text in sample) and not all(map(is_word, sample)):
            return "category"  # The commas of 1,249.00 part no tags.
        if CATEGORY.matches(self.name) and (self._separator in ("|", ";") or any(">" in text for text in sample)):
            return "tags" if self._separator in ("|", ";") else "category"  # As in "Food, Drink > Tea".
        if self._has_recurring_parts():
            return "tags"
        codes, texts = self._texts
        words = np.mean([len(text.split()) for text in sample])
        return "text" if words > 6 or (words >= 2 and 2 * len(texts) > np.count_nonzero(codes >= 0)) else "category"

    def _kind_of_lists(self, lists: Sequence[list[str]]) -> Kind:
        """Tell vectors from tags. Whole numbers are the numbers of tags, unless they repeat within a list."""
        lists = [cell for cell in lists if cell]
        numbers = pd.to_numeric(pd.Series(list(chain.from_iterable(lists)), dtype=object), "coerce")
        if not len(numbers) or numbers.isna().mean() > 0.5:
            return "tags"
        repeats = len(set(map(len, lists))) == 1 and any(len(set(cell)) < len(cell) for cell in lists)
        return "vector" if repeats or (numbers % 1 != 0).any() else "tags"

    @cached_property
    def _amounts(self) -> Amounts:
        """The distinct texts as numbers."""
        return parse_amounts(
            self._texts[1], self.known_style.get("decimal", self.decimal), "decimal" in self.known_style
        )

    @cached_property
    def _is_no_number(self) -> Mask:
        """The distinct texts that are neither a number nor a gap."""
        return ~np.isfinite(self._amounts.values) & ~self._is_gap

    @cached_property
    def _is_word(self) -> Mask:
        return np.fromiter(map(is_word, self._texts[1]), bool)

    def _rows_of(self, marked: Mask) -> Mask:
        """Return the rows whose text is among the `marked` distinct ones."""
        return gather(marked, self._texts[0], False)

    def _are_numbers(self) -> bool:
        """Whether the cells are numbers. Words among prices stand for none; among sizes, "XL" is a value."""
        sample = self._filled_sample
        figures = sum(text[-1].isdecimal() or looks_like_amount(text) for text in sample)
        if figures * 2 < len(sample) or _TEXT_NAME.fullmatch(self.name.strip()):
            return False
        texts = self._texts[1]
        if any(map(_NOT_A_QUANTITY.fullmatch, texts)):
            return False
        amounts = self._amounts
        is_stray = self._is_no_number
        if not is_stray.any():
            return bool(np.isfinite(amounts.values).any())
        is_odd = is_stray & ~self._is_word
        if (amounts.is_money or (amounts.is_marked and (amounts.values >= 1000).any())) and not is_odd.any():
            return True
        if (remedy := self._remedy_for_marks(is_odd)) and not TAGS.matches(self.name):
            remedy += f" Or state a kind with {option(self.kinds_option)}."
            raise self._refuse(self._rows_of(is_odd), "a plain number", remedy)
        if is_stray.sum() <= max(1, 0.1 * len(texts)) and (amounts.values > np.floor(amounts.values)).any():
            self._warn_of(self._rows_of(is_stray), "a number", "numbers")
        return False

    def _remedy_for_marks(self, is_stray: Mask) -> str:
        is_marked = all(map(_MARKED_NUMBER.search, self._texts[1][is_stray]))
        if not (is_stray.any() and is_marked and self._amounts.is_doubtful[is_stray].all()):
            return ""
        comma, point = (option("feature_decimal", mark) for mark in ",.")
        return f"Pass {comma} if a point marks thousands and a comma the fraction, or {point} for the other way round."

    def _warn_of(self, strays: Mask, kind: str, kinds: str) -> None:
        remedy = f"So the column was not taken for {kinds}. Mend it, or confirm with {option(self.kinds_option)}."
        warn(str(self._refuse(strays, kind, remedy)))

    @cached_property
    def _date_texts(self) -> "pd.Series[str]":
        return pd.Series(self._texts[1], dtype="string").mask(self._is_word)

    @cached_property
    def _day_first(self) -> bool | None:
        settled = day_comes_first(self._date_texts.dropna())
        return self.known_style.get("day_first") if settled is None else settled

    @cached_property
    def _dates(self) -> Array:
        """The distinct texts as dates."""
        return parse_dates(self._date_texts, None, self._day_first)

    def _are_dates(self) -> bool:
        sample = [text for text in self._sample if not is_word(text)]
        if 2 * len(sample) <= len(self._filled_sample):
            return False
        if not all(len(text) <= 40 and _DATE.match(text) for text in sample):
            return False
        if (strays := self._rows_of(np.isnat(self._dates) & ~self._is_word)).any():
            self._warn_of(strays, _EXPECTED_DATE, "dates")
        return not strays.any()

    def _date_labels(self) -> Array:
        """Return one spelling of each date, so that files and frames agree: in UTC, unless that has another day."""
        self._require_words_only(np.isnat(self._dates) & ~self._is_gap, _EXPECTED_DATE)
        labels = _spelled_dates(self._dates)
        if (local := without_zones(self._date_texts)).equals(self._date_texts):
            return labels
        clocks = parse_dates(local, None, self._day_first)
        for j in np.flatnonzero(~self._is_word & (clocks.astype("M8[D]") != self._dates.astype("M8[D]"))):
            zone = datetime.timezone(pd.Timedelta(clocks[j] - self._dates[j]))
            labels[j] = str(pd.Timestamp(clocks[j]).tz_localize(zone))
        return labels

    def _require_words_only(self, is_stray: Mask, kind: str, remedy: str = "") -> None:
        """Let a word such as "call us" stand for a gap, in a column that has numbers or dates here or in the model."""
        if not is_stray.any():
            return
        has_values = (~is_stray & ~self._is_gap).any() or (
            self.trained is not None and self.trained.present.any() and is_stray.sum() <= _FEW_WORDS
        )
        if (is_odd := is_stray & ~self._is_word if has_values else is_stray).any():
            raise self._refuse(self._rows_of(is_odd), kind, remedy)
        warn(str(self._refuse(self._rows_of(is_stray), kind, "So it was taken as a gap.")))

    @cached_property
    def _separator(self) -> str:
        """The mark between tags: the model's, or else the one whose parts recur most."""
        if self.known_style.get("separator") or "of_variants" in self.known_style:
            return str(self.known_style.get("separator", ""))
        old_tags = "".join(self.trained.labels) if isinstance(self.trained, LabelColumn) else ""
        plain = [text for text in self._texts[1] if _SEPARATOR.search(text) and not is_bracketed(text)]
        texts = {*self._sample, *plain[:: len(plain) // _SAMPLE + 1]}

        def variety(mark: str) -> tuple[float, int]:
            parts = [part.strip().casefold() for text in texts for part in text.split(mark)]
            return len(set(parts)) / len(parts), -sum(mark in text for text in texts)

        marks = [mark for mark in "|;," if mark not in old_tags and any(mark in text for text in plain)]
        return min(marks, key=variety, default="")

    def _split(self, text: str) -> list[str]:
        """Return a cell's tags. A backslash keeps a separator within one."""
        parts = re.split(rf"(?<!\\)[{self._separator}]", text) if self._separator else [text]
        return [part.replace("\\,", ",") for part in parts]

    def style(self, column: FeatureColumn) -> dict[str, Any]:
        """Return what the cells showed of how `column` is written, which a later table may be too short to show."""
        if isinstance(column, LabelColumn) and column.kind == "tags" and column.members.lengths().max() > 1:
            return {"separator": "" if self._holds_lists else self._separator}
        if column.kind == "date" and self._day_first is not None:
            return {"day_first": self._day_first}
        if column.kind == "number" and self.series.dtype.kind not in "biuf" and self._amounts.is_marked:
            return {"decimal": self._amounts.decimal}
        return {}

    def _has_recurring_parts(self) -> bool:
        """Whether the parts of the cells recur as tags do, and as those of titles and of "Portland, OR" do not."""
        lists = list(map(self._split, self._sample))
        parts = [part.strip() for cell in lists for part in cell]
        if np.mean([len(part.split()) for part in parts]) > 4:
            return False
        if np.mean([len(cell) > 1 for cell in lists]) <= 0.1:
            return self._separator == "|" and len(set(parts)) < len(parts)
        return self._separator == "|" or len(set(parts)) <= max(len(lists), len(parts) / 3)

    def column(self, kind: str) -> FeatureColumn:
        """Return the cells as a column of that kind."""
        if kind == "vector":
            return NumberColumn(self.name, "vector", self._vectors())
        if kind == "tags":
            return self._tags()
        if self._holds_lists:
            raise self._refuse(np.array([isinstance(cell, NESTED) for cell in self.series]), f"one {kind}")
        if kind == "number":
            return NumberColumn(self.name, "number", self._numbers())
        codes, texts = self._texts
        if kind == "date":
            texts = self._date_labels()
            codes = np.where(self._rows_of(self._is_word), -1, codes)
        rows = np.flatnonzero(codes >= 0)
        column = LabelColumn.of(self.name, cast(Kind, kind), rows, texts[codes[rows]], len(codes))
        return column if self.trained is None else with_truths_of(self.trained, column)

    def _numbers(self) -> Array:
        if self.series.dtype.kind in "biuf":
            numbers = self.series.to_numpy(np.float64, na_value=np.nan)
            if getattr(self.series.dtype, "numpy_dtype", self.series.dtype) == np.float32:
                numbers = numbers.astype(np.float32).astype(str).astype(np.float64)  # So that 19.99 equals 19.99.
            if np.isinf(numbers).any():
                raise self._refuse(np.isinf(numbers), "a finite number")
            return numbers
        numbers = self._amounts.values
        is_stray = self._is_no_number
        if is_stray.any() and (
            self.trained is None or np.isin(self.trained.cells()[self.trained.present], (0, 1)).all()
        ):
            truths = np.array([TRUTHS.get(text.lower(), np.nan) for text in self._texts[1]], float)
            if not np.isnan(truths[~self._is_gap]).any():
                return gather(truths, self._texts[0], np.nan)
        if is_stray.any():
            self._require_words_only(is_stray, "a number", self._remedy_for_marks(is_stray & ~self._is_word))
        return gather(np.where(np.isfinite(numbers), numbers, np.nan), self._texts[0], np.nan)

    def _tags(self) -> LabelColumn:
        if self._holds_lists:
            lists = [list(tags_in(cell)) for cell in self.series]
            codes = np.arange(len(lists), dtype=np.int32)
        else:
            codes, texts = self._texts
            lists = [list(tags_in_text(text) if is_bracketed(text) else tags_in(self._split(text))) for text in texts]
        tags = np.fromiter(chain.from_iterable(lists), object)
        owners = np.repeat(np.arange(len(lists)), list(map(len, lists)))
        return LabelColumn.of(self.name, "tags", owners, tags, len(lists)).take(codes)

    def _vectors(self) -> Array:
        rows = list(map(as_vector, self.series))
        lengths = np.array([-1 if row is None else len(row) for row in rows])
        if (lengths < 0).any():
            raise self._refuse(lengths < 0, "a list of finite numbers under 1e18")
        old = self.trained
        length = old.values.shape[1] if isinstance(old, NumberColumn) else int(lengths[np.argmax(lengths > 0)])
        if (is_odd := (lengths != length) & (lengths > 0)).any():
            raise self._refuse(is_odd, f"{counted(length, 'number')} long, like the others")
        if length > MOST_VECTOR_LENGTH:
            raise self._refuse(lengths > 0, f"within the limit of {MOST_VECTOR_LENGTH:,} numbers", "Shorten it.")
        vectors = np.zeros((len(rows), length), np.float32)
        vectors[lengths > 0] = [row for row in rows if row is not None and len(row)] or 0
        return vectors
