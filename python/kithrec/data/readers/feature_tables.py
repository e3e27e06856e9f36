"""A table of items' or users' features as it was given, and its IDs beside those of the events."""

import re
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask, Positions
from kithrec._util.limits import Choice
from kithrec._util.messages import counted, listed, mid_sentence, note, option, quoted, warn
from kithrec._util.paths import is_paths
from kithrec.data.catalog.features import KINDS, FeatureColumn, Features, NumberColumn, folded
from kithrec.data.catalog.repeated_rows import latest_rows
from kithrec.data.ids import Ids
from kithrec.data.readers.columns import ColumnRequest, plainly_named
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.feature_cells import KEY_NAME, Cells
from kithrec.data.readers.files import read_files
from kithrec.data.readers.frames import read_frame
from kithrec.data.readers.listing import expanded
from kithrec.data.readers.options import Column, FeatureOptions, ReadingOptions
from kithrec.data.readers.parsing import missing_ids, spelled
from kithrec.data.readers.table import Categorical, Table
from kithrec.errors import InputError, InputTypeError

MOST_COLUMNS = 500

_KIND = Choice(*KINDS, "ignore")
_UNNAMED = re.compile(r"column\d+|Unnamed: \d+|__index_level_\d+__|")
_LATER_UNNAMED = re.compile(r"column0*[1-9]\d*")
_ROW_NUMBERS = re.compile(rf"{_UNNAMED.pattern}|index")
_NUMBERED = re.compile(r"(.*?)[\W_]?\d+")
_LEAST_IN_A_VECTOR = 8


