"""A table of items' or users' features as it was given, and its IDs beside those of the events."""

import re
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from kithrec._util.arrays import gather
from kithrec._util.limits import Choice
from kithrec._util.messages import counted, listed, mid_sentence, note, option, quoted, warn
from kithrec._util.paths import is_paths
from kithrec.data.catalog.column_names import VARIANT_LIST
from kithrec.data.catalog.feature_rows import FeatureRows
from kithrec.data.catalog.features import KINDS, FeatureColumn, Features, folded
from kithrec.data.catalog.id_column import id_column, products_of_skus
from kithrec.data.catalog.product_rows import Columns, ProductRows, with_a_row_for_each_variant, with_shared_fields
from kithrec.data.ids import Ids
from kithrec.data.readers.columns import ColumnRequest
from kithrec.data.readers.databases import queried, saved_query
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.feature_cells import KEY_NAME, Cells
from kithrec.data.readers.files import read_files
from kithrec.data.readers.frames import as_frame, read_frame
from kithrec.data.readers.listing import expanded
from kithrec.data.readers.options import Column, FeatureOptions, ReadingOptions
from kithrec.data.readers.parsing import missing_ids, spelled
from kithrec.data.readers.table import Categorical, Table
from kithrec.errors import InputError, InputTypeError

MOST_COLUMNS = 500

_KIND = Choice(*KINDS, "ignore")
_UNNAMED = re.compile(r"column\d+|Unnamed: \d+|__index_level_\d+__|")
_LATER_UNNAMED = re.compile(r"column0*[1-9]\d*")
_TOTAL = re.compile(r"(?i)((grand|sub)\W?)?(totals?|totaal|totale|sum|summe|gesamt)(\W*| \(.*)")
_NUMBERED = re.compile(r"(.*?)[\W_]?\d+")
_LEAST_IN_A_VECTOR = 8


