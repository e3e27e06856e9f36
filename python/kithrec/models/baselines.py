"""The baseline that every other model has to beat, and what the plain rules share."""

from dataclasses import replace

import numpy as np

from kithrec._util.arrays import Floats
from kithrec.data.blocks import LocalMatrix
from kithrec.data.histories import Histories
from kithrec.data.kinds import is_target
from kithrec.models.base import Model
from kithrec.ranking.queries import Queries
from kithrec.ranking.shares import Pairs, Shares
from kithrec.training.algorithm import ClosedForm, Problem
from kithrec.training.data import TrainingData, popularity_of
from kithrec.training.weights import ItemScores


def only_targets(data: TrainingData) -> TrainingData:
    """Return the data with its standing target events alone, and with a log only if that has times."""
    if (log := data.log) is None:
        return data
    pairs = data.rows
    if data.kinds is not None:
        log = log.of_likes(pairs)
        log = log.where(is_target(log.column("kinds")))
        pairs = log.sums(pairs.n_columns)
        data = replace(data, matrix=LocalMatrix(pairs), popularity=popularity_of(LocalMatrix(pairs)))
    return replace(data, histories=Histories(pairs, log=log if log.times is not None and len(log) else None))


def own_shares(queries: Queries, item_bias: Floats, pairs: Pairs) -> Shares:
    """Split the scores of a rule whose sparse term is the user's own items."""
    assert queries.sparse is not None
    shares = queries.sparse.values_at(pairs.users, pairs.items).astype(np.float64)[pairs.owners] * pairs.is_the_item
    return Shares(shares, others={"popularity": item_bias[pairs.items].astype(np.float64)})


class _CountLikes(ClosedForm[ItemScores]):
    weights_type = ItemScores

    def solve(self, problem: Problem[ItemScores]) -> ItemScores:
        return ItemScores(params=problem.params, item_bias=only_targets(problem.data).popularity)


class Popularity(Model):
    """Gives everyone the items that the most users like: ``score(u, i) = users who like i / all users``.

    It is the baseline TopPop of Cremonesi, Koren and Turrin 2010. It has no vectors, and the shares are its
    `item_bias_`. With kinds, only target events count.

    Parameters
    ----------
    threads
        As for :class:`WMF`.

    Examples
    --------
    >>> import kithrec as kr
    >>> data = kr.Interactions.from_frame({"user": [1, 2, 2, 3], "item": ["tea", "tea", "jam", "oats"]})
    >>> kr.Popularity().fit(data).recommend(3)["item"].tolist()
    ['tea', 'jam']
    """

    _algorithm = _CountLikes("Popularity")

    def __init__(self, *, threads: int | None = None) -> None:
        self._keep_arguments(locals())
