"""A fitted Blend: a base model, the log's statistics, and the mixture of their signals."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from kithrec._util.arrays import Floats, Positions
from kithrec._util.patched import as_patched
from kithrec.data.catalog.features import Features
from kithrec.data.clock import Clock
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError
from kithrec.models.blend.bases import base_algorithm, fitted_base_params
from kithrec.models.blend.mixture import CLASSES, CONTEXTS, LARGEST_WEIGHT, MOMENTS, PURPOSES, Mixture
from kithrec.models.blend.scoring import BlendScoring
from kithrec.ranking.queries import Queries
from kithrec.ranking.results import Reasons
from kithrec.ranking.scorer import Scorer
from kithrec.ranking.shares import Pairs, Shares
from kithrec.ranking.user_batch import UserBatch
from kithrec.signals.base import LARGEST_STATISTIC, Counted, CountedProductSignal, Signal
from kithrec.signals.content.items import Content
from kithrec.signals.content.profiles import Profiles
from kithrec.signals.content.terms import Describer
from kithrec.signals.signal_set import EncodedUsers, SignalSet
from kithrec.signals.sources import Sources
from kithrec.signals.statistics import Backlog, Statistics
from kithrec.signals.table import every_signal, with_sources
from kithrec.training.array_specs import ITEMS, DenseSpec, SparseSpec, Specs
from kithrec.training.weights import Factors, Params

# The fields that are tuples of arrays: the type of each, and what begins its arrays' names.
_PARTS: dict[str, tuple[Any, str]] = {
    "item_describer": (Describer, "item_"),
    "content": (Content, ""),
    "user_describer": (Describer, "user_"),
    "profiles": (Profiles, ""),
}
# What a file keeps of each signal, as "signal.NAME.PART". A signal that a file lacks has no weight.
_OF_SIGNAL = {
    "weights": DenseSpec((PURPOSES, CLASSES, CONTEXTS), -2 * LARGEST_WEIGHT, 2 * LARGEST_WEIGHT, is_optional=True),
    "moments": DenseSpec((MOMENTS,), is_optional=True),
    "scale": DenseSpec((1,), 0, 1e14, is_optional=True),
}
_ITEM_VALUES = DenseSpec((ITEMS,), -LARGEST_STATISTIC, LARGEST_STATISTIC, is_optional=True)
_TIES = SparseSpec(ITEMS, ITEMS, 0, LARGEST_STATISTIC, is_optional=True)  # Those of a fit are a few at most.
_BACKLOG = {
    "backlog.pairs": DenseSpec((1,), -1, 1e18, np.float64, is_optional=True),
    "backlog.waiting": DenseSpec((ITEMS,), -1, 2, is_optional=True),
}
_NORM = "backlog.norm."  # Begins their names.

# After a small update, each batch's queries come from a catalogue of its own, until those have cost as much as joining
# the patches to the whole one does. The costs are in items of the whole.
_ALLOWANCE = "allowance"  # In the cache: what is left.
_COST_OF_BATCH = 3000
_COST_OF_PAIR = 200


@dataclass(frozen=True, eq=False, kw_only=True)
class BlendWeights(Factors):
    """Its vectors and bias are the base model's. The scorer has longer ones."""

    uses_times: ClassVar[bool] = True
    has_sparse_term: ClassVar[bool] = True
    explains_by_signal: ClassVar[bool] = True
    scores_are_log_odds: ClassVar[bool] = True

    base: Factors
    statistics: Statistics
    item_describer: Describer
    content: Content
    user_describer: Describer
    profiles: Profiles
    signals: tuple[Signal, ...]  # The last axis of `scales` and of the mixture's arrays.
    scales: Floats
    mixture: Mixture

    @classmethod
    def specs(cls, params: Params) -> Specs:
        specs = dict(base_algorithm(params["base"]).weights_type.specs(fitted_base_params(params)))
        for noun in ("item", "user"):
            specs |= {f"{noun}_{name}": spec for name, spec in Describer.specs(noun).items()}
        specs |= Statistics.specs() | Content.specs() | Profiles.specs()
        for signal in every_signal():
            specs |= {f"signal.{signal.name}.{part}": spec for part, spec in _OF_SIGNAL.items()}
            if isinstance(signal, Counted):
                is_matrix = isinstance(signal, CountedProductSignal)
                specs[f"statistic.{signal.statistic_name}"] = _TIES if is_matrix else _ITEM_VALUES
        specs |= {_NORM + name: spec for name, spec in SignalSet.norm_specs(every_signal()).items()}
        return specs | _BACKLOG | {"contexts": DenseSpec((3, CONTEXTS), -100, 100)}

    def arrays(self) -> dict[str, Any]:
        arrays = self.base.arrays() | {name: getattr(self.statistics, name) for name in Statistics.specs()}
        arrays |= {f"statistic.{name}": array for name, array in self.statistics.whole().by_name.items()}
        if (backlog := self.statistics.backlog) is not None:
            arrays["backlog.pairs"] = np.array([backlog.pairs], np.float64)
            arrays["backlog.waiting"] = backlog.is_waiting.astype(np.float32)
            arrays |= {_NORM + name: norm for name, norm in backlog.norms.items()}
        for field, (_, prefix) in _PARTS.items():
            arrays |= {prefix + name: array for name, array in getattr(self, field)._asdict().items()}
        for part, array in zip(
            _OF_SIGNAL, (self.mixture.weights, self.mixture.moments, self.scales[None]), strict=True
        ):
            arrays |= {f"signal.{signal.name}.{part}": array[..., j].copy() for j, signal in enumerate(self.signals)}
        return arrays | {"contexts": self.mixture.contexts}

    @classmethod
    def from_arrays(cls, params: Params, arrays: Mapping[str, Any]) -> Self:
        base_type = base_algorithm(params["base"]).weights_type
        base_params = fitted_base_params(params)
        base = base_type.from_arrays(base_params, {name: arrays[name] for name in base_type.specs(base_params)})
        parts = {
            field: kind(*(arrays[prefix + name] for name in kind._fields)) for field, (kind, prefix) in _PARTS.items()
        }
        factors = base.item_vectors.shape[1]
        for describer, projection, width in (
            (parts["item_describer"], parts["content"].projection, factors + 1),
            (parts["user_describer"], parts["profiles"].profile_projection, factors),
        ):
            if projection.shape not in ((0, 0), (len(describer.vocabulary) + len(describer.centres), width)):
                raise InputError("its features' arrays do not fit each other")

        statistics = Statistics(
            **{name: arrays[name] for name in Statistics.specs()}, by_name={}, backlog=_backlog(arrays)
        )
        available = with_sources(every_signal(), Sources(base, statistics, parts["content"], parts["profiles"]))
        signals = tuple(signal for signal in available if f"signal.{signal.name}.weights" in arrays)
        counted = [signal.statistic_name for signal in signals if isinstance(signal, Counted)]
        weights, moments, (scales,) = (
            np.stack([arrays[f"signal.{signal.name}.{part}"] for signal in signals], axis=-1) for part in _OF_SIGNAL
        )
        return cls(
            params=params,
            **vectors_of(base),
            **parts,
            base=base,
            statistics=statistics._replace(by_name={name: arrays[f"statistic.{name}"] for name in counted}),
            signals=signals,
            scales=scales,
            mixture=Mixture(weights, arrays["contexts"], moments),
        )

    def with_base(self, base: Factors) -> Self:
        return replace(self, base=base, **vectors_of(base))

    @property
    def reads_features(self) -> bool:
        return True

    def can_read(self, item_features: Features | None, user_features: Features | None) -> bool:
        pairs = (self.item_describer, item_features), (self.user_describer, user_features)
        return all(describer.can_describe(features) for describer, features in pairs if features is not None)

    @property
    def follows_friends(self) -> bool:
        return self.base.follows_friends

    @property
    def scoring(self) -> BlendScoring:
        return self.cache.get_or_build(_scoring, self, 1)

    def encode(self, rows: UserBatch, threads: int) -> Floats:
        return self.base.encode(rows, threads)

    def _encoded(self, rows: UserBatch, are_stored: bool, threads: int) -> EncodedUsers:
        if are_stored:
            return EncodedUsers.of(rows, self.scoring.sources)
        return EncodedUsers(rows, self.encode(rows, threads), self.profiles.of_rows(self.user_describer, rows))

    def scorer(self, popularity: Floats) -> Scorer:
        return self.cache.get_or_build(_scorer, self, 1)

    def take_over_search(self, old: "BlendWeights", items: Positions) -> None:
        """Reuse what the weights before a small update have built for their lists. It changed only `items`."""
        self.cache[_ALLOWANCE] = len(self.item_bias)
        if (scorer := old.cache.get(_scorer)) is not None and len(items):
            scoring, _, numbers = self._scoring_around(items)
            few = scoring.scorer()
            rows = numbers[items]
            terms = few.item_vectors[rows], few.item_bias[rows], self.statistics.newcomer_scores
            self.cache[_scorer] = scorer.with_items(items, *terms)
        elif scorer is not None:
            self.cache[_scorer] = scorer

    def _scoring_around(self, items: Positions) -> tuple[BlendScoring, Positions, Positions]:
        sources, kept, numbers = Sources(self.base, self.statistics, self.content, self.profiles).around(items)
        return _scoring_of(self, sources), kept, numbers

    def own_clock(self) -> Clock | None:
        return Clock.from_array(self.statistics.clock)

    def stored_queries(self, users: Positions) -> None:
        return None

    def queries(self, rows: UserBatch, threads: int) -> Queries:
        return self.scoring.queries(self._encoded(rows, False, threads), threads)

    def queries_of_histories(self, rows: UserBatch, threads: int) -> Queries:
        if _scoring not in self.cache:
            left = self.cache.get(_ALLOWANCE, 0) - _COST_OF_BATCH - _COST_OF_PAIR * rows.history.nnz
            if left > 0:
                self.cache[_ALLOWANCE] = left
                return self._queries_among_few(rows, threads)
        return self.scoring.queries(self._encoded(rows, True, threads), threads)

    def _queries_among_few(self, rows: UserBatch, threads: int) -> Queries:
        """Make stored users' queries from only the items that they reach, with the whole catalogue's bits."""
        own = np.append(rows.history.indices, 0)  # They include the cart's. No catalogue is empty.
        scoring, kept, numbers = self._scoring_around(np.union1d(own, own if rows.log is None else rows.log.items))

        def renumbered(pairs: SparseRows, new_numbers: Positions, n_items: int) -> SparseRows:
            return SparseRows(pairs.indptr, new_numbers[pairs.indices], pairs.values, n_items)

        few = rows._replace(
            history=renumbered(rows.history, numbers, len(kept)),
            cart=rows.cart and renumbered(rows.cart, numbers, len(kept)),
            log=None if rows.log is None else rows.log.with_items(numbers),
        )
        vectors = as_patched(self, "user_vectors").take(rows.user_numbers)
        queries = scoring.queries(EncodedUsers.of(few, scoring.sources, vectors), threads)
        return queries._replace(sparse=queries.sparse and renumbered(queries.sparse, kept, len(numbers)))

    def exact_shares(self, pairs: Pairs, threads: int) -> dict[str, Shares]:
        return self.scoring.shares(self._encoded(pairs.rows, pairs.are_stored, threads), pairs, threads)

    def reasons(self, pairs: Pairs, threads: int) -> Reasons:
        return self.scoring.reasons(self._encoded(pairs.rows, pairs.are_stored, threads), pairs, threads)

    def placed_vectors(self) -> Floats | None:
        if not self.content.is_present:
            return None
        first, second = (vectors * scales[:, None] for vectors, scales in self.scoring.sources.placed)
        return np.asarray(first + second)


def vectors_of(base: Factors) -> dict[str, Any]:
    """Return the fields that a Blend shares with its base, without joining their patches."""
    return {name: vars(base)[name] for name in ("user_vectors", "item_vectors")} | {"item_bias": base.item_bias}


def _backlog(arrays: Mapping[str, Any]) -> Backlog | None:
    if not any(name.startswith("backlog.") for name in arrays):
        return None
    norms = {name.removeprefix(_NORM): norm for name, norm in arrays.items() if name.startswith(_NORM)}
    return Backlog(int(arrays["backlog.pairs"].item()), arrays["backlog.waiting"] > 0, norms)


def _scorer(weights: BlendWeights, threads: int) -> Scorer:
    return weights.scoring.scorer()


def _scoring(weights: BlendWeights, threads: int) -> BlendScoring:
    return _scoring_of(weights, Sources(weights.base, weights.statistics.whole(), weights.content, weights.profiles))


def _scoring_of(weights: BlendWeights, sources: Sources) -> BlendScoring:
    signal_set = SignalSet(sources, weights.signals, weights.scales, weights.mixture.extremes())
    return BlendScoring(signal_set, weights.mixture)
