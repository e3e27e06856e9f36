"""What is known of each item or user besides their events: a table with a row for each, in the model's order."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias, cast

import numpy as np
import pandas as pd

from kithrec._util.array_files import checksum
from kithrec._util.arrays import Array, Floats, Mask, Positions, distinct_values, gather
from kithrec._util.messages import listed, quoted
from kithrec.data.catalog.truths import TRUTHS, are_truths
from kithrec.data.ids import Ids, as_text
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError

Kind: TypeAlias = Literal["category", "tags", "number", "date", "text", "vector"]

LABEL_KINDS = "category", "tags", "date", "text"
KINDS = *LABEL_KINDS, "number", "vector"


@dataclass(frozen=True, eq=False)
class LabelColumn:
    """A column of texts. A row of `members` marks its `labels`: any number of tags, and otherwise one or none."""

    name: str
    kind: Kind
    members: SparseRows
    label_ids: Ids

    @classmethod
    def of(cls, name: str, kind: Kind, rows: Array, texts: Array, n_rows: int) -> "LabelColumn":
        """Build the column in which row rows[j] has the label texts[j]."""
        codes, labels = distinct_values(texts)
        members = SparseRows.from_triplets(rows, codes, None, (n_rows, len(labels)), "max")
        return cls(name, kind, members, Ids(labels.astype(object)))

    @property
    def labels(self) -> Array:
        return self.label_ids.values

    @property
    def present(self) -> Mask:
        return self.members.lengths() > 0

    @cached_property
    def codes(self) -> Positions:
        """Each row's first label, or -1."""
        return gather(self.members.indices, np.where(self.present, self.members.indptr[:-1], -1), -1)

    def take(self, rows: Array) -> "LabelColumn":
        """Return the given rows. Labels that none has go too, so that an erased user leaves nothing behind."""
        members = self.members.take(rows)
        is_used = members.column_counts() > 0
        return replace(self, members=members.compact_columns(is_used), label_ids=Ids(self.label_ids.take(is_used)))

    def can_take(self, other: "FeatureColumn") -> bool:
        return other.kind == self.kind or {other.kind, self.kind} == {"category", "text"}

    def stacked(self, below: "LabelColumn") -> "LabelColumn":
        n_rows = self.members.n_rows
        rows = np.concatenate([self.members.row_numbers(), below.members.row_numbers() + n_rows])
        texts = np.concatenate([self.labels[self.members.indices], below.labels[below.members.indices]])
        return self.of(self.name, self.kind, rows, texts, n_rows + below.members.n_rows)

    def cells(self) -> Array:
        if self.kind != "tags":
            return gather(self.labels, self.codes, None)
        parts = np.split(self.labels[self.members.indices], self.members.indptr[1:-1])[: self.members.n_rows]
        return np.fromiter((sorted(part) for part in parts), object, len(parts))

    def arrays(self) -> list[Array]:
        return [*self.members[:2], *self.label_ids.packed().values()]


@dataclass(frozen=True, eq=False)
class NumberColumn:
    """A float64 for each row, with NaN for a gap; or a float32 vector, with zeros."""

    name: str
    kind: Kind
    values: Array | Floats

    @property
    def present(self) -> Mask:
        return np.asarray(self.values.any(axis=1) if self.kind == "vector" else ~np.isnan(self.values))

    def take(self, rows: Array) -> "NumberColumn":
        return replace(self, values=gather(self.values, rows, 0 if self.kind == "vector" else np.nan))

    def can_take(self, other: "FeatureColumn") -> bool:
        return isinstance(other, NumberColumn) and other.values.shape[1:] == self.values.shape[1:]

    def stacked(self, below: "NumberColumn") -> "NumberColumn":
        return replace(self, values=np.concatenate([self.values, below.values]))

    def cells(self) -> Array:
        if self.kind != "vector":
            return self.values.copy()
        rows = (row.copy() if row.any() else None for row in self.values)
        return np.fromiter(rows, object, len(self.values))

    def arrays(self) -> list[Array]:
        return [self.values]


FeatureColumn: TypeAlias = LabelColumn | NumberColumn


def as_tags(column: FeatureColumn) -> LabelColumn:
    """Return a column of labels or numbers as one of tags."""
    if isinstance(column, LabelColumn):
        return replace(column, kind="tags")
    rows = np.flatnonzero(column.present)
    codes, numbers = pd.factorize(column.values[rows])
    texts = np.array([f"{number:.15g}" for number in numbers], object)
    return LabelColumn.of(column.name, "tags", rows, texts[codes], len(column.values))


def first_labels(column: FeatureColumn) -> Array:
    """Return each row's value as text, with "" for a gap."""
    tags = as_tags(column)
    return gather(tags.labels, tags.codes, "")