@dataclass(frozen=True)
class FeatureSource:
    """Files or a frame of features, or None, with the options for reading them."""

    noun: Literal["user", "item"]
    given: Any = None
    id: Column | None = None
    kinds: Mapping[Any, str] | None = None
    decimal: str | None = None
    dialect: Dialect = field(default_factory=Dialect)
    usual_decimal: str = "."  # That of the events, or of the model's table, where `decimal` is not stated.
    query: str | None = None

    @classmethod
    def of(cls, noun: Literal["user", "item"], options: FeatureOptions, decimal: str = ".") -> "FeatureSource":
        """Pick one table's options from all of them. `decimal` is that of the events."""
        of_file = options.for_features_file(noun) if isinstance(options, ReadingOptions) else {}
        return cls(
            noun,
            getattr(options, f"{noun}_features"),
            getattr(options, f"{noun}_feature_id"),
            getattr(options, f"{noun}_feature_kinds"),
            options.feature_decimal and Choice(".", ",")("feature_decimal", options.feature_decimal),
            Dialect(**of_file, prefix=f"{noun}_feature_"),
            decimal,
            getattr(options, f"{noun}_feature_query", None),
        )

    def read(self, known: Ids, trained: Features | None = None, event_column: str = "") -> FeatureRows | None:
        """Read the table, if any, for the `known` IDs, with the kinds and styles of the model's table, `trained`."""
        if self.given is None:
            for name in ("id", "kinds", "query"):
                if getattr(self, name) is not None:
                    raise InputError(
                        f"{self._option(name)} needs a table. Give one with {option(self.noun + '_features')}."
                    )
            return None
        reading = trained.reading if trained else {}
        training = Dialect(**reading["dialect"]) if "dialect" in reading else None
        with queried(self.given, self.query, reading.get("query"), f"{self.noun}_feature_query") as files:
            return replace(
                self,
                given=files if is_paths(self.given) else as_frame(self.given, f"The table of {self.noun} features"),
                usual_decimal=reading.get("decimal", self.usual_decimal),
                dialect=replace(self.dialect, prefix=f"{self.noun}_feature_", training=training),
            )._read(known, trained, event_column)

    def _read(self, known: Ids, trained: Features | None, event_column: str) -> FeatureRows:
        tables = self._tables()
        source = tables[0].source
        rows = with_a_row_for_each_variant(_joined(tables, self.noun))
        id_name = self._id_name(tables[0], rows.columns, known, trained, event_column)
        self._check_header(tables[0], list(rows.columns), known)
        variants = trained.variants if trained and trained.find(id_name) else None  # Then it lacks the model's IDs.
        if variants and (products := products_of_skus(rows.columns, variants, known)) is not None:
            id_name = variants.table.id_name
            rows.columns[id_name] = products
        cells, absent = with_shared_fields(rows, id_name) if self.noun == "item" else rows
        ids = _without_marks(spelled(Categorical.of(cells.pop(id_name)), known), known)
        if (missing := missing_ids(ids)) is not None:
            if missing.all():
                raise InputError(f"{source} has no ID in any row. Name their column with {self._option('id')}.")
            note(f"Left out {counted(int(missing.sum()), 'row')} of {mid_sentence(source)} with no {self.noun}.")
            # A row of units or of totals says nothing of a column's kind.
            cells = {name: one.mask(missing) if one.dtype.kind == "O" else one for name, one in cells.items()}
        columns, styles = self._columns(source, cells, tables[0].layout.header, trained)
        features = Features(columns, id_name, self._saved_options(styles), self._date())
        absent = {column.name: marks for name, marks in absent.items() if (column := features.find(name))}
        features = replace(features, absent={name: marks for name, marks in absent.items() if marks.any()})
        if missing is not None:
            ids = spelled(ids.select(~missing), known)
            features = features.take(np.flatnonzero(~missing))
        return FeatureRows(source, self.noun, ids, features)

    def _date(self) -> float:
        """Return when a catalogue was written: the time of its oldest local file, or else now."""
        if self.noun != "item":
            return 0
        files = [file.place for file in expanded(self.given)] if is_paths(self.given) else []
        return min([time.time(), *(file.stat().st_mtime for file in files if isinstance(file, Path))])

    def _saved_options(self, styles: dict[str, Any]) -> dict[str, Any]:
        """Return what an update reads its table by. It skips no rows, since the next file may have no title."""
        kept = {
            "decimal": (self.decimal or self.usual_decimal) == "," and ",",
            "styles": {name: style for name, style in styles.items() if style},
            "ignored": sorted(folded(name) for name, kind in (self.kinds or {}).items() if kind == "ignore"),
            "dialect": replace(self.dialect, header=None, skip_rows=None).stated(),
            **saved_query(self.given if is_paths(self.given) else ()),
        }
        return {name: value for name, value in kept.items() if value}

    def _option(self, name: str) -> str:
        return option(f"{self.noun}_feature_{name}")

    def _tables(self) -> list[Table]:
        column = 0 if self.id is None or _is_of_variants(self.id) else self.id
        wanted = [ColumnRequest(self.noun, f"{self.noun}_feature_id", column, "label", with_others=True)]
        if is_paths(self.given):
            return read_files(self.given, wanted, self.dialect)
        frame = self.given
        if isinstance(frame, pd.DataFrame) and frame.index.name is not None and frame.index.name not in frame:
            frame = frame.reset_index()  # As `item_features_` and `set_index` give it.
        table = read_frame(frame, wanted, f"The table of {self.noun} features")
        if not table.n_rows:
            raise InputError(f"{table.source} is empty. It needs a row for each {self.noun}.")
        return [table]

    def _id_name(self, table: Table, cells: Columns, known: Ids, trained: Features | None, event_column: str) -> str:
        """Return the column of IDs: the stated one, or the model's, or the one that holds the `known` IDs."""
        expected = str(self.id) if self.id is not None else trained.id_name if trained else event_column
        names = [name for name in cells if folded(name) == folded(expected)]
        if names and (self.id is not None or trained):
            return names[0]
        if self.id is not None:
            if _is_of_variants(expected):
                raise InputError(f"{table.source} has no column {quoted(self.id)}. Its columns are {listed(cells)}.")
            return next(iter(cells))
        index = self.given.index if isinstance(self.given, pd.DataFrame) else pd.RangeIndex(0)
        is_unnamed = index.name is None and not index.equals(pd.RangeIndex(len(index)))
        return id_column(cells, known, self.noun, expected, table.source, index if is_unnamed else None)

    def _check_header(self, table: Table, names: list[str], known: Ids) -> None:
        if len(names) < 2:
            raise InputError(f"{table.source} has only a column of IDs. Give it a column for each feature.")
        if not table.layout.header or not is_paths(self.given):
            return
        if self.dialect.header is None and known.find_one(name := table.names[self.noun]) >= 0:
            raise InputError(
                f"The first row of {table.source} has the {self.noun} {quoted(name)}, and so names no columns. "
                f"Give it a header, or pass {self.dialect.option('header', False)}."
            )
        unnamed = [one for name, one in table.others.items() if _LATER_UNNAMED.fullmatch(name)]
        is_title = all(map(_UNNAMED.fullmatch, table.others)) or any(one.iloc[:1].notna().any() for one in unnamed)
        if self.dialect.skip_rows is None and is_title:
            raise InputError(
                f"The first row of {table.source} leaves columns unnamed. Name them, or if that row is a title, pass "
                f"{self.dialect.option('skip_rows', 1)}."
            )
        is_data = (re.fullmatch(r"\d+[.,]\d+", name) or _has_text(one, name) for name, one in table.others.items())
        if self.dialect.header is None and not KEY_NAME.search(table.names[self.noun]) and any(is_data):
            warn(
                f"The first row of {table.source} ({listed([table.names[self.noun], *table.others])}) was taken as a "
                f"header. If it is data, pass {self.dialect.option('header', False)}; "
                f"{self.dialect.option('header', True)} confirms it."
            )

    def _columns(
        self, source: str, series: Columns, has_header: bool, trained: Features | None
    ) -> tuple[tuple[FeatureColumn, ...], dict[str, Any]]:
        """Return the features, and the style in which each is written."""
        stated = self._stated_kinds(list(series))
        if trained:
            ignored = trained.reading.get("ignored", ())
            stated = {name: "ignore" for name in series if folded(name) in ignored and not trained.find(name)} | stated
        if has_header:
            series = {
                name: one for name, one in series.items() if name in stated or not _UNNAMED.fullmatch(name)
            } or series
        for name, members in _vector_groups([name for name in series if name not in stated]).items():
            parts = [self._cells(source, member, series[member]) for member in members]
            if all(part.kind() == "number" for part in parts):
                matrix = np.nan_to_num(np.column_stack([part.column("number").cells() for part in parts]))
                vectors = pd.Series(np.fromiter(matrix.clip(-1e17, 1e17), object))
                series = {name: vectors} | {other: one for other, one in series.items() if other not in members}
                stated[name] = "vector"
        if len(series) > MOST_COLUMNS:
            raise InputError(f"{source} has {len(series):,} features, and the limit is {MOST_COLUMNS}. Keep fewer.")
        columns: list[FeatureColumn] = []
        styles = {}
        for name, one in series.items():
            old = trained and trained.find(name)
            if old and stated.get(name, old.kind) not in (old.kind, "ignore"):
                raise InputError(f"The model has {quoted(old.name)} as {old.kind}. To change that, fit it again.")
            cells = self._cells(source, old.name if old else name, one, trained)
            if (kind := stated.get(name) or (old.kind if old else cells.kind())) != "ignore":
                columns.append(cells.column(kind))
                styles[cells.name] = {**cells.style(columns[-1]), **(trained.style(cells.name) if trained else {})}
        if not columns:
            raise InputError(f"{self._option('kinds')} ignores every column of {mid_sentence(source)}. Keep one.")
        if len({column.name for column in columns}) < len(columns):
            raise InputError(f"{source} has two columns of one name, among {listed(list(series))}. Rename one.")
        return tuple(columns), styles

    def _cells(self, source: str, name: str, series: "pd.Series[Any]", trained: Features | None = None) -> Cells:
        style = {**(trained.style(name) if trained else {}), **({"decimal": self.decimal} if self.decimal else {})}
        old = trained.find(name) if trained else None
        return Cells(source, name, series, self.usual_decimal, f"{self.noun}_feature_kinds", old, style)

    def _stated_kinds(self, names: list[str]) -> dict[str, str]:
        if not isinstance(self.kinds, Mapping | None):
            raise InputTypeError(f'{self._option("kinds")} takes a mapping such as {{"brand": "category"}}.')
        stated = {}
        for given, kind in (self.kinds or {}).items():
            if not (
                matches := [name for name in names if name == given] or [n for n in names if folded(n) == folded(given)]
            ):
                raise InputError(
                    f"{self._option('kinds')} names {quoted(given)}. The features are {listed(names, 30)}."
                )
            stated[matches[0]] = _KIND(f"The kind of {quoted(given)}", kind)
        return stated


