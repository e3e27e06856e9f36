"""The base of every model. A subclass says how to fit, and how to encode a new row."""

import numbers
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

from .._errors import InputError, InputTypeError
from .._limits import Integer, flag, seed
from .._locks import locked
from .._messages import counted, listed, option, quoted, warn
from .._outputs import require_model_output
from .._paths import PathLike
from ..data._ids import OneOrMoreIds
from ..data._interactions import Interactions, as_interactions
from ..data._latest import LatestTimes
from ..evaluation._metrics import Metric
from . import _changes, _file, _turns, _validation
from ._changes import Change
from ._checkpoint import Checkpoint, digest
from ._explaining import Explanations
from ._fitted import Fitted, Learned, popularity
from ._ranges import Range
from ._serving import Serving
from ._text_queries import TextQueries
from ._training import Trainer, Training, Watch, wrapper

_SHAPING = "factors", "hidden_layers", "hidden_size", "group_size"


def require_likes(has_any: object) -> None:
    if not has_any:
        raise InputError("The training data has no like. It needs at least one pair with a positive value.")


class Model(TextQueries, Explanations, Serving):
    """What all models have in common: ``score(u, i) = user vector · item vector + item bias``.

    A parameter left None is chosen from the data, and `params_` shows the choice. This class is for type annotations
    and ``isinstance``; subclassing it is not supported.
    """

    _name: ClassVar[str]  # In model files, whatever a subclass is called.
    _patience: ClassVar[int] = 3
    _row_metrics: ClassVar[tuple[str, ...]] = ()  # Methods that score whole held-out rows, and can stop a fit.
    _places_items: ClassVar[bool] = False  # Whether `_revise` gives new items their vectors.
    _origin: _turns.Origin | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_origin"}

    def _start(self, data: Interactions, params: dict[str, Any], old: Learned | None) -> Trainer:
        """`params` are checked, and have the seed and the thread count filled in.

        For a warm start, `old` is the last fit in the order of `data`, with zeros for what it did not know.
        """
        raise NotImplementedError

    def _revise(self, change: Change, threads: int) -> None:
        """Brings the arrays of `change.fitted`, which are its own, up to date."""
        rows = change.everyone().take(change.users)
        change.fitted.learned.user_vectors[change.users] = self._encode(change.fitted, rows, threads)

    def _ranges(self, data: Interactions, defaults: dict[str, Any]) -> dict[str, Range]:
        """What `tune` searches, around the `defaults` of a fit to `data`. It chooses the epochs by itself."""
        return {}

    def _coupled(self, data: Interactions, defaults: dict[str, Any], point: dict[str, Any]) -> dict[str, Any]:
        """The settings for a `point` within the ranges, where the best value of one follows that of another."""
        return point

    def _dense_seconds(self, data: Interactions) -> float:
        """Roughly how long a fit takes, for a model whose time follows users × items."""
        return 0

    @classmethod
    def _extra_shapes(cls, params: dict[str, Any], n_users: int, n_items: int) -> dict[str, tuple[int, ...]]:
        """The shape of each array in Learned.extra."""
        return {}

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
        """Learns from an `Interactions`, or from a sparse matrix of users × items.

        If it fails, the model stays as it was. After Ctrl-C, the model holds the last whole epoch.

        Parameters
        ----------
        validation
            Held-out data. The epoch with the best `metric` on it is kept, and the fit stops after `patience` epochs
            without a better one (by default a number that suits the model). If it holds new users or documents, four
            fifths of each are encoded and the rest ranked.
        progress
            Whether to show a bar on standard error. None shows one on a terminal, once a fit takes a while.
        callback
            Called after each epoch with the model, which can be queried, and the epoch from 1. True stops the fit.
        warm_start
            Whether to go on from the last fit, matched by ID, with the settings that it chose. The new vectors then
            keep the basis of the old ones.
        checkpoint
            A file that keeps the fit's state after epochs. The same call then goes on from it, after a kill or with
            more `epochs`.
        """
        self._checked(self.get_params())
        data = self._trainable(data)
        if validation is not None:
            validation = as_interactions(validation, "validation", data._users, data._items)
        if metric not in self._row_metrics:
            Metric.parse(metric)
        watch = replace(
            self._watch(progress, callback),
            validate=None if validation is None else _validation.scorer(self, data, validation, metric),
            metric=metric,
            patience=self._patience if patience is None else Integer(1)("patience", patience),
        )
        warm = flag("warm_start", warm_start)
        if checkpoint is not None:
            links = [data._graph.links] if self._uses_friends and data._graph is not None else []
            held = validation and [metric, digest(validation._users, validation._items, validation._rows)]
            subject = digest(data._users, data._items, data._rows, *links), held, warm and self.fit_id_
            watch = replace(watch, checkpoint=self._checkpoint(checkpoint, *subject))
        with _turns.changing(self):
            self._train(*self._begin(data, warm, watch.checkpoint), watch)
        return self

    def update(
        self,
        new_events: Any = None,
        *,
        friends: Any = None,
        remove_users: OneOrMoreIds | None = None,
        remove_items: OneOrMoreIds | None = None,
        refit: bool = False,
    ) -> Self:
        """Adds to the stored histories, and solves again only the users and items that this touches.

        New IDs go after the old ones. If it fails, the model stays as it was. Updates from several threads take turns.

        Parameters
        ----------
        new_events
            An `Interactions`; or a file or a table, which is read as the training data was, and may have no rows.
            A pair that the model already has is merged by the training data's `aggregate`.
        friends
            New links, as a file or a table whose first two columns are users.
        remove_users, remove_items
            IDs to take out, with their vectors, pairs and links, including any in `new_events`.
        refit
            Whether to train on all the stored histories instead, with a warm start. The RBMs and NVDM need that to
            place new items.

        Examples
        --------
        >>> import kithrec as kr
        >>> model = kr.WMF().fit(kr.datasets.synthetic(names=True, random_state=0))
        >>> model.update({"user": ["newcomer"], "item": ["jazz-001"]}).user_ids_[-1]
        'newcomer'
        """
        if not flag("refit", refit) and all(part is None for part in (new_events, friends, remove_users, remove_items)):
            raise InputError("There is nothing to update with. Give new events, new friends, or IDs to remove.")
        with _turns.changing(self):
            change = _changes.apply(self, new_events, friends, remove_users, remove_items)
            self._fitted = self._refitted(change) if refit else self._revised(change)
            if self._origin is not None:
                self._origin.is_updated = True
        change.report_removed()
        return self

    def _refitted(self, change: Change) -> Fitted:
        refitted = self._frozen().fit(change.fitted.as_data(), warm_start=True)._state
        return replace(refitted, latest=change.fitted.latest)

    def _revised(self, change: Change) -> Fitted:
        if len(new := change.fitted.items.values[change.new_items]) and not self._places_items:
            raise InputError(
                f"{self._name} cannot place {counted(len(new), 'new item')} ({listed(new, 3)}) without training. "
                f"Pass {option('refit', True)}, or leave out their events."
            )
        return _changes.settled(self, change)

    def save(self, path: PathLike, *, histories: bool = True) -> None:
        """Writes the model to one file, which :func:`kithrec.load` reads. An old file is replaced whole or not at all.

        The file holds every user's ID, history and friends, so guard it as you do the data. ``histories=False`` leaves
        out the last two, though a user's vector still tells much of their taste.

        It refuses to replace a file of another kind; or, after an `update`, the file that the model came from, if
        someone else has changed that since.
        """
        require_model_output(path)
        with locked(path):  # The state is taken under the lock, so that an older one never replaces a newer.
            origin = self._origin
            if origin is not None:
                origin.require_unchanged(path)
            seal = _file.write(path, self._contents(histories))
            if origin is not None and origin.is_at(path):
                origin.seal = seal

    def _contents(self, histories: bool) -> _file.Contents:
        fitted, given = self._state, self.get_params()
        if not flag("histories", histories):
            if fitted.history is not None and fitted.history.dislikes().nnz:
                warn(f"Dislikes are left out with the histories. To keep them from a list, use {option('deny')}.")
            fitted = fitted.without_histories()
        if not isinstance(given.get("random_state"), int | None):
            given["random_state"] = fitted.params["random_state"]  # A generator is saved as the seed drawn from it.
        return _file.Contents(self._name, self._checked(given), fitted)

    def _watch(self, progress: bool | None, callback: Callable[[Self, int], object] | None) -> Watch:
        if callback is not None and not callable(callback):
            raise InputTypeError(f"callback must be a function of a model and an epoch, not {quoted(callback)}.")
        should_stop = None if callback is None else partial(callback, self)
        return Watch(None if progress is None else flag("progress", progress), should_stop)

    def _checkpoint(self, path: PathLike, data: str, validation: object = None, warm: object = False) -> Checkpoint:
        """A generator counts as no seed, so that the fit goes on with the one that it drew."""
        given = self.get_params()
        if not isinstance(given.get("random_state"), numbers.Integral):
            given.pop("random_state", None)
        return Checkpoint(path, self._checked(given), [self._name, data, validation, warm])

    def _settled_params(self, warm: bool, checkpoint: Checkpoint | None) -> dict[str, Any]:
        params = self._checked(self.get_params()) | {"threads": self._thread_count()}
        if warm:
            params = self._as_last_fitted(params)
        if "random_state" in params:
            drawn = None if checkpoint is None else checkpoint.seed
            params["random_state"] = seed("random_state", params["random_state"] if drawn is None else drawn)
        return params

    def _begin(
        self, data: Interactions, warm: bool = False, checkpoint: Checkpoint | None = None
    ) -> tuple[Trainer, Callable[[Learned], Fitted]]:
        """A trainer before its first epoch, and what makes a fitted state of each of its snapshots."""
        params, old = self._settled_params(warm, checkpoint), None
        if warm:
            old = _changes.realigned(self, self._state, data._users, data._items)
            if not (self._state.items.find(data.item_ids[data._rows.likes().column_counts() > 0]) >= 0).any():
                raise InputError("The data has none of the model's items, so a warm start has nothing to go on from.")
        trainer = self._start(data, params, old)
        known = (
            data._users,
            data._items,
            data._rows,
            data._graph if self._uses_friends else None,
            popularity(data._rows),
        )
        for_updates: dict[str, Any] = {
            "reading": data._reading,
            "low": data._low_pairs(),
            "latest": LatestTimes.of(data._log),
        }
        return trainer, wrapper(self._name, trainer, partial(Fitted, *known, tokeniser=data._tokeniser, **for_updates))

    def _train(self, trainer: Trainer, wrap: Callable[[Learned], Fitted], watch: Watch) -> None:
        before = self._fitted
        try:
            Training(trainer, wrap, partial(setattr, self, "_fitted"), watch).run(self._name)
        except Exception:
            self._fitted = before
            raise
        self._origin = None

    def _as_last_fitted(self, params: dict[str, Any]) -> dict[str, Any]:
        last = self._state.params
        for name in _SHAPING:
            if params.get(name) not in (None, last.get(name)):
                raise InputError(f"A warm start cannot change {name} from {last[name]} to {params[name]}. Fit afresh.")
        afresh = "epochs", "device"
        return {name: last[name] if value is None and name not in afresh else value for name, value in params.items()}

    def _trainable(self, given: object) -> Interactions:
        data = as_interactions(given, "The training data")
        require_likes((data._rows.values > 0).any())
        if self._uses_friends:
            data._required_graph(self._name)
        return data
