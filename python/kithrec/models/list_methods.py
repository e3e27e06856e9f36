"""The public methods of Model that rank, score and explain, and their documentation."""

from collections.abc import Mapping
from typing import Any, Unpack

import pandas as pd

from kithrec._util.arrays import Array, Floats
from kithrec._util.paths import PathLike
from kithrec.data.catalog.names import ItemNames
from kithrec.data.ids import Id, OneOrMoreIds
from kithrec.data.interactions import Interactions
from kithrec.models.internals import ModelBase
from kithrec.models.queries import lists
from kithrec.ranking.options import (
    DEFAULT_LENGTH,
    GuestOptions,
    KnownUserOptions,
    ListOptions,
    SimilarOptions,
    shows_options,
)


class ListMethods(ModelBase):
    """Each hands its work to `queries.lists`."""

    @shows_options(ListOptions)
    def recommend(
        self, users: OneOrMoreIds | None = None, n: int = DEFAULT_LENGTH, **options: Unpack[ListOptions]
    ) -> pd.DataFrame:
        """Return the best items for each user.

        Parameters
        ----------
        users
            One ID or several. None means everyone, or everyone in `candidates`.
        n
            The length of each list. A list is shorter where fewer items are left.
        offset
            How many of the first items to pass over. Ranks go on from it, and pages join up to the longer list.
        exclude_seen
            Whether to leave out what the user had in training. Dislikes are always left out.
        only_seen
            Whether to list only what the user has had and not returned, to buy again. It overrides `exclude_seen`.
        allow, deny
            The only items that may appear, and items that may not. IDs hold for everyone. A table of ``user`` and
            ``item`` holds for each user alone, and under `allow` a user with no row in it gets no list.
        candidates
            The items to rank in place of the whole catalogue: IDs, or a table of ``user`` and ``item``. With
            ``exclude_seen=False`` every one that no rule bars comes back, unless `n` is given. Those that the model
            does not know then come last, with a score of NaN.
        session
            What one user has just done, oldest first; or a table of ``user`` and ``item``, which may have ``kind`` and
            ``time``. It follows their history for this call alone. An event with no kind is of the commonest kind
            that is no target.
        cart
            The items in one user's cart, or a table of ``user`` and ``item``. The list is of what else goes in that
            order, and never has those items.
        on_unknown
            What a user who was not in training gets: an error, a guest's list, or no rows. A guest's list is of
            popular items, unless they have a session or a cart.
        where
            Conditions on the catalogue that an item must all meet, such as ``[("price", "<", 20)]``. They are written
            as for :meth:`Interactions.from_frame`. On a column of tags, ``==`` means "has".
        max_per
            A column of the catalogue and the most items of one value in a list, such as ``("brand", 2)``; or several.
        diversity
            From 0 to 1: how far to prefer items unlike those above them, by maximal marginal relevance.
        boost
            Conditions, each with a factor for the odds of the items that meet it: ``[(("margin", ">", 0.4), 2)]``.
            A factor under 1 buries them. Only Blend, the RBMs and NVDM take it, since their scores are log-odds.
        pin
            The rank of each of some items, such as ``{"sku-1": 2}``. Whatever bars an item beats its pin.
        reasons
            Whether to add each row's strongest cause, as ``reason`` and the item or friend behind it, ``reason_id``.

        Returns
        -------
        pandas.DataFrame
            Columns ``user, item, rank, score``. Users come in the order asked, and ties in item order.

        Examples
        --------
        >>> import kithrec as kr
        >>> log = {"user": ["al", "al", "bo", "cy", "di"], "item": ["tea", "jam", "tea", "oats", "tea"]}
        >>> model = kr.Popularity().fit(kr.Interactions.from_frame(log))
        >>> model.recommend("cy")
          user item  rank  score
        0   cy  tea     1   0.75
        1   cy  jam     2   0.25
        """
        return lists.recommend(self._state, self._threads, users, n, options)

    @shows_options(KnownUserOptions)
    def recommend_arrays(
        self, user: Id, n: int = DEFAULT_LENGTH, **options: Unpack[KnownUserOptions]
    ) -> tuple[Array, Floats]:
        """Return one user's best item IDs and their float32 scores, best first. It builds no table, to suit a server.

        `n` and the options are those of :meth:`recommend`, except `candidates` and `reasons`.

        Examples
        --------
        >>> import kithrec as kr
        >>> log = {"user": ["al", "al", "bo", "cy", "di"], "item": ["tea", "jam", "tea", "oats", "tea"]}
        >>> model = kr.Popularity().fit(kr.Interactions.from_frame(log))
        >>> items, scores = model.recommend_arrays("cy", n=1)
        >>> items.tolist(), scores.tolist()
        (['tea'], [0.75])
        """
        return lists.recommend_arrays(self._state, self._threads, user, n, options)

    @shows_options(GuestOptions)
    def recommend_for(
        self,
        items: OneOrMoreIds | Mapping[Any, float] | Interactions | None = None,
        *,
        friends: OneOrMoreIds | None = None,
        features: Mapping[str, Any] | None = None,
        n: int = DEFAULT_LENGTH,
        **options: Unpack[GuestOptions],
    ) -> pd.DataFrame:
        """Return the best items for someone who was not in training.

        Parameters
        ----------
        items
            What they used: IDs, oldest first; or a mapping of ID to value, such as the Series that ``value_counts``
            gives. Items that the model does not know are ignored, with a warning. An `Interactions` describes many
            people, with their times, friends and features.
        friends
            Users of the model whom they follow. Only social models use them.
        features
            Their value in some columns of the users' features. Only :class:`Blend` uses them.
        n, **options
            As for :meth:`recommend`, except `on_unknown`. Tables with a column of users are for many people: those
            of an `Interactions`, and those of the tables in `session` and `cart`.

        Returns
        -------
        pandas.DataFrame
            Columns ``item, rank, score``; for many people, ``user`` too.

        Examples
        --------
        >>> import kithrec as kr
        >>> data = kr.datasets.synthetic(users=100, items=80, events=2000, tastes=4, names=True, random_state=0)
        >>> model = kr.WMF(factors=8, random_state=0).fit(data)
        >>> model.recommend_for(["jazz-001", "jazz-002", "jazz-003"], n=1)["item"].str.startswith("jazz").item()
        True
        """
        return lists.recommend_for(self._state, self._threads, items, friends, features, n, options)

    def write_recommendations(
        self,
        path: PathLike,
        users: OneOrMoreIds | None = None,
        n: int = DEFAULT_LENGTH,
        *,
        names: ItemNames | None = None,
        keep_ids: bool = False,
        raw: bool = False,
        **options: Unpack[ListOptions],
    ) -> None:
        """Streams :meth:`recommend` into a file, in memory that does not grow with the users.

        Parameters
        ----------
        path
            Ends in ``.csv``, ``.tsv`` or ``.parquet``. An old file is replaced whole or not at all.
        users, n, **options
            As for :meth:`recommend`.
        names, keep_ids
            To write in place of the items' IDs, or with `keep_ids` beside them, as :meth:`ItemNames.apply` does.
            By default, `keep_ids` takes the names from the catalogue's column ``name``, ``title`` or ``description``.
        raw
            Whether CSV keeps an ID that a spreadsheet would run as a formula. Otherwise it is escaped.

        Examples
        --------
        >>> import kithrec as kr
        >>> log = {"user": ["al", "al", "bo", "cy", "di"], "item": ["tea", "jam", "tea", "oats", "tea"]}
        >>> model = kr.Popularity().fit(kr.Interactions.from_frame(log))
        >>> model.write_recommendations("lists.csv", "cy", n=1)
        >>> import pathlib
        >>> pathlib.Path("lists.csv").read_text().split()
        ['user,item,rank,score', 'cy,tea,1,0.75']
        """
        lists.write_recommendations(self._state, self._threads, path, users, n, options, names, keep_ids, raw)

    def score(self, users: OneOrMoreIds, items: OneOrMoreIds) -> Floats:
        """Return the float32 score of each (user, item) pair, with the very bits that :meth:`recommend` gives it.

        Give as many `users` as `items`. A single ID on either side is paired with all of the other.

        Examples
        --------
        >>> import kithrec as kr
        >>> log = {"user": ["al", "al", "bo", "cy", "di"], "item": ["tea", "jam", "tea", "oats", "tea"]}
        >>> model = kr.Popularity().fit(kr.Interactions.from_frame(log))
        >>> model.score("cy", ["tea", "jam"]).tolist()
        [0.75, 0.25]
        """
        return lists.score(self._state, self._threads, users, items)

    @shows_options(SimilarOptions)
    def similar_items(
        self, items: OneOrMoreIds | None = None, n: int = 10, **options: Unpack[SimilarOptions]
    ) -> pd.DataFrame:
        """Return the nearest other items, by the cosine of their vectors, or by the weights of ItemKNN and EASE.

        Parameters
        ----------
        items, n
            One ID or several, where None means every item; and how many to list for each.
        same
            A column of the catalogue, or several, in which each must have the value of the item asked about. On a
            column of tags, they must share one.
        allow, deny, where, max_per, diversity, offset
            As for :meth:`recommend`. They restrict the similar items, and not those asked about, and take no
            table of pairs.
        approximate
            Whether to search only the likeliest items for each, which may miss a few. It takes effect for 20,000 or
            more items of a catalogue over 80,000, whose exact search grows as the square of its size.

        Returns
        -------
        pandas.DataFrame
            Columns ``item, similar, rank, score``. An item with no learned vector has no rows, and gets a warning.

        Examples
        --------
        >>> import kithrec as kr
        >>> data = kr.datasets.synthetic(users=100, items=80, events=2000, tastes=4, names=True, random_state=0)
        >>> model = kr.WMF(factors=8, random_state=0).fit(data)
        >>> model.similar_items("jazz-001", n=1)["similar"].str.startswith("jazz").item()
        True
        """
        return lists.similar(self._state, self._threads, "item", items, n, options)

    def similar_users(self, users: OneOrMoreIds | None = None, n: int = 10) -> pd.DataFrame:
        """Return the `n` nearest others to each of `users` (by default everyone), by the cosine of their vectors.

        The columns are ``user, similar, rank, score``. A user with no learned vector has no rows, and gets a warning.

        Examples
        --------
        >>> import kithrec as kr
        >>> data = kr.datasets.synthetic(users=100, items=80, events=2000, tastes=4, names=True, random_state=0)
        >>> model = kr.WMF(factors=8, random_state=0).fit(data)
        >>> model.similar_users("jazz-fan-001", n=1)["similar"].str.startswith("jazz").item()
        True
        """
        return lists.similar(self._state, self._threads, "user", users, n, {})

    def explain(self, user: Id, item: Id, n: int | None = None) -> pd.DataFrame:
        """Split a score into a share for each of the user's likes, and for each friend whom the model uses.

        For the RBMs and NVDM, `method` is "leave-one-out": a share is how far the score would fall without that item
        or friend, and they do not sum to it. For the other models it is "exact", and the shares sum to the score.

        Rows with no `id` complete an exact sum: "others" for those past the first `n`; "average friend" for
        SocialWMF's imagined one; "remainder" where an update has moved items under this user; and "popularity" for what
        an item scores whoever the user is.

        Parameters
        ----------
        user, item
            One ID of each. The user must have a stored history, with up to 10,000 likes under "leave-one-out".
        n
            The most items and friends to list. None lists all.

        Returns
        -------
        pandas.DataFrame
            Columns ``kind, id, share, method``, with the largest share first. `kind` is "item" or "friend".
            For Blend a row is one signal's part, and the column ``signal`` names it.

        Examples
        --------
        >>> import kithrec as kr
        >>> data = kr.datasets.synthetic(users=100, items=80, events=2000, tastes=4, names=True, random_state=0)
        >>> model = kr.WMF(factors=8, random_state=0).fit(data)
        >>> model.explain("jazz-fan-001", "jazz-001", n=2)["kind"].tolist()
        ['item', 'item', 'others']
        """
        return lists.explain(self._state, self._threads, user, item, n)
