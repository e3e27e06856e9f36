"""Making one row for each ID, from a catalogue or a feed that has several: its variants, or changes to it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask, Positions, gather
from kithrec._util.messages import counted, listed, note, option, quoted
from kithrec.data.catalog import column_names as names
from kithrec.data.catalog.features import FeatureColumn, Features, LabelColumn, NumberColumn, as_tags
from kithrec.data.catalog.stock import best_rows, is_price, joint_stock, last_rows, offered_rows, stock_levels
from kithrec.data.catalog.truths import TRUTHS, are_truths
from kithrec.data.ids import Ids
from kithrec.data.readers.times import parse_dates
from kithrec.data.sparse import SparseRows
from kithrec.data.time_units import as_dates
from kithrec.errors import InputError

_SHARE_IN_AN_EXPORT = 0.8  # A table with so many of the model's variants is whole, and the others are gone.


def one_row_each(
    table: Features, owners: Positions, n_ids: int, absent: Mapping[str, Mask], is_update: bool
) -> tuple[Features, str]:
    """Return a row for each ID, and a sentence on how. Row j of `table` is of the ID owners[j], or -1.

    `absent` marks, by column, the rows that say nothing of it.
    """
    rows = np.flatnonzero(owners >= 0)
    if np.bincount(owners[rows], minlength=1).max() < 2:
        return table.take(last_rows(rows, owners, n_ids)), ""
    times = ((one.name, _times(one)) for one in table.columns if names.TIME_OF_CHANGE.matches(one.name))
    timed_by, time = next((pair for pair in times if pair[1] is not None), ("", None))
    if time is not None:
        rows = rows[np.argsort(time[rows].view(np.int64), kind="stable")]  # NaT is the least, as an integer.
    given = {one.name: rows[~absent[one.name][rows]] if one.name in absent else rows for one in table.columns}
    varying = [one for one in table.columns if one.kind != "vector" and _varies(one, owners)]
    keys = [one for one in varying if _tells_variants_apart(table, one.name)]
    if keys or _has_continued_rows(table, given, owners, n_ids):
        rule = f"Its rows are variants, by {listed([quoted(key.name) for key in keys], 3)}" if keys else "Its rows join"
        variants = _Variants(table, keys, owners, n_ids, time is not None)
        if is_update and keys:
            variants.require_whole_stock(rows, given)
        return variants.merged(rows, given, varying), f"{rule}."
    rule = f"The latest row of each, by {quoted(timed_by)}, stands" if timed_by else "The last row of each stands"
    columns: list[FeatureColumn] = []
    for column in table.columns:
        has_one_each = column.kind == "tags" and not table.style(column.name)
        if has_one_each and (set(varying) <= {column} or not column.name.lower().endswith("s")):
            columns.append(_united(column, rows, owners, n_ids))
            rule += f", with the {quoted(column.name)} of all"
        else:
            columns.append(column.take(last_rows(given[column.name], owners, n_ids)))
    return replace(table, columns=tuple(columns)), f"{rule}."


def _names_a_variant(table: Features, name: str) -> bool:
    """Whether a column is the key of variants. A bare "id" is, only where the table's IDs are of their groups."""
    is_of_groups = names.GROUP.matches(table.id_name) or names.HANDLE.matches(table.id_name)
    return names.VARIANT_KEY.matches(name) or (is_of_groups and names.ID.matches(name))


def _tells_variants_apart(table: Features, name: str) -> bool:
    is_place_of_stock = names.PLACE.matches(name) and bool(names.STOCK.among(table.kinds()))
    return _names_a_variant(table, name) or names.OPTION.matches(name) or is_place_of_stock


