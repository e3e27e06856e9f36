"""The plain rule of a log with kinds: what the user looked at and has not bought."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kithrec._util.arrays import Array, Floats
from kithrec.data.dataset import Dataset
from kithrec.data.kind_values import conversion_counts
from kithrec.data.kinds import MOST_KINDS, OTHER, is_other
from kithrec.data.sparse import SparseRows
from kithrec.models.base import Model
from kithrec.models.baselines import only_targets, own_shares
from kithrec.ranking.queries import Queries
from kithrec.ranking.scorer import Scorer
from kithrec.ranking.shares import Pairs, Shares
from kithrec.ranking.user_batch import UserBatch
from kithrec.training.algorithm import ClosedForm, Problem
from kithrec.training.array_specs import ITEMS, DenseSpec, Specs
from kithrec.training.weights import Params, Weights

_USUAL_PAIRS = 4  # Each kind and item starts with so many, which convert as often as any do.
_STEP = 2  # Between a user's own items. Popularity adds at most 1, and so reorders none of them.


@dataclass(frozen=True, eq=False, kw_only=True)
class Conversions(Weights):
    has_sparse_term: ClassVar[bool] = True

    item_bias: Floats
    kind_rates: Floats  # The share of each other kind's pairs that have a target event.
    item_rates: Floats  # The same for each item; or zeros, where times order the items instead.

    @classmethod
    def specs(cls, params: Params) -> Specs:
        return {
            "item_bias": DenseSpec((ITEMS,), -1, 2),
            "kind_rates": DenseSpec((MOST_KINDS,), -1, 2),
            "item_rates": DenseSpec((ITEMS,), -1, 2),
        }

    def scorer(self, popularity: Floats) -> Scorer:
        return Scorer.without_vectors(self.item_bias, popularity=self.item_bias)

    def queries(self, rows: UserBatch, threads: int) -> Queries:
        """Number each user's events with unbought items in steps, the weakest first. An item scores its highest."""
        if rows.log is None or (browsed := rows.browsed()) is None:
            return Queries.of_sparse(SparseRows.empty(*rows.history.shape))
        log = rows.log.where(browsed.contains(rows.log.row_numbers(), rows.log.items))
        users = log.row_numbers()
        # The sort is stable, so ties keep the log's order, the latest last.
        order = np.lexsort((self.item_rates[log.items], self.kind_rates[log.column("kinds") - OTHER], users))
        numbers = _STEP * (np.arange(len(log)) - log.indptr[users] + 1).astype(np.float32)
        return Queries.of_sparse(SparseRows.from_triplets(users, log.items[order], numbers, browsed.shape, "max"))

    def exact_shares(self, pairs: Pairs, threads: int) -> Shares:
        return own_shares(self.queries(pairs.rows, threads), self.item_bias, pairs)


def has_browsing(data: Dataset) -> bool:
    """Return whether the data has kinds besides its target events and undos, so that `Reminder` is a rival on it."""
    return data.kinds is not None and bool(data.kinds.others)


def _rates(converted: Array, pairs: Array) -> Array:
    usual = converted.sum() / max(pairs.sum(), 1)
    return np.asarray((converted + _USUAL_PAIRS * usual) / (pairs + _USUAL_PAIRS))


class _CountConversions(ClosedForm[Conversions]):
    weights_type = Conversions

    def solve(self, problem: Problem[Conversions]) -> Conversions:
        data = problem.data
        targets = only_targets(data)
        kind_rates = np.zeros(MOST_KINDS, np.float32)
        item_rates = np.zeros(len(data.items), np.float32)
        if (kinds := data.kinds) is not None and (log := data.log) is not None:
            kind_rates[: len(kinds.others)] = _rates(*conversion_counts(log.events(), data.rows.shape, kinds).T)
            if log.times is None:
                looks = log.where(is_other(log.column("kinds"))).sums(len(data.items))
                converted = looks.where(targets.rows.contains(looks.row_numbers(), looks.indices))
                item_rates[:] = _rates(converted.column_counts(), looks.column_counts())
        return Conversions(
            params=problem.params, item_bias=targets.popularity, kind_rates=kind_rates, item_rates=item_rates
        )


class Reminder(Model):
    """Gives each user the items that they have browsed and not bought, and then those that the most users bought.

    The kind of event that most often ends in a target event comes first, such as carts before views, and within a kind
    the latest. Without times, the items that most often convert come first within a kind. A score tells only the order.
    With no kinds in the data, it is :class:`Popularity`.

    Parameters
    ----------
    threads
        As for :class:`WMF`.

    Examples
    --------
    >>> import kithrec as kr
    >>> log = {"user": [2, 2, 1, 1], "item": ["oats", "oats", "tea", "jam"], "event": ["cart", "buy", "cart", "view"]}
    >>> kr.Reminder().fit(kr.Interactions.from_frame(log, kind="event")).recommend(1)["item"].tolist()
    ['tea', 'jam', 'oats']
    """

    _algorithm = _CountConversions("Reminder")

    def __init__(self, *, threads: int | None = None) -> None:
        self._keep_arguments(locals())
