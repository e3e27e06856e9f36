"""Item-based nearest neighbours."""

from typing import ClassVar

from kithrec._util.limits import Limit, Real
from kithrec.data.sparse import SparseRows
from kithrec.models.base import Model
from kithrec.models.neighbours.weights import NEIGHBOURS, ItemWeights, require_memory_for_neighbours
from kithrec.signals.similarities import LONGEST_HISTORY, bounded, nearest_items
from kithrec.training.algorithm import ClosedForm, Problem, with_defaults
from kithrec.training.search_space import LinearRange, LogRange, Range
from kithrec.training.weights import Params

_DEFAULTS = {"neighbours": 200, "history_discount": 0.5, "popularity_discount": 0.3}


class _FindNeighbours(ClosedForm[ItemWeights]):
    weights_type = ItemWeights
    limits: ClassVar[dict[str, Limit]] = {
        "neighbours": NEIGHBOURS,
        "history_discount": Real(0, 2),
        "popularity_discount": Real(0, 1),
    }

    def solve(self, problem: Problem[ItemWeights]) -> ItemWeights:
        params = with_defaults(problem.params, _DEFAULTS)
        likes = bounded(problem.data.rows.likes(), LONGEST_HISTORY)
        require_memory_for_neighbours(self.name, likes, params["neighbours"])
        discounts = params["history_discount"], params["popularity_discount"]
        return ItemWeights(
            params=params, neighbours=nearest_items(likes, params["neighbours"], *discounts, problem.threads)
        )

    def search_space(self, rows: SparseRows, defaults: Params) -> dict[str, Range]:
        return {
            "neighbours": LogRange(20, 1000, whole=True),
            "history_discount": LinearRange(0, 1.2),
            "popularity_discount": LinearRange(0, 0.8),
        }


class ItemKNN(Model):
    """Item neighbours (Deshpande and Karypis 2004): ``score(u, j) = Σ s(i, j)`` over the user's likes i.

    ``s(i, j) = c(i, j) / (c(i, i)^(1 − p) · c(j, j)^p)``, where ``c`` counts the users who like both items. It sees
    likes alone, as ones, and has no vectors. A millionth of its popularity is added to each item, to settle ties.

    Parameters
    ----------
    neighbours
        How many of the highest ``s(i, j)`` each item i keeps. By default 200.
    history_discount
        A user with n likes counts ``n^−history_discount`` in ``c``. By default 0.5; 0 counts all alike.
    popularity_discount
        ``p``, from 0 to 1. By default 0.3. With 0.5, ``s`` is the cosine, and less favours popular items.
    threads
        As for :class:`WMF`.

    Examples
    --------
    >>> import kithrec as kr
    >>> log = {"user": [1, 1, 2, 3, 4], "item": ["tea", "jam", "tea", "oats", "oats"]}
    >>> kr.ItemKNN().fit(kr.Interactions.from_frame(log)).recommend(2)["item"].tolist()
    ['jam', 'oats']
    """

    _algorithm = _FindNeighbours("ItemKNN")

    def __init__(
        self,
        *,
        neighbours: int | None = None,
        history_discount: float | None = None,
        popularity_discount: float | None = None,
        threads: int | None = None,
    ) -> None:
        self._keep_arguments(locals())
