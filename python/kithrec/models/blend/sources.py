"""From a base model and a log's statistics to the value of each signal, for any user and item."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats, Mask, gather, unit_rows
from kithrec.data.clock import Clock
from kithrec.data.sparse import SparseRows, Terms
from kithrec.models.blend.content import Content
from kithrec.models.blend.directions import Directions
from kithrec.models.blend.profiles import Profiles
from kithrec.models.blend.signals import (
    COLUMN,
    CONTEXTS,
    ITEM_FEATURES,
    NOTHING,
    SIGNALS,
    TIMES,
    USER_FEATURES,
    Signal,
    columns_of,
)
from kithrec.models.blend.statistics import Statistics, relative_logarithm
from kithrec.models.common.visits import Visits, merged
from kithrec.ranking.user_batch import UserBatch
from kithrec.training.weights import Factors

COSINE_SOURCES = "cosine", "feature cosine", "unused cosine"
SPARSE_SOURCES = "neighbours", "close neighbours", "successors", "visits", "features", "unused features"

_MOST_PER_SIGNAL = 200  # Of the items that a user has not had.
_ESTABLISHED = 5  # Users.
_BEST_SELLERS = 0.995  # As a quantile.
_SCALING_USERS = 1000
_LEAST_CROWDING = 0.02
_SHORTEST_ABSENCE = 0.003  # As a share of the span.
_ITEM_SIGNAL_SIZE = 0.2  # Beside a vector's length. The search rounds them together, so neither may swamp the other.


class Evidence(NamedTuple):
    """What the signals need to know of some users."""

    vectors: Floats  # The base model's.
    own: SparseRows  # Their likes.
    visits: Visits
    context: Floats  # Users × CONTEXTS.
    profiles: Floats  # From their features. There may be no factors.
    sums: Mapping[int, SparseRows] = MappingProxyType({})  # Of sparse signals, by column, where they are known already.

    @property
    def is_newcomer(self) -> Mask:
        """Whether at most their features are known."""
        return np.asarray((self.own.lengths() == 0) & ~self.vectors.any(axis=1))

    @property
    def has_nothing(self) -> Mask:
        return np.asarray(self.is_newcomer & ~self.profiles.any(axis=1))

    def history(self, signal: Signal) -> Terms:
        """How much each of a user's items counts in `signal`."""
        if signal.half_life is None:
            return self.own.binary()
        if signal.source == "visits":
            return self.visits.by_age(signal.half_life)
        return self.visits.by_place(signal.half_life)


