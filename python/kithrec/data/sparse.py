"""Compressed sparse rows, in the layout that the kernels take."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats, Mask, Offsets, Positions, gather, renumbering
from kithrec._util.resources import thread_count
from kithrec._util.threads import in_parallel, taken
from kithrec.data import ragged
from kithrec.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The fields of SparseRows, where a row may be in any order and repeat a column. It will do as the left of a product.
Terms: TypeAlias = tuple[Offsets, Positions, Floats, int]
# The same where every value is 1, and none is stored. It will do as the right of a product.
Pattern: TypeAlias = tuple[Offsets, Positions, None, int]

LARGEST_VALUE = float(np.finfo(np.float32).max)
_SMALLEST_VALUE = np.finfo(np.float32).smallest_normal
_BLOCK_ENTRIES = 1 << 18


def as_values(numbers: Array) -> Floats:
    """Convert to float32, so that a number too small to hold, such as a long-decayed weight, does not become zero."""
    values = np.ascontiguousarray(numbers, np.float32)
    if values.flags.aligned and ValueSummary.of(values).least_size >= _SMALLEST_VALUE:
        return values
    if numbers.dtype.kind == "f" and (lost := (np.abs(values) < _SMALLEST_VALUE) & (numbers != 0)).any():
        return np.where(lost, np.copysign(_SMALLEST_VALUE, values), values)
    return values


def spans_of(indptr: Offsets, least: int = 0) -> list[tuple[int, int]]:
    """Return the start and the stop of runs of rows that fit a cache, or that have about `least` entries if more."""
    if indptr[-1] <= (size := max(_BLOCK_ENTRIES, least)):
        return [(0, len(indptr) - 1)]
    cuts = np.searchsorted(indptr, np.arange(size, indptr[-1], size))
    return list(pairwise(np.unique([0, *cuts, len(indptr) - 1]).tolist()))


def _values_at(matrix: Terms | Pattern, rows: Array, columns: Array) -> Floats:
    if rows.shape != columns.shape:
        rows, columns = np.broadcast_arrays(rows, columns)
    pairs = np.ascontiguousarray(rows, np.int32).ravel(), np.ascontiguousarray(columns, np.int32).ravel()
    return kernels.values_at(matrix, *pairs, thread_count()).reshape(rows.shape)


class ValueSummary(NamedTuple):
    least: float
    least_size: float
    most_size: float
    squares: float  # Their sum, which is not finite if any value is not.

    @classmethod
    def of(cls, values: Floats) -> "ValueSummary":
        return cls(*kernels.summarise(values.ravel(), thread_count()))


class SparseRows(NamedTuple):
    """A CSR matrix with sorted, distinct columns in each row. The arrays never change, so instances share them."""

    indptr: Offsets
    indices: Positions
    values: Floats
    n_columns: int

    @classmethod
    def empty(cls, n_rows: int, n_columns: int) -> "SparseRows":
        return cls(np.zeros(n_rows + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32), n_columns)

    @classmethod
    def from_triplets(
        cls, rows: Array, columns: Array, values: Array | None, shape: tuple[int, int], aggregate: str = "sum"
    ) -> "SparseRows":
        """Merges repeated pairs, and leaves out those that come to zero. With no values, each triplet counts 1."""
        merged = kernels.compress(
            np.ascontiguousarray(rows, np.int32),
            np.ascontiguousarray(columns, np.int32),
            np.ones(len(rows), np.float32) if values is None else as_values(values),
            *shape,
            aggregate,
            thread_count(),
        )
        return cls(*merged, shape[1])._with_finite_sums()

    @classmethod
    def from_terms(cls, terms: Terms, aggregate: str = "sum") -> "SparseRows":
        """Merges repeated pairs, and leaves out those that come to zero, in arrays of its own."""
        return cls(*kernels.canonical(terms, aggregate, thread_count()), terms[3])._with_finite_sums()

    def _with_finite_sums(self) -> "SparseRows":
        if not np.isfinite(self.summary().squares):
            raise InputError(f"The values of one pair add up to more than {LARGEST_VALUE:.1e}. Scale them down.")
        return self

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.n_columns

    @property
    def nnz(self) -> int:
        return len(self.indices)

    def lengths(self) -> Offsets:
        return np.diff(self.indptr)

    def column_counts(self) -> Offsets:
        return kernels.column_counts(self.indices, self.n_columns, thread_count())

    def column_sums(self) -> Array:
        return kernels.column_sums(self.indices, self.values, self.n_columns)

    def summary(self) -> ValueSummary:
        return ValueSummary.of(self.values)

    def absolute_row_sums(self) -> Array:
        return kernels.absolute_row_sums(self, thread_count())

    def row_sums(self) -> Array:
        return self._summed(self.values, np.float64)

    def _summed(self, terms: Array, dtype: type) -> Array:
        sums: Array = np.zeros(self.n_rows, dtype)
        filled = self.lengths() > 0
        sums[filled] = np.add.reduceat(terms, self.indptr[:-1][filled], dtype=dtype)
        return sums

    def absolute_sum(self) -> float:
        return float(self.absolute_row_sums().sum())

    def length_sums(self) -> Array:
        """Return the sums of the rows' lengths to the powers 0, 1 and 2, where an empty row adds nothing."""
        lengths = self.lengths()
        return np.array([np.count_nonzero(lengths), self.nnz, np.square(lengths, dtype=np.float64).sum()])

    def digest(self, first_row: int = 0) -> int:
        """Return a hash of the entries. Those of blocks of rows add up, modulo 2⁶⁴, to the whole's."""
        mixed = self.indices.astype(np.uint32) * np.uint32(0x9E3779B1)
        mixed ^= mixed >> 15
        mixed += self.values.view(np.uint32)
        mixed *= np.uint32(0x85EBCA6B)
        places = np.arange(first_row + 1, first_row + self.n_rows + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        return int((self._summed(mixed ^ mixed >> 13, np.uint32) * (places ^ places >> 29 | 1)).sum())

    def row_numbers(self) -> Positions:
        """The row of each entry."""
        return ragged.row_numbers(self.indptr)

    def contains(self, rows: Array, columns: Array) -> Mask:
        """Whether each pair is stored. A row or column of -1 never is."""
        return np.asarray(_values_at(self.pattern(), rows, columns) != 0)

    def values_at(self, rows: Array, columns: Array) -> Floats:
        """The value of each pair, or 0 if it is not stored."""
        return _values_at(self, rows, columns)

    def row(self, number: int) -> "SparseRows":
        """Return one row, as take([number]) does, but quickly enough for a single request."""
        begin, end = self.indptr[number : number + 2].tolist()
        indptr = np.array([0, end - begin], np.int64)
        return SparseRows(indptr, self.indices[begin:end], self.values[begin:end], self.n_columns)

    def take(self, rows: Array) -> "SparseRows":
        """The given rows, in that order; -1 gives an empty one."""
        starts = gather(self.indptr, rows)
        ends = gather(self.indptr[1:], rows)
        if len(rows) and (starts[0], ends[-1]) == (0, self.nnz) and (starts[1:] == ends[:-1]).all():
            # Every entry is taken, in its order. The values may be a broadcast 1, which kernels refuse.
            return self._replace(indptr=np.append(starts, self.nnz), values=np.ascontiguousarray(self.values))
        indptr, entries = ragged.entries_between(starts, ends)
        return SparseRows(indptr, self.indices[entries], self.values[entries], self.n_columns)

    def where(self, keep: Mask) -> "SparseRows":
        """The entries for which `keep` holds."""
        if keep.all():
            return self
        indptr, (indices, values) = ragged.where(self.indptr, [self.indices, self.values], keep)
        return SparseRows(indptr, indices, values, self.n_columns)

    def likes(self) -> "SparseRows":
        """The entries with a positive value, which they keep."""
        return self if self.nnz > _BLOCK_ENTRIES and self.summary().least > 0 else self.where(self.values > 0)

    def has_likes(self) -> bool:
        return bool(self.nnz and (self.values[0] > 0 or self.values.max() > 0))

    def spans(self) -> list[tuple[int, int]]:
        """The start and the stop of runs of rows that fit a cache."""
        return spans_of(self.indptr)

    def blocks(self) -> list["SparseRows"]:
        return [self.rows_between(*span) for span in self.spans()]

    def rows_between(self, start: int, stop: int) -> "SparseRows":
        entries = slice(self.indptr[start], self.indptr[stop])
        indptr = self.indptr[start : stop + 1] - entries.start
        return SparseRows(indptr, self.indices[entries], self.values[entries], self.n_columns)

    def mapped(self, values_of: Callable[["SparseRows"], Array]) -> "SparseRows":
        """Return the matrix with the values that a function gives for each block of rows, on all threads."""
        return self._filled(lambda start, stop: values_of(self.rows_between(start, stop)))

    def scaled_rows(self, scales: Floats) -> "SparseRows":
        def values_of(start: int, stop: int) -> Array:
            block = self.rows_between(start, stop)
            return block.values * np.repeat(scales[start:stop], block.lengths())

        return self._filled(values_of)

    def _filled(self, values_of: Callable[[int, int], Array]) -> "SparseRows":
        if len(spans := self.spans()) == 1:
            return self.with_values(values_of(*spans[0]))
        values = np.empty(self.nnz, np.float32)
        in_parallel(
            lambda span: np.copyto(values[self.indptr[span[0]] : self.indptr[span[1]]], values_of(*span)), spans
        )
        return self.with_values(values)

    def binary(self) -> "SparseRows":
        return self._filled(lambda start, stop: np.ones(self.indptr[stop] - self.indptr[start], np.float32))

    def pattern(self) -> Pattern:
        return self.indptr, self.indices, None, self.n_columns

    def dislikes(self) -> "SparseRows":
        is_dislike = self.values < 0
        return self.where(is_dislike) if np.count_nonzero(is_dislike) else SparseRows.empty(*self.shape)

    def with_values(self, values: Array) -> "SparseRows":
        return self._replace(values=values.astype(np.float32, copy=False))

    def with_columns(self, new_numbers: Positions, n_columns: int) -> "SparseRows":
        """Move column j to column new_numbers[j], or leave it out if that is -1."""
        moved = SparseRows(self.indptr, new_numbers[self.indices], self.values, n_columns)
        moved = moved.where(moved.indices >= 0)
        if (np.diff(new_numbers[new_numbers >= 0]) > 0).all():
            return moved
        return SparseRows.from_triplets(moved.row_numbers(), moved.indices, moved.values, moved.shape)

    def compact_columns(self, touched: Mask) -> "SparseRows":
        """Drop the columns that are not `touched`, which are empty."""
        if touched.all():
            return self
        places = np.cumsum(touched, dtype=np.int32) - np.int32(1)
        return self._replace(indices=places.take(self.indices), n_columns=int(touched.sum()))

    def without(self, rows: Mask, columns: Mask) -> "SparseRows":
        """Drop the marked rows and columns, and number the others anew."""
        return self.take(np.flatnonzero(~rows)).with_columns(renumbering(~columns), int((~columns).sum()))

    def union(self, other: "SparseRows") -> "SparseRows":
        """The pairs that either holds, for uses that ignore the values."""
        if not (self.nnz and other.nnz):
            return self if self.nnz else other
        rows = np.concatenate([self.row_numbers(), other.row_numbers()])
        return SparseRows.from_triplets(rows, np.concatenate([self.indices, other.indices]), None, self.shape, "max")

    def plus(self, other: "SparseRows") -> "SparseRows":
        if not other.nnz:
            return self
        rows = np.concatenate([self.row_numbers(), other.row_numbers()])
        columns = np.concatenate([self.indices, other.indices])
        return SparseRows.from_triplets(rows, columns, np.concatenate([self.values, other.values]), self.shape)

    @classmethod
    def stacked(cls, parts: Sequence["SparseRows"]) -> "SparseRows":
        """Put the parts one below the other."""
        indptr = ragged.offsets(np.concatenate([part.lengths() for part in parts]))
        indices = ragged.joined([part.indices for part in parts])
        values = ragged.joined([part.values for part in parts])
        return cls(indptr, indices, values, parts[0].n_columns)

    def hstack(self, right: "SparseRows") -> "SparseRows":
        rows = np.concatenate([self.row_numbers(), right.row_numbers()])
        columns = np.concatenate([self.indices, right.indices + self.n_columns])
        shape = self.n_rows, self.n_columns + right.n_columns
        return SparseRows.from_triplets(rows, columns, np.concatenate([self.values, right.values]), shape)

    def transposed(self, threads: int = 1) -> "SparseRows":
        return SparseRows(*kernels.transpose(self, threads), self.n_rows)

    def columns_as_rows(self, columns: Positions) -> "SparseRows":
        """Return transposed().take(columns), for ascending `columns`, without moving the other entries."""
        if len(columns) == 1:
            entries = np.flatnonzero(self.indices == columns[0])
            owners = (np.searchsorted(self.indptr, entries, "right") - 1).astype(np.int32)
            return SparseRows(np.array([0, len(entries)], np.int64), owners, self.values[entries], self.n_rows)
        is_wanted = np.zeros(self.n_columns, bool)
        is_wanted[columns] = True
        found = self.where(taken(is_wanted, self.indices))
        places = np.empty(self.n_columns, np.int32)
        places[columns] = np.arange(len(columns))
        return found._replace(indices=taken(places, found.indices), n_columns=len(columns)).transposed(thread_count())

    def with_rows(self, rows: Array, new: "SparseRows", n_rows: int) -> "SparseRows":
        """Put `new` in place of the ascending `rows`, which may lie past the end."""
        arrays = [(self.indices, new.indices), (self.values, new.values)]
        indptr, (indices, values) = ragged.with_rows(self.indptr, rows, new.indptr, arrays, n_rows)
        return SparseRows(indptr, indices, values, new.n_columns)

    def to_scipy(self) -> "csr_array[np.float32, tuple[int, int]]":
        from scipy.sparse import csr_array

        index_type: Any = np.int32 if self.nnz < 2**31 else np.int64
        parts = self.values.copy(), self.indices.astype(index_type), self.indptr.astype(index_type)
        return csr_array(parts, shape=self.shape)
