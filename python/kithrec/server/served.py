"""A model as a server holds it: in row numbers, with all that queries derive from it already built."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from kithrec._util.arrays import Array
from kithrec.data.catalog.features import FeatureColumn, Features, LabelColumn
from kithrec.data.catalog.names import ItemNames, name_column, names_of
from kithrec.data.ids import Ids
from kithrec.data.sparse import SparseRows
from kithrec.errors import KithrecError
from kithrec.models.queries import lists
from kithrec.server.texts import Keys, PackedTexts, Search
from kithrec.storage.events.decoding import EventDecoder
from kithrec.training.state import FittedState

_LEAST_LARGEST_VALUE = 1e6
_MOST_LARGEST_VALUE = 1e12  # Or each update would raise the limit, until one overflowed.
_EXAMPLES = 30


class PackedColumn(LabelColumn):
    """Its labels become Python's strings only if a rule reads them, as hardly any does a million titles."""

    packed: PackedTexts

    @classmethod
    def of_column(cls, column: LabelColumn) -> "PackedColumn":
        packed = cls.__new__(cls)
        vars(packed).update(
            name=column.name, kind=column.kind, members=column.members, packed=PackedTexts.of(column.labels)
        )
        return packed

    @cached_property
    def labels(self) -> Array:
        return np.array(self.packed.at(np.arange(self.members.n_columns)), object)


@dataclass(frozen=True, eq=False)
class Served:
    state: FittedState[Any]  # Its IDs are the row numbers, except for the words of a model of documents.
    users: Keys
    items: Keys
    names: PackedTexts
    item_search: Search
    user_search: Search
    decoder: EventDecoder
    largest_value: float  # Of an event. A larger one might make an update overflow.
    summary: dict[str, Any]  # As /v1/model gives it.
    saved_at: float

    @classmethod
    def of(cls, state: FittedState[Any], names: ItemNames | None, saved_at: float) -> "Served":
        users = Keys.of(state.users)
        items = Keys.of(state.items)
        ids = items.texts.at(np.arange(len(state.items)))
        if names is not None:
            shown = names_of(names, state.items.values).tolist()
        else:
            column = name_column(state.item_features)
            shown = ids if column is None else [name or id for name, id in zip(column.cells(), ids, strict=True)]
        popular = np.argsort(-state.popularity, kind="stable")
        pairs = SparseRows.empty(len(state.users), 0) if state.histories is None else state.histories.pairs
        everyone = np.arange(len(state.users))
        return cls(
            _warmed(_in_numbers(state)),
            users,
            items,
            PackedTexts.of(shown),
            Search.of((shown[j] if shown[j] == ids[j] else f"{shown[j]} {ids[j]}" for j in popular.tolist()), popular),
            Search.of(users.texts.at(everyone), everyone),
            EventDecoder.for_model(state),
            float(np.clip(np.abs(pairs.values).max(initial=0), _LEAST_LARGEST_VALUE, _MOST_LARGEST_VALUE)),
            _summary(state),
            saved_at,
        )

    @property
    def fit_id(self) -> str:
        return str(self.summary["fit_id"])

    def cell(self, column: FeatureColumn, item: int) -> Any:
        if not isinstance(column, LabelColumn):
            return None if np.isnan(column.values[item]).any() else column.values[item].tolist()
        labels = cast(PackedColumn, column).packed.at(column.members.row(item).indices)
        return sorted(labels) if column.kind == "tags" else next(iter(labels), None)


def _in_numbers(state: FittedState[Any]) -> FittedState[Any]:
    catalogue = state.item_features
    if catalogue is not None:
        columns = (PackedColumn.of_column(one) if isinstance(one, LabelColumn) else one for one in catalogue.columns)
        catalogue = Features(tuple(columns), catalogue.id_name)
    no_one = state.user_features and state.user_features.take(
        np.array([-1])
    )  # Its columns tell how to read a visitor's.
    items = Ids(np.arange(len(state.items))) if state.tokeniser is None else state.items
    return replace(
        state, users=Ids(np.arange(len(state.users))), items=items, item_features=catalogue, user_features=no_one
    )


def _warmed(state: FittedState[Any]) -> FittedState[Any]:
    """Asks it each kind of question once. That also shows that it can answer."""
    item = state.items.values[int(state.popularity.argmax())]
    for session in (None, [item]):
        lists.recommend_for(state, 1, session, None, None, 1, {})
    if state.histories is not None:
        user = int(state.histories.pairs.lengths().argmin())
        lists.recommend_arrays(state, 1, user, 1, {})
        with suppress(KithrecError):
            lists.explain(state, 1, user, item, 1)
    with suppress(KithrecError):
        state.item_directions(1)
    state.weights.item_neighbours()
    if state.item_vectors.shape[1]:
        state.cosine_index("item").nearest_to_own(np.zeros(1, np.int32), 1, 1)
    return state


def _summary(state: FittedState[Any]) -> dict[str, Any]:
    return {
        "model": state.model_name,
        "fit_id": state.fit_id,
        "users": len(state.users),
        "items": len(state.items),
        "has_histories": state.histories is not None,
        "takes_texts": state.tokeniser is not None,
        "columns": list(map(_described, state.item_features.columns if state.item_features else ())),
    }


def _described(column: FeatureColumn) -> dict[str, Any]:
    examples = []
    if isinstance(column, LabelColumn) and column.kind in ("category", "tags"):
        examples = column.labels[np.argsort(-column.members.column_counts(), kind="stable")[:_EXAMPLES]].tolist()
    return {"name": column.name, "kind": column.kind, "examples": examples}
