"""From a base model and a log's statistics to the value of each signal, for any user and item."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats, Mask, Positions, unit_rows
from kithrec.data.clock import Clock
from kithrec.data.sparse import SparseRows, Terms
from kithrec.models.blend.signals import COLUMN, CONTEXTS, SIGNALS, Signal, columns_of
from kithrec.models.blend.statistics import Statistics, relative_logarithm
from kithrec.models.common.visits import Visits, merged
from kithrec.training.user_rows import UserRows
from kithrec.training.weights import Factors

SPARSE_SOURCES = "neighbours", "close neighbours", "successors", "visits"

_MOST_PER_SIGNAL = 200  # Of the items that a user has not had.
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
    sums: Mapping[int, SparseRows] = MappingProxyType({})  # Of sparse signals, by column, where they are known already.

    @property
    def has_nothing(self) -> Mask:
        return np.asarray((self.own.lengths() == 0) & ~self.vectors.any(axis=1))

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
    scales: Floats  # For each signal, what makes its typical value 1, times its sharpness.

    @classmethod
    def of(cls, base: Factors, statistics: Statistics, everyone: UserRows, threads: int) -> "Sources":
        """The scales are measured on some of `everyone`."""
        sources = cls(base, statistics, np.ones(len(SIGNALS), np.float32))
        active = np.flatnonzero(everyone.history.likes().lengths())
        sample = active[:: len(active) // _SCALING_USERS + 1]
        evidence = sources.evidence(everyone.take(sample), base.user_vectors[sample])
        scales = sources.scales.copy()
        for column in sources.sparse_columns:
            values = sources._sums(evidence, SIGNALS[column], threads).values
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
    def cosine_columns(self) -> list[int]:
        return columns_of("cosine", has_times=self.has_times)

    @cached_property
    def item_columns(self) -> list[int]:
        return columns_of("item", has_times=self.has_times)

    @cached_property
    def sparse_columns(self) -> list[int]:
        return columns_of(*SPARSE_SOURCES, has_times=self.has_times)

    @cached_property
    def lengths(self) -> Floats:
        """Of the items' vectors."""
        vectors = self.base.item_vectors
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)), np.float32)

    @cached_property
    def unit_vectors(self) -> Floats:
        return unit_rows(self.base.item_vectors)

    @cached_property
    def item_signals(self) -> Floats:
        """Items × `item_columns`."""
        bias = self.base.item_bias * self.scales[COLUMN["base bias"]]
        ties = np.abs(self.statistics.neighbours.row_sums())
        usual = ties.sum() / max(np.count_nonzero(ties), 1) or 1  # An item with no neighbours counts as usual.
        crowding = np.log(np.where(ties > 0, ties / usual, 1) + _LEAST_CROWDING).astype(np.float32)
        columns = [bias, relative_logarithm(self.lengths), crowding, self.statistics.item_signals, np.ones_like(bias)]
        return np.ascontiguousarray(np.column_stack(columns)[:, : len(self.item_columns)])

    @cached_property
    def _usual_length(self) -> np.float32:
        return np.float32(self.lengths.mean(dtype=np.float64) or 1)

    @cached_property
    def item_vectors(self) -> Floats:
        """Every dense signal is linear in these: the base's vectors, their directions, and the items' own signals."""
        directions = [self.unit_vectors * self._usual_length] if self.has_times else []
        return np.hstack(
            [self.base.item_vectors, *directions, self.item_signals * (self._usual_length * _ITEM_SIGNAL_SIZE)]
        )

    def related(self, source: str) -> SparseRows | None:
        """Items × items. None stands for the identity."""
        return self._related.get(source)

    @cached_property
    def _related(self) -> dict[str, SparseRows]:
        neighbours = self.statistics.neighbours
        close = neighbours.with_values(np.square(neighbours.values))
        return {"neighbours": neighbours, "close neighbours": close, "successors": self.statistics.successors}

    @cached_property
    def _checked(self) -> "dict[str, kernels.CheckedCsr]":
        return {source: kernels.CheckedCsr(matrix) for source, matrix in self._related.items()}

    def evidence(self, rows: UserRows, vectors: Floats) -> Evidence:
        own = rows.history.likes()
        visits = Visits.of(rows, self.clock)
        context = np.ones((own.n_rows, CONTEXTS), np.float32)
        context[:, 1] = np.log1p(own.lengths())
        absence = 0 if self.clock is None else self.clock.ages(visits.timeline.last_times())
        context[:, 2] = np.log(absence + np.float32(_SHORTEST_ABSENCE))
        return Evidence(vectors, own, visits, context)

    def sum_of_directions(self, evidence: Evidence, signal: Signal, threads: int) -> Floats:
        """The vector whose cosine to an item's is the signal."""
        if signal.half_life is None:
            return evidence.vectors
        sums = np.zeros_like(evidence.vectors)
        kernels.sparse_multiply(merged(evidence.history(signal)), self.unit_vectors, sums, threads)
        return sums

    def directions(self, evidence: Evidence, threads: int) -> list[Floats]:
        """For each of `cosine_columns`."""
        return [unit_rows(self.sum_of_directions(evidence, SIGNALS[column], threads)) for column in self.cosine_columns]

    def query_vectors(self, evidence: Evidence, directions: list[Floats], weights: Floats) -> Floats:
        """Against `item_vectors`, they give the sum of the dense signals. `weights` are users × signals."""
        taste = COLUMN["taste"]
        parts = [evidence.vectors * (weights[:, [taste]] * self.scales[taste])]
        if self.has_times:
            pairs = zip(self.cosine_columns, directions, strict=True)
            parts.append(np.sum([weights[:, [column]] * one for column, one in pairs], axis=0) / self._usual_length)
        parts.append(weights[:, self.item_columns] / (self._usual_length * _ITEM_SIGNAL_SIZE))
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
                self._checked.get(SIGNALS[column].source),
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
        if (related := self._checked.get(signal.source)) is None:
            return merged(evidence.history(signal))
        sums = kernels.sparse_product(evidence.history(signal), related, None, None, _MOST_PER_SIGNAL, threads)
        return SparseRows(*sums, evidence.own.n_columns)


