"""The baseline that every other model has to beat."""

from kithrec.models.base import Model
from kithrec.training.algorithm import ClosedForm, Problem
from kithrec.training.weights import ItemScores


class _CountLikes(ClosedForm[ItemScores]):
    weights_type = ItemScores

    def solve(self, problem: Problem[ItemScores]) -> ItemScores:
        return ItemScores(params=problem.params, item_bias=problem.data.popularity)


class Popularity(Model):
    """Gives everyone the items that the most users like: ``score(u, i) = users who like i / all users``.

    It is the baseline TopPop of Cremonesi, Koren and Turrin 2010. It has no vectors, and the shares are its
    `item_bias_`.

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
