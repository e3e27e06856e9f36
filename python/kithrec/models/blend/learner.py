"""Fitting one set of Blend's weights to examples, a batch at a time: the candidates that each ranks, and the fits."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats, Positions
from kithrec.data.sparse import SparseRows
from kithrec.models.blend.candidates import CandidateSearch, Offer, random_items, without
from kithrec.models.blend.mixture import BROWSED, CLASSES, HIGH, LOW, NEW, OWN, weights_at
from kithrec.models.blend.new_items import NewItemLearner
from kithrec.models.blend.softmax import USUAL_RIDGE, Candidates, Ridge, fit_weights
from kithrec.ranking.user_batch import UserBatch
from kithrec.signals.base import ProductSignal
from kithrec.signals.habit import own_events
from kithrec.signals.signal_set import EncodedUsers, SignalSet, SignalValues
from kithrec.signals.similarities import highest
from kithrec.signals.sources import Sources

_SEARCHED = 100  # For each example.
_BEST = 50
_SEARCHED_NUMBERS = 10_000_000  # In the vectors of the items among which the best are sought.
_FEW_EXAMPLES = 1500  # So few are one batch.
_FIRST_EXAMPLES = 500  # They are searched several times.
_BATCH_EXAMPLES = 1000
_ENOUGH_HITS = 8000  # Targets among the candidates that are new items.
_MOST_ROUNDS = 4
_ENOUGH = 0.9  # Of the best items, the share that must have been candidates already.
# Their usual weights make a plain rule that is hard to beat with little data. It holds for their level too.
_BROWSED_RIDGE = Ridge(30.0, 0.6)
_MOST_OWN = 200


class _Batch(NamedTuple):
    """Some examples, and once they have been searched, their candidates in each class of items."""

    users: EncodedUsers
    context: Floats
    targets: SparseRows
    new_targets: SparseRows
    offers: dict[int, Offer]

    def take(self, rows: Array) -> "_Batch":
        return _Batch(
            self.users.take(rows), self.context[rows], self.targets.take(rows), self.new_targets.take(rows), {}
        )

    def candidates(self, items: int, others: SparseRows | None = None) -> Candidates:
        return self.offers[items].candidates(self.context, self.new_targets if items == NEW else self.targets, others)


class _Weights:
    """One set of weights while it is learned, and the covariances of its signals. It learns those of `columns`."""

    def __init__(self, prior: Floats, columns: Positions, threads: int) -> None:
        self.prior = prior.copy()
        self.found = prior.copy()
        self.covariances = np.zeros((CLASSES, prior.shape[2], prior.shape[2]), np.float32)
        self._columns = columns
        self._threads = threads

    def of_users(self, batch: _Batch, items: int = NEW) -> Floats:
        return weights_at(batch.context, self.found[items][:, self._columns])

    def scored(self, batch: _Batch, items: int) -> SparseRows:
        return batch.offers[items].scored(self.of_users(batch, items), self._threads)

    def fit(self, items: int, batches: Sequence[_Batch], others: Sequence[SparseRows] | None = None) -> None:
        """Fit one class's weights. Each batch's `others` are the scores of the items that its candidates vie with."""
        parts = [batch.candidates(items, others[j] if others else None) for j, batch in enumerate(batches)]
        columns = self._columns[batches[0].offers[items].columns]
        prior, start = (weights[items][:, columns] for weights in (self.prior, self.found))
        penalty = _BROWSED_RIDGE if items == BROWSED else USUAL_RIDGE
        found, covariance = fit_weights(parts, prior, start, self._threads, penalty)
        self.found[items][:, columns] = found
        self.covariances[items][np.ix_(columns, columns)] = covariance


class Learner:
    """Fits one set of weights. The loss is that of a target given that it is a candidate, since only the top matters.

    Nothing stops such weights from lifting items that were no candidates. So the first batch is searched again until
    few of its best items are new, and each later one is searched with the weights learned so far.
    """

    def __init__(
        self,
        signal_set: SignalSet,
        contexts: Floats,
        new_items: NewItemLearner | None,
        disabled_signals: list[int],
        threads: int,
    ) -> None:
        columns = [j for j, signal in enumerate(signal_set.signals) if signal.applies_to == "used"]
        self._columns = np.setdiff1d(columns, disabled_signals).astype(np.int32)
        self._signals = signal_set.only(self._columns.tolist())
        self._contexts = contexts
        self._new_items = new_items
        self._is_used = signal_set.sources.statistics.audiences > 0
        self._is_new = np.zeros_like(self._is_used) if new_items is None else new_items.is_new
        self._search = CandidateSearch(self._signals, self._is_used, _searched_items(self._signals), threads)
        self._threads = threads

    def learn(self, users: EncodedUsers, context: Floats, targets: SparseRows, prior: Floats) -> tuple[Floats, Floats]:
        """Return weights like `prior`, which is classes × contexts × signals, and each class's covariance.

        Of the unused items' signals, it learns only the one that sets their level beside the used ones.
        """
        weights = _Weights(prior, self._columns, self._threads)
        if not targets.n_rows:
            return weights.found, weights.covariances
        context = context.clip(self._contexts[LOW], self._contexts[HIGH])
        everyone = _Batch(users, context, targets, without(targets, users.batch.history.likes()), {})
        order = np.random.default_rng(0).permutation(targets.n_rows)
        cuts = range(_FIRST_EXAMPLES, len(order), _BATCH_EXAMPLES) if len(order) > _FEW_EXAMPLES else []
        rows = list(map(np.sort, np.split(order, cuts)))
        batches = self._learn_new(map(everyone.take, rows), weights)

        classes = [items for items in (BROWSED, OWN) if items in batches[0].offers]
        has_rivals = bool(classes) or self._new_items is not None
        best = [highest(weights.scored(batch, NEW), _BEST, self._threads) for batch in batches if has_rivals]
        if self._new_items is not None:
            used = everyone.take(np.concatenate(rows[: len(batches)]))
            weights.found[NEW] = self._new_items.with_level(
                used.users, used.context, used.new_targets, SparseRows.stacked(best), weights.found[NEW]
            )
        weights.found[OWN] += weights.found[NEW] - prior[NEW]
        weights.prior[OWN] = weights.found[OWN]
        for items in classes:
            weights.fit(items, batches, best)
            if items == BROWSED:
                best = [one.plus(weights.scored(batch, BROWSED)) for one, batch in zip(best, batches, strict=True)]
        return weights.found, weights.covariances

    def _learn_new(self, batches: Iterable[_Batch], weights: _Weights) -> list[_Batch]:
        """Fit the new items' weights, and return as many of the batches as that took, with their offers."""
        done: list[_Batch] = []
        hits = fitted = 0  # The second is their number at the last fit.
        for batch in batches:
            if done and hits >= 2 * fitted:
                weights.fit(NEW, done)
                fitted = hits
            self._make_offers(batch, weights, rounds=0 if done else _MOST_ROUNDS)
            done.append(batch)
            hits += int(np.count_nonzero(batch.candidates(NEW).targets))
            fitted = fitted or hits
            if hits >= _ENOUGH_HITS:
                break
        weights.fit(NEW, done)
        return done

    def _make_offers(self, batch: _Batch, weights: _Weights, rounds: int) -> None:
        """Fill in a batch's offers. In each of at most so many `rounds`, fit the weights to it and search again."""
        values = SignalValues(self._signals, batch.users, self._threads)
        columns = self._possible_signals(batch.users.batch, NEW)
        random = random_items(values.likes, self._is_used)
        pairs = _joined(self._best(batch, values, weights, random), random)
        for _ in range(rounds):
            batch.offers[NEW] = Offer.of(values, pairs, columns)
            weights.fit(NEW, [batch])
            best = self._best(batch, values, weights, pairs.union(random))
            tried = highest(_of_users_in(best, pairs), _BEST, self._threads)
            is_settled = pairs.contains(tried.row_numbers(), tried.indices).sum() >= _ENOUGH * tried.nnz
            pairs = _joined(pairs.union(best), random)
            if is_settled:
                break
        batch.offers[NEW] = Offer.of(values, pairs, columns)
        if any(signal.name == "had before" for signal in self._signals.signals):
            for items, own in _own_items(batch.users.batch, self._signals.sources, self._threads):
                columns = self._possible_signals(batch.users.batch, items)
                batch.offers[items] = Offer.of(values, _of_users_in(own, pairs), columns)

    def _best(self, batch: _Batch, values: SignalValues, weights: _Weights, offered: SparseRows) -> SparseRows:
        """Search for the users' best new items. An example counts only if a target is a candidate, so many get none."""
        by_user = weights.of_users(batch)
        stakes = self._search.stakes(values, by_user, batch.new_targets)
        targets = batch.targets.row_numbers(), batch.targets.indices
        counts_anyway = offered.contains(*targets) | values.likes.contains(*targets) | self._is_new[targets[1]]
        stakes[targets[0][counts_anyway]] = np.inf
        return self._search.best(values, by_user, _SEARCHED, stakes)

    def _possible_signals(self, users: UserBatch, items: int) -> Positions:
        """Leave out the signals that are 0 for all such items of these users, since they would only take time."""
        sources = self._signals.sources
        is_zero = [
            (signal.reads_cart and users.cart is None)
            or (items == NEW and isinstance(signal, ProductSignal) and signal.ties(sources) is None)
            for signal in self._signals.signals
        ]
        return np.flatnonzero(np.logical_not(is_zero)).astype(np.int32)


