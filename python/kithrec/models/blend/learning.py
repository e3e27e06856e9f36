"""Learning the mixture from the holdout: which candidates each example ranks, and how the sets of weights combine."""

import math
from collections.abc import Iterator

import numpy as np

from kithrec._util.arrays import Array, Floats, Positions
from kithrec.data.sparse import SparseRows
from kithrec.models.blend import candidates as each
from kithrec.models.blend.examples import Examples
from kithrec.models.blend.holdout import BlendHoldout
from kithrec.models.blend.mixture import (
    ABSENCE,
    BROWSED,
    CLASSES,
    HIGH,
    LIST,
    LOW,
    NEW,
    OWN,
    TYPICAL,
    Mixture,
    weights_at,
)
from kithrec.models.blend.new_items import NewItemLearner
from kithrec.models.blend.softmax import USUAL_RIDGE, Candidates, Ridge, fit_weights
from kithrec.ranking.user_batch import UserBatch
from kithrec.signals.habit import own_events
from kithrec.signals.signal_set import EncodedUsers, SignalSet, SignalValues
from kithrec.signals.similarities import highest
from kithrec.signals.sources import Sources

_FIRST_BEST = 100
_BEST = 50
_SEARCHED_NUMBERS = 10_000_000  # In the vectors of the items among which the best are sought.
_FEW_SESSIONS = 4000
_FEW_USERS = 1500
_MOST_ROUNDS = 4
_ENOUGH = 0.9  # Of the best items, the share that must have been candidates already.
# Their usual weights make a plain rule that is hard to beat with little data. It holds for their level too.
_BROWSED_RIDGE = Ridge(30.0, 0.6)
_MOST_OWN = 200
_EVENTS_OF_A_SESSION = 4
_EVENTS_OF_A_LIST = 12
_MOST_EVENTS_EACH = 50
_MANY_REPEATS = 0.05  # Of the targets.


def learn_mixture(
    signal_set: SignalSet,
    holdout: BlendHoldout,
    new_items: NewItemLearner | None,
    horizon: float,
    disabled_signals: list[int],
    threads: int,
) -> Mixture:
    """Learn the weights of the past's signals. A list's lean on a session's, and those on the usual ones."""
    sources = signal_set.sources
    usual = Mixture.usual(signal_set.signals).weights[LIST]
    usual[..., disabled_signals] = 0
    lists = EncodedUsers.of(holdout.lists.rows, sources)
    of_lists = signal_set.contexts(lists)
    of_later = holdout.lists.targets.binary()

    def encoded(examples: Examples | None) -> tuple[EncodedUsers, Floats]:
        if examples is None:
            return lists, of_lists[:0]
        users = EncodedUsers.of(examples.rows, sources, sources.base.encode(examples.rows, threads))
        contexts = signal_set.contexts(users)
        contexts[:, ABSENCE] = contexts[:, ABSENCE].min(initial=0)  # The past's clock has stopped by then.
        return users, contexts

    share = _share_of_lists(holdout.lists, horizon)
    if holdout.sessions is not None and share == 1:  # Then they serve sessions alone.
        holdout = holdout._replace(sessions=holdout.sessions.thinned(_FEW_SESSIONS))
    sessions, of_sessions = encoded(holdout.sessions)
    carts, of_carts = encoded(holdout.carts)
    contexts = np.quantile(np.vstack([of_lists, of_sessions]), [0.01, 0.5, 0.99], axis=0).astype(np.float32)
    if len(of_carts):
        is_of_cart = ~contexts.any(axis=0)
        contexts[:, is_of_cart] = np.quantile(of_carts[:, is_of_cart], [0.01, 0.5, 0.99], axis=0)
    learner = _Learner(signal_set, contexts, new_items, disabled_signals, threads)
    if new_items is not None:
        usual[[NEW, OWN]] = new_items.with_order(holdout, contexts, usual[NEW])

    if holdout.sessions is None:
        for_lists, covariances = learner.learn(lists, of_lists, of_later, usual)
        for_sessions = for_lists
    else:
        for_sessions, covariances = learner.learn(sessions, of_sessions, holdout.sessions.targets, usual)
        for_lists = for_sessions
        if share > 0:
            learned, covariances = learner.learn(lists, of_lists, of_later, for_sessions)
            for_lists = for_sessions + np.float32(share) * (learned - for_sessions)
            contexts[TYPICAL] = np.median(of_lists, axis=0)
    for_newcomers = usual
    if sources.profiles.is_present:
        rows = np.flatnonzero(lists.profiles.any(axis=1))
        newcomers = _with_profiles_alone(lists, rows)
        targets = of_later.take(rows)
        for_newcomers = learner.learn(newcomers, signal_set.contexts(newcomers), targets, usual)[0]
    for_carts = for_sessions
    of_cart = np.zeros_like(covariances)
    if holdout.carts is not None:
        for_carts, of_cart = learner.learn(carts, of_carts, holdout.carts.targets, for_sessions)
    mixture = Mixture(np.stack([for_lists, for_sessions, for_newcomers, for_carts]), contexts, np.empty(0, "f4"))
    return mixture.with_moments(covariances, of_cart)