@dataclass(frozen=True, eq=False)
class Sources:
    base: Factors
    statistics: Statistics
    content: Content
    profiles: Profiles
    scales: Floats  # For each signal, what makes its typical value 1, times its sharpness.

    @classmethod
    def of(
        cls,
        base: Factors,
        statistics: Statistics,
        content: Content,
        profiles: Profiles,
        everyone: UserBatch,
        threads: int,
    ) -> "Sources":
        """The scales are measured on some of `everyone`."""
        sources = cls(base, statistics, content, profiles, np.ones(len(SIGNALS), np.float32))
        active = np.flatnonzero(everyone.history.likes().lengths())
        sample = active[:: len(active) // _SCALING_USERS + 1]
        evidence = sources.evidence(everyone.take(sample), base.user_vectors[sample])
        scales = sources.scales.copy()
        for column in sources.sparse_columns:
            signal = SIGNALS[column]  # How many unused items there are must not change what each one scores.
            measured = signal._replace(source="features") if signal.source == "unused features" else signal
            values = sources._sums(evidence, measured, threads).values
            scales[column] = SIGNALS[column].sharpness / max(values.mean(dtype=np.float64), 1e-12) if len(values) else 1

        # The base model's scores are in units of the lead that a user's own items have over others.
        owners = evidence.own.row_numbers()
        own = evidence.own.indices
        liked, other = (
            kernels.score_pairs(evidence.vectors, base.item_vectors, base.item_bias, owners, items, threads)
            for items in (own, np.random.default_rng(0).integers(len(base.item_bias), size=len(own), dtype=np.int32))
        )
        lead = max(abs(liked.mean(dtype=np.float64) - other.mean(dtype=np.float64)), other.std(dtype=np.float64))
        scales[[COLUMN["taste"], COLUMN["base bias"]]] = 1 / lead if lead > 1e-9 else 1
        return replace(sources, scales=scales)

    @cached_property
    def clock(self) -> Clock | None:
        return Clock.from_array(self.statistics.clock)

    @property
    def has_times(self) -> bool:
        return self.clock is not None

    @cached_property
    def present(self) -> frozenset[str]:
        has = {TIMES: self.has_times, ITEM_FEATURES: self.content.is_present, USER_FEATURES: self.profiles.is_present}
        return NOTHING.union(*(need for need, is_there in has.items() if is_there))

    @cached_property
    def columns(self) -> list[int]:
        """Of all the signals that the data has."""
        return columns_of(self.present)

    @cached_property
    def cosine_columns(self) -> list[int]:
        return columns_of(self.present, *COSINE_SOURCES)

    @cached_property
    def item_columns(self) -> list[int]:
        return columns_of(self.present, "item")

    @cached_property
    def sparse_columns(self) -> list[int]:
        return columns_of(self.present, *SPARSE_SOURCES)

    @cached_property
    def coldness(self) -> Floats:
        """For each item, how much its features count beside its users: 1 while it has none."""
        return np.asarray(1 / (1 + self.statistics.audiences), np.float32)

    @cached_property
    def is_unused(self) -> Mask:
        """The items that have features, and that the fit saw no user of. Their first few later ones tell too little."""
        audiences = self.statistics.audiences
        is_new = (self.content.novelty != 0) & (audiences < _ESTABLISHED)
        return np.asarray(self.content.is_placed & ((audiences == 0) | is_new))

    @cached_property
    def best_seller_audience(self) -> float:
        return float(np.quantile(self.statistics.audiences, _BEST_SELLERS, method="higher"))

    @cached_property
    def cosine_sources(self) -> list[str]:
        """Those that have a block of `item_vectors`."""
        has_block = self.has_times, self.content.is_present, self.is_unused.any()
        return [source for source, is_there in zip(COSINE_SOURCES, has_block, strict=True) if is_there]

    def targets(self, source: str) -> Directions:
        """The items' side of a cosine."""
        return self.unit if source in ("taste", "cosine") else self.described

    @cached_property
    def lengths(self) -> Floats:
        """Of the items' vectors."""
        vectors = self.base.item_vectors
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)), np.float32)

    @cached_property
    def unit(self) -> Directions:
        inverses = np.divide(1, self.lengths, out=np.zeros_like(self.lengths), where=self.lengths > 1e-30)
        return Directions(((self.base.item_vectors, inverses),))

    @cached_property
    def described(self) -> Directions:
        """Where the items' features place them."""
        return Directions(((self.content.directions, np.ones_like(self.lengths)),))

    @cached_property
    def placed(self) -> Directions:
        """`unit`, moved towards `described`, the more so the fewer users an item has."""
        if not self.content.is_present:
            return self.unit
        share = np.square(self.coldness)
        ((vectors, inverses),) = self.unit.terms
        return Directions(((vectors, inverses * (1 - share)), (self.content.directions, share)))

    @cached_property
    def item_signals(self) -> Floats:
        """Items × `item_columns`."""
        bias = self.base.item_bias * self.scales[COLUMN["base bias"]]
        ties = np.abs(self.statistics.neighbours.row_sums())
        usual = ties.sum() / max(np.count_nonzero(ties), 1) or 1  # An item with no neighbours counts as usual.
        crowding = np.log(np.where(ties > 0, ties / usual, 1) + _LEAST_CROWDING).astype(np.float32)
        columns = [
            bias,
            relative_logarithm(self.lengths),
            crowding,
            *self.statistics.item_signals.T,
            np.ones_like(bias),
        ]
        columns = columns[: len(columns_of(self.present & TIMES, "item"))]
        if (content := self.content).is_present:
            novelty = content.novelty * np.where(self.is_unused, 1, self.coldness)
            columns = [np.where(self.is_unused, 0, column) for column in columns]
            columns += [content.expected_popularity * self.is_unused, self.is_unused, novelty]
        return np.column_stack(columns).astype(np.float32, order="C", copy=False)

    @cached_property
    def usual_item_signals(self) -> Floats:
        """Of an average item."""
        return np.asarray(self.item_signals.mean(axis=0, dtype=np.float64), np.float32)

    @cached_property
    def usual_length(self) -> np.float32:
        """Queries are divided by it, so vectors that a ridge has all but erased count as zeros."""
        mean = self.lengths.mean(dtype=np.float64)
        return np.float32(mean if mean > 1e-12 else 1)

    @cached_property
    def item_vectors(self) -> Floats:
        return self.vectors_of(slice(None))

    def vectors_of(self, items: Array | slice) -> Floats:
        """Every dense signal is linear in these: the base's vectors, each cosine's, and the items' own signals."""
        length = self.usual_length
        blocks: list[tuple[Floats, Array]] = [(self.base.item_vectors, ~self.is_unused)]
        for source in self.cosine_sources:
            ((block, weights),) = self.targets(source).terms
            blocks.append((block, weights * length * (self.is_unused == (source == "unused cosine"))))
        blocks += [(self.item_signals, np.full_like(self.lengths, length * _ITEM_SIGNAL_SIZE))]
        ends = np.cumsum([block.shape[1] for block, _ in blocks])
        vectors = np.empty((len(self.lengths[items]), ends[-1]), np.float32)
        for (block, scales), end in zip(blocks, ends, strict=True):
            np.multiply(block[items], scales[items, None], out=vectors[:, end - block.shape[1] : end])
        return vectors

    def related(self, source: str) -> SparseRows | None:
        """Items × items. None stands for the identity."""
        return None if source == "visits" else self._matrix(source)[0]

    def _checked(self, source: str) -> "kernels.CheckedCsr | None":
        return None if source == "visits" else self._matrix(source)[1]

    def _matrix(self, source: str) -> "tuple[SparseRows, kernels.CheckedCsr]":
        if source not in self._matrices:
            if source in ("features", "unused features"):
                matrix = self.content.feature_neighbours
                matrix = matrix.where(self.is_unused[matrix.indices] == (source == "unused features"))
                matrix = matrix.with_values(matrix.values * np.sqrt(matrix.values))
            else:
                matrix = self.statistics.successors if source == "successors" else self.statistics.neighbours
                matrix = matrix.with_values(np.square(matrix.values)) if source == "close neighbours" else matrix
            self._matrices[source] = matrix, kernels.CheckedCsr(matrix)
        return self._matrices[source]

    @cached_property
    def _matrices(self) -> "dict[str, tuple[SparseRows, kernels.CheckedCsr]]":
        return {}

    def evidence(self, rows: UserBatch, vectors: Floats, profiles: Floats | None = None) -> Evidence:
        """By default, with the profiles that the model has of them."""
        own = rows.history.likes()
        visits = Visits.of(rows, self.clock)
        context = np.ones((own.n_rows, CONTEXTS), np.float32)
        context[:, 1] = np.log1p(own.lengths())
        absence = 0 if self.clock is None else self.clock.ages(visits.timeline.last_times())
        context[:, 2] = np.log(absence + np.float32(_SHORTEST_ABSENCE))
        profiles = gather(self.profiles.profiles, rows.user_numbers) if profiles is None else profiles
        return Evidence(vectors, own, visits, context, profiles)

    def steps(self, signal: Signal) -> Directions:
        """What each of a user's items adds to their side of a cosine."""
        return self.described if signal.reads_features else self.placed

    def direction(self, evidence: Evidence, column: int, threads: int) -> Floats:
        """The unit vector whose product with an item's is the signal."""
        signal = SIGNALS[column]
        if signal.reads_vector:
            return unit_rows(evidence.vectors)
        return unit_rows(self.steps(signal).sums(merged(evidence.history(signal)), threads))

    def directions(self, evidence: Evidence, threads: int) -> list[Floats]:
        """For each of `cosine_columns`. Several signals have the same."""
        keys = [(SIGNALS[column].half_life, SIGNALS[column].reads_features) for column in self.cosine_columns]
        columns = dict(zip(keys, self.cosine_columns, strict=True))
        found = {key: self.direction(evidence, column, threads) for key, column in columns.items()}
        return [found[key] for key in keys]

    def query_vectors(self, evidence: Evidence, directions: list[Floats], weights: Floats) -> Floats:
        """Against `item_vectors`, they give the sum of the dense signals. `weights` are users × signals."""
        taste = COLUMN["taste"]
        parts = [evidence.vectors * (weights[:, [taste]] * self.scales[taste])]
        if self.profiles.is_present:
            parts[0] += evidence.profiles * (weights[:, [COLUMN["profile"]]] / self.usual_length)
        for source in self.cosine_sources:
            pairs = zip(self.cosine_columns, directions, strict=True)
            terms = [weights[:, [column]] * one for column, one in pairs if SIGNALS[column].source == source]
            parts.append(np.sum(terms, axis=0) / self.usual_length)
        parts.append(weights[:, self.item_columns] / (self.usual_length * _ITEM_SIGNAL_SIZE))
        return np.ascontiguousarray(np.hstack(parts))

    def sparse_term(
        self, evidence: Evidence, columns: list[int], of_new: Floats, of_own: Floats, own: SparseRows, threads: int
    ) -> SparseRows:
        """The values of `own`, plus the signals of `columns`, each times its column of the weights."""
        signals = [
            (evidence.sums[column], None, 1.0, _MOST_PER_SIGNAL)
            if column in evidence.sums
            else (
                evidence.history(SIGNALS[column]),
                self._checked(SIGNALS[column].source),
                float(self.scales[column]),
                _MOST_PER_SIGNAL,
            )
            for column in columns
        ]
        weights = np.ascontiguousarray(of_new), np.ascontiguousarray(of_own)
        return SparseRows(*kernels.sum_signals(signals, *weights, own, threads), own.n_columns)

    def sparse_signal(self, evidence: Evidence, column: int, threads: int) -> SparseRows:
        ones = np.ones((evidence.own.n_rows, 1), np.float32)
        own = evidence.own.with_values(np.zeros(evidence.own.nnz))
        return self.sparse_term(evidence, [column], ones, ones, own, threads)

    def _sums(self, evidence: Evidence, signal: Signal, threads: int) -> SparseRows:
        """Before the logarithm."""
        if (related := self._checked(signal.source)) is None:
            return merged(evidence.history(signal))
        sums = kernels.sparse_product(evidence.history(signal), related, None, None, _MOST_PER_SIGNAL, threads)
        return SparseRows(*sums, evidence.own.n_columns)
