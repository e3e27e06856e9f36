"""Nearest neighbours by cosine."""

from dataclasses import replace

import numpy as np

from kithrec._util.arrays import Floats, Mask, Positions, unit_rows
from kithrec.data.sparse import SparseRows
from kithrec.scoring.queries import Queries
from kithrec.scoring.results import TopN
from kithrec.scoring.rules import Rules
from kithrec.scoring.scorer import Scorer


class CosineIndex:
    """Searches those of `vectors` that `has_direction` marks."""

    def __init__(self, vectors: Floats, has_direction: Mask) -> None:
        zeros = np.zeros(len(vectors), np.float32)
        self.has_direction = has_direction
        self.directions = unit_rows(vectors)
        self._rules = Rules(None if has_direction.all() else has_direction)
        self._scorer = Scorer(self.directions, zeros, zeros)

    def nearest(self, vectors: Floats, n: int, threads: int) -> TopN:
        return self._search(
            unit_rows(vectors), n, SparseRows.empty(len(vectors), self._scorer.n_items), self._rules, threads
        )

    def nearest_to_own(self, rows: Positions, n: int, threads: int, rules: Rules | None = None) -> TopN:
        """To each of those rows of the index, other than itself."""
        count = len(rows)
        itself = SparseRows(
            np.arange(count + 1, dtype=np.int64), rows, np.ones(count, np.float32), self._scorer.n_items
        )
        if rules is not None:
            rules = replace(rules, allowed=self.has_direction & (True if rules.allowed is None else rules.allowed))
        return self._search(self.directions[rows], n, itself, rules or self._rules, threads)

    def _search(self, directions: Floats, n: int, excluded: SparseRows, rules: Rules, threads: int) -> TopN:
        found = rules.top_n(self._scorer, Queries(directions, np.zeros(len(directions), bool)), n, excluded, threads)
        return found._replace(scores=np.clip(found.scores, -1, 1))
