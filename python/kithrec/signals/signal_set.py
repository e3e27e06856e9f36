"""Some signals over one model's sources, in the form in which the kernels work them out for any user."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._native.joined_rows import JoinedRows
from kithrec._native.padding import padded_halves
from kithrec._util.arrays import Array, Floats, Mask, Positions, gather
from kithrec._util.resources import thread_count
from kithrec.data.events import as_numbers, require_same_kind_of_times
from kithrec.data.sparse import SparseRows
from kithrec.data.time_units import unix_unit
from kithrec.ranking.queries import Queries
from kithrec.ranking.user_batch import UserBatch
from kithrec.signals.base import ItemSignal, ProductSignal, Signal, VectorSignal
from kithrec.signals.shrinkage import shrunk
from kithrec.signals.sources import USUAL_LENGTH, ScaledRows, Sources
from kithrec.training.array_specs import Axis, DenseSpec, Specs

# The next three follow the enums in cpp/blend.
FIXED_REASONS = "other", "seen before", "similar to", "friend", "popular", "new", "trending"
_SHAPES = {"item": 0, "product": 1, "vector": 2, "unit vector": 3, "profile": 4, "placed": 5, "described": 5}
_WEIGHTINGS = "like", "place", "age", "basket", "cart", "overlap"

_SHRINKAGE = "search.shrinkage"  # The names of norms.
_PRESENCE = "search.presence"
_CLASSES = "used", "unused", "all"

_MOST_PER_PRODUCT = 200  # Of the items that a user has not had.
_ITEM_SIGNAL_SIZE = 0.2  # Beside a vector's length. The search rounds them together, so neither may swamp the other.
_SCALING_USERS = 400
_NEWCOMER_AGE = 0.005  # As a share of the span, where times are plain numbers.
_NEWCOMER_SECONDS = 2 * 86_400


class EncodedUsers(NamedTuple):
    batch: UserBatch
    vectors: Floats  # The base model's.
    profiles: Floats  # From their features. There may be no factors.

    @classmethod
    def of(cls, batch: UserBatch, sources: Sources, vectors: Floats | None = None) -> "EncodedUsers":
        """Give users the profiles that the model has of them, and by default its vectors too."""
        users = batch.user_numbers
        if vectors is None and len(users) == 1 and (user := users.item()) >= 0:  # A single request takes slices.
            return cls(batch, sources.base.user_vectors[user : user + 1], sources.profiles.profiles[user : user + 1])
        vectors = gather(sources.base.user_vectors, users) if vectors is None else vectors
        return cls(batch, vectors, gather(sources.profiles.profiles, users))

    def take(self, rows: Array) -> "EncodedUsers":
        return EncodedUsers(self.batch.take(rows), self.vectors[rows], self.profiles[rows])


@dataclass(frozen=True, eq=False)
class SignalSet:
    sources: Sources
    signals: tuple[Signal, ...]
    scales: Floats  # For each signal, what makes its typical value 1.
    # Once they are learned: rows of weights for new items, between which every user's lie. They decide what is shrunk.
    extreme_weights: Floats | None = None

    @classmethod
    def measured(
        cls, sources: Sources, signals: Sequence[Signal], everyone: UserBatch, threads: int, like: Floats | None = None
    ) -> "SignalSet":
        """Make the set, with scales that are measured on some of `everyone`. The products' may be given in `like`."""
        active = np.flatnonzero(everyone.history.likes().lengths())
        sample = EncodedUsers.of(everyone.take(active[:: len(active) // _SCALING_USERS + 1]), sources)
        of_base = 1 / _base_lead(sources, sample, threads)
        scales = np.array([of_base if signal.is_in_base_units else 1 for signal in signals], np.float32)
        for j, signal in enumerate(signals):
            if isinstance(signal, ProductSignal):
                scales[j] = signal.sharpness / _mean_sum(sources, signal, sample, threads) if like is None else like[j]
        return cls(sources, tuple(signals), scales)

    def only(self, columns: Sequence[int]) -> "SignalSet":
        return SignalSet(self.sources, tuple(self.signals[j] for j in columns), self.scales[list(columns)])

    @cached_property
    def item_columns(self) -> list[int]:
        return [j for j, signal in enumerate(self.signals) if isinstance(signal, ItemSignal)]

    @cached_property
    def item_values(self) -> Floats:
        """Items × the signals of `item_columns`."""
        values = np.empty((len(self.sources.lengths), len(self.item_columns)), np.float32)
        for place, column in enumerate(self.item_columns):
            signal = self.signals[column]
            assert isinstance(signal, ItemSignal)
            values[:, place] = signal.values(self.sources) * self.scales[column] * self._applies(signal)
        if self.extreme_weights is not None:
            is_used = ~self.sources.is_unused
            audiences = self.sources.statistics.audiences[is_used]
            weights = self.extreme_weights[:, self.item_columns]
            held = self.sources.held(_SHRINKAGE)
            values[is_used], self.sources.norms[_SHRINKAGE] = shrunk(values[is_used], audiences, weights, held)
        return values

    def _applies(self, signal: Signal) -> Mask:
        return np.asarray((self.sources.is_unused == (signal.applies_to == "unused")) | (signal.applies_to == "all"))

    @cached_property
    def _presence(self) -> Array:
        """For each of _CLASSES, 1 if there are such items. It settles which blocks the search has."""
        is_unused = self.sources.is_unused
        held = self.sources.held(_PRESENCE)
        return np.array([not is_unused.all(), is_unused.any(), 1], np.float64) if held is None else held

    def norms(self) -> dict[str, Array]:
        """Return all that an item's part of the search takes from other items."""
        self.search_vectors(slice(0))  # It asks for each.
        return self.sources.norms | {_PRESENCE: self._presence}

    @staticmethod
    def norm_specs(signals: Sequence[Signal]) -> Specs:
        specs = {signal.name: DenseSpec((1,), 1e-100, 1e30) for signal in signals if isinstance(signal, ItemSignal)}
        specs[USUAL_LENGTH] = DenseSpec((1,), 1e-13, 1e16)
        specs[_SHRINKAGE] = DenseSpec((Axis(_SHRINKAGE),), -1e30, 1e30)
        specs[_PRESENCE] = DenseSpec((len(_CLASSES),), -1, 2)
        return {name: spec._replace(dtype=np.float64, is_optional=True) for name, spec in specs.items()}

    @cached_property
    def _blocks(self) -> tuple[list[ScaledRows], dict[int, int]]:
        """The vector signals' distinct targets, at the usual length; and each one's place, if it has items."""
        blocks: list[ScaledRows] = []
        places: dict[tuple[int, str], int] = {}
        of_signals = {}
        targets = {j: one.targets(self.sources) for j, one in enumerate(self.signals) if isinstance(one, VectorSignal)}
        for column, rows in targets.items():
            signal = self.signals[column]
            if self._presence[_CLASSES.index(signal.applies_to)] or not blocks:
                of_signals[column] = places.setdefault((id(rows), signal.applies_to), len(blocks))
                if of_signals[column] == len(blocks):
                    blocks.append(rows._replace(scales=rows.scales * self.sources.usual_length * self._applies(signal)))
        return blocks, of_signals

    @property
    def _item_scale(self) -> float:
        return float(self.sources.usual_length * _ITEM_SIGNAL_SIZE)

    @cached_property
    def reasons(self) -> Array:
        """The words for the kernel's numbers."""
        return np.array([*dict.fromkeys([*FIXED_REASONS, *(signal.reason for signal in self.signals)])], object)

    @cached_property
    def kernel(self) -> "kernels.Signals":
        sources = self.sources
        steps = [sources.placed, [sources.described]] if sources.content.is_present else [sources.placed]
        start, now, are_dates = sources.clock or (0.0, 0.0, False)
        unit = 0 if are_dates else unix_unit(np.array([start, now]))
        newcomer_age = _NEWCOMER_AGE if unit is None else _NEWCOMER_SECONDS * 1000**unit / max(now - start, 1)
        return kernels.Signals(
            [self._fields(column) for column in range(len(self.signals))],
            self._blocks[0],
            steps,
            self.item_values,
            self._item_scale,
            sources.base.item_vectors.shape[1],
            _MOST_PER_PRODUCT,
            ((start, now, newcomer_age if sources.clock else 0), sources.statistics.audiences, self._has_kinds),
        )

    @property
    def _has_kinds(self) -> bool:
        return any(signal.kind is not None for signal in self.signals)

    def _fields(self, column: int) -> tuple[Any, ...]:
        """Describe a signal as blend::Signal does."""
        signal = self.signals[column]
        scale = float(self.scales[column])
        shape = "item"
        product: tuple[SparseRows | None, bool] = None, False
        if isinstance(signal, ProductSignal):
            shape = "product"
            product = signal.ties(self.sources), signal.is_squared
        elif isinstance(signal, VectorSignal):
            shape = signal.direction
            scale *= (column in self._blocks[1]) / (1 if signal.is_in_base_units else float(self.sources.usual_length))
        by = "like" if signal.by == "place" and signal.half_life is None else signal.by
        kind = -1 if signal.kind is None else signal.kind
        weighting = _WEIGHTINGS.index(by), signal.half_life or 1.0, kind, signal.span
        weighting = (0, 1.0, -1, 1) if shape == "item" else weighting
        place = int(shape == "described"), self._blocks[1].get(column, 0)
        return _SHAPES[shape], weighting, *place, *product, scale, self.reasons.tolist().index(signal.reason)

    def for_kernel(self, users: EncodedUsers) -> tuple[Any, ...]:
        """Describe users as blend::Batch does. A model without a clock sees no times."""
        batch = users.batch
        clock = self.sources.clock
        events = None
        if (log := batch.log) is not None and (clock is not None or self._reads_events):
            if clock is not None:
                require_same_kind_of_times(log.times, clock.are_dates)
            times = None if log.times is None or clock is None else as_numbers(log.times)
            events = log.indptr, log.items, log.standing_values(), times, log.kinds, log.baskets
        return batch.history, events, batch.cart, batch.in_session, users.vectors, users.profiles

    @cached_property
    def _reads_events(self) -> bool:
        return self._has_kinds or any(signal.reads_cart for signal in self.signals)

    def contexts(self, users: EncodedUsers) -> Floats:
        """Return users × contexts: what their weights depend on."""
        return self.kernel.contexts(self.for_kernel(users), thread_count())

    @property
    def search_rows(self) -> JoinedRows:
        """The items' vectors in which every dense signal is linear: each block, and then their own signals."""
        own = ScaledRows(self.item_values, np.full(len(self.item_values), self._item_scale, np.float32))
        return JoinedRows([*self._blocks[0], own])

    def search_vectors(self, items: Array | slice = slice(None)) -> Floats:
        """Return some of `search_rows`, as an array."""
        return self.search_rows[items]

    @property
    def folded(self) -> int:
        """How many of the first factors of `search_vectors` are the next as many, at another scale for each item."""
        blocks = [block.vectors for block in self._blocks[0]]
        return blocks[0].shape[1] if len(blocks) > 1 and blocks[1] is blocks[0] else 0

    def usual_item(self) -> Floats:
        """Return the mean item's row of each block, and then its own signals."""
        sums = [np.einsum("i,ij->j", scales, vectors, dtype=np.float64) for vectors, scales in self._blocks[0]]
        sums.append(self.item_values.sum(axis=0, dtype=np.float64))
        return np.asarray(np.concatenate(sums) / len(self.item_values), np.float32)

    def bias(self, weights: Floats) -> Floats:
        """Sum the items' own signals at some typical weights. Having that in the search's bias keeps it quick."""
        sums = np.einsum("ij,j->i", self.item_values, weights[self.item_columns], dtype=np.float64)
        return np.asarray(sums, np.float32)


class SignalValues:
    """The signals of some users, worked out once so that many weights and items can be tried."""

    def __init__(self, signal_set: SignalSet, users: EncodedUsers, threads: int) -> None:
        self.likes = users.batch.history.likes()
        self._threads = threads
        self._kernel = kernels.SignalValues(signal_set.kernel, signal_set.for_kernel(users), threads)

    def at(self, pairs: SparseRows, columns: Positions) -> Array:
        """Return pairs × the signals of `columns`, padded and in half precision."""
        out = padded_halves(pairs.nnz, len(columns))
        self._kernel.at(pairs, columns, out.view(np.uint16), self._threads)
        return out

    def queries(self, weights: Floats, in_bias: Floats) -> Queries:
        """Make the users' queries from their rows of `weights`, for a search whose bias has those `in_bias`."""
        vectors, sparse = self._kernel.queries(np.ascontiguousarray(weights), in_bias, self._threads)
        return Queries(vectors, np.zeros(len(vectors), bool), SparseRows(*sparse, self.likes.n_columns))


def _mean_sum(sources: Sources, signal: ProductSignal, sample: EncodedUsers, threads: int) -> float:
    """Measure the mean of a product's sums. How many unused items there are must not change what each one scores."""
    one = np.ones(1, np.float32)
    signal = replace(signal, applies_to="used")
    if signal.reads_cart:  # The last few items stand for one.
        signal = replace(signal, by="place", half_life=2)
    values = SignalValues(SignalSet(sources, (signal,), one), sample, threads)
    found = values.queries(np.ones((len(sample.vectors), 1), np.float32), one).sparse
    assert found is not None
    return max(float(np.expm1(found.values).mean(dtype=np.float64)), 1e-12) if found.nnz else 1


def _base_lead(sources: Sources, sample: EncodedUsers, threads: int) -> float:
    """Measure how far the base model scores users' own items above others."""
    base = sources.base
    likes = sample.batch.history.likes()
    others = np.random.default_rng(0).integers(likes.n_columns, size=likes.nnz, dtype=np.int32)
    liked, other = (
        kernels.score_pairs(sample.vectors, base.item_vectors, base.item_bias, likes.row_numbers(), items, threads)
        for items in (likes.indices, others)
    )
    lead = max(abs(liked.mean(dtype=np.float64) - other.mean(dtype=np.float64)), other.std(dtype=np.float64))
    return float(lead) if lead > 1e-9 else 1
