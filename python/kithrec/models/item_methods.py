"""The public methods of Model that start from an item: what goes with it, and who should hear of it."""

from typing import Unpack

import pandas as pd

from kithrec.data.ids import OneOrMoreIds
from kithrec.models.internals import ModelBase
from kithrec.models.queries import audience, bought_with
from kithrec.ranking.options import PageOptions, shows_options


class ItemMethods(ModelBase):
    """Each hands its work to the module of its name in `queries`."""

    @shows_options(PageOptions)
    def bought_with(
        self, items: OneOrMoreIds | None = None, n: int = 5, **options: Unpack[PageOptions]
    ) -> pd.DataFrame:
        """Return the items that go with each item: those that are in its baskets more often than in any basket.

        With no baskets, each user's history counts as one, and a warning says so. With kinds, only the target events
        that were not taken back count. An item whose name differs only in a size or a colour is left out.

        Parameters
        ----------
        items, n
            One ID or several, where None means every item; and how many to list for each.
        allow, deny, where, max_per, diversity, offset
            As for :meth:`similar_items`.

        Returns
        -------
        pandas.DataFrame
            Columns ``item, other, rank, score``. The score is the share of the item's baskets that have the other, less
            the share of all baskets that do. A list is shorter where fewer items go with its item.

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

    def audience(self, items: OneOrMoreIds | None = None, n: int = 1000, *, exclude_seen: bool = True) -> pd.DataFrame:
        """Return the users who are likeliest to take each item, by how well it suits them and how active they are.

        Parameters
        ----------
        items, n
            One ID or several, where None means every item; and how many users to list for each. For :class:`Blend`,
            an item needs only a row in the catalogue. One call for many items takes little longer than for one.
        exclude_seen
            Whether to leave out those who have had the item. Those who dislike it are always left out.

        Returns
        -------
        pandas.DataFrame
            Columns ``item, user, rank, score``. Scores compare across users, and are not those of :meth:`recommend`.

        Examples
        --------
        >>> import kithrec as kr
        >>> log = {"user": ["al", "al", "bo", "cy"], "item": ["tea", "cup", "tea", "oats"]}
        >>> kr.ItemKNN().fit(kr.Interactions.from_frame(log)).audience("cup")["user"].tolist()
        ['bo', 'cy']
        """
        return audience.audience(self._state, self._threads, items, n, exclude_seen)
