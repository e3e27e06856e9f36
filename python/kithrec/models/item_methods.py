"""The public methods of Model that start from an item: what goes with it, and who should hear of it."""

from typing import Unpack

import pandas as pd

from kithrec.data.ids import OneOrMoreIds
from kithrec.models.internals import ModelBase
from kithrec.models.queries import bought_with
from kithrec.ranking.options import RuleOptions, shows_options


class ItemMethods(ModelBase):
    """Each hands its work to the module of its name in `queries`."""

    @shows_options(RuleOptions)
    def bought_with(
        self, items: OneOrMoreIds | None = None, n: int = 5, **options: Unpack[RuleOptions]
    ) -> pd.DataFrame:
        """Return the items that go with each item: those in its baskets more often than chance would have it.

        With no baskets, each user's history counts as one, and a note says so. With kinds, only the target events that
        were not taken back count.

        Parameters
        ----------
        items, n
            One ID or several, where None means every item; and how many to list for each.
        **options
            The rules of :meth:`similar_items`.

        Returns
        -------
        pandas.DataFrame
            Columns ``item, other, rank, score``. A list is shorter where fewer items go with its item.

        Examples
        --------
        >>> import kithrec as kr
        >>> orders = ["tea cup milk", "tea cup", "oats milk", "jam bun milk", "jam bun", "oats milk"]
        >>> rows = [(order, item) for order, items in enumerate(orders) for item in items.split()]
        >>> log = {"user": [order for order, _ in rows], "item": [item for _, item in rows]}
        >>> data = kr.Interactions.from_frame(log | {"order": log["user"]}, basket="order")
        >>> kr.Popularity().fit(data).bought_with("tea", n=1)["other"].tolist()
        ['cup']
        """
        return bought_with.bought_with(self._state, self._threads, items, n, options)
