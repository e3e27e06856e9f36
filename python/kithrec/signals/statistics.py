"""What Blend has counted in a log, besides what its base model learns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats, Mask
from kithrec.data.sparse import SparseRows
from kithrec.training.array_specs import ITEMS, DenseSpec, Specs

_LARGEST = 1e14


class Backlog(NamedTuple):
    """What small updates have put off since the log was last counted in full."""

    pairs: int  # The sum, over those updates, of the lengths of their users' histories.
    is_waiting: Mask  # The items whose ties that count must make again.
    norms: Mapping[str, Array]  # As Sources.norm measured them before the first of those updates.


class Statistics(NamedTuple):
    audiences: Floats  # How many users like each item.
    newcomer_scores: Floats  # The list of someone about whom nothing is known.
    clock: Array  # As Clock.to_array gives it.
    by_name: Mapping[str, Any]  # The signals' own: a value for each item, or items × items, which may be PatchedTies.
    backlog: Backlog | None = None

    @staticmethod
    def specs() -> Specs:
        return {
            "audiences": DenseSpec((ITEMS,), -1e-30, _LARGEST),
            "newcomer_scores": DenseSpec((ITEMS,), -_LARGEST, _LARGEST),
            "clock": DenseSpec((3,), dtype=np.float64),
        }

    def whole(self) -> "Statistics":
        """Return the statistics with every matrix as SparseRows."""
        by_name = {name: one.whole() if isinstance(one, PatchedTies) else one for name, one in self.by_name.items()}
        return self._replace(by_name=by_name)


class PatchedTies:
    """Items × items with some rows replaced or added, which costs only those rows until someone needs all of it."""

    def __init__(self, base: SparseRows) -> None:
        # The matrix; the ascending items whose rows are replaced; and the place of each in a pile of new rows.
        self._parts = base, np.empty(0, np.int64), np.empty(0, np.int64), SparseRows.empty(0, base.n_columns)

    @classmethod
    def of(cls, ties: "SparseRows | PatchedTies") -> "PatchedTies":
        return ties if isinstance(ties, PatchedTies) else cls(ties)

    def with_rows(self, items: Array, rows: SparseRows) -> "PatchedTies":
        """Return the matrix with `rows` for the distinct `items`. It has as many items as they have columns."""
        base, old_items, old_places, pile = self._parts
        places = np.concatenate([np.arange(len(items)), old_places + len(items)])
        items, firsts = np.unique(np.concatenate([items, old_items]), return_index=True)
        patched = PatchedTies(base)
        patched._parts = base, items, places[firsts], SparseRows.stacked([rows, pile])
        return patched

    def take(self, items: Array) -> SparseRows:
        """Return the rows of the distinct, ascending `items`."""
        base, patched, places, pile = self._parts
        _, rows, found = np.intersect1d(items, patched, assume_unique=True, return_indices=True)
        old = base.take(np.where(items < base.n_rows, items, -1))
        return old.with_rows(rows, pile.take(places[found]), len(items))

    def whole(self) -> SparseRows:
        base, items, places, pile = self._parts
        if len(items) or pile.n_columns > base.n_columns:
            base = base.with_rows(items, pile.take(places), pile.n_columns)
            self._parts = PatchedTies(base)._parts
        return base


def usual_value(values: Array) -> float:
    """Return the mean of the values that are not zero, or 1 if all are."""
    return float(values.sum(dtype=np.float64) / max(np.count_nonzero(values), 1)) or 1


def relative_logarithm(values: Array, usual: float | None = None) -> Floats:
    """Return log(1 + x / usual), by default with their usual_value, so that the log's size does not matter."""
    logarithms: Floats = np.log1p(values / np.float64(usual or usual_value(values))).astype(np.float32)
    return logarithms