class FeatureRows(NamedTuple):
    """A table of features with its rows as they came."""

    source: str
    noun: str
    ids: Categorical
    features: Features

    def merged(self, positions: Positions, n_rows: int) -> tuple[Features, Mask]:
        """Return a row for each of `n_rows` IDs, and which the table has. Its own IDs are at `positions`."""
        rows = np.append(positions, np.int32(-1))[self.ids.codes]
        counts = np.bincount(rows[rows >= 0], minlength=n_rows)
        features, rule = latest_rows(self.features, rows, n_rows)
        if repeated := int((counts > 1).sum()):
            note(f"{self.source} repeats {counted(repeated, self.noun)}. {rule}")
        described = []
        for column in features.columns:
            gaps = int(((counts > 0) & ~column.present).sum())
            described.append(f"{quoted(column.name)} as {column.kind}" + (f" ({counted(gaps, 'gap')})" if gaps else ""))
        note(f"{self.source}: took {self.noun} from {quoted(features.id_name)}; {', '.join(described)}.")
        return features, counts > 0

    def check_match(self, ids: Ids, is_listed: Mask, is_known: Mask, known_as: str) -> None:
        """Refuse a table that has none of the IDs marked `is_known`, which messages introduce by `known_as`."""
        if not (is_listed & is_known).any():
            raise InputError(
                f"{self.source} matches none of the {self.noun}s: its column {quoted(self.features.id_name)} has IDs "
                f"such as {quoted(ids.values[is_listed][0])}, and {known_as} {quoted(ids.values[is_known][0])}. "
                f"Name its column of IDs with {option(self.noun + '_feature_id')}."
            )
        both, unused, lacking = map(
            np.count_nonzero, (is_listed & is_known, is_listed & ~is_known, ~is_listed & is_known)
        )
        note(
            f"{self.source} describes {counted(int(both), self.noun)} with events and {unused:,} without; "
            f"{lacking:,} with events are not in it."
        )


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
        )

    def read(self, known: Ids, trained: Features | None = None, event_column: str = "") -> FeatureRows | None:
        """Read the table, if any, for the `known` IDs, with the kinds and styles of the model's table, `trained`."""
        if self.given is None:
            for name in ("id", "kinds"):
                if getattr(self, name) is not None:
                    raise InputError(
                        f"{self._option(name)} needs a table. Give one with {option(self.noun + '_features')}."
                    )
            return None
        reading = trained.reading if trained else {}
        training = Dialect(**reading["dialect"]) if "dialect" in reading else None
        return replace(
            self,
            usual_decimal=reading.get("decimal", self.usual_decimal),
            dialect=replace(self.dialect, prefix=f"{self.noun}_feature_", training=training),
        )._read(known, trained, event_column)

    def _read(self, known: Ids, trained: Features | None, event_column: str) -> FeatureRows:
        tables = self._tables(self.id)
        first = tables[0]
        if self.id is None:
            names = [name for name in first.others if trained and folded(name) == folded(trained.id_name)]
            if not names and first.layout.positions[self.noun]:  # A later column is named 0.
                names = first.unused
            tables = self._tables(names[0]) if names else tables
            first = tables[0]
            self._check_default_id(first, known, event_column or (trained.id_name if trained else ""))
        self._check_header(first, known)
        columns = [table.labels[self.noun] for table in tables]
        offsets = np.cumsum([0] + [len(column.distinct) for column in columns])
        codes = [np.where(one.codes < 0, -1, one.codes + start) for one, start in zip(columns, offsets, strict=False)]
        distinct = (
            columns[0].distinct if len(columns) == 1 else np.concatenate([c.distinct.astype(object) for c in columns])
        )
        ids = spelled(Categorical(np.concatenate(codes), distinct), known)
        missing = missing_ids(ids)
        read, styles = self._columns(tables, trained, None if missing is None or missing.all() else missing)
        features = Features(read, first.names[self.noun], self._saved_options(styles), self._date())
        if missing is not None:
            if missing.all():
                raise InputError(f"{first.source} has no ID in any row. Name their column with {self._option('id')}.")
            note(f"Left out {counted(int(missing.sum()), 'row')} of {mid_sentence(first.source)} with no {self.noun}.")
            ids = spelled(ids.select(~missing), known)
            features = features.take(np.flatnonzero(~missing))
        return FeatureRows(first.source, self.noun, ids, features)

    def _date(self) -> float:
        """Return when a catalogue was written: the time of its oldest local file, or else now."""
        if self.noun != "item":
            return 0
        files = expanded(self.given) if is_paths(self.given) else []
        return min([time.time(), *(file.stat().st_mtime for file in files if isinstance(file, Path))])

    def _saved_options(self, styles: dict[str, Any]) -> dict[str, Any]:
        """Return what an update reads its table by. It skips no rows, since the next file may have no title."""
        kept = {
            "decimal": (self.decimal or self.usual_decimal) == "," and ",",
            "styles": {name: style for name, style in styles.items() if style},
            "ignored": sorted(folded(name) for name, kind in (self.kinds or {}).items() if kind == "ignore"),
            "dialect": replace(self.dialect, header=None, skip_rows=None).stated(),
        }
        return {name: value for name, value in kept.items() if value}

    def _option(self, name: str) -> str:
        return option(f"{self.noun}_feature_{name}")

    def _tables(self, id: Column | None) -> list[Table]:
        wanted = [
            ColumnRequest(self.noun, f"{self.noun}_feature_id", 0 if id is None else id, "label", with_others=True)
        ]
        if is_paths(self.given):
            return read_files(self.given, wanted, self.dialect)
        frame = self.given
        if isinstance(frame, pd.DataFrame) and frame.index.name is not None and frame.index.name not in frame:
            frame = frame.reset_index()  # As `item_features_` and `set_index` give it.
        table = read_frame(frame, wanted, f"The table of {self.noun} features")
        if not table.n_rows:
            raise InputError(f"{table.source} is empty. It needs a row for each {self.noun}.")
        return [table]

    def _check_default_id(self, table: Table, known: Ids, expected: str) -> None:
        """Refuse a first column that seems to hold row numbers or another key, which may match IDs by chance."""
        name = table.names[self.noun]
        if expected and folded(name) == folded(expected):
            return
        others = table.others
        likelier = [quoted(other) for other in others if expected and folded(other) == folded(expected)]
        if not (plainly_named(self.noun, [name]) or folded(name) == "id"):
            keys = [list(others)[j] for j in plainly_named(self.noun, list(others))]
            if not KEY_NAME.search(name):
                keys += [other for other in others if folded(other) == "id"]
            if table.layout.header and _ROW_NUMBERS.fullmatch(name):
                keys += [other for other in list(others)[:1] if _share_known(others[other], known) > 0.5]
            likelier += [quoted(key) for key in keys if others[key].astype(str).is_unique]
            index = self.given.index if isinstance(self.given, pd.DataFrame) else pd.RangeIndex(0)
            if index.name is None and not (KEY_NAME.search(name) or index.equals(pd.RangeIndex(len(index)))):
                least = _share_known(table.labels[self.noun].distinct, known)
                likelier += ["its index, which needs a name"] * (0 < _share_known(index, known) >= least)
        if likelier:
            raise InputError(
                f"{table.source} begins with the column {quoted(name)}, and its IDs seem to be in {likelier[0]}. "
                f"Name their column with {self._option('id')}."
            )

    def _check_header(self, table: Table, known: Ids) -> None:
        if not table.others:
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
        self, tables: list[Table], trained: Features | None, has_no_id: Mask | None
    ) -> tuple[tuple[FeatureColumn, ...], dict[str, Any]]:
        """Return the features, and the style in which each is written."""
        source = tables[0].source
        for table in tables[1:]:
            if odd := table.others.keys() ^ tables[0].others.keys():
                raise InputError(f"Only one of {source} and {table.source} has {quoted(min(odd))}. Make them alike.")
        series = {name: pd.concat([one.others[name] for one in tables], ignore_index=True) for name in tables[0].others}
        if has_no_id is not None:  # A row of units or of totals says nothing of a column's kind.
            series = {name: one.mask(has_no_id) if one.dtype.kind == "O" else one for name, one in series.items()}
        stated = self._stated_kinds(list(series))
        if trained:
            ignored = trained.reading.get("ignored", ())
            stated = {name: "ignore" for name in series if folded(name) in ignored and not trained.find(name)} | stated
        if tables[0].layout.header:
            series = {
                name: one for name, one in series.items() if name in stated or not _UNNAMED.fullmatch(name)
            } or series
        columns: list[FeatureColumn] = []
        styles = {}
        for name, members in _vector_groups([name for name in series if name not in stated]).items():
            if (
                vectors := _as_vectors([self._cells(source, member, series[member]) for member in members])
            ) is not None:
                columns.append(NumberColumn(name, "vector", vectors))
                series = {other: one for other, one in series.items() if other not in members}
        if len(series) > MOST_COLUMNS:
            raise InputError(f"{source} has {len(series):,} features, and the limit is {MOST_COLUMNS}. Keep fewer.")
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
        return tuple(_check_vector_length(source, column, trained) for column in columns), styles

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