def _of_users_in(pairs: SparseRows, others: SparseRows) -> SparseRows:
    """Keep the pairs of the users who have any `others`."""
    return pairs.where(np.repeat(others.lengths() > 0, pairs.lengths()))


def _joined(best: SparseRows, random: SparseRows) -> SparseRows:
    return best.union(_of_users_in(random, best))


def _own_items(users: UserBatch, sources: Sources, threads: int) -> Iterator[tuple[int, SparseRows]]:
    """Yield the users' likeliest browsed items, where there are kinds, and then their own. None is in the cart."""
    own = own_events(users, sources.clock, 1)
    own = own.where(~sources.is_unused[own.indices])
    own = own if users.cart is None else without(own, users.cart)
    if users.log is not None and users.log.kinds is not None:
        browsed = users.browsed() or SparseRows.empty(*own.shape)
        is_browsed = browsed.contains(own.row_numbers(), own.indices)
        yield BROWSED, highest(own.where(is_browsed), _MOST_OWN, threads)
        own = own.where(~is_browsed)
    yield OWN, highest(own, _MOST_OWN, threads)


def _searched_items(signal_set: SignalSet) -> Positions:
    """Choose all the items, or of a large catalogue the most used and a sample. Sparse signals reach the rest."""
    audiences = signal_set.sources.statistics.audiences
    most = _SEARCHED_NUMBERS // signal_set.search_vectors(slice(0)).shape[1]
    if len(audiences) <= most:
        return np.arange(len(audiences), dtype=np.int32)
    used = np.argsort(-audiences, kind="stable")[: np.count_nonzero(audiences)]
    head, tail = np.split(used, [most * 3 // 4])
    return np.sort(np.concatenate([head, np.random.default_rng(0).permutation(tail)[: most // 4]])).astype(np.int32)
