"""The stock and the price of a product, from those of its variants."""

import re

import numpy as np

from kithrec._util.arrays import Array, Positions, gather
from kithrec.data.catalog.column_names import PRICE, SOLD_OUT, STOCK
from kithrec.data.catalog.features import FeatureColumn, Features, LabelColumn, NumberColumn
from kithrec.data.catalog.truths import TRUTHS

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


def best_rows(rows: Array, merit: Array, owners: Positions, n_owners: int) -> Array:
    """Return each owner's row of the highest merit among `rows`, and of equals the last; or -1."""
    rows = rows[~np.isnan(merit[rows])]
    return last_rows(rows[np.argsort(merit[rows], kind="stable")], owners, n_owners)


def last_rows(rows: Array, owners: Positions, n_owners: int) -> Array:
    chosen = np.full(n_owners, -1)
    chosen[owners[rows]] = rows  # The last assignment to a place stands.
    return chosen


def joint_stock(column: FeatureColumn, rows: Array, owners: Positions, n_owners: int) -> FeatureColumn:
    """Return the stock of each owner of `rows`: the sum of the quantities over 0, or else its best row's cell."""
    levels = stock_levels(column)
    assert levels is not None
    best = column.take(best_rows(rows, levels, owners, n_owners))
    is_flag = _FLAG.fullmatch(column.name) and not (levels > 1).any()
    if isinstance(best, LabelColumn) or is_flag or SOLD_OUT.matches(column.name) or "total" in column.name.lower():
        return best
    totals = np.bincount(owners[rows], np.fmax(levels[rows], 0), n_owners)
    return NumberColumn(column.name, "number", np.where(totals > 0, totals, best.values))


def offered_rows(table: Features, rows: Array, owners: Positions, n_owners: int) -> Array:
    """Return those of `rows` whose price counts: the ones in stock, or all of an owner that has none in stock."""
    levels = [levels[rows] for column in table.columns if (levels := stock_levels(column)) is not None]
    is_stocked = np.zeros(len(rows), bool)
    for level in levels:
        is_stocked |= level > 0
    has_stock = np.bincount(owners[rows[is_stocked]], minlength=n_owners) > 0
    return np.asarray(rows[is_stocked | ~has_stock[owners[rows]]])


def is_price(column: FeatureColumn) -> bool:
    return column.kind == "number" and PRICE.matches(column.name)