def _with_profiles_alone(users: EncodedUsers, rows: Array) -> EncodedUsers:
    nobody = np.full(len(rows), -1)
    batch = UserBatch.of_new_users(users.batch.history.take(nobody), users.batch.links.take(nobody))
    return EncodedUsers(batch, np.zeros_like(users.vectors[rows]), users.profiles[rows])


def _share_of_lists(lists: Examples, horizon: float) -> float:
    """Decide how far lists get weights of their own. Where users have few events, the next one is what matters.

    That is not so where they come back to their items, since the next event then depends on those just before it.
    """
    targets = lists.targets
    if not (horizon and targets.nnz):
        return 0
    if lists.rows.history.contains(targets.row_numbers(), targets.indices).mean() >= _MANY_REPEATS:
        return 1
    events = targets.row_sums().clip(max=_MOST_EVENTS_EACH).mean()
    return min(max(math.log(events / _EVENTS_OF_A_SESSION, _EVENTS_OF_A_LIST / _EVENTS_OF_A_SESSION), 0), 1)


class _Learner:
    """Fits one set of weights. The loss is that of a target given that it is a candidate, since only the top matters.

    Nothing stops such weights from lifting items that were no candidates. So the items that they rank best join the
    candidates, and they are fitted again, until few are new.
    """

    def __init__(
        self,
        signal_set: SignalSet,
        contexts: Floats,
        new_items: NewItemLearner | None,
        disabled_signals: list[int],
        threads: int,
    ) -> None:
        self._columns = [
            j
            for j, signal in enumerate(signal_set.signals)
            if signal.applies_to == "used" and j not in disabled_signals
        ]
        self._signals = signal_set.only(self._columns)
        self._contexts = contexts
        self._new_items = new_items
        self._is_used = signal_set.sources.statistics.audiences > 0
        self._is_new = np.zeros_like(self._is_used) if new_items is None else new_items.is_new
        self._search = each.CandidateSearch(self._signals, self._is_used, _searched_items(self._signals), threads)
        self._threads = threads

    def learn(self, users: EncodedUsers, context: Floats, targets: SparseRows, prior: Floats) -> tuple[Floats, Floats]:
        """Return weights like `prior`, which is classes × contexts × signals, and each class's covariance.

        Of the unused items' signals, it learns only the one that sets their level beside the used ones.
        """
        weights = prior.copy()
        covariances = np.zeros((CLASSES, prior.shape[2], prior.shape[2]), np.float32)
        if not targets.n_rows:
            return weights, covariances
        columns = self._columns
        sources = self._signals.sources
        values = SignalValues(self._signals, users, self._threads)
        context = context.clip(self._contexts[LOW], self._contexts[HIGH])

        def fit(items: int, candidates: Candidates, users: Array, towards: Floats) -> None:
            weights[items][:, columns], covariances[items][np.ix_(columns, columns)] = fit_weights(
                candidates,
                context[users],
                towards[:, columns],
                weights[items][:, columns],
                self._threads,
                _BROWSED_RIDGE if items == BROWSED else USUAL_RIDGE,
            )

        def by_user(items: int = NEW) -> Floats:
            return weights_at(context, weights[items][:, columns])

        def scored(pairs: SparseRows, items: int) -> SparseRows:
            return pairs.with_values(each.scores_of(each.candidates_of(values, pairs, targets), by_user(items)))

        new_targets = each.without(targets, values.likes)
        random = each.random_items(values.likes, self._is_used)

        def searched(n: int, offered: SparseRows, among: Array | None = None) -> SparseRows:
            # An example counts only if a target is a candidate, so most searches can be given up early.
            stakes = self._search.stakes(values, by_user(), new_targets)
            owners = targets.row_numbers()
            counts_anyway = offered.contains(owners, targets.indices) | values.likes.contains(owners, targets.indices)
            stakes[owners[counts_anyway | self._is_new[targets.indices]]] = np.inf
            return self._search.best(values, by_user(), n, among, stakes)

        # Searching is most of the work. So a few users find the first weights, and tell whether to search again.
        few = np.arange(targets.n_rows)[:: targets.n_rows // _FEW_USERS + 1]
        pairs = searched(_FIRST_BEST, random, few)
        pairs = pairs.union(random.where(np.repeat(pairs.lengths() > 0, random.lengths())))
        fit(NEW, *each.with_targets(values, pairs, new_targets), prior[NEW])
        pairs = pairs.union(random)
        for done in range(_MOST_ROUNDS):
            best = searched(_BEST if done else _FIRST_BEST, pairs)
            pairs = pairs.union(best)
            fit(NEW, *each.with_targets(values, pairs, new_targets), prior[NEW])
            tried = self._search.best(values, by_user(), _BEST, few[best.lengths()[few] > 0])
            if pairs.contains(tried.row_numbers(), tried.indices).sum() >= _ENOUGH * tried.nnz:
                break
        best = highest(best, _BEST, self._threads)
        has_own = "had before" in [signal.name for signal in self._signals.signals] and values.likes.nnz
        if has_own or self._new_items is not None:
            best = scored(best, NEW)
        if self._new_items is not None:
            weights[NEW] = self._new_items.with_level(users, context, new_targets, best, weights[NEW])
        weights[OWN] += weights[NEW] - prior[NEW]
        for items, own in _own_items(users.batch, sources, self._threads) if has_own else ():
            fit(items, *each.with_targets(values, own, targets, best), weights[items])
            if items == BROWSED:
                best = best.plus(scored(own, BROWSED))
        return weights, covariances


def _own_items(users: UserBatch, sources: Sources, threads: int) -> Iterator[tuple[int, SparseRows]]:
    """Yield the users' likeliest browsed items, if they have any, and then their own. None is in the cart."""
    own = own_events(users, sources.clock, 1)
    own = own.where(~sources.is_unused[own.indices])
    own = own if users.cart is None else each.without(own, users.cart)
    if (browsed := users.browsed()) is not None and browsed.nnz:
        is_browsed = browsed.contains(own.row_numbers(), own.indices)
        yield BROWSED, highest(own.where(is_browsed), _MOST_OWN, threads)
        own = own.where(~is_browsed)
    yield OWN, highest(own, _MOST_OWN, threads)


def _searched_items(signal_set: SignalSet) -> Positions:
    """Choose the used items, or of a large catalogue the most used and a sample. Sparse signals reach the rest."""
    audiences = signal_set.sources.statistics.audiences
    most = _SEARCHED_NUMBERS // signal_set.search_vectors(slice(0)).shape[1]
    used = np.argsort(-audiences, kind="stable")[: np.count_nonzero(audiences)]
    head, tail = np.split(used, [most * 3 // 4])
    return np.sort(np.concatenate([head, np.random.default_rng(0).permutation(tail)[: most // 4]])).astype(np.int32)
