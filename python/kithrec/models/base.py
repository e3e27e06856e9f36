"""Model: its attributes, and the public methods that fit, update, save and export it. Each hands its work on."""

from collections.abc import Callable
from typing import Any, Self

import pandas as pd

from kithrec._util.arrays import Array, Floats, read_only
from kithrec._util.messages import quoted
from kithrec._util.notebook import card
from kithrec._util.paths import PathLike
from kithrec._util.pickles import exported, is_released, new_form, read_form, shallow_copy
from kithrec.data.catalog.names import ItemNames, as_names
from kithrec.data.ids import OneOrMoreIds
from kithrec.data.readers.feature_tables import FeatureSource
from kithrec.models import MODEL_MODULES
from kithrec.models.erasure import save_without_erased
from kithrec.models.internals import FitOptions, ModelBase, fit_model, update_model
from kithrec.models.item_methods import ItemMethods
from kithrec.models.list_methods import ListMethods
from kithrec.models.queries.export import export
from kithrec.models.queries.new_users import rows_of_many
from kithrec.models.text_methods import TextMethods
from kithrec.storage import model_file
from kithrec.storage.old_models import file_of_released
from kithrec.training.update import UpdateRequest


@exported
class Model(ListMethods, ItemMethods, TextMethods):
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
        return card(repr(self), f"It knows {len(self.user_ids_):,} users and {len(state.items):,} items.", table)

    @property
    def params_(self) -> dict[str, Any]:
        """The value that each parameter had in the fit. `epochs` counts those behind the vectors that were kept."""
        return dict(self._state.params)

    @property
    def user_ids_(self) -> Array:
        """The ID of each row of `user_embeddings_`."""
        return self._state.users.without_guests(self._state.users.values)

    @property
    def item_ids_(self) -> Array:
        """The ID of each row of `item_embeddings_`."""
        return self._state.items.values

    @property
    def user_embeddings_(self) -> Floats:
        """float32, users × factors, read-only. A row of zeros marks a user who is ranked for by popularity."""
        return read_only(self._state.users.without_guests(self._state.user_vectors))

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
        table = None if state.user_features is None else state.user_features.to_frame("user", state.users.values)
        return None if table is None else table.drop(index=table.index[state.users.guests])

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
        query: str | None = None,
        item_feature_query: str | None = None,
        user_feature_query: str | None = None,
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
            :meth:`save` also erases those users from every store of events that the file was served with. From then on
            their rows count only if they are dated later.
        refit
            Whether to train on all the stored histories instead, with a warm start. The RBMs and NVDM need that to
            place new items.
        item_features, user_features
            A file or a table of IDs and some columns, which replace those columns of those IDs: new stock and prices,
            or new items and users. The IDs are in the column of the training table's name, or else the first.
            A file is read as the training table was; for one of another kind, pass a table.
        query, item_feature_query, user_feature_query
            The SELECT for each of those that is a database. By default, the one that gave the training data. Features
            with only a query come from the database of `new_events`.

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
        if item_feature_query is not None:
            given = new_events if item_features is None else item_features
            item_features = FeatureSource("item", given, query=item_feature_query)
        if user_feature_query is not None:
            given = new_events if user_features is None else user_features
            user_features = FeatureSource("user", given, query=user_feature_query)
        request = UpdateRequest(
            new_events, friends, item_features, user_features, remove_users, remove_items, query=query
        )
        update_model(self, request, refit)
        return self

    def save(self, path: PathLike, *, histories: bool = True, force: bool = False) -> None:
        """Writes the model to one file, which :func:`kithrec.load` reads. An old file is replaced whole or not at all.

        The file holds the catalogue, and every user's ID, history, friends and features. Guard it as you do the data.

        Parameters
        ----------
        path
            By convention it ends in ``.kith``.
        histories
            False leaves out the histories, friends and users' features. A user's vector still tells much of their
            taste, and under Blend of their features.
        force
            Whether to replace a file that has been served even with a model that has collapsed.

        Raises
        ------
        InputError
            If the file has been served, and this model has under half of the last good one's users, items, events or
            IDs. What an `update` removed on request does not count.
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
        save_without_erased(self, path, histories, force)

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
