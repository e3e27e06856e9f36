"""Learning the mixture from a trial: which candidates each example ranks, and how the sets of weights combine."""

import math

import numpy as np

from kithrec._util.arrays import Array, Floats, Mask
from kithrec.data.sparse import SparseRows
from kithrec.models.blend.mixture import HIGH, LOW, NEW, OWN, TYPICAL, Mixture, weights_at
from kithrec.models.blend.signal_values import SignalValues
from kithrec.models.blend.signals import COLUMN, SIGNALS, usual_weights
from kithrec.models.blend.softmax import Candidates, fit_weights
from kithrec.models.blend.sources import Evidence, Sources
from kithrec.models.blend.trial import Trial
from kithrec.models.common.visits import merged
from kithrec.scoring.results import Results
from kithrec.training.user_rows import UserRows

_FIRST_BEST = 100
_BEST = 50
_BEST_UNUSED = 40
_RANDOM = 25
_LEAST_ROUNDS = 2
_MOST_ROUNDS = 5
_ENOUGH = 0.9  # Of the best items, the share that must have been candidates already.
_MOST_OWN = 200
_NO_RIVAL = -1e4
_EVENTS_OF_A_SESSION = 4
_EVENTS_OF_A_LIST = 12


def learn_mixture(sources: Sources, trial: Trial, horizon: float, threads: int) -> Mixture:
    """`sources` are those of the trial's past. A list's weights lean on a session's, and those on the usual ones."""
    usual = np.stack([usual_weights()] * 2)
    lists = sources.evidence(trial.lists.rows, sources.base.user_vectors[trial.lists.rows.user_numbers])
    if trial.sessions is None:
        contexts = _range_of(lists.context)
        learner = _Learner(sources, contexts, trial.is_candidate, threads)
        of_lists, covariances = learner.learn(lists, trial.lists.targets, usual)
        of_sessions = of_lists
    else:
        sessions = sources.evidence(trial.sessions.rows, sources.base.encode(trial.sessions.rows, threads))
        sessions.context[:, 2] = sessions.context[:, 2].min(initial=0)  # The trial's clock has stopped by then.
        contexts = _range_of(np.vstack([lists.context, sessions.context]))
        learner = _Learner(sources, contexts, trial.is_candidate, threads)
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
    nobody = UserRows.of_new_users(rows.history.take(np.full(len(users), -1)), rows.links.take(np.full(len(users), -1)))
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


def _rows_of(found: Results, shape: tuple[int, int]) -> SparseRows:
    return SparseRows.from_triplets(found.queries, found.items, None, shape)