def with_cells(old: FeatureColumn, new: FeatureColumn, new_rows: Array) -> FeatureColumn:
    """Return `old` with row j taking row new_rows[j] of `new`, unless that is -1. Variants can make it one of tags."""
    if new.kind in (old.kind, "tags") and (new_rows >= 0)[old.present].all():  # Then no labels need merging.
        return replace(new.take(new_rows), name=old.name)
    above: Any = as_tags(old) if new.kind == "tags" else old
    rows = np.where(new_rows >= 0, new_rows + len(new_rows), np.arange(len(new_rows)))
    return cast(FeatureColumn, above.stacked(as_tags(new) if old.kind == "tags" else new).take(rows))


def with_truths_of(old: FeatureColumn, new: FeatureColumn) -> FeatureColumn:
    """Return `new` with its truth values written as `old` writes them, if that is a column of them."""
    if not {old.kind, new.kind} <= {"category", "number"} or "category" not in (old.kind, new.kind):
        return new
    known, given = (_few_labels(column) for column in (old, new))
    if not (are_truths(known) and are_truths(known + given)):
        return new
    rows = np.flatnonzero(new.present)
    texts = [as_text(cell) for cell in new.cells()[rows]]
    if isinstance(old, NumberColumn):
        if not all(label.lower() in TRUTHS for label in given):
            return new
        values = np.full(len(new.present), np.nan)
        values[rows] = [TRUTHS[text.lower()] for text in texts]
        return replace(old, values=values)
    spellings: dict[bool | None, str] = {TRUTHS[label.lower()]: label for label in known if label.lower() in TRUTHS}
    labels = np.array([spellings.get(TRUTHS.get(text.lower()), text) for text in texts], object)
    return LabelColumn.of(old.name, old.kind, rows, labels, len(new.present))


def _few_labels(column: FeatureColumn) -> list[str]:
    """Return enough of a column's distinct values to tell whether all are truth values."""
    if isinstance(column, LabelColumn):
        return list(column.labels[:100])
    return [f"{value:g}" for value in pd.unique(column.values[column.present])[:100]]


def folded(name: object) -> str:
    """Return a column's name in the form in which names match: in any case, and with spaces around them."""
    return as_text(name).casefold()


class Variants(NamedTuple):
    """A row for each variant of a catalogue's products, with its keys, stock, price and whatever else differs."""

    table: "Features"
    owners: Positions  # The row of each one's product, in ascending order.

    def take(self, rows: Array) -> "Variants | None":
        """Return the variants of the given products, if they have any."""
        stops = self.owners.searchsorted(rows, "right")
        counts = stops - self.owners.searchsorted(rows)
        owners = np.repeat(np.arange(len(rows), dtype=np.int32), counts)
        taken = np.arange(len(owners)) + (stops - np.cumsum(counts))[owners]
        return Variants(self.table.take(taken), owners) if len(owners) else None


