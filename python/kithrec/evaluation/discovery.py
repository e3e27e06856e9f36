"""Held-out target events, told apart by what the user had done with the item before."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask, Positions
from kithrec.data.dataset import Dataset
from kithrec.data.ids import Ids
from kithrec.data.sparse import SparseRows
from kithrec.evaluation.metrics import COVERAGE, PER_USER, Metric


class Past(NamedTuple):
    """What some users did before the test, with a row for each."""

    touched: SparseRows  # The pairs with an event of any kind.
    had: SparseRows  # Those that count as seen.

    @classmethod
    def of(cls, data: Dataset, user_ids: Array, items: Ids) -> "Past":
        return cls(data.rows_for(user_ids, items), data.seen_by(user_ids, items))

    @classmethod
    def joined(cls, pasts: Iterable["Past"]) -> "Past":
        return cls(*(reduce(SparseRows.union, parts) for parts in zip(*pasts, strict=True)))


def scores_by_past(
    past: Past, truth: SparseRows, sizes: Array, ranked: Positions, metrics: Mapping[str, Metric]
) -> pd.DataFrame:
    """Score the same lists against each part of the truth, in a row for each user and part that they have.

    `sizes` count the items that the model does not know too, which are discoveries that it misses.
    """

    def is_in(rows: SparseRows) -> Mask:
        return rows.contains(truth.row_numbers(), truth.indices)

    is_repeat = is_in(past.had)
    is_browsed = is_in(past.touched) & ~is_repeat
    marks = {"browsed": is_browsed, "discovered": ~is_browsed & ~is_repeat, "repeated": is_repeat}
    tables = []
    for label, is_member in marks.items():
        part = truth.where(is_member)
        counts = part.lengths() + (sizes - truth.lengths()) * (label == "discovered")
        users = np.flatnonzero(counts)
        hits = part.contains(users[:, None], ranked[users])
        scores = {
            name: PER_USER[kind](hits[:, :k], counts[users], k)
            for name, (kind, k) in metrics.items()
            if kind != COVERAGE
        }
        tables.append(pd.DataFrame({"part": label, "pairs": counts[users]} | scores))
    return pd.concat(tables)


def summarised(scores: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Return each part's share of the pairs, its number of users, and their mean scores."""
    parts = pd.concat(scores).groupby("part")
    pairs = parts["pairs"].sum()
    table = parts.mean().drop(columns="pairs")
    return pd.DataFrame({"share": pairs / pairs.sum(), "users": parts.size()}).join(table)
