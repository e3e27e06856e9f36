"""A fitted Blend: a base model, the log's statistics, and the mixture of their signals."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from kithrec._util.arrays import Floats, Positions, gather
from kithrec.models.blend.bases import base_algorithm, fitted_base_params
from kithrec.models.blend.mixture import Mixture
from kithrec.models.blend.shares import shares_by_signal
from kithrec.models.blend.signals import SIGNALS
from kithrec.models.blend.sources import Evidence, Sources
from kithrec.models.blend.statistics import Statistics
from kithrec.scoring.queries import Queries
from kithrec.scoring.scorer import Scorer
from kithrec.training.array_specs import DenseSpec, Specs
from kithrec.training.user_rows import UserRows
from kithrec.training.weights import Factors, Params, Shares


@dataclass(frozen=True, eq=False, kw_only=True)
class BlendWeights(Factors):
    """Its vectors and bias are the base model's. The scorer has longer ones."""

    uses_times: ClassVar[bool] = True
    has_sparse_term: ClassVar[bool] = True
    explains_by_signal: ClassVar[bool] = True

    base: Factors
    statistics: Statistics
    scales: Floats
    mixture: Mixture

    @classmethod
    def of(cls, params: Params, base: Factors, statistics: Statistics, scales: Floats, mixture: Mixture) -> Self:
        vectors = {name: getattr(base, name) for name in Factors.specs(params)}
        return cls(params=params, base=base, statistics=statistics, scales=scales, mixture=mixture, **vectors)

    @classmethod
    def specs(cls, params: Params) -> Specs:
        of_base = base_algorithm(params["base"]).weights_type.specs(fitted_base_params(params))
        return dict(of_base) | Statistics.specs() | Mixture.specs() | {"scales": DenseSpec((len(SIGNALS),), 0, 1e14)}

    def arrays(self) -> dict[str, Any]:
        return self.base.arrays() | self.statistics._asdict() | self.mixture._asdict() | {"scales": self.scales}

    @classmethod
    def from_arrays(cls, params: Params, arrays: Mapping[str, Any]) -> Self:
        rest = dict(arrays)
        statistics = Statistics(*map(rest.pop, Statistics._fields))
        mixture = Mixture(*map(rest.pop, Mixture._fields))
        scales = rest.pop("scales")
        base = base_algorithm(params["base"]).weights_type.from_arrays(fitted_base_params(params), rest)
        return cls.of(params, base, statistics, scales, mixture)

    @property
    def follows_friends(self) -> bool:
        return self.base.follows_friends

    @property
    def sources(self) -> Sources:
        return self.cache.get_or_build(_sources, self, 1)

    def encode(self, rows: UserRows, threads: int) -> Floats:
        return self.base.encode(rows, threads)

    def scorer(self, popularity: Floats) -> Scorer:
        return self.mixture.scorer(self.sources)

    def queries(self, rows: UserRows, threads: int) -> Queries:
        return self.mixture.queries(self.sources, self.sources.evidence(rows, self.encode(rows, threads)), threads)

    def stored_queries(self, users: Positions) -> None:
        return None

    def _stored_evidence(self, rows: UserRows) -> Evidence:
        return self.sources.evidence(rows, gather(self.user_vectors, rows.user_numbers))

    def queries_of_histories(self, rows: UserRows, threads: int) -> Queries:
        return self.mixture.queries(self.sources, self._stored_evidence(rows), threads)

    def exact_shares(self, row: UserRows, item: int, threads: int) -> dict[str, Shares]:
        return shares_by_signal(self.sources, self.mixture, row, self._stored_evidence(row), item, threads)


def _sources(weights: BlendWeights, threads: int) -> Sources:
    return Sources(weights.base, weights.statistics, weights.scales)
