"""A product's stock, price and other values, from those of its variants or children."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask, gather
from kithrec.data.catalog.column_names import PICTURE, PLACE, PRICE, SOLD_OUT, STOCK
from kithrec.data.catalog.features import FeatureColumn, Features, LabelColumn, NumberColumn, as_tags
from kithrec.data.catalog.truths import TRUTHS, are_truths
from kithrec.data.sparse import SparseRows

# Each may end an address, as in https://schema.org/InStock.
_IN_STOCK = re.compile(r"(?i)(.*/)?(in.?stock|available|low.?stock|limited.?(stock|availability))")
_TO_ORDER = re.compile(r"(?i)(.*/)?(on.?)?(pre|back).?order")
_SOLD_OUT = re.compile(r"(?i)(.*/)?(out.?of.?stock|sold.?out|unavailable)")
_FLAG = re.compile(r"(?i).*(in.?stock|available|availability|status)\W*")


def _level(label: str) -> float:
    """Return a number that is over 0 for stock at hand. What can be ordered is 0, and ranks above the sold out."""
    if _IN_STOCK.fullmatch(label) or TRUTHS.get(label.lower()):
        return 1
    if quantity := re.match(r"[>\s]*(\d+)", label):
        return float(quantity[1]) or -1
    return 0 if _TO_ORDER.fullmatch(label) else -1


def stock_levels(column: FeatureColumn) -> Array | None:
    """Return how well stocked each row is, with NaN for a gap; or None if the column says nothing of stock."""
    is_named = STOCK.matches(column.name)
    if isinstance(column, NumberColumn):
        levels = column.values if is_named and column.kind == "number" else None
    elif column.kind in ("category", "text") and (is_named or _has_stock_words(column)):
        levels = gather(np.fromiter(map(_level, column.labels), float), column.codes, np.nan)
    else:
        levels = None
    return 0.5 - levels if levels is not None and SOLD_OUT.matches(column.name) else levels


def _has_stock_words(column: LabelColumn) -> bool:
    return any(_IN_STOCK.fullmatch(label) or _SOLD_OUT.fullmatch(label) for label in column.labels[:5])


def is_price(column: FeatureColumn) -> bool:
    return column.kind == "number" and PRICE.matches(column.name)


def is_offer(column: FeatureColumn) -> bool:
    return is_price(column) or stock_levels(column) is not None


def is_quantity(column: FeatureColumn) -> bool:
    """Whether the column counts stock, so that its values add up."""
    if not isinstance(column, NumberColumn) or (levels := stock_levels(column)) is None:
        return False
    is_flag = _FLAG.fullmatch(column.name) and not (levels > 1).any()
    return not (is_flag or SOLD_OUT.matches(column.name) or "total" in column.name.lower())


class Groups(NamedTuple):
    """Some rows of a table, oldest first. Row j of the table is in the group owners[j]."""

    rows: Array
    owners: Array
    n_groups: int

    def where(self, is_kept: Mask) -> "Groups":
        return self._replace(rows=self.rows[is_kept[self.rows]])

    def sorted_by(self, values: Array) -> "Groups":
        return self._replace(rows=self.rows[np.argsort(values[self.rows], kind="stable")])

    def any(self, marks: Mask) -> Mask:
        return self.where(marks).last() >= 0

    def last(self) -> Array:
        """Return each group's last row, or -1."""
        chosen = np.full(self.n_groups, -1)
        chosen[self.owners[self.rows]] = self.rows  # The last assignment to a place stands.
        return chosen

    def best(self, merit: Array) -> Array:
        """Return each group's row of the highest merit, and of equals the last; or -1."""
        return self.where(~np.isnan(merit)).sorted_by(merit).last()

    def latest(self, table: Features) -> Features:
        """Return a row for each group, with the last cell that is given in each column."""
        return table.placed({name: self.where(table.given(name)).last() for name in table.kinds()})

    def varies(self, column: FeatureColumn) -> bool:
        """Whether the rows of some group have different values. A place's gap is a value: that of the main shop."""
        if column.kind == "vector":
            return False
        values = value_codes(column) + PLACE.matches(column.name)
        filled = self.where(values >= 0)
        return bool((values[filled.rows] != values[filled.last()[self.owners[filled.rows]]]).any())

    def disagrees(self, column: FeatureColumn) -> bool:
        """Whether the column varies, and is of a kind whose values can be joined."""
        return (
            column.kind in ("category", "tags", "number") and not PICTURE.matches(column.name) and self.varies(column)
        )

    def offered(self, table: Features) -> "Groups":
        """Return the rows whose price counts: the ones in stock, or all of a group that has none in stock."""
        is_stocked = np.zeros(len(self.owners), bool)
        for levels in map(stock_levels, table.columns):
            is_stocked |= levels is not None and levels > 0
        return self.where(is_stocked | ~self.any(is_stocked)[self.owners])

    def joint(self, column: FeatureColumn, offered: "Groups | None" = None, is_key: bool = False) -> FeatureColumn:
        """Return one value for each group. The manual's page on catalogues has the rules."""
        if (levels := stock_levels(column)) is not None:
            best = column.take(self.best(levels))
            if not is_quantity(column):
                return best
            totals = np.bincount(self.owners[self.rows], np.fmax(levels[self.rows], 0), self.n_groups).round(9)
            return NumberColumn(column.name, "number", np.where(totals > 0, totals, best.cells()))
        if is_price(column):
            lowest = (offered or self).best(-column.cells())
            return column.take(np.where(lowest >= 0, lowest, self.best(-column.cells())))
        if column.kind != "tags" and not self.varies(column):
            return column.take(self.where(column.present).last())
        if column.kind == "number" and not is_key:
            return column.take(self.best(column.cells()))
        if isinstance(column, LabelColumn) and column.kind != "tags" and not is_key and are_truths(column.labels):
            truths = np.array([TRUTHS.get(label.lower(), 0.5) for label in column.labels], float)
            return column.take(self.best(gather(truths, column.codes, np.nan)))
        return self.united(column)

    def united(self, column: FeatureColumn) -> LabelColumn:
        """Return all the values of each group, as tags."""
        tags = as_tags(column)
        members = tags.members.take(self.rows)
        owners = self.owners[self.rows][members.row_numbers()]
        united = SparseRows.from_triplets(owners, members.indices, None, (self.n_groups, len(tags.labels)), "max")
        return replace(tags, members=united).take(np.arange(self.n_groups))


def value_codes(column: FeatureColumn) -> Array:
    """Return a number for each row's value, or -1 for a gap."""
    if isinstance(column, NumberColumn):
        return pd.factorize(column.values)[0]
    if column.kind != "tags":
        return column.codes
    hashes = pd.util.hash_array(column.members.indices) >> np.uint64(24)  # So that their sums are exact as floats.
    sums = np.bincount(column.members.row_numbers(), hashes + 1.0, column.members.n_rows)
    return pd.factorize(np.where(column.present, sums, np.nan))[0]
