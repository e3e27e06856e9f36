"""The weight of each signal, and the scores that follow from it."""

from typing import NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Floats
from kithrec.models.blend.signals import CONTEXTS, SIGNALS, usual_weights
from kithrec.models.blend.sources import Evidence, Sources
from kithrec.ranking.queries import Queries
from kithrec.ranking.scorer import Scorer
from kithrec.training.array_specs import DenseSpec, Specs

LIST = 0  # It serves for some time.
SESSION = 1  # It wants its very next event.
NEWCOMER = 2  # Only their features are known.
NEW = 0  # Items that the user has not had.
OWN = 1
LOW = 0
TYPICAL = 1
HIGH = 2

LARGEST_WEIGHT = 1e4


class Mixture(NamedTuple):
    signal_weights: Floats  # (LIST, SESSION, NEWCOMER) × (NEW, OWN) × contexts × signals.
    contexts: Floats  # (LOW, TYPICAL, HIGH) × contexts, of the users from whom they were learned.
    covariances: Floats  # (NEW, OWN) × signals × signals, among a user's candidates. Zeros where nothing was learned.

    @staticmethod
    def specs() -> Specs:
        return {
            "signal_weights": DenseSpec((3, 2, CONTEXTS, len(SIGNALS)), -2 * LARGEST_WEIGHT, 2 * LARGEST_WEIGHT),
            "contexts": DenseSpec((3, CONTEXTS), -100, 100),
            "covariances": DenseSpec((2, len(SIGNALS), len(SIGNALS))),
        }

    @classmethod
    def usual(cls) -> "Mixture":
        contexts = np.zeros((3, CONTEXTS), np.float32)
        contexts[:, 0] = 1
        covariances = np.zeros((2, len(SIGNALS), len(SIGNALS)), np.float32)
        return cls(np.tile(usual_weights(), (3, 2, 1, 1)), contexts, covariances)

    def of_users(self, evidence: Evidence) -> tuple[Floats, Floats]:
        """Users × signals, for new items and for their own."""
        timeline = evidence.visits.timeline
        is_session = (timeline.lengths() > 0) & (timeline.are_dates is None)
        weights = self.signal_weights[np.where(evidence.is_newcomer, NEWCOMER, np.where(is_session, SESSION, LIST))]
        context = evidence.context.clip(self.contexts[LOW], self.contexts[HIGH])
        return weights_at(context, weights[:, NEW]), weights_at(context, weights[:, OWN])

    def typical(self, items: int) -> Floats:
        """For each signal, in the list of a typical user."""
        weights: Floats = weights_at(self.contexts[[TYPICAL]], self.signal_weights[LIST, items])[0]
        return weights

    def scorer(self, sources: Sources) -> Scorer:
        return Scorer(sources.item_vectors, self.bias(sources), sources.statistics.newcomer_scores)

    def bias(self, sources: Sources) -> Floats:
        """The items' own signals for a typical user. Having them in the bias keeps the search quick."""
        weights = self.typical(NEW)[sources.item_columns]
        return np.asarray(np.einsum("ij,j->i", sources.item_signals, weights, dtype=np.float64), np.float32)

    def queries(self, sources: Sources, evidence: Evidence, threads: int) -> Queries:
        of_new, of_own = self.of_users(evidence)
        directions = sources.directions(evidence, threads)
        own = evidence.own
        extra = np.zeros(own.nnz, np.float32)
        # The sparse term also carries what the dense signals add for a user's own items.
        if sources.has_times and (of_own != of_new).any():
            differences = sources.query_vectors(evidence, directions, of_own - of_new)
            zeros = np.zeros(own.n_columns, np.float32)
            extra = kernels.score_pairs(
                differences, sources.item_vectors, zeros, own.row_numbers(), own.indices, threads
            )
        columns = sources.sparse_columns
        sparse = sources.sparse_term(
            evidence, columns, of_new[:, columns], of_own[:, columns], own.with_values(extra), threads
        )
        of_new[:, sources.item_columns] -= self.typical(NEW)[sources.item_columns]
        has_nothing = evidence.has_nothing
        of_new[has_nothing] = 0
        return Queries(sources.query_vectors(evidence, directions, of_new), has_nothing, sparse)


def weights_at(context: Floats, weights: Floats) -> Floats:
    """Users × signals, from contexts × signals or one such for each user. A row's bits do not depend on the others."""
    total: Floats = context[:, [0]] * weights[..., 0, :]
    for place in range(1, CONTEXTS):
        total += context[:, [place]] * weights[..., place, :]
    return total