def _is_of_variants(column: Column) -> bool:
    """Whether a name such as "variants.sku" appears only once each variant has a row."""
    return VARIANT_LIST.matches(str(column).rpartition(".")[0])


def _joined(tables: list[Table], noun: str) -> ProductRows:
    """Return the rows of all the tables, with the column that was read as IDs first."""
    first = tables[0]
    for table in tables[1:]:
        if odd := table.others.keys() ^ first.others.keys():
            raise InputError(f"Only one of {first.source} and {table.source} has {quoted(min(odd))}. Make them alike.")
    labels = [table.labels[noun] for table in tables]
    ids = np.concatenate([gather(one.distinct.astype(object), one.codes, None) for one in labels])
    others = {name: pd.concat([one.others[name] for one in tables], ignore_index=True) for name in first.others}
    absent = {
        name: np.concatenate([one.absent.get(name, np.zeros(one.n_rows, bool)) for one in tables])
        for name in {name for one in tables for name in one.absent}
    }
    return ProductRows({first.names[noun]: pd.Series(ids, dtype=object)} | others, absent)


def _without_marks(ids: Categorical, known: Ids) -> Categorical:
    """Drop what a spreadsheet adds to IDs: a last row of totals, and the apostrophe that keeps a number as text."""
    if ids.distinct.dtype != object or not len(ids.distinct):
        return ids
    texts = np.array(
        [text[1:] if text[:1] == "'" and known.find_exactly(text) < 0 else text for text in ids.distinct], object
    )
    last = ids.codes[ids.codes >= 0][-1]
    if _TOTAL.fullmatch(texts[last]) and known.lenient().find_one(texts[last]) < 0:
        texts[last] = ""
    return spelled(Categorical(ids.codes, texts))


def _has_text(column: "pd.Series[Any]", text: str) -> bool:
    return any(isinstance(cell, str) and cell == text for cell in column.iloc[:1000])


def _vector_groups(names: list[str]) -> dict[str, list[str]]:
    """Return the groups of columns, such as factor_0, factor_1 and so on, that may each be one vector."""
    groups = defaultdict(list)
    for name in names:
        if found := _NUMBERED.fullmatch(name):
            groups[found[1] or "vector"].append(name)
    return {
        name: sorted(members, key=lambda member: (len(member), member))
        for name, members in groups.items()
        if len(members) >= _LEAST_IN_A_VECTOR and name not in names
    }