class SignalValues:
    """Every signal of some users, to be read for any items."""

    def __init__(self, sources: Sources, evidence: Evidence, threads: int) -> None:
        self.sources = sources
        self.evidence = evidence
        self.directions = sources.directions(evidence, threads)
        self._sparse = [sources.sparse_signal(evidence, column, threads) for column in sources.sparse_columns]
        self._threads = threads

    def with_sums(self) -> Evidence:
        """From which queries are quick to make, for any weights."""
        pairs = zip(self.sources.sparse_columns, self._sparse, strict=True)
        return self.evidence._replace(sums={column: rows.with_values(np.expm1(rows.values)) for column, rows in pairs})

    def fill(self, users: Positions, items: Positions, out: Floats) -> None:
        """`out` is pairs × signals, and has zeros for those that the log lacks."""
        sources = self.sources
        zeros = np.zeros(len(sources.lengths), np.float32)

        def scores(queries: Floats, vectors: Floats, sparse: SparseRows | None = None) -> Array:
            return kernels.score_pairs(queries, vectors, zeros, users, items, self._threads, sparse)

        taste = COLUMN["taste"]
        out[:, taste] = scores(self.evidence.vectors, sources.base.item_vectors) * sources.scales[taste]
        for column, direction in zip(sources.cosine_columns, self.directions, strict=True):
            out[:, column] = scores(direction, sources.unit_vectors)
        first = sources.item_columns[0]
        out[:, first : first + len(sources.item_columns)] = sources.item_signals.take(items, axis=0)
        for column, rows in zip(sources.sparse_columns, self._sparse, strict=True):
            out[:, column] = scores(self.evidence.vectors[:, :0], sources.base.item_vectors[:, :0], rows)
