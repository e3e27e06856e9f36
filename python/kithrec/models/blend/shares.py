"""Scores of Blend, as sums over its signals, and each of those as a sum over the user's items and friends."""

from functools import cached_property

import numpy as np

from kithrec._util.arrays import Array
from kithrec.models.blend.directions import Directions
from kithrec.models.blend.mixture import Mixture
from kithrec.models.blend.signal_values import SignalValues
from kithrec.models.blend.signals import COLUMN, SIGNALS, TRENDS, Signal
from kithrec.models.blend.sources import COSINE_SOURCES, Evidence, Sources
from kithrec.models.common.visits import merged
from kithrec.ranking.shares import Pairs, Shares, row_totals

_NEAR = 0.35  # As a cosine.
_NEAR_BY_FEATURES = 0.7
_TRACE = 1e-30


class ScoreParts:
    """A signal that is not linear, such as the logarithm of a sum, is shared out in proportion to the sum's terms."""

    def __init__(self, sources: Sources, mixture: Mixture, pairs: Pairs, evidence: Evidence, threads: int) -> None:
        self._sources = sources
        self._pairs = pairs
        self._evidence = evidence
        self._threads = threads
        of_new, of_own = mixture.of_users(evidence)
        is_own = row_totals(pairs.likes, pairs.is_the_item) > 0
        self._weights = np.where(is_own[:, None], of_own[pairs.users], of_new[pairs.users])
        self._totals = np.zeros(self._weights.shape)
        values = SignalValues(sources, evidence, threads).at(pairs.users, pairs.items, sources.columns)[
            :, : len(sources.columns)
        ]
        self._totals[:, sources.columns] = self._weights[:, sources.columns] * values

    def by_signal(self) -> dict[str, Shares]:
        columns = np.flatnonzero(self._totals.any(axis=0))
        return {SIGNALS[j].name: self._scaled(self._terms(SIGNALS[j]), self._totals[:, j]) for j in columns}

    def by_reason(self) -> dict[str, Shares]:
        """The items' own signals largely cancel each other, so they count as one reason, named after its main part."""
        sources = self._sources
        pairs = self._pairs
        has_nothing = self._evidence.has_nothing[pairs.users]
        items = {"similar to": np.zeros(pairs.likes.nnz), "follows": np.zeros(pairs.likes.nnz)}
        friends = np.zeros(pairs.links.nnz)
        for column in sources.columns:
            signal = SIGNALS[column]
            if signal.source not in ("item", "profile", "visits") and self._totals[:, column].any():
                shares = self._scaled(self._terms(signal, by_any_means=True), self._totals[:, column])
                items["follows" if signal.source == "successors" else "similar to"] += shares.items
                friends += shares.friends if len(shares.friends) else 0

        leads = np.zeros_like(self._totals)
        columns = sources.item_columns
        leads[:, columns] = self._totals[:, columns] - self._weights[:, columns] * sources.usual_item_signals
        lead = np.where(has_nothing, 1, leads.sum(axis=1))
        of_trends = leads[:, [COLUMN[signal.name] for signal in TRENDS]].sum(axis=1)
        is_new = (sources.statistics.audiences[pairs.items] == 0) | sources.is_unused[pairs.items]
        is_trending = ~is_new & np.where(has_nothing, sources.has_times, of_trends > lead / 2)
        is_popular = (
            ~is_new
            & ~is_trending
            & (has_nothing | (sources.item_signals[pairs.items, columns.index(COLUMN["rarity"])] < 0))
        )
        has_other_cause = (is_trending & (lead > 0)) | is_popular
        items["similar to"] = self._of_near_items(items["similar to"], has_other_cause)
        lead = np.where(is_popular, lead.clip(min=_TRACE), lead)
        totals = {"new": lead * is_new, "trending": lead * is_trending, "popular": lead * is_popular}
        totals["profile"] = self._totals[:, COLUMN["profile"]]
        by_reason = {reason: Shares(np.empty(0), others={reason: total}) for reason, total in totals.items()}
        return by_reason | {"follows": Shares(items["follows"]), "similar to": Shares(items["similar to"], friends)}

    def _of_near_items(self, shares: Array, has_other_cause: Array) -> Array:
        """Whatever a user had lifts the best sellers somewhat, and nobody would call it similar to them.

        So only the shares of items that are near count, unless that leaves a pair with no cause at all.
        """
        sources = self._sources
        pairs = self._pairs
        is_near = self._products(sources.placed, sources.placed) >= _NEAR
        if sources.content.is_present:  # Best sellers are all near each other, by their users.
            audiences = sources.statistics.audiences
            is_near &= audiences[pairs.items[pairs.owners]] <= sources.best_seller_audience
            is_near |= self._products(sources.described, sources.described) >= _NEAR_BY_FEATURES
        has_near = row_totals(pairs.likes, is_near & (shares > 0)) > 0
        return np.asarray(shares * (is_near | ~(has_near | has_other_cause)[pairs.owners]))

    @cached_property
    def _of_base(self) -> Shares | None:
        shares = self._sources.base.exact_shares(self._pairs, self._threads)
        assert not isinstance(shares, dict)
        return shares

    def _products(self, of_likes: Directions, of_items: Directions) -> Array:
        pairs = self._pairs
        return of_likes.products(of_items.rows(pairs.items), pairs.owners, pairs.likes.indices, self._threads)

    def _terms(self, signal: Signal, by_any_means: bool = False) -> Shares | None:
        """`by_any_means` shares a base model's score by cosine, where that model has no exact shares."""
        sources = self._sources
        pairs = self._pairs
        if signal.name == "had before":
            return Shares(pairs.is_the_item * 1.0)
        if signal.source in ("item", "profile"):
            return None
        if signal.reads_vector and signal.source in ("taste", "cosine") and (self._of_base or not by_any_means):
            return self._of_base
        counts = merged(self._evidence.history(signal)).values_at(pairs.users[pairs.owners], pairs.likes.indices)
        if signal.source in ("taste", *COSINE_SOURCES):
            targets = sources.targets(signal.source)
            return Shares(counts.astype(np.float64) * self._products(sources.steps(signal), targets))
        related = sources.related(signal.source)
        return Shares(counts.astype(np.float64) * (pairs.is_the_item if related is None else pairs.ties(related)))

    def _scaled(self, terms: Shares | None, totals: Array) -> Shares:
        """So that they sum to `totals`. Terms that all but cancel say nothing of them."""
        pairs = self._pairs
        if terms is None:
            return Shares(np.zeros(pairs.likes.nnz), others={"signal": totals})
        sums, sizes = (
            row_totals(pairs.likes, f(terms.items))
            + row_totals(pairs.links, f(terms.friends))
            + sum(map(f, terms.others.values()))
            for f in (np.positive, np.abs)
        )
        is_told = np.abs(sums) > 1e-6 * sizes
        factors = np.divide(totals, sums, out=np.zeros_like(totals), where=is_told)
        friends = factors[pairs.links.row_numbers()] * terms.friends if len(terms.friends) else terms.friends
        others = {kind: factors * share for kind, share in terms.others.items()}
        return Shares(factors[pairs.owners] * terms.items, friends, others | {"signal": totals * ~is_told})