@dataclass(frozen=True, eq=False)
class Features:
    columns: tuple[FeatureColumn, ...]  # At least one. An update adds its new ones at the end.
    id_name: str  # Of the table's column of IDs.
    reading: Mapping[str, Any] = field(default_factory=dict)  # What an update needs, to read its table alike.
    # In seconds from 1970, or 0 where unknown. They decide between a table and a change that was posted to a server.
    read_at: float = 0.0  # The date of the first table.
    changed_at: Mapping[str, Array] = field(default_factory=dict)  # Each cell's, in a column that has changed since.
    variants: Variants | None = None
    absent: Mapping[str, Mask] = field(default_factory=dict)  # In a table of changes: the cells that it leaves alone.

    def find(self, name: object) -> FeatureColumn | None:
        exact = [column for column in self.columns if column.name == name]
        return next(iter(exact or [column for column in self.columns if folded(column.name) == folded(name)]), None)

    def require(self, name: object, table: str = "catalogue") -> FeatureColumn:
        if (column := self.find(name)) is None:
            names = [column.name for column in self.columns]
            raise InputError(f"The {table} has no column {quoted(name)}. Its columns are {listed(names, 30)}.")
        return column

    @cached_property
    def n_rows(self) -> int:
        return len(self.columns[0].present)

    @property
    def present(self) -> Mask:
        """The rows that have anything."""
        return self.filled(self.columns)

    @property
    def listed(self) -> Mask:
        """The rows that a table of changes says anything of."""
        return np.asarray(np.any([self.given(column.name) for column in self.columns], axis=0))

    def filled(self, columns: Iterable[FeatureColumn]) -> Mask:
        """Return the rows that have a value in any of the columns."""
        return np.asarray(np.any([np.zeros(self.n_rows, bool), *(column.present for column in columns)], axis=0))

    def given(self, name: str) -> Mask:
        """Return the rows whose cell in that column is set or cleared by a table of changes."""
        return ~self.absent[name] if name in self.absent else np.full(self.n_rows, name in self.kinds())

    def dates(self, name: str) -> Array:
        """Return the date of each cell of a column."""
        return self.changed_at[name] if name in self.changed_at else np.full(self.n_rows, self.read_at)

    def style(self, name: str) -> Mapping[str, Any]:
        """Return how a column's cells were written: its "separator" of tags, its "decimal" mark, or "day_first".

        With "of_variants", an item's tags are the values of its variants, which have one each.
        """
        return dict(self.reading.get("styles", {}).get(name, {}))

    def take(self, rows: Array) -> "Features":
        """Return the given rows, in that order; -1 gives one of gaps."""
        return replace(
            self,
            columns=tuple(column.take(rows) for column in self.columns),
            changed_at={name: gather(dates, rows, self.read_at) for name, dates in self.changed_at.items()},
            variants=self.variants and self.variants.take(rows),
            absent={name: gather(marks, rows, True) for name, marks in self.absent.items()},
        )

    def placed(self, rows: Array | dict[str, Array]) -> "Features":
        """Return the given rows, or other rows for each column, as a table of changes in which -1 changes nothing."""
        of = rows if isinstance(rows, dict) else dict.fromkeys(self.kinds(), rows)
        return replace(
            self,
            columns=tuple(column.take(of[column.name]) for column in self.columns),
            changed_at={name: gather(dates, of[name], self.read_at) for name, dates in self.changed_at.items()},
            variants=None if isinstance(rows, dict) else self.variants and self.variants.take(rows),
            absent={name: ~gather(self.given(name), of[name], False) for name in of},
        )

    def only(self, columns: Iterable[FeatureColumn]) -> "Features":
        """Return a table of these columns alone, with no variants."""
        kept = {column.name: column for column in columns}
        changed_at = {name: dates for name, dates in self.changed_at.items() if name in kept}
        absent = {name: marks for name, marks in self.absent.items() if name in kept}
        return replace(self, columns=tuple(kept.values()), changed_at=changed_at, variants=None, absent=absent)

    def with_columns(self, columns: Iterable[FeatureColumn]) -> "Features":
        """Return the table with these columns in place of their namesakes, or else at its end."""
        old = {column.name: column for column in self.columns}
        new = {column.name: column for column in columns}
        styles = {
            name: {"of_variants": True} for name in old.keys() & new if new[name].kind == "tags" != old[name].kind
        }
        reading = {**self.reading, "styles": self.reading.get("styles", {}) | styles} if styles else self.reading
        return replace(self, columns=tuple((old | new).values()), reading=reading)

    def overlaid(self, new: "Features") -> "Features":
        """Return the table with the cells that are given in `new`, which has the same rows."""
        old = {column.name: column for column in self.columns}
        columns = []
        changed_at = dict(self.changed_at)
        for column in new.columns:
            name = column.name
            rows = np.where(new.given(name), np.arange(self.n_rows), -1)
            if new.read_at or name in new.changed_at:
                changed_at[name] = np.where(rows >= 0, new.dates(name), self.dates(name))
            columns.append(with_cells(old[name], column, rows) if name in old else column.take(rows))
        reading = {**new.reading, **self.reading}
        if "ignored" in new.reading:
            reading["ignored"] = sorted({*reading["ignored"], *new.reading["ignored"]})
        if styles := {name: style for name in old | new.kinds() if (style := {**new.style(name), **self.style(name)})}:
            reading["styles"] = styles
        return replace(self, reading=reading, changed_at=changed_at).with_columns(columns)

    def arranged_as(self, trained: "Features") -> "Features":
        """Return the columns of `trained`, in its order and its kinds. Those that this table lacks are all gaps."""
        nowhere = np.full(self.n_rows, -1)
        columns = []
        for old in trained.columns:
            if (new := self.find(old.name)) is None or not new.present.any():
                columns.append(old.take(nowhere))
                continue
            ours, theirs = (table.style(one.name).get("separator") for table, one in ((self, new), (trained, old)))
            if ours and theirs and ours != theirs:
                raise InputError(
                    f"The new data separates the tags of {quoted(new.name)} with {quoted(ours)}, and the model with "
                    f"{quoted(theirs)}. Make them alike, or give the table to the update itself."
                )
            is_of_variants = trained.style(old.name).get("of_variants") and new.kind != "vector"
            new = as_tags(new) if is_of_variants else with_truths_of(old, new)
            if not old.can_take(new):
                raise InputError(
                    f"The new data has {quoted(new.name)} as {new.kind}, and the model as {old.kind}. State that."
                )
            columns.append(replace(new, name=old.name, kind=old.kind))
        return replace(trained, columns=tuple(columns), changed_at={}, variants=None)

    def digest(self) -> str:
        return checksum(*(array for column in self.columns for array in column.arrays()))

    def kinds(self) -> dict[str, str]:
        return {column.name: column.kind for column in self.columns}

    def to_frame(self, noun: str, ids: Array) -> pd.DataFrame:
        table = pd.DataFrame({column.name: column.cells() for column in self.columns}, index=pd.Index(ids, name=noun))
        table.attrs["kinds"] = self.kinds()
        return table