class _Learner:
    """The loss is that of a target given that it is a candidate, since only the order near the top matters.

    Nothing stops such weights from lifting items that were no candidates. So the items that they rank best join the
    candidates, and they are fitted again, until few are new.
    """

    def __init__(self, sources: Sources, contexts: Floats, is_known: Mask, threads: int) -> None:
        self._sources = sources
        self._contexts = contexts
        self._is_known = is_known
        self._is_unused = is_known & (sources.statistics.audiences == 0)
        self._threads = threads

    def learn(self, evidence: Evidence, targets: SparseRows, prior: Floats) -> tuple[Floats, Floats]:
        """The weights, like `prior` (NEW, OWN) × contexts × signals; and the covariances."""
        weights = prior.copy()
        covariances = Mixture.usual().covariances
        if not targets.n_rows:
            return weights, covariances
        threads = self._threads
        values = SignalValues(self._sources, evidence, threads)
        evidence = values.with_sums()
        context = evidence.context.clip(self._contexts[LOW], self._contexts[HIGH])
        new_targets = targets.where(~evidence.own.contains(targets.row_numbers(), targets.indices))
        pairs = self._best(evidence, weights, _FIRST_BEST).union(self._random(evidence.own))
        if self._is_unused.any():  # Few would be among the best, and their weights need examples too.
            pairs = pairs.union(self._best(evidence, weights, _BEST_UNUSED, self._is_unused))
        for done in range(1, _MOST_ROUNDS + 1):
            new = _candidates(values, pairs, new_targets)
            weights[NEW], covariances[NEW] = self._fit(new, context, prior[NEW], weights[NEW])
            best = self._best(evidence, weights, _BEST)
            if done >= _LEAST_ROUNDS and pairs.contains(best.row_numbers(), best.indices).sum() >= _ENOUGH * best.nnz:
                break
            pairs = pairs.union(best)
        weights[OWN] += weights[NEW] - prior[NEW]
        if self._sources.has_times and evidence.own.nnz:
            new = _candidates(values, best, new_targets)
            visits = merged(evidence.history(SIGNALS[COLUMN["all visits"]]))
            own = _candidates(values, _rows_of(Results.of_rows(visits, _MOST_OWN), targets.shape), targets)
            hits = best.with_values(_shares(targets, best)).row_sums()
            own = _with_rival(
                own, _total_scores(new, weights_at(context, weights[NEW][:, self._sources.columns])), hits
            )
            weights[OWN], covariances[OWN] = self._fit(own, context, weights[OWN], weights[OWN])
        return weights, covariances

    def _fit(self, candidates: Candidates, context: Floats, prior: Floats, start: Floats) -> tuple[Floats, Floats]:
        """As `fit_weights`, where only the signals that the data has are among the features."""
        columns = self._sources.columns
        weights = prior.copy()
        covariance = np.zeros((len(SIGNALS), len(SIGNALS)), np.float32)
        weights[:, columns], covariance[np.ix_(columns, columns)] = fit_weights(
            candidates, context, prior[:, columns], start[:, columns], self._threads
        )
        return weights, covariance

    def _random(self, own: SparseRows) -> SparseRows:
        users = np.arange(own.n_rows).repeat(_RANDOM)
        items = np.random.default_rng(0).choice(np.flatnonzero(self._is_known), len(users))
        pairs = SparseRows.from_triplets(users, items, None, own.shape)
        return pairs.where(~own.contains(pairs.row_numbers(), pairs.indices))

    def _best(self, evidence: Evidence, weights: Floats, n: int, among: Mask | None = None) -> SparseRows:
        """Of the items that each user has not had."""
        mixture = Mixture(np.stack([weights] * 3), self._contexts, np.empty(0, np.float32))
        queries = mixture.queries(self._sources, evidence, self._threads)
        among = self._is_known if among is None else among
        allowed = None if among.all() else among
        found = mixture.scorer(self._sources).top_n(queries, n, evidence.own, allowed, self._threads)
        return _rows_of(found.flattened(), evidence.own.shape)


def _shares(targets: SparseRows, pairs: SparseRows) -> Floats:
    """For each of `pairs`, its share of its user's targets."""
    users = pairs.row_numbers()
    shares: Floats = targets.binary().values_at(users, pairs.indices)
    shares /= np.maximum(targets.lengths(), 1)[users]
    return shares


def _candidates(values: SignalValues, pairs: SparseRows, targets: SparseRows) -> Candidates:
    features = values.at(pairs.row_numbers(), pairs.indices)
    return Candidates(pairs.indptr, features, np.zeros(pairs.nnz, np.float32), _shares(targets, pairs))


def _total_scores(candidates: Candidates, weights: Floats) -> Array:
    """log Σ exp(score) over each user's candidates."""
    lengths = np.diff(candidates.indptr)
    scores = np.einsum("js,js->j", candidates.features[:, : weights.shape[1]], weights.repeat(lengths, axis=0))
    totals = np.full(len(lengths), _NO_RIVAL)
    totals[lengths > 0] = np.logaddexp.reduceat(scores, candidates.indptr[:-1][lengths > 0])
    return totals


def _with_rival(own: Candidates, scores: Array, targets: Array) -> Candidates:
    """Each user gets a first candidate with no features, which stands for all their best new items."""
    starts = own.indptr[:-1]
    return Candidates(
        own.indptr + np.arange(len(own.indptr)),
        np.insert(own.features, starts, 0, axis=0),
        np.insert(own.offsets, starts, scores),
        np.insert(own.targets, starts, targets),
    )
