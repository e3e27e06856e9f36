"""The value of each signal by itself, from which weights are learned and scores explained."""

import numpy as np

from kithrec._native import kernels
from kithrec._native.padding import padded
from kithrec._util.arrays import Array, Floats, Positions
from kithrec.data.sparse import SparseRows
from kithrec.models.blend.signals import (
    COLUMN,
    SIGNALS,
)
from kithrec.models.blend.sources import Evidence, Sources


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

    def at(self, users: Positions, items: Positions) -> Floats:
        """Pairs × the sources' `columns`, padded."""
        sources = self.sources
        evidence = self.evidence
        zeros = np.zeros(len(sources.lengths), np.float32)

        def scores(queries: Floats, vectors: Floats, sparse: SparseRows | None = None) -> Array:
            return kernels.score_pairs(queries, vectors, zeros, users, items, self._threads, sparse)

        out = padded(len(users), len(sources.columns))
        place = {column: j for j, column in enumerate(sources.columns)}
        taste = COLUMN["taste"]
        out[:, place[taste]] = scores(evidence.vectors, sources.base.item_vectors) * sources.scales[taste]
        if sources.profiles.is_present:
            out[:, place[COLUMN["profile"]]] = (
                scores(evidence.profiles, sources.base.item_vectors) / sources.usual_length
            )
        for column, direction in zip(sources.cosine_columns, self.directions, strict=True):
            if SIGNALS[column].source == "cosine":
                out[:, place[column]] = scores(direction, sources.unit_vectors)
            else:
                out[:, place[column]] = scores(direction, sources.content.directions) * sources.coldness[items]
        out[:, [place[column] for column in sources.item_columns]] = sources.item_signals.take(items, axis=0)
        for column, rows in zip(sources.sparse_columns, self._sparse, strict=True):
            out[:, place[column]] = scores(evidence.vectors[:, :0], sources.base.item_vectors[:, :0], rows)
        return out
