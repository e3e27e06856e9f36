"""Learning how to rank the items that nobody has used. Some others have their events hidden, to stand for them."""

import math

import numpy as np

from kithrec._native.padding import padded_halves
from kithrec._util.arrays import Floats, Mask
from kithrec.data.sparse import SparseRows
from kithrec.models.blend import candidates as each
from kithrec.models.blend.examples import Examples
from kithrec.models.blend.holdout import MOST_EXAMPLES, BlendHoldout
from kithrec.models.blend.mixture import HIGH, LOW, weights_at
from kithrec.models.blend.softmax import Candidates, fit_weights
from kithrec.signals.content.novelty import ArrivalRate
from kithrec.signals.signal_set import EncodedUsers, SignalSet, SignalValues

_HIDDEN_SHARE = 0.15
_USUAL_ARRIVALS = 5  # Imagined ones, which are used as much as the hidden items.
_MOST_SEARCHED = 30_000
_BEST = 150
_BEST_BESIDE_USED = 20
_USUAL_ODDS = 0.1  # Of an unused item against a used one, where the holdout has few examples.


def hidden_items(holdout: BlendHoldout, is_described: Mask, seed: int) -> Mask:
    """Choose the items to hide. Never the few best sellers, since one of them would be most of what is learned."""
    popularity = holdout.past.popularity
    is_usual = (popularity > 0) & (popularity <= np.quantile(popularity[popularity > 0], 0.99, method="lower"))
    return np.asarray(
        is_described & is_usual & (np.random.default_rng([seed, 1]).random(len(is_usual)) < _HIDDEN_SHARE)
    )


def arrival_rate(holdout: BlendHoldout, is_hidden: Mask, horizon: float) -> ArrivalRate:
    """Measure how much new items are used: those first used in the window were there for half of it on average.

    Without times, a new item has its whole audience still to come, and an old one only the `horizon`'s share of it.
    """
    if holdout.window is None:
        return ArrivalRate(1 / horizon, len(is_hidden))
    audiences = holdout.window.column_counts()
    is_late = holdout.is_candidate & (holdout.past.popularity == 0)
    arrivals = audiences[is_late & (audiences > 0)]
    usual = max(int(audiences[is_late | is_hidden].sum()), 1) / max(int((is_late | is_hidden).sum()), 1)
    count = len(arrivals) + _USUAL_ARRIVALS
    return ArrivalRate(2 * (int(arrivals.sum()) / usual + _USUAL_ARRIVALS) / count, count)


class NewItemLearner:
    """Learns the weights of the unused items' signals. Every array of weights here is contexts × all the signals."""

    def __init__(self, signal_set: SignalSet, is_new: Mask, threads: int) -> None:
        """Take signals in which hidden items have no audience. `is_new` marks them, and those first used later."""
        self._columns = [j for j, signal in enumerate(signal_set.signals) if signal.applies_to == "unused"]
        self._level = [signal.name for signal in signal_set.signals].index("unused")
        self._signals = signal_set.only(self._columns)
        self.is_new = is_new
        is_searched = is_new & (np.random.default_rng(0).random(len(is_new)) * is_new.sum() < _MOST_SEARCHED)
        self._search = each.CandidateSearch(
            self._signals, is_new, np.flatnonzero(is_searched).astype(np.int32), threads
        )
        self._threads = threads

    def with_order(self, holdout: BlendHoldout, contexts: Floats, prior: Floats) -> Floats:
        """Return `prior` with the weights that rank the new items among themselves.

        The examples are all their users in the past, who are several times as many as the held-out part has.
        """
        is_new = self.is_new
        rows = holdout.past.all_users()
        theirs = rows.history.where(is_new[rows.history.indices] & (rows.history.values > 0))
        users = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(theirs.lengths()))[:MOST_EXAMPLES])
        rows = rows.take(users)
        rows = rows._replace(history=rows.history.where(~is_new[rows.history.indices]))
        rows, targets = Examples(rows, theirs.take(users).binary()).with_targets()
        if not targets.n_rows:
            return prior
        sources = self._signals.sources
        encoded = EncodedUsers.of(rows, sources, sources.base.encode(rows, self._threads))
        values = SignalValues(self._signals, encoded, self._threads)
        context = self._signals.contexts(encoded).clip(contexts[LOW], contexts[HIGH])
        own = prior[:, self._columns]
        pairs = self._search.best(values, weights_at(context, own), _BEST).union(
            each.random_items(values.likes, is_new)
        )
        weights = prior.copy()
        candidates = self._offer(values, pairs).candidates(context, targets)
        weights[:, self._columns] = fit_weights([candidates], own, own, self._threads)[0]
        return weights

    def with_level(
        self, users: EncodedUsers, context: Floats, targets: SparseRows, used: SparseRows, weights: Floats
    ) -> Floats:
        """Return `weights` at the level that gives the best new items their share of the targets.

        `used` has the scores of each user's best used items.
        """
        values = SignalValues(self._signals, users, self._threads)
        by_user = weights_at(context, weights[:, self._columns])
        pairs = self._search.best(values, by_user, _BEST_BESIDE_USED)
        used = used.where(~self.is_new[used.indices])
        if not (has_both := (pairs.lengths() > 0) & (used.lengths() > 0)).any():
            return weights
        scores = self._offer(values, pairs).scored(by_user, self._threads).values
        gaps = each.total_scores(used.indptr, used.values) - each.total_scores(pairs.indptr, scores)
        start = np.zeros((len(weights), 1), np.float32)
        start[0] = np.median(gaps[has_both]) + math.log(_USUAL_ODDS)
        ones = padded_halves(pairs.nnz, 1)
        ones[:, 0] = 1
        candidates = Candidates(context, pairs.indptr, ones, scores, each.target_shares(targets, pairs))
        candidates = each.add_outside_option(candidates, used, targets)
        weights = weights.copy()
        weights[:, [self._level]] += fit_weights([candidates], start, start, self._threads)[0]
        return weights

    def _offer(self, values: SignalValues, pairs: SparseRows) -> each.Offer:
        return each.Offer.of(values, pairs, np.arange(len(self._columns), dtype=np.int32))
