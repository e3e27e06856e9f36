"""Each item's nearest items, by who has both."""

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats, Positions
from kithrec.data.sparse import Pattern, SparseRows, Terms

LONGEST_HISTORY = 5000  # Of a longer one, a sample counts towards the neighbours.


def product(
    left: Terms,
    right: SparseRows | Pattern,
    most: int,
    threads: int,
    skipped: Positions | None = None,
    column_scales: Floats | None = None,
) -> SparseRows:
    """Return each row's `most` highest entries of left · right · diag(column_scales), less its `skipped` column."""
    found = kernels.sparse_product(left, kernels.CheckedCsr(right), skipped, column_scales, most, threads)
    return SparseRows(*found, right[3])


def highest(rows: SparseRows, most: int, threads: int) -> SparseRows:
    """Keep the `most` highest entries of each row."""
    count = rows.n_rows
    identity = np.arange(count + 1), np.arange(count, dtype=np.int32), np.ones(count, np.float32), count
    return product(identity, rows, most, threads)


def bounded(likes: SparseRows, most: int) -> SparseRows:
    """Keep about `most` entries of each longer row, picked by a hash. A row costs the square of its length."""
    if not len(rows := np.flatnonzero(likes.lengths() > most)):
        return likes
    long = likes.take(rows)
    lengths = long.lengths()
    mixed = long.indices.astype(np.uint32)
    mixed += np.repeat(np.add.reduceat(mixed, long.indptr[:-1], dtype=np.uint32), lengths) * np.uint32(0x85EBCA6B)
    mixed *= np.uint32(0x9E3779B1)
    mixed ^= mixed >> 15
    mixed *= np.uint32(0x85EBCA6B)
    return likes.with_rows(rows, long.where(mixed < np.repeat(2.0**32 * most / lengths, lengths)), likes.n_rows)


def inverse_power(totals: Array, exponent: float) -> Floats:
    if totals.dtype.kind == "i" and (most := totals.max(initial=0)) < len(totals) // 2:
        return inverse_power(np.arange(most + 1.0), exponent)[totals]  # Counts repeat, and a power is slow.
    is_positive = totals > 0  # NumPy's power is several times slower with `where`, or at zero.
    powers: Floats = (np.where(is_positive, totals, 1.0) ** -exponent).astype(np.float32) * is_positive
    return powers


def discounted(likes: SparseRows, history_discount: float) -> SparseRows:
    return likes.mapped(lambda block: np.repeat(inverse_power(block.lengths(), history_discount), block.lengths()))


def discounted_totals(likes: SparseRows, history_discount: float) -> Array:
    return discounted(likes, history_discount).column_sums()


def nearest_items(
    likes: SparseRows,
    most: int,
    history_discount: float,
    popularity_discount: float,
    threads: int,
    items: Positions | None = None,
    totals: Array | None = None,
) -> SparseRows:
    """Return the rows of the ascending `items`, or all, of s(i, j) = c(i, j) / (c(i, i)^(1 − p) · c(j, j)^p).

    c(i, j) sums length^−history_discount over the users who like both, and p is the popularity_discount.
    With everyone's `totals`, which are the c(j, j), `likes` need only have the users of `items`.
    """
    weighted = discounted(likes, history_discount)
    users = by_item(weighted, items, threads)
    if totals is None:
        totals = users.absolute_row_sums() if items is None else weighted.column_sums()
    del weighted
    return normalised_ties(users, likes.pattern(), items, totals, totals, popularity_discount, most, threads)


def by_item(rows: SparseRows, items: Positions | None, threads: int) -> SparseRows:
    """Return the columns of the ascending `items`, or all, as rows."""
    return rows.transposed(threads) if items is None else rows.columns_as_rows(items)


def normalised_ties(
    sources: SparseRows,
    targets: SparseRows | Pattern,
    items: Positions | None,
    source_totals: Array,
    target_totals: Array,
    popularity_discount: float,
    most: int,
    threads: int,
) -> SparseRows:
    """Return each item's strongest ties to others: (sources · targets)[i, j] / (source total^(1 − p) · target total^p).

    `sources` has a row for each of `items`, or for every item, and p is the popularity_discount.
    """
    items = np.arange(len(target_totals), dtype=np.int32) if items is None else items
    sources = sources.scaled_rows(inverse_power(source_totals[items], 1 - popularity_discount))
    return product(sources, targets, most, threads, items, inverse_power(target_totals, popularity_discount))