def _has_continued_rows(table: Features, given: Mapping[str, Array], owners: Positions, n_ids: int) -> bool:
    """Whether an ID's last row lacks the title that another has, or has only a picture. No change looks like that."""
    for title in (one for one in table.columns if names.TITLE.matches(one.name)):
        rows = given[title.name]
        filled = last_rows(rows[title.present[rows]], owners, n_ids)
        if ((filled >= 0) & (filled != last_rows(rows, owners, n_ids))).any():
            return True
    is_pictured = np.zeros(len(owners), bool)
    is_described = np.zeros(len(owners), bool)
    for column in table.columns:
        marks = is_pictured if names.PICTURE.matches(column.name) else is_described
        marks |= column.present
    has_whole_rows = len(set(map(len, given.values()))) == 1  # A JSON change may well be to a picture alone.
    return has_whole_rows and bool(np.isin(owners[is_pictured & ~is_described], owners[is_described]).any())


class _Variants:
    """The rows of a table in which an ID is a product, with a row for each variant, or several of which one stands."""

    def __init__(
        self, table: Features, keys: list[FeatureColumn], owners: Positions, n_ids: int, is_timed: bool
    ) -> None:
        self._table = table
        self._owners = owners
        self._n_ids = n_ids
        self._is_timed = is_timed
        self._lists = tuple(names.VARIANT_LIST.among(key.name.rpartition(".")[0] for key in keys))
        # A row with no key, stock or price adds something such as a picture, and replaces no other.
        offers = [one for one in table.columns if is_price(one) or stock_levels(one) is not None]
        is_offer = np.logical_or.reduce([np.zeros(len(owners), bool), *(one.present for one in keys + offers)])
        self._variants = owners.astype(np.int64)
        for codes in (np.where(is_offer, -1, np.arange(len(owners))), *map(_codes, keys)):
            self._variants = pd.factorize((self._variants << 32) + codes)[0].astype(np.int64)

    def _standing(self, rows: Array) -> Array:
        """Return the latest of each variant's `rows`, in their order."""
        return np.asarray(rows[~pd.Index(self._variants[rows]).duplicated(keep="last")])

    def require_whole_stock(self, rows: Array, given: Mapping[str, Array]) -> None:
        """Refuse records that give the stock of some of a product's variants, and leave out that of others."""
        for column in self._table.columns:
            if (own := given[column.name]) is not rows and stock_levels(column) is not None:
                silent = rows[~np.isin(self._variants[rows], self._variants[own])]
                if np.isin(self._owners[silent], self._owners[own]).any():
                    raise InputError(
                        f"The update has {quoted(column.name)} for only some of a product's variants, and the model "
                        "keeps only their joint stock. Give it for all of them, or for none."
                    )

    def merged(self, rows: Array, given: Mapping[str, Array], varying: list[FeatureColumn]) -> Features:
        table = self._table
        standing = self._standing(rows)
        offered = offered_rows(table, standing, self._owners, self._n_ids)
        columns = []
        styles = dict(table.reading.get("styles", {}))
        for column in table.columns:
            own = standing if given[column.name] is rows else self._standing(given[column.name])
            columns.append(self._column(column, own, given[column.name], offered, column in varying))
            if columns[-1].kind != column.kind:
                styles[column.name] = {"of_variants": True}
        return replace(table, columns=tuple(columns), reading={**table.reading, "styles": styles})

    def _column(self, column: FeatureColumn, rows: Array, every: Array, offered: Array, varies: bool) -> FeatureColumn:
        """Merge a column's standing `rows`. Where those have only gaps, a product's field comes from `every` row."""
        name = column.name
        groups = self._owners, self._n_ids
        if (levels := stock_levels(column)) is not None:
            if self._lists and not name.startswith(self._lists):  # The product's own, which each of its rows repeats.
                return column.take(best_rows(rows, levels, *groups))
            return joint_stock(column, rows, *groups)
        if isinstance(column, NumberColumn) and is_price(column):
            lowest = best_rows(offered, -column.values, *groups)
            return column.take(np.where(lowest >= 0, lowest, best_rows(rows, -column.values, *groups)))
        if isinstance(column, LabelColumn) and are_truths(column.labels) and not names.OPTION.matches(name):
            truths = np.array([TRUTHS.get(label.lower(), 0.5) for label in column.labels], float)
            return column.take(best_rows(rows, gather(truths, column.codes, np.nan), *groups))
        is_option = _tells_variants_apart(self._table, name) and column.kind != "vector"
        if varies and (is_option or (column.kind == "category" and not names.PICTURE.matches(name))):
            return _united(column, rows, *groups)
        if isinstance(column, NumberColumn) and column.kind == "number":
            return column.take(best_rows(rows, column.values, *groups))
        if column.kind == "tags":
            has_some = np.bincount(self._owners[rows[column.present[rows]]], minlength=self._n_ids) > 0
            return _united(column, np.append(rows, every[~has_some[self._owners[every]]]), *groups)
        in_order = np.append(every, rows if self._is_timed else rows[::-1])
        return column.take(last_rows(in_order[column.present[in_order]], *groups))


