"""Learning the mixture from the holdout: which examples teach each set of weights, and how the sets combine."""

import math

import numpy as np

from kithrec._util.arrays import Array, Floats
from kithrec.models.blend.examples import Examples
from kithrec.models.blend.holdout import BlendHoldout
from kithrec.models.blend.learner import Learner
from kithrec.models.blend.mixture import (
    ABSENCE,
    LIST,
    NEW,
    OWN,
    TYPICAL,
    Mixture,
)
from kithrec.models.blend.new_items import NewItemLearner
from kithrec.ranking.user_batch import UserBatch
from kithrec.signals.signal_set import EncodedUsers, SignalSet

_FEW_SESSIONS = 4000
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
    learner = Learner(signal_set, contexts, new_items, disabled_signals, threads)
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
