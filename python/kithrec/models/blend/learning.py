"""Learning the mixture from a trial: which candidates each example ranks, and how the sets of weights combine."""

import math

import numpy as np

from kithrec._util.arrays import Floats, Positions, renumbering
from kithrec.data.sparse import SparseRows
from kithrec.models.blend import candidates as each
from kithrec.models.blend.mixture import HIGH, LOW, NEW, OWN, TYPICAL, Mixture, weights_at
from kithrec.models.blend.new_items import NewItems
from kithrec.models.blend.signal_values import SignalValues
from kithrec.models.blend.signals import COLUMN, OF_UNUSED, SIGNALS, usual_weights
from kithrec.models.blend.sources import Evidence, Sources
from kithrec.models.blend.trial import Trial
from kithrec.models.common.visits import merged
from kithrec.models.neighbours.similarities import highest
from kithrec.ranking.queries import Queries
from kithrec.ranking.results import Results
from kithrec.ranking.scorer import Scorer
from kithrec.ranking.user_batch import UserBatch

_FIRST_BEST = 100
_BEST = 50
_SEARCHED_NUMBERS = 20_000_000  # In the vectors of the items among which the best are sought.
_LEAST_ROUNDS = 2
_MOST_ROUNDS = 5
_ENOUGH = 0.9  # Of the best items, the share that must have been candidates already.
_MOST_OWN = 200
_EVENTS_OF_A_SESSION = 4
_EVENTS_OF_A_LIST = 12


def learn_mixture(
    sources: Sources, trial: Trial, new_items: NewItems | None, horizon: float, unheeded: list[int], threads: int
) -> Mixture:
    """`sources` are those of the trial's past. A list's weights lean on a session's, and those on the usual ones.

    The signals of `unheeded` get no weight.
    """
    usual = np.stack([usual_weights()] * 2)
    usual[..., unheeded] = 0
    lists = sources.evidence(trial.lists.rows, sources.base.user_vectors[trial.lists.rows.user_numbers])
    sessions = None
    if trial.sessions is not None:
        sessions = sources.evidence(trial.sessions.rows, sources.base.encode(trial.sessions.rows, threads))
        sessions.context[:, 2] = sessions.context[:, 2].min(initial=0)  # The trial's clock has stopped by then.
    contexts = _range_of(lists.context if sessions is None else np.vstack([lists.context, sessions.context]))
    learner = _Learner(sources, contexts, new_items, unheeded, threads)
    if new_items is not None:
        usual = np.stack([new_items.with_order(trial, contexts, usual[NEW])] * 2)

    if trial.sessions is None or sessions is None:
        of_lists, covariances = learner.learn(lists, trial.lists.targets, usual)
        of_sessions = of_lists
    else:
        of_sessions, covariances = learner.learn(sessions, trial.sessions.targets, usual)
        of_lists = of_sessions
        if (share := _share_of_lists(trial.lists.targets, horizon)) > 0:
            learned, covariances = learner.learn(lists, trial.lists.targets, of_sessions)
            of_lists = of_sessions + np.float32(share) * (learned - of_sessions)
            contexts[TYPICAL] = np.median(lists.context, axis=0)
    of_newcomers = (
        learner.learn(*_as_newcomers(sources, trial, lists), usual)[0] if sources.profiles.is_present else usual
    )
    return Mixture(np.stack([of_lists, of_sessions, of_newcomers]), contexts, covariances)


def _as_newcomers(sources: Sources, trial: Trial, lists: Evidence) -> tuple[Evidence, SparseRows]:
    """The examples that have a profile, with nothing else known of them; and their targets."""
    users = np.flatnonzero(lists.profiles.any(axis=1))
    rows = trial.lists.rows
    nobody = UserBatch.of_new_users(
        rows.history.take(np.full(len(users), -1)), rows.links.take(np.full(len(users), -1))
    )
    evidence = sources.evidence(nobody, np.zeros_like(lists.vectors[users]), lists.profiles[users])
    return evidence, trial.lists.targets.take(users)


def _share_of_lists(targets: SparseRows, horizon: float) -> float:
    """Where users have only a few events within the horizon, the next one is what matters, and has more examples."""
    if not (horizon and targets.nnz):
        return 0
    events = targets.absolute_sum() / targets.n_rows
    return min(max(math.log(events / _EVENTS_OF_A_SESSION, _EVENTS_OF_A_LIST / _EVENTS_OF_A_SESSION), 0), 1)


def _range_of(context: Floats) -> Floats:
    return np.asarray(np.quantile(context, [0.01, 0.5, 0.99], axis=0), np.float32)


