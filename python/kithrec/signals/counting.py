"""Counting the signals' statistics over blocks of users, in the same steps for a fit, an update and a cluster."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from kithrec._util.arrays import Array, Floats, Positions
from kithrec._util.resources import thread_count
from kithrec._util.threads import as_they_come, in_parallel
from kithrec.data.clock import Clock
from kithrec.data.kinds import TARGET
from kithrec.data.sparse import SparseRows, spans_of
from kithrec.signals.base import LARGEST_STATISTIC, Counted, CountedItemSignal, CountedProductSignal, Signal
from kithrec.signals.blocks import UserBlock, block_size
from kithrec.signals.statistics import Statistics
from kithrec.training.data import TrainingData
from kithrec.training.weights import Params

_Result = TypeVar("_Result")


class Users(Protocol):
    """Every user of a log, on this machine or on a cluster."""

    @property
    def n_users(self) -> int: ...

    @property
    def clock(self) -> Clock | None: ...

    def by_block(self, function: Callable[[UserBlock], _Result]) -> Iterable[_Result]:
        """Call a function on blocks that have each user once."""

    def by_items(self, function: Callable[[UserBlock, Positions | None], _Result]) -> Iterable[_Result]:
        """Call a function on runs of items, in order, each with a block that has all their users."""


class LocalUsers(NamedTuple):
    block: UserBlock
    items: Positions | None = None  # Those whose ties are wanted; by default all.

    @classmethod
    def of(cls, data: TrainingData, items: Positions | None = None) -> "LocalUsers":
        assert data.histories is not None
        return cls(UserBlock(data.histories, Clock.if_timed(data.log)), items)

    @property
    def n_users(self) -> int:
        return self.block.histories.pairs.n_rows

    @property
    def clock(self) -> Clock | None:
        return self.block.clock

    def by_block(self, function: Callable[[UserBlock], _Result]) -> Iterable[_Result]:
        histories = self.block.histories
        spans = spans_of((histories.log or histories.pairs).indptr, block_size(self.block.n_items))
        if len(spans) == 1:  # Its forms then serve `by_items` too.
            return [function(self.block)]
        return as_they_come(lambda span: function(UserBlock(histories.rows_between(*span), self.clock)), spans)

    def by_items(self, function: Callable[[UserBlock, Positions | None], _Result]) -> list[_Result]:
        return [function(self.block, self.items)]


class _Counts(NamedTuple):
    audiences: Array
    newcomer_scores: Array
    by_name: dict[str, Array]


def count_statistics(signals: Sequence[Signal], users: Users, params: Params, newcomer_half_life: float) -> Statistics:
    counted = {signal.statistic_name: signal for signal in signals if isinstance(signal, Counted)}
    blocks = users.by_block(partial(_count, counted, params, newcomer_half_life))
    audiences, newcomer_scores, counts = reduce(partial(_merge, counted), blocks)
    products = {name: signal for name, signal in counted.items() if isinstance(signal, CountedProductSignal)}
    runs = list(users.by_items(partial(_rows, products, {name: counts[name] for name in products}, params)))
    ties = runs[0] if len(runs) == 1 else {name: SparseRows.stacked([run[name] for run in runs]) for name in products}
    values = {
        name: checked_values(signal, signal.summarise(counts[name], audiences), len(audiences))
        for name, signal in counted.items()
        if isinstance(signal, CountedItemSignal)
    }
    newcomer_scores = newcomer_scores / (users.n_users if users.clock is None else newcomer_scores.max() or 1)
    return Statistics(
        audiences.astype(np.float32), newcomer_scores.astype(np.float32), Clock.to_array(users.clock), ties | values
    )


def _count(signals: dict[str, Counted], params: Params, newcomer_half_life: float, users: UserBlock) -> _Counts:
    by_name = {
        name: _checked_counts(signal, signal.count(users, params), users.n_items) for name, signal in signals.items()
    }
    return _Counts(users.likes.column_counts(), users.only(TARGET).recent_users(newcomer_half_life), by_name)


def _merge(signals: dict[str, Counted], first: _Counts, second: _Counts) -> _Counts:
    by_name = {name: signal.merge(first.by_name[name], second.by_name[name]) for name, signal in signals.items()}
    return _Counts(first.audiences + second.audiences, first.newcomer_scores + second.newcomer_scores, by_name)


def _rows(
    signals: dict[str, CountedProductSignal],
    counts: dict[str, Array],
    params: Params,
    users: UserBlock,
    items: Positions | None,
) -> dict[str, SparseRows]:
    shape = users.n_items if items is None else len(items), users.n_items
    return {
        name: checked_ties(signal, signal.rows(users, items, counts[name], params, thread_count()), shape)
        for name, signal in signals.items()
    }


def _described(result: object) -> str:
    return f"{type(result).__name__} of shape {getattr(result, 'shape', None)}"


def _checked_counts(signal: Signal, counts: object, n_items: int) -> Array:
    if not isinstance(counts, np.ndarray) or counts.shape[:1] != (n_items,):
        raise signal.mistake(f"count must return an array of length n_items, {n_items}, not {_described(counts)}")
    return counts


def checked_values(signal: Signal, values: object, n_items: int) -> Floats:
    """Refuse what a model file could not hold, since otherwise only `load` would tell."""
    if not isinstance(values, np.ndarray) or values.shape != (n_items,):
        raise signal.mistake(f"summarise must return an array of shape ({n_items},), not {_described(values)}")
    stored: Floats = values.astype(np.float32)
    if len(wrong := stored[~(np.abs(stored) < LARGEST_STATISTIC)]):
        raise signal.mistake(
            f"summarise must return finite values under {LARGEST_STATISTIC:,.0f} in size, not {wrong[0]:g}. "
            "An item may have no users"
        )
    return stored


def checked_ties(signal: Signal, ties: object, shape: tuple[int, int]) -> SparseRows:
    """Refuse what a model file could not hold, or the kernels would misread."""
    if not isinstance(ties, SparseRows) or ties.shape != shape:
        raise signal.mistake(
            f"rows must return SparseRows of shape {shape}, with a row for each of `items`, not {_described(ties)}"
        )
    indptr, indices, values, n_columns = ties
    remedy = "Make them with SparseRows.from_triplets"
    if indptr.dtype != np.int64 or indices.dtype != np.int32 or values.dtype != np.float32:
        raise signal.mistake(f"rows must have int64 indptr, int32 indices and float32 values. {remedy}")
    if indptr[0] != 0 or not indptr[-1] == len(indices) == len(values) or (ties.lengths() < 0).any():
        raise signal.mistake(f"rows must have an indptr that rises from 0 to the number of ties. {remedy}")
    if not all(in_parallel(_has_columns_in_order, ties.blocks())):
        raise signal.mistake(f"each of its rows must have ascending, distinct columns under {n_columns}. {remedy}")
    for value in values.min(initial=1), values.max(initial=1):
        if not 0 < value < LARGEST_STATISTIC:
            raise signal.mistake(f"rows must return ties above 0 and under {LARGEST_STATISTIC:,.0f}, not {value:g}")
    return ties


def _has_columns_in_order(rows: SparseRows) -> bool:
    indptr, indices, _, n_columns = rows
    is_in_order = np.ones(rows.nnz + 1, bool)
    np.greater(indices[1:], indices[:-1], out=is_in_order[1:-1])
    is_in_order[indptr] = True
    return bool(is_in_order.all() and indices.min(initial=0) >= 0 and indices.max(initial=0) < n_columns)