def _share_known(cells: Any, known: Ids) -> float:
    texts = pd.Series(cells[:1000]).astype(str).fillna("").to_numpy(object)
    return float(np.mean(known.find(texts) >= 0)) if len(texts) else 0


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


def _as_vectors(group: list[Cells]) -> Array | None:
    parts = [cells.column("number") for cells in group if cells.kind() == "number"]
    if len(parts) < len(group):
        return None
    return np.asarray(np.nan_to_num(np.column_stack([part.cells() for part in parts])).clip(-1e18, 1e18), np.float32)


def _check_vector_length(source: str, column: FeatureColumn, trained: Features | None) -> FeatureColumn:
    old = trained and trained.find(column.name)
    if not (old and isinstance(column, NumberColumn) and column.kind == "vector"):
        return column
    shape = old.values.shape[1:] if isinstance(old, NumberColumn) else ()
    if shape and not column.values.size:
        return NumberColumn(old.name, "vector", np.zeros((len(column.values), *shape), np.float32))
    if shape != column.values.shape[1:]:
        had = counted(shape[0], "number") if shape else old.kind
        raise InputError(
            f"{source} has {column.values.shape[1]:,} numbers for {quoted(old.name)}, and the model has {had}."
        )
    return NumberColumn(old.name, "vector", column.values)
