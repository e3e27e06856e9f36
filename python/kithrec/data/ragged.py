"""Rows of uneven length, as `indptr` and some arrays with an element for each entry: a matrix's, or a log's."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from kithrec._util.arrays import Array, Mask, Offsets, Positions
from kithrec._util.threads import in_parallel, runs_of

_RUN = 1 << 18  # Entries, which fit a cache.
_FEW_ROWS = 16
_ENTRIES_PER_SLICE = 1000  # Copying so many costs as much as slicing out a run of them.


def offsets(lengths: Array) -> Offsets:
    """Return the `indptr` of rows with those lengths."""
    return np.concatenate([[0], np.cumsum(lengths)], dtype=np.int64)


def entries_between(starts: Array, ends: Array) -> tuple[Offsets, Offsets]:
    """Return the `indptr` and the entries of rows that each run from a start to before an end."""
    indptr = offsets(ends - starts)
    entries = np.repeat(starts - indptr[:-1], ends - starts)
    entries += np.arange(len(entries))
    return indptr, entries


def row_numbers(indptr: Offsets) -> Positions:
    """Return the row of each entry."""
    if indptr[-1] <= _RUN:
        return np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))
    numbers = np.empty(indptr[-1], np.int32)

    def fill(run: slice) -> None:
        first, last = np.searchsorted(indptr[1:-1], [run.start, run.stop], "right")
        lengths = np.diff(indptr[first : last + 2].clip(run.start, run.stop))
        numbers[run] = np.repeat(np.arange(first, last + 1, dtype=np.int32), lengths)

    in_parallel(fill, runs_of(len(numbers), _RUN))
    return numbers


def where(indptr: Offsets, arrays: Sequence[Array], keep: Mask) -> tuple[Offsets, list[Array]]:
    """Keep the marked entries."""
    if len(keep) <= _RUN:
        entries = np.flatnonzero(keep)
        return np.searchsorted(entries, indptr).astype(np.int64, copy=False), [array.take(entries) for array in arrays]
    runs = runs_of(len(keep), _RUN)
    starts = offsets(np.array([np.count_nonzero(keep[run]) for run in runs]))
    new_indptr = np.full(len(indptr), starts[-1])
    kept = [np.empty(starts[-1], array.dtype) for array in arrays]

    def fill(number: int) -> None:
        run = runs[number]
        entries = np.flatnonzero(keep[run])
        rows = slice(*np.searchsorted(indptr, [run.start, run.stop]))
        new_indptr[rows] = starts[number] + np.searchsorted(entries, indptr[rows] - run.start)
        for array, out in zip(arrays, kept, strict=True):
            array[run].take(entries, out=out[starts[number] : starts[number + 1]], mode="clip")  # "raise" would copy.

    in_parallel(fill, range(len(runs)))
    return new_indptr, kept


def joined(parts: Sequence[Array]) -> Array:
    """Concatenate arrays of one type, on all threads if they are large."""
    starts = offsets(np.array([len(part) for part in parts]))
    if starts[-1] <= _RUN:
        return np.concatenate(parts)
    whole = np.empty(starts[-1], parts[0].dtype)
    in_parallel(lambda j: np.copyto(whole[starts[j] : starts[j + 1]], parts[j]), range(len(parts)))
    return whole


def with_rows(
    indptr: Offsets, rows: Array, new_indptr: Offsets, arrays: Sequence[tuple[Array, Array]], n_rows: int
) -> tuple[Offsets, list[Array]]:
    """Put new rows in place of the ascending `rows`, which may lie past the end. `arrays` pairs old ones with new."""
    indptr = np.pad(indptr, (0, n_rows + 1 - len(indptr)), "edge")
    ends = np.append(indptr[rows], indptr[-1])  # Of the runs that stay.
    starts = np.append(0, indptr[rows + 1])
    shifts = offsets(np.diff(new_indptr) - (starts[1:] - ends[:-1]))
    indptr += np.repeat(shifts, np.diff(rows, prepend=-1, append=n_rows))
    if len(rows) <= _FEW_ROWS + ends[-1] // _ENTRIES_PER_SLICE:

        def merged(pair: tuple[Array, Array]) -> Array:
            kept = [pair[0][start:end] for start, end in zip(starts, ends, strict=True)]
            return np.concatenate([*chain(*zip(kept, np.split(pair[1], new_indptr[1:]), strict=True))])

    else:
        is_new_run = np.arange(2 * len(rows) + 1) % 2 == 1
        is_kept = np.repeat(~is_new_run, np.diff(np.c_[starts, ends].ravel()))
        is_fresh = np.repeat(is_new_run, np.diff((np.c_[starts, ends] + shifts[:, None]).ravel()))

        def merged(pair: tuple[Array, Array]) -> Array:
            whole = np.empty(len(is_fresh), np.result_type(*pair))
            whole[~is_fresh] = pair[0][is_kept]
            whole[is_fresh] = pair[1]
            return whole

    return indptr, in_parallel(merged, arrays) if ends[-1] > _RUN else list(map(merged, arrays))
