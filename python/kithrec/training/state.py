"""Everything that a fit leaves behind. It never changes, so a model swaps it whole and any thread may read it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np

from kithrec._util.array_files import checksum
from kithrec._util.arrays import Array, Floats, Mask, Positions, unit_rows
from kithrec._util.cache import Cache
from kithrec._util.messages import quoted
from kithrec._util.patched import as_patched
from kithrec.data.catalog.features import Features
from kithrec.data.dataset import Dataset
from kithrec.data.event_log import EventLog
from kithrec.data.events import Events
from kithrec.data.graph import Graph
from kithrec.data.histories import Histories
from kithrec.data.ids import Ids
from kithrec.data.kinds import Kinds, is_target
from kithrec.data.readers.schema import NO_KINDS, EventSchema
from kithrec.data.sparse import SparseRows
from kithrec.data.tokeniser import Tokeniser
from kithrec.errors import InputError
from kithrec.ranking.queries import Queries
from kithrec.ranking.scorer import Scorer, query_batches
from kithrec.ranking.similarity import CosineIndex
from kithrec.ranking.user_batch import UserBatch
from kithrec.training.audience_sketch import sketch_audiences
from kithrec.training.data import TrainingData
from kithrec.training.weights import Factors, Params, Weights

_Weights_co = TypeVar("_Weights_co", bound=Weights, covariant=True)

FIT_ID = "fit_id"  # In the cache of weights that came from a file.

_MARKS = np.array([False]), np.array([True])


class Removals(NamedTuple):
    """How many users, items, pairs and events a model's updates have removed on request."""

    since: str  # The ID of the fit before the first removal, which tells the updates of one fit from another's.
    counts: dict[str, int]


