"""Nearest neighbours by cosine."""

from dataclasses import replace
from itertools import islice

import numpy as np

from kithrec._util.arrays import Array, Floats, Mask, Positions, gather, unit_rows
from kithrec._util.resources import thread_count, using_threads
from kithrec._util.threads import elementwise, in_parallel, taken
from kithrec.data.sparse import SparseRows
from kithrec.ranking.cells import CANDIDATES, groups_and_candidates
from kithrec.ranking.queries import Queries
from kithrec.ranking.results import TopN
from kithrec.ranking.rules import Rules
from kithrec.ranking.scorer import Scorer

_LEAST_APPROXIMATED = 20_000  # Fewer queries do not repay the clustering.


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
            if len(allowed) > 4 * (least := max(CANDIDATES, 20 * n)):
                return self._search_cells(rows, n, allowed, least, rules, threads)
        return self._search(self.directions[rows], n, _one_each(rows, self._scorer.n_items), rules, threads)

    def _search_cells(self, rows: Positions, n: int, allowed: Array, least: int, rules: Rules, threads: int) -> TopN:
        found = TopN.empty(len(rows), rules.list_length(self._scorer, len(rows), n))
        found.items[:] = -1
        found.scores[:] = 0
        queries = taken(self.directions, rows)

        def search(job: tuple[Array, Array]) -> None:
            group, places = job
            items = allowed[places]
            own = np.searchsorted(items, rows[group]).clip(max=len(items) - 1).astype(np.int32)
            itself = _one_each(own, len(items)).where(items[own] == rows[group])
            zeros = np.zeros(len(items), np.float32)
            scorer = Scorer(self.directions.take(items, axis=0), zeros, zeros)
            asked = Queries(queries[group], np.zeros(len(group), bool))
            best, scores, found.counts[group] = rules.among(items).top_n(scorer, asked, n, itself, thread_count())
            found.items[group, : best.shape[1]] = gather(items, best.ravel(), -1).reshape(best.shape)
            found.scores[group, : best.shape[1]] = scores.clip(-1, 1)

        jobs = groups_and_candidates(queries, taken(self.directions, allowed), least, threads)
        with using_threads(threads):
            while some := list(islice(jobs, 32 * threads)):
                in_parallel(search, some)
        return found

    def _search(self, directions: Floats, n: int, excluded: SparseRows, rules: Rules, threads: int) -> TopN:
        found = rules.top_n(self._scorer, Queries(directions, np.zeros(len(directions), bool)), n, excluded, threads)
        return found._replace(scores=np.clip(found.scores, -1, 1))
