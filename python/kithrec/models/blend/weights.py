"""A fitted Blend: a base model, the log's statistics, and the mixture of their signals."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from kithrec._util.arrays import Floats, Positions, gather
from kithrec.data.catalog.features import Features
from kithrec.errors import InputError
from kithrec.models.blend.bases import base_algorithm, fitted_base_params
from kithrec.models.blend.content import Content
from kithrec.models.blend.mixture import Mixture
from kithrec.models.blend.profiles import Profiles
from kithrec.models.blend.shares import ScoreParts
from kithrec.models.blend.signals import SIGNALS
from kithrec.models.blend.sources import Evidence, Sources
from kithrec.models.blend.statistics import Statistics
from kithrec.models.blend.terms import Describer
from kithrec.ranking.queries import Queries
from kithrec.ranking.scorer import Scorer
from kithrec.ranking.shares import Pairs, Shares
from kithrec.ranking.user_batch import UserBatch
from kithrec.training.array_specs import DenseSpec, Specs
from kithrec.training.weights import Factors, Params

# The fields that are tuples of arrays: the type of each, and what begins its arrays' names.
_PARTS: dict[str, tuple[Any, str]] = {
    "statistics": (Statistics, ""),
    "item_describer": (Describer, "item_"),
    "content": (Content, ""),
    "user_describer": (Describer, "user_"),
    "profiles": (Profiles, ""),
    "mixture": (Mixture, ""),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class BlendWeights(Factors):
    """Its vectors and bias are the base model's. The scorer has longer ones."""

    uses_times: ClassVar[bool] = True
    has_sparse_term: ClassVar[bool] = True
    explains_by_signal: ClassVar[bool] = True

    base: Factors
    statistics: Statistics
    item_describer: Describer
    content: Content
    user_describer: Describer
    profiles: Profiles
    scales: Floats
    mixture: Mixture

    @classmethod
    def specs(cls, params: Params) -> Specs:
        specs = dict(base_algorithm(params["base"]).weights_type.specs(fitted_base_params(params)))
        for noun in ("item", "user"):
            specs |= {f"{noun}_{name}": spec for name, spec in Describer.specs(noun).items()}
        specs |= Statistics.specs() | Content.specs() | Profiles.specs() | Mixture.specs()
        return specs | {"scales": DenseSpec((len(SIGNALS),), 0, 1e14)}

    def arrays(self) -> dict[str, Any]:
        arrays = self.base.arrays() | {"scales": self.scales}
        for field, (_, prefix) in _PARTS.items():
            arrays |= {prefix + name: array for name, array in getattr(self, field)._asdict().items()}
        return arrays

    @classmethod
    def from_arrays(cls, params: Params, arrays: Mapping[str, Any]) -> Self:
        rest = dict(arrays)
        parts = {
            field: kind(*(rest.pop(prefix + name) for name in kind._fields)) for field, (kind, prefix) in _PARTS.items()
        }
        parts["scales"] = rest.pop("scales")
        base = base_algorithm(params["base"]).weights_type.from_arrays(fitted_base_params(params), rest)
        weights = cls(params=params, base=base, **vectors_of(base), **parts)
        factors = base.item_vectors.shape[1]
        for describer, projection, width in (
            (weights.item_describer, weights.content.projection, factors + 1),
            (weights.user_describer, weights.profiles.profile_projection, factors),
        ):
            if projection.shape not in ((0, 0), (len(describer.vocabulary) + len(describer.centres), width)):
                raise InputError("its features' arrays do not fit each other")
        return weights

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
    def sources(self) -> Sources:
        return self.cache.get_or_build(_sources, self, 1)

    def encode(self, rows: UserBatch, threads: int) -> Floats:
        return self.base.encode(rows, threads)

    def scorer(self, popularity: Floats) -> Scorer:
        return self.mixture.scorer(self.sources)

    def queries(self, rows: UserBatch, threads: int) -> Queries:
        return self.mixture.queries(self.sources, self._evidence(rows, False, threads), threads)

    def stored_queries(self, users: Positions) -> None:
        return None

    def _evidence(self, rows: UserBatch, are_stored: bool, threads: int) -> Evidence:
        if are_stored:
            return self.sources.evidence(rows, gather(self.user_vectors, rows.user_numbers))
        return self.sources.evidence(rows, self.encode(rows, threads), self.profiles.of_rows(self.user_describer, rows))

    def queries_of_histories(self, rows: UserBatch, threads: int) -> Queries:
        return self.mixture.queries(self.sources, self._evidence(rows, True, threads), threads)

    def _parts(self, pairs: Pairs, threads: int) -> ScoreParts:
        return ScoreParts(
            self.sources, self.mixture, pairs, self._evidence(pairs.rows, pairs.are_stored, threads), threads
        )

    def exact_shares(self, pairs: Pairs, threads: int) -> dict[str, Shares]:
        return self._parts(pairs, threads).by_signal()

    def shares_by_reason(self, pairs: Pairs, threads: int) -> dict[str, Shares]:
        return self._parts(pairs, threads).by_reason()

    def placed_vectors(self) -> Floats | None:
        return self.sources.placed.rows(slice(None)) if self.content.is_present else None


def vectors_of(base: Factors) -> dict[str, Any]:
    return {"user_vectors": base.user_vectors, "item_vectors": base.item_vectors, "item_bias": base.item_bias}


def _sources(weights: BlendWeights, threads: int) -> Sources:
    return Sources(weights.base, weights.statistics, weights.content, weights.profiles, weights.scales)
