"""A Blend's queries, its reasons, and each score as a sum over its signals and its user's items."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kithrec._util.arrays import Array, Floats, Positions
from kithrec.data.sparse import SparseRows
from kithrec.models.blend.mixture import HIGH, LOW, NEW, Mixture
from kithrec.ranking.queries import Queries
from kithrec.ranking.results import Reasons
from kithrec.ranking.scorer import Scorer
from kithrec.ranking.shares import Pairs, Shares, largest_shares, row_totals
from kithrec.signals.base import ItemSignal, Signal, VectorSignal
from kithrec.signals.signal_set import FIXED_REASONS, EncodedUsers, SignalSet
from kithrec.signals.sources import Sources

_NEAR = 0.35  # As a cosine.
_NEAR_BY_FEATURES = 0.7
_BEST_SELLERS = 0.995  # As a quantile of the audiences.
_CANCELLED = 1e-6  # Terms whose sum is no more than this share of their sizes say nothing of a total.
_CODE = {reason: code for code, reason in enumerate(FIXED_REASONS)}


@dataclass(frozen=True, eq=False)
class BlendScoring:
    signal_set: SignalSet
    mixture: Mixture

    @property
    def sources(self) -> Sources:
        return self.signal_set.sources

    @cached_property
    def _typical(self) -> Floats:
        return self.mixture.typical(NEW)

    @cached_property
    def _mixture_arrays(self) -> tuple[Floats, Floats, Floats]:
        return self.mixture.weights.ravel(), self.mixture.contexts[LOW], self.mixture.contexts[HIGH]

    def scorer(self) -> Scorer:
        signals = self.signal_set
        popularity = self.sources.statistics.newcomer_scores
        return Scorer(signals.search_rows.for_scorer(), signals.bias(self._typical), popularity, folded=signals.folded)

    def queries(self, users: EncodedUsers, threads: int) -> Queries:
        signals = self.signal_set
        vectors, has_nothing, sparse = signals.kernel.queries(
            signals.for_kernel(users), self._mixture_arrays, self._typical, threads
        )
        return Queries(vectors, has_nothing, SparseRows(*sparse, users.batch.history.n_columns))

    @cached_property
    def _reason_rules(self) -> tuple[Floats, Positions, int, list[tuple[int, Floats]]]:
        """The fields of blend::ReasonRules."""
        sources = self.sources
        audiences = sources.statistics.audiences
        is_popular = audiences > audiences.clip(min=1).mean(dtype=np.float64)
        standings = np.where((audiences == 0) | sources.is_unused, _CODE["new"], is_popular * _CODE["popular"])
        nearness = [(0, np.full(len(audiences), _NEAR, np.float32))]
        if sources.content.is_present:  # Best sellers are all near each other, by their users.
            nearness[0][1][audiences > np.quantile(audiences, _BEST_SELLERS, method="higher")] = np.inf
            nearness.append((1, np.full(len(audiences), _NEAR_BY_FEATURES, np.float32)))
        usual = self.signal_set.usual_item()
        return usual, standings.astype(np.int32), _CODE["trending" if sources.clock else "popular"], nearness

    def reasons(self, users: EncodedUsers, pairs: Pairs, threads: int) -> Reasons:
        signals = self.signal_set
        of_friends = self._parts_of_friends(pairs, threads)
        codes, causes = signals.kernel.reasons(
            signals.for_kernel(users),
            self._mixture_arrays,
            np.searchsorted(pairs.users, np.arange(len(users.vectors) + 1)),
            pairs.items,
            None if of_friends is None else row_totals(pairs.links, of_friends).astype(np.float32),
            *self._reason_rules,
            threads,
        )
        if of_friends is not None:
            is_friend = codes == _CODE["friend"]
            causes[is_friend] = pairs.links.indices[largest_shares(pairs.links, of_friends)[1][is_friend]]
        return Reasons(signals.reasons[codes], causes)

    def _parts_of_friends(self, pairs: Pairs, threads: int) -> Array | None:
        """Find each friend's part of the base model's score, where it has friends and exact shares."""
        shares = self._base_shares(pairs, threads) if pairs.rows.links.nnz else None
        if shares is None or not len(shares.friends):
            return None
        return _summing_to(np.ones(len(pairs.items)), shares, pairs).friends

    def shares(self, users: EncodedUsers, pairs: Pairs, threads: int) -> dict[str, Shares]:
        """Share out one pair's score by signal. A logarithm or a cosine goes by the terms inside it."""
        signals = self.signal_set
        pair = pairs.users.item(), pairs.items.item()
        weights, values, terms = signals.kernel.explain(signals.for_kernel(users), self._mixture_arrays, *pair)
        of_base = self._base_shares(pairs, threads)

        def terms_of(signal: Signal, of_likes: Array) -> Shares:
            if isinstance(signal, ItemSignal) and signal.is_constant:
                return Shares(pairs.is_the_item * 1.0)
            if (
                isinstance(signal, VectorSignal)
                and signal.direction in ("vector", "unit vector")
                and np.may_share_memory(signal.targets(self.sources).vectors, self.sources.base.item_vectors)
            ):
                return of_base or Shares(np.zeros(len(of_likes)))
            return Shares(of_likes.astype(np.float64))

        totals = weights.astype(np.float64) * values
        return {
            signals.signals[j].name: _summing_to(totals[[j]], terms_of(signals.signals[j], terms[j]), pairs)
            for j in np.flatnonzero(totals)
        }

    def _base_shares(self, pairs: Pairs, threads: int) -> Shares | None:
        shares = self.sources.base.exact_shares(pairs, threads)
        assert not isinstance(shares, dict)
        return shares


def _summing_to(totals: Array, terms: Shares, pairs: Pairs) -> Shares:
    """Scale each pair's terms so that they sum to its total. What they cannot account for is the signal's own."""
    sums, sizes = (
        row_totals(pairs.likes, measure(terms.items))
        + row_totals(pairs.links, measure(terms.friends))
        + sum(map(measure, terms.others.values()))
        for measure in (np.positive, np.abs)
    )
    is_told = np.abs(sums) > _CANCELLED * sizes
    factors = np.divide(totals, sums, out=np.zeros_like(totals), where=is_told)
    friends = factors[pairs.links.row_numbers()] * terms.friends if len(terms.friends) else terms.friends
    others = {kind: factors * share for kind, share in terms.others.items()}
    return Shares(factors[pairs.owners] * terms.items, friends, others | {"signal": totals * ~is_told})
