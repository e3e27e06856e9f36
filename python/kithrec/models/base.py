"""Model: the public methods and their documentation. Each hands its work to `internals` or `queries`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, Unpack

import pandas as pd

from kithrec._util.arrays import Array, Floats, read_only
from kithrec._util.messages import quoted
from kithrec._util.notebook import card
from kithrec._util.paths import PathLike
from kithrec._util.pickles import exported, is_released, new_form, read_form, shallow_copy
from kithrec.data.catalog.names import ItemNames, as_names
from kithrec.data.ids import Id, OneOrMoreIds
from kithrec.data.interactions import Interactions
from kithrec.models import MODEL_MODULES
from kithrec.models.internals import FitOptions, ModelBase, fit_model, save_model, update_model
from kithrec.models.queries import lists
from kithrec.models.queries import texts as text_queries
from kithrec.models.queries.export import export
from kithrec.models.queries.new_users import rows_of_many
from kithrec.ranking.options import (
    DEFAULT_LENGTH,
    GuestOptions,
    KnownUserOptions,
    ListOptions,
    SimilarOptions,
    shows_options,
)
from kithrec.storage import model_file
from kithrec.storage.old_models import file_of_released
from kithrec.training.update import UpdateRequest


@exported
class Model(ModelBase):
    """What all models have in common: ``score(u, i) = user vector · item vector + item bias + sparse(u, i)``.

    A parameter left None is chosen from the data, and `params_` shows the choice. Every query raises
    `NotFittedError` before `fit`. One that asks about a user, an item or a word that the model does not know raises
    `UnknownIdError`, unless it says otherwise, and other bad input raises `InputError`.

    This class is for type annotations and ``isinstance``; subclassing it outside kithrec is not supported.
    """

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("kithrec.") and cls.__name__ in MODEL_MODULES:
            exported(cls)

    def __copy__(self) -> Self:
        return shallow_copy(self, without=("_origin", "_erased"))

    def __getstate__(self) -> dict[str, Any]:
        attributes = {name: value for name, value in vars(self).items() if name not in vars(ModelBase)}
        state = self._fitted
        return new_form(attributes=attributes, file=state and model_file.to_bytes(state))

    def __setstate__(self, state: dict[str, Any]) -> None:
        algorithm = self._algorithm
        if is_released(state):
            fitted = state.pop("_fitted", None)
            state = new_form(attributes=state, file=fitted and file_of_released(algorithm.name, fitted))
        form = read_form(state)
        vars(self).update(algorithm.added_params | form["attributes"])
        if form["file"] is not None:
            known = model_file.KnownModel(algorithm, list(self.get_params()))
            self._fitted = model_file.from_pickle(form["file"], known)

    def __repr__(self) -> str:
        given = ", ".join(f"{name}={value!r}" for name, value in self.get_params().items() if value is not None)
        return f"{type(self).__name__}({given})"

    def _repr_html_(self) -> str:
        if (state := self._fitted) is None:
            return card(repr(self), "It is not fitted yet.")
        params = self._algorithm.flattened(state.params)
        table = pd.DataFrame({"parameter": list(params), "value": list(map(quoted, params.values()))})
        return card(repr(self), f"It knows {len(state.users):,} users and {len(state.items):,} items.", table)

    @property
    def params_(self) -> dict[str, Any]:
        """The value that each parameter had in the fit. `epochs` counts those behind the vectors that were kept."""
        return dict(self._state.params)

    @property
    def user_ids_(self) -> Array:
        """The ID of each row of `user_embeddings_`."""
        return self._state.users.values

    @property
    def item_ids_(self) -> Array:
        """The ID of each row of `item_embeddings_`."""
        return self._state.items.values

    @property
    def user_embeddings_(self) -> Floats:
        """float32, users × factors, read-only. A row of zeros marks a user who is ranked for by popularity."""
        return read_only(self._state.user_vectors)

    @property
    def item_embeddings_(self) -> Floats:
        """float32, items × factors, read-only."""
        return read_only(self._state.item_vectors)

    @property
    def item_bias_(self) -> Floats:
        """float32, one for each item, read-only: what is added to every user's score of it."""
        return read_only(self._state.item_bias)

    @property
    def item_features_(self) -> pd.DataFrame | None:
        """The catalogue, as a new table with a row for each of `item_ids_`; or None."""
        state = self._state
        return None if state.item_features is None else state.item_features.to_frame("item", state.items.values)

    @property
    def user_features_(self) -> pd.DataFrame | None:
        """The users' features, as a new table with a row for each of `user_ids_`; or None."""
        state = self._state
        return None if state.user_features is None else state.user_features.to_frame("user", state.users.values)

    @property
    def validation_scores_(self) -> list[float]:
        """The validation metric after each epoch that was run; empty without `validation`."""
        return list(self._state.validation_scores)

    @property
    def fit_id_(self) -> str:
        """A digest of the vectors. Vectors from models whose IDs differ must not be mixed."""
        return self._state.fit_id

    def fit(
        self,
        data: Any,
        *,
        validation: Any = None,
        metric: str = "ndcg@20",
        patience: int | None = None,
        progress: bool | None = None,
        callback: Callable[[Self, int], object] | None = None,
        warm_start: bool = False,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Learn from the data. If it fails, the model stays as it was; after Ctrl-C, it holds the last whole epoch.

        Parameters
        ----------
        data
            An `Interactions`, or a sparse matrix of users × items.
        validation, metric, patience
            Held-out data. The epoch with the best `metric` on it is kept, and the fit stops after `patience` epochs
            without a better one (by default a number that suits the model). If it holds new users or documents, four
            fifths of each are encoded and the rest ranked.
        progress
            Whether to show a bar. None shows one on a terminal and in a notebook, once a fit takes a while.
        callback
            Called after each epoch with the model, which can be queried, and the epoch from 1. True stops the fit.
        warm_start
            Whether to go on from the last fit, matched by ID, with the settings that it chose. The new vectors then
            keep the basis of the old ones.
        checkpoint
            A file that keeps the fit's state after epochs. The same call then goes on from it, after a kill or with
            more `epochs`.

        Raises
        ------
        InputError
            If a parameter is out of range, the data has no like or lacks a graph that is needed, or the fit diverges.
        MemoryError
            If the fit would need more memory than there is.

        Examples
        --------
        >>> import kithrec as kr
        >>> train, held_out = kr.split.per_user(kr.datasets.synthetic(random_state=0), random_state=0)
        >>> len(kr.WMF(factors=8, epochs=2).fit(train, validation=held_out).validation_scores_)
        2
        """
        fit_model(self, data, FitOptions(progress, callback, checkpoint, warm_start), validation, metric, patience)
        return self

    def update(
        self,
        new_events: Any = None,
        *,
        friends: Any = None,
        remove_users: OneOrMoreIds | None = None,
        remove_items: OneOrMoreIds | None = None,
        refit: bool = False,
        item_features: Any = None,
        user_features: Any = None,
    ) -> Self:
        """Adds to the stored histories, and solves again only the users and items that this touches.

        New IDs go after the old ones. If it fails, the model stays as it was. Updates from several threads take turns.

        Parameters
        ----------
        new_events
            An `Interactions`; or a file or a table, which is read as the training data was, and may have no rows.
            A pair that the model already has is merged by the training data's `aggregate`. For a model that uses
            times, events that have none count as the latest.
        friends
            New links, as a file or a table whose first two columns are users.
        remove_users, remove_items
            IDs to take out, with their vectors, pairs, links and features, including any in `new_events`. The next
            :meth:`save` also erases those users from a server's default store of events, beside the model's file.
        refit
            Whether to train on all the stored histories instead, with a warm start. The RBMs and NVDM need that to
            place new items.
        item_features, user_features
            A file or a table of IDs and some columns, which replace those columns of those IDs: new stock and prices,
            or new items and users. The IDs are in the column of the training table's name, or else the first.
            A file is read as the training table was; for one of another kind, pass a table.

        Raises
        ------
        InputError
            If the events cannot be read or placed, or the model was saved without histories.
        UnknownIdError
            If an ID to remove is unknown.

        Examples
        --------
        >>> import kithrec as kr
        >>> model = kr.WMF(factors=8).fit(kr.datasets.synthetic(names=True, random_state=0))
        >>> model.update({"user": ["newcomer"], "item": ["jazz-001"]}).user_ids_[-1]
        'newcomer'
        """
        request = UpdateRequest(new_events, friends, item_features, user_features, remove_users, remove_items)
        update_model(self, request, refit)
        return self

    def save(self, path: PathLike, *, histories: bool = True) -> None:
        """Writes the model to one file, which :func:`kithrec.load` reads. An old file is replaced whole or not at all.

        The file holds the catalogue, and every user's ID, history, friends and features. Guard it as you do the data.

        Parameters
        ----------
        path
            By convention it ends in ``.kith``.
        histories
            False leaves out the histories, friends and users' features. A user's vector still tells much of their
            taste, and under Blend of their features.

        Raises
        ------
        OSError
            If the file cannot be written or is of another kind. Also, after an `update`, if it is the file that the
            model came from and someone else has changed it since.

        Examples
        --------
        >>> import kithrec as kr
        >>> log = {"user": ["al", "al", "bo", "cy", "di"], "item": ["tea", "jam", "tea", "oats", "tea"]}
        >>> model = kr.Popularity().fit(kr.Interactions.from_frame(log))
        >>> model.save("model.kith")
        >>> kr.load("model.kith").fit_id_ == model.fit_id_
        True
        """
        save_model(self, path, histories)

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
        exclude_seen
            Whether to leave out what the user had in training. Dislikes are always left out.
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
        allow, deny, where, max_per, diversity
            As for :meth:`recommend`. They restrict the similar items, and not those asked about, and take no
            table of pairs.
        approximate
            Whether to search only the likeliest 20,000 items for each, which may miss some. It takes effect for 20,000
            or more items of a catalogue over 80,000, whose exact search grows as the square of its size.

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

    def transform(self, new_rows: Any) -> Floats:
        """Return a float32 vector for each new user or document. A row with nothing that the model knows gets zeros.

        Parameters
        ----------
        new_rows
            An `Interactions`, matched by ID; a list with the item IDs of each row, or a mapping of ID to value; or a
            sparse matrix with a column for each of `item_ids_`, in that order. A list of strings is texts, for a model
            fitted to a `Corpus`.

        Examples
        --------
        >>> import kithrec as kr
        >>> data = kr.datasets.synthetic(users=100, items=80, events=2000, tastes=4, names=True, random_state=0)
        >>> model = kr.WMF(factors=8, random_state=0).fit(data)
        >>> model.transform([["jazz-001"], {"folk-001": 3}]).shape
        (2, 8)
        """
        state = self._state
        return state.encode(rows_of_many(state, new_rows), self._threads)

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

    def export(
        self, path: PathLike | None = None, *, names: ItemNames | None = None, raw: bool = False
    ) -> dict[str, Array]:
        """Return vectors whose inner products are the scores, for a vector index such as Faiss.

        Two columns follow the factors. An item has its bias and its popularity there. A user has (1, 0), or (0, 1) if
        they are ranked for by popularity. Of a model with a sparse term, such as Blend, this is the dense part alone,
        and a warning says so.

        Parameters
        ----------
        path
            A ``.npz`` file gets the arrays. A ``.parquet`` or ``.csv`` one gets a row for each vector, with columns
            ``kind, id, fit_id, factor_0, ...``.
        names
            Adds ``item_names``.
        raw
            As for :meth:`write_recommendations`.

        Returns
        -------
        dict of numpy.ndarray
            ``user_ids``, ``user_vectors`` (users × (factors + 2)), ``item_ids``, ``item_vectors`` and ``fit_id``.

        Examples
        --------
        >>> import kithrec as kr
        >>> data = kr.datasets.synthetic(users=100, items=80, events=2000, tastes=4, names=True, random_state=0)
        >>> model = kr.WMF(factors=8, random_state=0).fit(data)
        >>> model.export()["user_vectors"].shape
        (100, 10)
        """
        return export(self._state, self._threads, path, as_names(names), raw)

    def nearest_documents(self, texts: str | Iterable[str], n: int = 10) -> pd.DataFrame:
        """Return the `n` training documents nearest to each new text, by cosine. The model must be of a `Corpus`.

        The columns are ``text, document, rank, score``, where ``text`` is the position among those asked. A text with
        no known word gets no rows, and a warning.

        Examples
        --------
        >>> import kithrec as kr
        >>> notes = kr.Corpus.from_texts(["tea, jam, toast", "tea, jam", "rockets, orbit, moon", "rockets, moon"])
        >>> model = kr.WMF(factors=2, random_state=0).fit(notes)
        >>> model.nearest_documents("Rockets reach orbit", n=1)["document"].item() in (2, 3)
        True
        """
        return text_queries.nearest_documents(self._state, self._threads, texts, n)

    def nearest_words(self, words: str | Iterable[str], n: int = 10) -> pd.DataFrame:
        """Return the `n` nearest words to each of `words`, which may be in any case. The model must be of a `Corpus`.

        The columns are ``word, similar, rank, score``, as from :meth:`similar_items`.

        Examples
        --------
        >>> import kithrec as kr
        >>> notes = kr.Corpus.from_texts(["tea, jam, toast", "tea, jam", "rockets, orbit, moon", "rockets, moon"])
        >>> model = kr.WMF(factors=2, random_state=0).fit(notes)
        >>> sorted(model.nearest_words("Tea", n=2)["similar"])
        ['jam', 'toast']
        """
        return text_queries.nearest_words(self._state, self._threads, words, n)

    def complete(self, texts: str | Iterable[str], n: int = 10) -> pd.DataFrame:
        """Return the `n` words that each text lacks and most suggests. The model must be of a `Corpus`.

        The columns are ``text, word, rank, score``, where ``text`` is the position among those asked.

        Examples
        --------
        >>> import kithrec as kr
        >>> notes = kr.Corpus.from_texts(["tea, jam, toast", "tea, jam", "rockets, orbit, moon", "rockets, moon"])
        >>> model = kr.WMF(factors=2, random_state=0).fit(notes)
        >>> model.complete("tea and toast", n=1)["word"].item()
        'jam'
        """
        return text_queries.complete(self._state, self._threads, texts, n)

    def top_words(self, n: int = 10, *, rotate: bool = False) -> pd.DataFrame:
        """Return the words, or items, of each factor. A factor is a contrast, so both of its ends are listed.

        Parameters
        ----------
        n
            The most words for each end.
        rotate
            Whether first to turn the factors (by varimax) until each reads as one topic, and to list only that end.
            They are then not the columns of the vectors.

        Returns
        -------
        pandas.DataFrame
            Columns ``factor, sign, word, rank, weight``, where ``sign`` is 1 or -1.

        Examples
        --------
        >>> import kithrec as kr
        >>> notes = kr.Corpus.from_texts(["tea, jam, toast", "tea, jam", "rockets, orbit, moon", "rockets, moon"])
        >>> model = kr.WMF(factors=2, random_state=0).fit(notes)
        >>> sorted(model.top_words(n=3, rotate=True).groupby("factor")["word"].agg(sorted))
        [['jam', 'tea', 'toast'], ['moon', 'orbit', 'rockets']]
        """
        return text_queries.top_words(self._state, n, rotate)