@dataclass(frozen=True, eq=False)
class FittedState(Generic[_Weights_co]):
    model_name: str
    weights: _Weights_co
    users: Ids
    items: Ids
    popularity: Floats  # The share of users who like each item.
    histories: Histories | None
    tokeniser: Tokeniser | None = None  # Where the items are words.
    reading: Mapping[str, Any] = field(default_factory=dict)  # The options by which the training data was read.
    validation_scores: tuple[float, ...] = ()
    item_features: Features | None = None  # The catalogue.
    user_features: Features | None = None
    # The identity of each store of events, and the number of its last one that the histories have.
    absorbed: tuple[tuple[str, int], ...] = ()
    removals: Removals | None = None
    erased: Mapping[str, float] = field(default_factory=dict)  # The erasures that it has applied.
    files: tuple[str, ...] = ()  # The digests of the files whose events the histories have.
    cache: Cache = field(default_factory=Cache, init=False)

    def __post_init__(self) -> None:
        if self.item_features is not None:  # A catalogue settles how each item is spelled.
            object.__setattr__(self, "items", self.items.lenient(self.reading.get("retired", ())))

    @classmethod
    def of(cls, model_name: str, weights: Any, data: TrainingData) -> "FittedState[Any]":
        parts = data.users, data.items, data.popularity, data.histories, data.tokeniser, data.reading
        return cls(
            model_name,
            weights,
            *parts,
            item_features=data.item_features,
            user_features=data.user_features,
            files=data.files,
        )

    @property
    def params(self) -> Params:
        return self.weights.params

    @property
    def graph(self) -> Graph | None:
        return None if self.histories is None else self.histories.graph

    @cached_property
    def kinds(self) -> Kinds | None:
        return Kinds.of(self.reading)

    @cached_property
    def uses_log(self) -> bool:
        """Whether a batch of users needs their events: for the model's scores, or to tell what they only browsed."""
        return self.weights.uses_times or self.kinds is not None

    @cached_property
    def schema(self) -> EventSchema:
        """How later rows become events."""
        return EventSchema.of_model(self.reading, self.histories and self.histories.log)

    @cached_property
    def scorer(self) -> Scorer:
        return self.weights.scorer(self.popularity)

    @cached_property
    def user_vectors(self) -> Floats:
        """Users × factors, of which there may be none."""
        if isinstance(self.weights, Factors):
            return self.weights.user_vectors
        return np.empty((len(self.users), 0), np.float32)

    @property
    def item_vectors(self) -> Floats:
        return self.weights.item_vectors if isinstance(self.weights, Factors) else self.scorer.item_vectors

    @property
    def item_bias(self) -> Floats:
        return self.weights.item_bias if isinstance(self.weights, Factors) else self.scorer.item_bias

    @cached_property
    def has_no_vector(self) -> Mask:
        """Whether each user's vector is all zeros."""
        return np.logical_not(self.user_vectors.any(axis=1))

    @cached_property
    def fit_id(self) -> str:
        if FIT_ID in self.weights.cache:
            return str(self.weights.cache[FIT_ID])
        others = self.weights.arrays().values() if self.weights.has_sparse_term else ()
        parts = [part for array in others for part in (array[:3] if isinstance(array, SparseRows) else [array])]
        return checksum(self.user_vectors, self.item_vectors, self.item_bias, *parts)[:16]

    def __getstate__(self) -> dict[str, Any]:
        """The fields, without what the cached properties derived from them."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def require_histories(self, job: str, remedy: str = "Use a file saved with them.") -> Histories:
        if self.histories is None:
            raise InputError(f"This model was saved without histories and friends, and {job} needs them. {remedy}")
        return self.histories

    def as_dataset(self) -> Dataset:
        """The training data. Without histories, it has the IDs and no pairs."""
        pairs, graph, seen, log = self.histories or self._no_histories
        return Dataset(
            pairs,
            self.users,
            self.items,
            graph,
            Events.merge([log.events()], self.schema.aggregate) if log and self.kinds else None,
            reading=self.reading,
            seen=seen,
            is_text=self.tokeniser is not None,
            tokeniser=self.tokeniser,
            item_features=self.item_features,
            user_features=self.user_features,
        )

    def stored_users(self, users: Positions, ids: Array | None = None) -> UserBatch:
        """Return training users, where -1 is a stranger. In a model saved without histories, their rows are empty."""
        pairs, graph, seen, log = self.histories or self._no_histories
        links = self._no_links if graph is None else graph.links
        log = log.take(users) if log and self.uses_log else None
        if users.size == 1 and (user := users.item()) >= 0:  # A single request, for which slices are quicker.
            links = links if graph is None else links.row(user)
            return UserBatch(pairs.row(user), links, users, log, None, seen and seen.row(user), ids, True)
        links = SparseRows.empty(len(users), len(self.users)) if graph is None else links.take(users)
        return UserBatch(pairs.take(users), links, users, log, None, seen and seen.take(users), ids, True)

    @cached_property
    def _no_histories(self) -> Histories:
        return Histories(SparseRows.empty(len(self.users), len(self.items)))

    @cached_property
    def _no_links(self) -> SparseRows:
        """The links of one user who follows nobody."""
        return SparseRows.empty(1, len(self.users))

    def new_rows(self, history: SparseRows) -> UserBatch:
        """Return a batch of people who are not in the model, and follow nobody."""
        return UserBatch.of_new_users(history, SparseRows.empty(history.n_rows, len(self.users)))

    def guests(self, owners: Positions, items: Positions, values: Array, is_ordered: Mask) -> UserBatch:
        """Return a batch of people of whom only some events are known, with NaN for no value.

        `is_ordered` tells for each person whether their events are oldest first. Those then happen now.
        """
        events = self.schema.events(owners, items, values)
        pairs, _, seen, _ = Histories.of_events(events, (len(is_ordered), len(self.items)), self.schema.aggregate)
        log = EventLog.of(events.select(is_ordered[events.users]), pairs.n_rows) if self.uses_log else None
        return self.new_rows(pairs)._replace(log=log, seen=seen)

    def with_later_events(self, user: int, events: Events) -> UserBatch:
        """Return a training user, or with -1 a stranger, with the history that an update would give them."""
        users = np.array([user], np.int32)
        theirs = self.require_histories("events").take(users)
        theirs, events, _ = theirs.ready_for(events, self.schema.aggregate, self.schema.time_unit)
        pairs, _, seen, log = theirs.merged(events, self.schema.aggregate, len(self.items))
        log = log if self.uses_log else None
        return self.stored_users(users)._replace(history=pairs, log=log, seen=seen, is_stored=False)

    def in_own_kinds(self, dataset: Dataset) -> Dataset:
        """Return `dataset` with the model's codes and values for its kinds, and refuse a kind that the model lacks."""
        if self.kinds is not None:
            return dataset.in_kinds(self.kinds)
        if dataset.kinds is None or (events := dataset.events) is None or events.kinds is None:
            return dataset
        for code in events.kinds[~is_target(events.kinds)][:1]:
            raise InputError(f"The model does not know the kind {quoted(dataset.kinds.words()[code])}. {NO_KINDS}")
        return replace(dataset, events=replace(events, kinds=None))

    def rows_in(self, dataset: Dataset, user_ids: Array) -> UserBatch:
        """Return those users as `dataset` has them. If it has no graph, they keep their friends from training."""
        users = self.users.find(user_ids)
        links = dataset.links_for(user_ids, self.users)
        if dataset.graph is None and self.graph is not None:
            links = self.graph.links.take(users)
        elif dataset.graph is None and self.weights.follows_friends and (users >= 0).any():
            self.require_histories("encoding a known user with their friends", "Give the new data a friendship graph.")
        dataset = self.in_own_kinds(dataset)
        log = dataset.log_for(user_ids, self.items) if self.uses_log else None
        features = None
        if dataset.user_features and self.user_features and self.weights.reads_features:
            features = dataset.user_features.take(dataset.users.find(user_ids)).arranged_as(self.user_features)
        history = dataset.rows_for(user_ids, self.items)
        seen = dataset.seen_rows_for(user_ids, self.items)
        return UserBatch(history, links, users, log and self.schema.in_own_unit(log), features, seen, user_ids)

    def encode(self, rows: UserBatch, threads: int) -> Floats:
        if not isinstance(self.weights, Factors):
            return np.empty((rows.history.n_rows, 0), np.float32)
        return _finite(self.weights.encode(rows, threads))

    def queries(self, rows: UserBatch, threads: int) -> Queries:
        queries = self.weights.queries(rows, threads)
        _finite(queries.vectors)
        if queries.sparse is not None:
            _finite(queries.sparse.values)
        return queries

    def stored_queries(self, users: Positions, threads: int, rows: UserBatch | None = None) -> Queries:
        """Return the queries of training users, where -1 is a stranger. `rows` are theirs, if the caller has them."""
        if users.size == 1 and (stored := self._plain_user_vectors) is not None and (user := users.item()) >= 0:
            return Queries(vector := stored[user : user + 1], _MARKS[not np.count_nonzero(vector)])
        if queries := self.weights.stored_queries(users):
            return queries
        self.require_histories("ranking")
        return self.weights.queries_of_histories(rows or self.stored_users(users), threads)

    @cached_property
    def _plain_user_vectors(self) -> Floats | None:
        """The users' vectors, if a stored query is just a row of them. A single request then takes a slice."""
        if type(self.weights).stored_queries is not Factors.stored_queries:
            return None
        vectors, patched, _ = as_patched(self.weights, "user_vectors").parts
        return None if len(patched) else vectors

    def batches(self, count: int) -> list[Array]:
        """Return the numbers up to `count`, in parts whose queries fit in memory."""
        return query_batches(count) if self.weights.has_sparse_term else [np.arange(count)]

    def item_directions(self, threads: int) -> Floats:
        """Unit vectors whose products say how alike two items are."""
        if self.item_vectors.shape[1]:
            return self.cosine_index("item").directions
        return self.cache.get_or_build(audience_directions, self, threads)

    def cosine_index(self, side: Literal["user", "item"]) -> CosineIndex:
        return self.cache.get_or_build(_index_of_users if side == "user" else _index_of_items, self, 1)


def _finite(values: Floats) -> Floats:
    if not np.isfinite(values).all():
        raise InputError("A new row's values are too large for this model. Give them on the training data's scale.")
    return values


def audience_directions(state: FittedState[Weights], threads: int) -> Floats:
    """Return the items' unit vectors by who likes them. A state with only some users needs everyone's in its cache."""
    pairs = state.require_histories("diversity in a model with no vectors").pairs
    return unit_rows(sketch_audiences(pairs, None, threads).sums)


def _index_of_users(state: FittedState[Weights], threads: int) -> CosineIndex:
    is_listed = ~state.has_no_vector
    is_listed[state.users.guests] = False
    return CosineIndex(state.user_vectors, is_listed)


def _index_of_items(state: FittedState[Weights], threads: int) -> CosineIndex:
    """Index the items' vectors, less those that nobody likes, which have only what is left of their start."""
    if (vectors := state.weights.placed_vectors()) is not None:
        return CosineIndex(vectors, np.asarray(vectors.any(axis=1)))
    vectors = state.item_vectors
    return CosineIndex(vectors, np.asarray(vectors.any(axis=1) & (state.popularity > 0)))
