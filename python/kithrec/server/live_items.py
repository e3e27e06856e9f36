"""One worker's view of the posted changes to items, laid over the model in service.

Cells and retirements leave the model's weights and indexes shared. Only new items take an update, which is slower, and
so is a step of its own.
"""

import logging
import threading
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from itertools import takewhile
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from kithrec._util.messages import collected_warnings
from kithrec.data.catalog.feature_rows import FeatureRows
from kithrec.data.catalog.features import Features
from kithrec.data.catalog.names import name_column
from kithrec.data.packed_texts import PackedTexts
from kithrec.errors import KithrecError
from kithrec.models.internals import algorithm_of
from kithrec.models.registry import MODELS
from kithrec.ranking.options import Option
from kithrec.ranking.rules import Rules
from kithrec.server.served import OVERVIEWS, ServedModel, catalogue_summary, item_search, version_of, warmed
from kithrec.storage.events.items import changes_after
from kithrec.storage.events.store import EventStore
from kithrec.training.posted_items import RETIRED, ItemChange, changed_rows, new_items, with_changes
from kithrec.training.state import FittedState
from kithrec.training.update import UpdateRequest, change_data

_OF_THE_CATALOGUE = Option, Rules, OVERVIEWS  # The keys of what a state's cache derives from its catalogue.

_log = logging.getLogger("kithrec")


@dataclass
class _View:
    """The changes as one model has them. It does not refer to that model, so that it goes with it."""

    current: ServedModel | None = None  # With every change up to the post `through`.
    through: int = 0
    placed: ServedModel | None = None  # With the new items alone.
    placed_from: object = ()  # What that was made from.
    of_unknown: dict[tuple[str, str], ItemChange] = field(default_factory=dict)  # Changes to items that it lacks.
    considered: int = 0  # The last post that `place` has looked at.


class LiveItems:
    def __init__(self, store: EventStore, has_names_file: bool) -> None:
        self._store = store
        self._has_names_file = has_names_file
        self._changes: dict[tuple[str, str], ItemChange] = {}  # Oldest first.
        self._last = 0
        self._views: WeakKeyDictionary[ServedModel, _View] = WeakKeyDictionary()
        self._lock = threading.RLock()  # For the changes and the views. Requests take none, but to begin a view.
        self._placing = threading.Lock()

    def over(self, served: ServedModel) -> ServedModel:
        """Return the model with the changes."""
        if (view := self._views.get(served)) is None:
            view = self._caught_up(served)
        return view.current or served

    def poll(self) -> None:
        """Read the new changes, and show them in every model. The feed of events logs a store that is away."""
        with suppress(KithrecError):
            changes = changes_after(self._store, self._last)
            with self._lock:
                for change in [
                    one for one in changes if one.number > self._last
                ]:  # Another thread may have been first.
                    self._changes.pop(change[:2], None)
                    self._changes[change[:2]] = change
                    self._last = change.number
                for served in list(self._views):
                    self._caught_up(served)

    def place(self, served: ServedModel) -> None:
        """Give the model the new items, as an update would."""
        with self._placing:
            with self._lock:
                view = self._caught_up(served)
                if view.considered == view.through:
                    return
                view.considered = view.through
                changes = list(view.of_unknown.values())
            state = served.state
            if not (
                algorithm_of(MODELS[state.model_name]).places_new_items and state.histories and state.item_features
            ):
                return
            new = new_items(state, changes)
            # A change of stock or of price does not place them again.
            describing = {name for name, kind in state.item_features.kinds().items() if kind != "number"}
            described = max((one.number for one in changes if one.field in describing), default=0)
            if (source := (new, described) if new else ()) == view.placed_from:
                return
            placed = None
            try:
                with collected_warnings():
                    if rows := changed_rows(state, changes, new):
                        placed = self._with_state(served, _updated(state, rows))
            except KithrecError as error:
                _log.error("The posted new items are in no list. %s", error)
            with self._lock:
                self._caught_up(served, replace(view, placed=placed, placed_from=source, current=None, through=0))

    def _caught_up(self, served: ServedModel, view: _View | None = None) -> _View:
        with self._lock:
            view = view or self._views.get(served) or _View()
            if view.through < self._last:
                later = list(takewhile(lambda one: one.number > view.through, reversed(self._changes.values())))[::-1]
                view.of_unknown |= {one[:2]: one for one in later if served.state.items.find_one(one.item) < 0}
                start = view.placed or served
                current = self._with_changes(view.current or start, later, start.state.item_features)
                version = version_of(served.summary["version"], self._last, view.placed_from)
                view.current = replace(current, summary=current.summary | {"version": version})
                view.through = self._last
            self._views[served] = view
            return view

    def _with_changes(self, served: ServedModel, changes: list[ItemChange], dated: Features | None) -> ServedModel:
        state = served.state
        catalogue = state.item_features
        if catalogue is not None and dated is not None:
            with collected_warnings() as warnings:
                catalogue = with_changes(catalogue, state.items, changes, dated)
            for warning in warnings:
                _log.warning("%s", warning)
        on_offer = np.ones(len(state.items), bool) if served.on_offer is None else served.on_offer.copy()
        for change in changes:
            if change.field == RETIRED and (row := state.items.find_one(change.item)) >= 0:
                on_offer[row] = not change.value
        served = self._with_state(served, _with_catalogue(state, catalogue))
        return replace(served, on_offer=None if on_offer.all() else on_offer)

    def _with_state(self, served: ServedModel, state: FittedState[Any]) -> ServedModel:
        """Return the model with another catalogue, and any more items. A file of names goes before the catalogue."""
        known = len(served.state.items)
        column = None if self._has_names_file else name_column(state.item_features)
        is_renamed = column is not None and column is not name_column(served.state.item_features)
        served = replace(served, state=state, summary=served.summary | catalogue_summary(state))
        if not is_renamed and len(state.items) == known:
            return served
        ids = state.items.texts(np.arange(len(state.items)))
        names = served.names.take(slice(None)) + ids[known:] if column is None else column.cells()
        shown = [name or id for name, id in zip(names, ids, strict=True)]
        return replace(served, names=PackedTexts.of(shown), item_search=item_search(state, ids, shown))


def _updated(state: FittedState[Any], rows: FeatureRows) -> FittedState[Any]:
    """Return the state after an update with those rows. It keeps the ID of the file's fit."""
    change = change_data(state, UpdateRequest(item_features=rows), True)
    weights = algorithm_of(MODELS[state.model_name]).update(state.weights, change, 1)
    grown = {name: getattr(change.data, name) for name in ("items", "popularity", "histories", "item_features")}
    new = replace(state, weights=weights, **grown)
    vars(new)["fit_id"] = state.fit_id
    return warmed(new)


def _with_catalogue(state: FittedState[Any], catalogue: Features | None) -> FittedState[Any]:
    """Return the state with another catalogue of the same items, and the indexes that it has built."""
    new = replace(state, item_features=catalogue)
    own = {one.name for one in fields(state)}
    vars(new).update({name: value for name, value in vars(state).copy().items() if name not in own})
    new.cache.update({key: value for key, value in state.cache.copy().items() if key not in _OF_THE_CATALOGUE})
    return new
