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

    def nearest(
        self, vectors: Floats, n: int, skipped: Positions | None, threads: int, rules: Rules | None = None
    ) -> TopN:
        """`skipped` holds one row for each query to leave out: the query itself."""
        count = len(vectors)
        excluded = SparseRows.empty(count, self._scorer.n_items)
        if skipped is not None:
            indptr = np.arange(count + 1, dtype=np.int64)
            excluded = SparseRows(indptr, skipped, np.ones(count, np.float32), self._scorer.n_items)
        if rules is not None:
            rules = replace(rules, allowed=self.has_direction & (True if rules.allowed is None else rules.allowed))
        queries = Queries(unit_rows(vectors), np.zeros(count, bool))
        found = (rules or self._rules).top_n(self._scorer, queries, n, excluded, threads)
        return found._replace(scores=np.clip(found.scores, -1, 1))
