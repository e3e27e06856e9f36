"""Nearest neighbours by cosine."""

from dataclasses import replace

import numpy as np

from kithrec._util.arrays import Floats, Mask, Positions, unit_rows
from kithrec._util.threads import elementwise
from kithrec.data.sparse import SparseRows
from kithrec.ranking.cells import Cells, candidate_count
from kithrec.ranking.queries import Queries
from kithrec.ranking.results import TopN
from kithrec.ranking.rules import Rules
from kithrec.ranking.scorer import Scorer

_LEAST_APPROXIMATED = 20_000  # Fewer queries do not repay the clustering.
_LEAST_CLUSTERED = 80_000  # Among fewer items, the exact search is nearly as quick.


def _one_each(columns: Positions, n_columns: int) -> SparseRows:
    return SparseRows(
        np.arange(len(columns) + 1, dtype=np.int64), columns, np.ones(len(columns), np.float32), n_columns
    )


class CosineIndex:
    """Searches those of `vectors` that `has_direction` marks."""

    def __init__(self, vectors: Floats, has_direction: Mask) -> None:
        zeros = np.zeros(len(vectors), np.float32)
        self.has_direction = has_direction
        self.directions = elementwise(unit_rows, vectors)
        self._rules = Rules(None if has_direction.all() else has_direction)
        self._scorer = Scorer(self.directions, zeros, zeros)

    def nearest(self, vectors: Floats, n: int, threads: int) -> TopN:
        return self._search(
            unit_rows(vectors), n, SparseRows.empty(len(vectors), self._scorer.n_items), self._rules, threads
        )

    def nearest_to_own(
        self, rows: Positions, n: int, threads: int, rules: Rules | None = None, approximate: bool = False
    ) -> TopN:
        """Return the nearest others to each of those rows of the index."""
        if rules is None or (rules.allowed is None and rules.only_filters):
            rules = self._rules
        else:
            rules = replace(rules, allowed=self.has_direction & (True if rules.allowed is None else rules.allowed))
        if approximate and len(rows) >= _LEAST_APPROXIMATED:
            allowed = np.flatnonzero(self.has_direction if rules.allowed is None else rules.allowed)
            candidates = candidate_count(len(allowed), n)
            if len(allowed) > max(_LEAST_CLUSTERED, 3 * candidates):
                cells = Cells.of(self.directions, allowed, candidates, threads)
                order = cells.order_of(rows)
                found = self._search_own(rows[order], n, rules, threads, cells)
                places = np.argsort(order)
                return TopN(found.items[places], found.scores[places], found.counts[places])
        return self._search_own(rows, n, rules, threads)

    def _search_own(self, rows: Positions, n: int, rules: Rules, threads: int, cells: Cells | None = None) -> TopN:
        return self._search(self.directions[rows], n, _one_each(rows, self._scorer.n_items), rules, threads, cells)

    def _search(
        self, directions: Floats, n: int, excluded: SparseRows, rules: Rules, threads: int, cells: Cells | None = None
    ) -> TopN:
        queries = Queries(directions, np.zeros(len(directions), bool))
        found = rules.top_n(self._scorer, queries, n, excluded, threads, cells)
        return found._replace(scores=np.clip(found.scores, -1, 1))
