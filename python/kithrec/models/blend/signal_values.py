"""The value of each signal by itself, from which weights are learned and scores explained."""

import numpy as np

from kithrec._native import kernels
from kithrec._native.padding import padded
from kithrec._util.arrays import Array, Floats, Positions
from kithrec._util.resources import thread_count, using_threads
from kithrec._util.threads import in_parallel, runs_of
from kithrec.data.sparse import SparseRows
from kithrec.models.blend.signals import OF_UNUSED, SIGNALS
from kithrec.models.blend.sources import COSINE_SOURCES, SPARSE_SOURCES, Evidence, Sources

_PAIRS_AT_ONCE = 1 << 17


class SignalValues:
    """Every signal of some users, to be read for any items."""

    def __init__(self, sources: Sources, evidence: Evidence, threads: int, columns: list[int] | None = None) -> None:
        """Of the signals of `columns`, by default all."""
        self.sources = sources
        self.evidence = evidence
        wanted = sources.columns if columns is None else columns
        self.directions = {j: sources.direction(evidence, j, threads) for j in sources.cosine_columns if j in wanted}
        self.sparse = {j: sources.sparse_signal(evidence, j, threads) for j in sources.sparse_columns if j in wanted}
        self._threads = threads
        self._zeros = np.zeros(len(sources.lengths), np.float32)

    def with_sums(self) -> Evidence:
        """From which queries are quick to make, for any weights."""
        return self.evidence._replace(
            sums={j: rows.with_values(np.expm1(rows.values)) for j, rows in self.sparse.items()}
        )

    def at(self, users: Positions, items: Positions, columns: list[int]) -> Floats:
        """Pairs × `columns`, padded."""
        sources = self.sources
        is_unused = sources.is_unused[items]
        out = padded(len(users), len(columns))

        def fill(part: slice) -> None:
            of_items = dict(zip(sources.item_columns, sources.item_signals[items[part]].T, strict=True))
            values = np.empty((len(columns), len(users[part])), np.float32)
            for row, column in zip(values, columns, strict=True):
                row[:] = of_items[column] if column in of_items else self._of_pairs(column, users[part], items[part])
                if column not in of_items and SIGNALS[column].source not in SPARSE_SOURCES:
                    row *= is_unused[part] == (column in OF_UNUSED)
            out[part, : len(columns)] = values.T

        with using_threads(self._threads):
            in_parallel(fill, runs_of(len(users), _PAIRS_AT_ONCE))
        return out

    def _of_pairs(self, column: int, users: Positions, items: Positions) -> Array:
        sources = self.sources
        evidence = self.evidence
        source = SIGNALS[column].source

        def scores(queries: Floats, vectors: Floats, sparse: SparseRows | None = None) -> Array:
            return kernels.score_pairs(queries, vectors, self._zeros, users, items, thread_count(), sparse)

        if source == "taste":
            return np.asarray(scores(evidence.vectors, sources.base.item_vectors) * sources.scales[column])
        if source == "profile":
            return np.asarray(scores(evidence.profiles, sources.base.item_vectors) / sources.usual_length)
        if source in COSINE_SOURCES:
            return sources.targets(source).products(self.directions[column], users, items, thread_count())
        rows = self.sparse[column]
        return scores(evidence.vectors[:, :0], sources.base.item_vectors[:, :0], rows)