def require_all_variants(old: Features, new: Features, is_given: Mapping[str, Mask], ids: Ids, source: str) -> None:
    """Refuse new rows that have only some of a product's variants, since the model keeps only their joint stock.

    Both tables have a row for each of `ids`, and `is_given` marks the cells that `new` sets.
    """
    keys = [name for name in is_given if old.style(name).get("of_variants") and _tells_variants_apart(old, name)]
    for name in [key for key in keys if _names_a_variant(old, key)] or keys:
        both = as_tags(old.require(name)).stacked(as_tags(new.require(name)))
        had, has = (both.members.take(np.arange(len(ids)) + start) for start in (0, len(ids)))
        is_kept = has.contains(had.row_numbers(), had.indices)
        lacking = np.flatnonzero(~is_kept & is_given[name][had.row_numbers()])
        if len(lacking) and is_kept.mean() < _SHARE_IN_AN_EXPORT:
            raise InputError(
                f"{source} lacks {counted(len(lacking), 'variant')} of its products, such as "
                f"{quoted(both.labels[had.indices[lacking[0]]])} of {quoted(ids.take(had.row_numbers()[lacking])[0])}. "
                "The model keeps only each product's joint stock and price. Give all of its variants, with a stock of "
                f"0 for one that is gone, or its own figures with no {quoted(name)}. To make each variant an item, "
                f"name their column with {option('item_feature_id')} in a fit."
            )
        if len(lacking):
            note(f"{source} was taken for a whole export, and drops {counted(len(lacking), 'variant')} that it lacks.")


def _times(column: FeatureColumn) -> Array | None:
    """Return each row's time as datetime64, if the column holds dates or Unix times."""
    if isinstance(column, LabelColumn):
        if column.kind != "date":
            return None
        return gather(parse_dates(pd.Series(column.labels, dtype="string"), None), column.codes, "NaT")
    return as_dates(np.nan_to_num(column.values)) if column.kind == "number" else None


def _codes(column: FeatureColumn) -> Array:
    """Return a number for each row's value, or -1 for a gap."""
    if isinstance(column, NumberColumn):
        return pd.factorize(column.values)[0]
    if column.kind != "tags":
        return column.codes
    hashes = pd.util.hash_array(column.members.indices) >> np.uint64(24)  # So that their sums are exact as floats.
    sums = np.bincount(column.members.row_numbers(), hashes + 1.0, column.members.n_rows)
    return pd.factorize(np.where(column.present, sums, np.nan))[0]


def _varies(column: FeatureColumn, owners: Positions) -> bool:
    """Whether the rows of some ID have different values. A place's gap is a value: that of the main shop."""
    values = _codes(column) + names.PLACE.matches(column.name)
    is_filled = (values >= 0) & (owners >= 0)
    pairs = pd.unique(owners[is_filled].astype(np.int64) << 32 | values[is_filled])
    return len(pairs) > len(pd.unique(owners[is_filled]))


def _united(column: FeatureColumn, rows: Array, owners: Positions, n_ids: int) -> LabelColumn:
    """Return the values of each owner's `rows`, as tags."""
    tags = as_tags(column)
    members = tags.members.take(rows)
    shape = n_ids, len(tags.labels)
    united = SparseRows.from_triplets(owners[rows][members.row_numbers()], members.indices, None, shape, "max")
    return replace(tags, members=united).take(np.arange(n_ids))