class _Learner:
    """The loss is that of a target given that it is a candidate, since only the order near the top matters.

    Nothing stops such weights from lifting items that were no candidates. So the items that they rank best join the
    candidates, and they are fitted again, until few are new.
    """

    def __init__(
        self, sources: Sources, contexts: Floats, new_items: NewItems | None, unheeded: list[int], threads: int
    ) -> None:
        self._sources = sources
        self._contexts = contexts
        self._new_items = new_items
        self._is_used = sources.statistics.audiences > 0
        self._searched = _searched_items(sources)
        self._searched_vectors = sources.vectors_of(self._searched)
        self._columns = [
            column for column in sources.columns if column not in (*OF_UNUSED, COLUMN["novelty"], *unheeded)
        ]
        self._threads = threads

    def learn(self, evidence: Evidence, targets: SparseRows, prior: Floats) -> tuple[Floats, Floats]:
        """The weights, like `prior` (NEW, OWN) × contexts × signals; and the covariances.

        Of the unused items' signals, it learns only the one that sets their level beside the used ones.
        """
        weights = prior.copy()
        covariances = Mixture.usual().covariances
        if not targets.n_rows:
            return weights, covariances
        columns = self._columns
        threads = self._threads
        values = SignalValues(self._sources, evidence, threads)
        summed = values.with_sums()
        context = evidence.context.clip(self._contexts[LOW], self._contexts[HIGH])
        new_targets = each.without(targets, evidence.own)
        pairs = self._best(summed, weights, _FIRST_BEST).union(each.random_items(evidence.own, self._is_used))
        for done in range(1, _MOST_ROUNDS + 1):
            new = each.candidates_of(values, pairs, new_targets, columns)
            weights[NEW], covariances[NEW] = each.fit_columns(new, context, prior[NEW], weights[NEW], columns, threads)
            best = self._best(summed, weights, _BEST)
            if done >= _LEAST_ROUNDS and pairs.contains(best.row_numbers(), best.indices).sum() >= _ENOUGH * best.nnz:
                break
            pairs = pairs.union(best)
        has_own = self._sources.has_times and evidence.own.nnz
        if has_own or self._new_items is not None:
            new = each.candidates_of(values, best, new_targets, columns)
            best = best.with_values(each.scores_of(new, weights_at(context, weights[NEW][:, columns])))
        if self._new_items is not None:
            weights[NEW] = self._new_items.with_level(evidence, context, new_targets, best, weights[NEW])
        weights[OWN] += weights[NEW] - prior[NEW]
        if has_own:
            visits = merged(evidence.history(SIGNALS[COLUMN["all visits"]]))
            visits = visits.where(~self._sources.is_unused[visits.indices])
            own = each.candidates_of(
                values, each.rows_of(Results.of_rows(visits, _MOST_OWN), targets.shape), targets, columns
            )
            own = each.with_rival(own, best, targets)
            weights[OWN], covariances[OWN] = each.fit_columns(
                own, context, weights[OWN], weights[OWN], columns, threads
            )
        return weights, covariances

    def _best(self, evidence: Evidence, weights: Floats, n: int) -> SparseRows:
        """Of the used items that each user has not had."""
        mixture = Mixture(np.tile(weights[NEW], (3, 2, 1, 1)), self._contexts, np.empty(0, np.float32))
        vectors, has_nothing, sparse = mixture.queries(self._sources, evidence, self._threads)
        assert sparse is not None
        items = self._searched
        places = renumbering(np.isin(np.arange(sparse.n_columns), items))
        bias = mixture.bias(self._sources)[items]
        queries = Queries(vectors, has_nothing, sparse.with_columns(places, len(items)))
        excluded = evidence.own.with_columns(places, len(items))
        found = Scorer(self._searched_vectors, bias, bias).top_n(queries, n, excluded, None, self._threads).flattened()
        best = each.rows_of(found._replace(items=items[found.items]), sparse.shape)
        if len(items) == self._is_used.sum():
            return best
        others = each.without(sparse.where((self._is_used & (places < 0))[sparse.indices]), evidence.own)
        return best.union(highest(others, n // 2, self._threads))


def _searched_items(sources: Sources) -> Positions:
    """The used items. Of a large catalogue, the most used and a sample; the rest are reached by the sparse signals."""
    audiences = sources.statistics.audiences
    most = _SEARCHED_NUMBERS // sources.vectors_of(slice(0)).shape[1]
    used = np.argsort(-audiences, kind="stable")[: np.count_nonzero(audiences)]
    head, tail = np.split(used, [most * 3 // 4])
    return np.sort(np.concatenate([head, np.random.default_rng(0).permutation(tail)[: most // 4]])).astype(np.int32)
