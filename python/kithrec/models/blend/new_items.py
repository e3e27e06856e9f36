"""Learning how to rank the items that nobody has used. A trial hides the events of some others, to stand for them."""

import math
from typing import NamedTuple

import numpy as np

from kithrec._native.padding import padded_copy
from kithrec._util.arrays import Floats, Mask
from kithrec.data.sparse import SparseRows
from kithrec.models.blend import candidates as each
from kithrec.models.blend.mixture import HIGH, LOW, weights_at
from kithrec.models.blend.novelty import ArrivalRate
from kithrec.models.blend.signal_values import SignalValues
from kithrec.models.blend.signals import COLUMN, OF_UNUSED
from kithrec.models.blend.sources import Evidence, Sources
from kithrec.models.blend.trial import MOST_EXAMPLES, Examples, Trial
from kithrec.ranking.queries import Queries
from kithrec.ranking.scorer import Scorer

_HIDDEN_SHARE = 0.15
_USUAL_ARRIVALS = 5  # Imagined ones, which are used as much as the hidden items.
_MOST_SEARCHED = 30_000
_BEST = 150
_BEST_AMONG_RIVALS = 20
_USUAL_ODDS = 0.1  # Of an unused item against a used one, where the trial has few examples.


def hidden_items(trial: Trial, is_described: Mask, seed: int) -> Mask:
    """The few best sellers are never hidden, since one of them would be most of what is learned."""
    popularity = trial.past.popularity
    is_usual = (popularity > 0) & (popularity <= np.quantile(popularity[popularity > 0], 0.99, method="lower"))
    return np.asarray(
        is_described & is_usual & (np.random.default_rng([seed, 1]).random(len(is_usual)) < _HIDDEN_SHARE)
    )


def arrival_rate(trial: Trial, is_hidden: Mask, horizon: float) -> ArrivalRate:
    """With times, that of the items first used in the window, which were there for half of it on average.

    Without, a new item has its whole audience still to come, and an old one only the `horizon`'s share of it.
    """
    if trial.window is None:
        return ArrivalRate(1 / horizon, len(is_hidden))
    audiences = trial.window.column_counts()
    is_late = trial.is_candidate & (trial.past.popularity == 0)
    arrivals = audiences[is_late & (audiences > 0)]
    usual = max(int(audiences[is_late | is_hidden].sum()), 1) / max(int((is_late | is_hidden).sum()), 1)
    count = len(arrivals) + _USUAL_ARRIVALS
    return ArrivalRate(2 * (int(arrivals.sum()) / usual + _USUAL_ARRIVALS) / count, count)


class NewItems(NamedTuple):
    sources: Sources  # Those of the trial's past, in which the hidden items have no audience.
    is_new: Mask  # The hidden items, and those first used after the past.
    threads: int

    @property
    def columns(self) -> list[int]:
        return [column for column in self.sources.columns if column in OF_UNUSED]

    def with_order(self, trial: Trial, contexts: Floats, prior: Floats) -> Floats:
        """`prior`, with the weights that rank them among themselves.

        The examples are all their users in the past, who are several times as many as the held-out part has.
        """
        rows = trial.past.all_users()
        theirs = rows.history.where(self.is_new[rows.history.indices] & (rows.history.values > 0))
        users = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(theirs.lengths()))[:MOST_EXAMPLES])
        rows = rows.take(users)
        rows = rows._replace(
            history=rows.history.where(~self.is_new[rows.history.indices]),
            timeline=rows.timeline and rows.timeline.where(~self.is_new[rows.timeline.items]),
        )
        rows, targets = Examples(rows, theirs.take(users)).with_targets()
        if not targets.n_rows:
            return prior
        evidence = self.sources.evidence(rows, self.sources.base.encode(rows, self.threads))
        context = evidence.context.clip(contexts[LOW], contexts[HIGH])
        values = SignalValues(self.sources, evidence, self.threads, self.columns)
        pairs = self._best(values, weights_at(context, prior), _BEST).union(
            each.random_items(evidence.own, self.is_new)
        )
        candidates = each.candidates_of(values, pairs, targets, self.columns)
        return each.fit_columns(candidates, context, prior, prior, self.columns, self.threads)[0]

    def with_level(
        self, evidence: Evidence, context: Floats, targets: SparseRows, rivals: SparseRows, weights: Floats
    ) -> Floats:
        """`weights`, at which the best of them get their share of the targets, beside the scores of the `rivals`."""
        values = SignalValues(self.sources, evidence, self.threads, self.columns)
        by_user = weights_at(context, weights)
        pairs = self._best(values, by_user, _BEST_AMONG_RIVALS)
        rivals = rivals.where(~self.is_new[rivals.indices])
        if not (has_both := (pairs.lengths() > 0) & (rivals.lengths() > 0)).any():
            return weights
        candidates = each.candidates_of(values, pairs, targets, self.columns)
        scores = each.scores_of(candidates, by_user[:, self.columns])
        gaps = each.total_scores(rivals.indptr, rivals.values) - each.total_scores(pairs.indptr, scores)
        level = COLUMN["unused"]
        start = np.zeros_like(weights)
        start[0, level] = np.median(gaps[has_both]) + math.log(_USUAL_ODDS)
        candidates = candidates._replace(features=padded_copy(np.ones((pairs.nnz, 1), np.float32)), offsets=scores)
        candidates = each.with_rival(candidates, rivals, targets)
        return np.asarray(weights + each.fit_columns(candidates, context, start, start, [level], self.threads)[0])

    def _searched(self) -> Mask:
        """The others are reached by the sparse signals."""
        return np.asarray(
            self.is_new & (np.random.default_rng(0).random(len(self.is_new)) * self.is_new.sum() < _MOST_SEARCHED)
        )

    def _best(self, values: SignalValues, weights: Floats, n: int) -> SparseRows:
        """Of those that each user has not had. `weights` are users × signals."""
        content = self.sources.content
        own = values.evidence.own
        vectors = np.sum([weights[:, [j]] * direction for j, direction in values.directions.items()], axis=0)
        sparse = SparseRows.empty(*own.shape)
        for column, rows in values.sparse.items():
            sparse = sparse.plus(rows.with_values(rows.values * weights[rows.row_numbers(), column]))
        bias = content.expected_popularity * weights[:, COLUMN["expected popularity"]].mean()
        scorer = Scorer(content.directions, bias, bias).restricted(self._searched())
        found = scorer.top_n(Queries(vectors, np.zeros(own.n_rows, bool), sparse), n, own, self.is_new, self.threads)
        return each.rows_of(found.flattened(), own.shape)
