"""Counting the signals' statistics over blocks of users, in the same steps for a fit, an update and a cluster."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from kithrec._util.arrays import Array, Positions
from kithrec._util.resources import thread_count
from kithrec.data.clock import Clock
from kithrec.data.sparse import SparseRows
from kithrec.signals.base import Counted, CountedItemSignal, CountedProductSignal, Signal
from kithrec.signals.blocks import UserBlock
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
        return cls(UserBlock(data.histories, data.log and Clock.of(data.log)), items)

    @property
    def n_users(self) -> int:
        return self.block.histories.pairs.n_rows

    @property
    def clock(self) -> Clock | None:
        return self.block.clock

    def by_block(self, function: Callable[[UserBlock], _Result]) -> list[_Result]:
        return [function(self.block)]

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
        name: signal.summarise(counts[name], audiences).astype(np.float32)
        for name, signal in counted.items()
        if isinstance(signal, CountedItemSignal)
    }
    newcomer_scores = newcomer_scores / (users.n_users if users.clock is None else newcomer_scores.max() or 1)
    return Statistics(
        audiences.astype(np.float32), newcomer_scores.astype(np.float32), Clock.to_array(users.clock), ties | values
    )


def with_ties_renewed(old: Statistics, new: Statistics, items: Positions) -> Statistics:
    """Complete `new`, whose matrices have only the rows of `items`, with the other rows of `old`."""
    ties = {
        name: old.by_name[name].with_rows(items, rows, rows.n_columns)
        for name, rows in new.by_name.items()
        if isinstance(rows, SparseRows)
    }
    return new._replace(by_name={**new.by_name, **ties})


def _count(signals: dict[str, Counted], params: Params, newcomer_half_life: float, users: UserBlock) -> _Counts:
    by_name = {name: signal.count(users, params) for name, signal in signals.items()}
    return _Counts(users.likes.column_counts(), users.recent_users(newcomer_half_life), by_name)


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
    return {name: signal.rows(users, items, counts[name], params, thread_count()) for name, signal in signals.items()}
