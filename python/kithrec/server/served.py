"""A fitted state made ready to serve: compact, with all that queries derive from it already built."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kithrec._util.arrays import Array, Mask
from kithrec.data.catalog.features import FeatureColumn, Features, LabelColumn
from kithrec.data.catalog.names import ItemNames, name_column, names_of
from kithrec.data.packed_texts import PackedTexts
from kithrec.data.user_changes import digest_of
from kithrec.errors import KithrecError
from kithrec.models.queries.bought_with import basket_index
from kithrec.models.queries.new_users import rows_of_one
from kithrec.ranking.explanations import explain
from kithrec.ranking.recommender import Recommender
from kithrec.ranking.request import ListRequest
from kithrec.server.search import WordSearch
from kithrec.storage.events.decoding import EventDecoder
from kithrec.training.state import FittedState

# An event's value may be as large as the model's largest, within these bounds. With no upper one, each update would
# raise the limit until one overflowed.
_VALUE_LIMIT_BOUNDS = 1e6, 1e12
_EXAMPLES = 30

OVERVIEWS = "overviews"  # Their key in a state's cache.


@dataclass
class ErasedRows:
    """The rows of users who were erased after the model was saved. Each worker keeps its own up to date."""

    rows: frozenset[int] = frozenset()
    source: object = None  # The erasures that they follow from.


@dataclass(frozen=True, eq=False)
class ServedModel:
    state: FittedState[Any]
    names: PackedTexts  # Of the items.
    item_search: WordSearch
    user_search: WordSearch
    decoder: EventDecoder
    largest_value: float  # Of an event. A larger one might make an update overflow.
    summary: dict[str, Any]  # As /v1/model gives it.
    saved_at: float
    user_digests: Array  # As erasures name them.
    erased: ErasedRows = field(default_factory=ErasedRows)
    on_offer: Mask | None = None  # False for each item that a post has retired.

    @property
    def version(self) -> tuple[str, float]:
        """What tells this model from the next. An update of the catalogue may keep the ID of the fit."""
        return self.state.fit_id, self.saved_at

    @property
    def stamp(self) -> dict[str, str]:
        """The fields by which an answer says what gave it."""
        return {"fit_id": self.state.fit_id, "version": self.summary["version"]}

    @classmethod
    def of(cls, state: FittedState[Any], names: ItemNames | None, saved_at: float, checksum: str = "") -> "ServedModel":
        ids = state.items.texts(np.arange(len(state.items)))
        if names is not None:
            shown = names_of(names, state.items.values).tolist()
        else:
            column = name_column(state.item_features)
            shown = ids if column is None else [name or id for name, id in zip(column.cells(), ids, strict=True)]
        everyone = state.users.without_guests(np.arange(len(state.users)))
        largest = np.abs(state.histories.pairs.values).max(initial=0) if state.histories else 0
        return cls(
            warmed(_compact(state)),
            PackedTexts.of(shown),
            item_search(state, ids, shown),
            WordSearch.of(state.users.texts(everyone), everyone),
            EventDecoder.for_model(state),
            float(np.clip(largest, *_VALUE_LIMIT_BOUNDS)),
            _summary(state) | {"version": version_of(checksum, shown)},
            saved_at,
            np.array([int(digest_of(user), 16) for user in state.users.values.tolist()], np.uint64),
        )


def item_search(state: FittedState[Any], ids: list[str], names: list[str]) -> WordSearch:
    popular = np.argsort(-state.popularity, kind="stable")
    lines = (names[j] if names[j] == ids[j] else f"{names[j]} {ids[j]}" for j in popular.tolist())
    return WordSearch.of(lines, popular)


def version_of(*parts: object) -> str:
    """Return a digest of `parts` that is the same in every process."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _compact(state: FittedState[Any]) -> FittedState[Any]:
    """Return the state with its IDs and labels in flat arrays, since workers cannot share Python's strings."""
    return replace(
        state,
        users=state.users.compact(),
        items=state.items.compact(),
        item_features=state.item_features and _compact_table(state.item_features),
        user_features=state.user_features and _compact_table(state.user_features),
    )


def _compact_table(table: Features) -> Features:
    columns = (
        replace(column, label_ids=column.label_ids.compact()) if isinstance(column, LabelColumn) else column
        for column in table.columns
    )
    return replace(table, columns=tuple(columns))


def warmed(state: FittedState[Any]) -> FittedState[Any]:
    """Ask each kind of question once, so that its indexes are built. That also shows that the model can answer."""
    recommender = Recommender(state, 1)
    item = np.array([state.popularity.argmax()], np.int32)
    for session in (None, state.items.take(item)):
        recommender.recommend(rows_of_one(state, session, None), ListRequest(1))
    if state.histories is not None:
        user = state.stored_users(np.array([state.histories.pairs.lengths().argmin()], np.int32))
        recommender.recommend(user, ListRequest(1))
        with suppress(KithrecError):
            explain(state, user, recommender.query(user), item, 1, 1)
        state.cache.get_or_build(basket_index, state, 1)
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
        "users": len(state.users) - len(state.users.guests),
        "has_histories": state.histories is not None,
        "takes_texts": state.tokeniser is not None,
        "kinds": list(state.kinds.codes()) if state.kinds else [],
        **catalogue_summary(state),
    }


def catalogue_summary(state: FittedState[Any]) -> dict[str, Any]:
    return {
        "items": len(state.items),
        "columns": list(map(_column_summary, state.item_features.columns if state.item_features else ())),
    }


def _column_summary(column: FeatureColumn) -> dict[str, Any]:
    examples = []
    if isinstance(column, LabelColumn) and column.kind in ("category", "tags"):
        examples = column.labels[np.argsort(-column.members.column_counts(), kind="stable")[:_EXAMPLES]].tolist()
    return {"name": column.name, "kind": column.kind, "examples": examples}
