"""A fitted MF or WMF, and the terms of its objective."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats, Positions
from kithrec._util.cache import Cache
from kithrec._util.patched import Patched, as_patched
from kithrec.data.sparse import SparseRows
from kithrec.models.als.solver import LeastSquaresProblem, RowEncoder
from kithrec.models.common.weighting import Weighting
from kithrec.ranking.scorer import Scorer
from kithrec.ranking.shares import Pairs, Shares
from kithrec.ranking.user_batch import UserBatch
from kithrec.training.array_specs import DenseSpec, Specs
from kithrec.training.weights import Factors, Params

# The values of the parameters that MF lacks.
UNWEIGHTED: dict[str, Any] = {"alpha": 0.0, "weighting": "binary", "regularization_exponent": 0.0}

_LEAST_RIDGE = 1e-9  # As a share of a system's trace. With less, it may be singular.


def confidences(weighting: Weighting, alpha: float, rows: SparseRows) -> SparseRows:
    """Return ±(1 + alpha·v), with each value's sign. An overflow is found later, as vectors that are not finite."""

    def values_of(block: SparseRows) -> Floats:
        weights = weighting.weights(block)
        with np.errstate(over="ignore"):
            weights *= np.float32(alpha)
        weights += 1
        return np.copysign(weights, block.values, out=weights)

    return rows.mapped(values_of)


def total_confidence(confidence: SparseRows) -> Array:
    """Return Σ c over all of each row's pairs, stored or not."""
    totals: Array = confidence.absolute_row_sums() - confidence.lengths()
    return totals + confidence.n_columns


def ridges(relative_confidence: Array, params: Params) -> Floats:
    ridge: Array = params["regularization"] * relative_confidence ** (UNWEIGHTED | params)["regularization_exponent"]
    return ridge.clip(max=1e30).astype(np.float32)


@dataclass(frozen=True, eq=False, kw_only=True)
class AlsWeights(Factors):
    mean_confidence: Floats  # The mean over the training users of total_confidence.
    idf: Floats | None = None
    mean_length: Floats | None = None

    @classmethod
    def specs(cls, params: Params) -> Specs:
        statistics = Weighting.specs((UNWEIGHTED | params)["weighting"])
        return super().specs(params) | statistics | {"mean_confidence": DenseSpec((1,), 0)}

    @property
    def weighting(self) -> Weighting:
        return Weighting((UNWEIGHTED | self.params)["weighting"], self.idf, self.mean_length)

    def confidences(self, rows: SparseRows) -> SparseRows:
        return confidences(self.weighting, (UNWEIGHTED | self.params)["alpha"], rows)

    def user_problem(self, history: SparseRows) -> LeastSquaresProblem:
        confidence = self.confidences(history)
        return LeastSquaresProblem(confidence, ridges(total_confidence(confidence) / self.mean_confidence, self.params))

    def scorer(self, popularity: Floats) -> Scorer:
        lasting = self.cache.setdefault(Scorer, Cache())
        return Scorer(as_patched(self, "item_vectors").deferred(), self.item_bias, popularity, lasting=lasting)

    def item_gram(self, threads: int) -> Array:
        return self.cache.get_or_build(_gram, self, threads)

    def user_gram(self, threads: int) -> Array:
        return self.cache.get_or_build(_user_gram, self, threads)

    def revised(self, users: Patched, items: Patched, grams: tuple[Array, Array], idf: Floats | None) -> Self:
        """Return these weights with other vectors and their Gram matrices. What is slow to derive again is kept."""
        bias = np.zeros(len(items), np.float32)
        new = replace(
            self,
            user_vectors=users.settled().deferred(),
            item_vectors=items.settled().deferred(),
            item_bias=bias,
            idf=idf,
        )
        if len(items.parts.rows):
            new.cache[Scorer] = Cache(self.cache.get(Scorer, ()))
        for build, vectors, gram in zip((_user_gram, _gram), (users, items), grams, strict=True):
            if len(vectors.parts.rows):
                new.cache[build] = gram
        return new

    def encode(self, rows: UserBatch, threads: int) -> Floats:
        return self.cache.get_or_build(_encoder, self, threads).encode(self.user_problem(rows.history), threads)

    def exact_shares(self, pairs: Pairs, threads: int) -> Shares:
        """Split each score: x = A⁻¹ Σ c_j y_j over the likes, so j's share is c_j y_j·A⁻¹y (Hu et al., section 5)."""
        confidence, ridge = self.user_problem(pairs.rows.history)
        gram = self.item_gram(threads).astype(np.float64)

        def shares_of(user: int, items: Positions) -> Array:
            row = confidence.row(user)
            used = self.item_vectors[row.indices].astype(np.float64)
            c = row.values.astype(np.float64)
            system = gram + (used.T * (np.abs(c) - 1)) @ used
            system[np.diag_indices_from(system)] += ridge[user]
            if not np.isfinite(system).all():
                raise FloatingPointError
            wanted = self.item_vectors[items].T
            is_well_posed = ridge[user] > _LEAST_RIDGE * system.trace()
            solved = np.linalg.solve(system, wanted) if is_well_posed else np.linalg.lstsq(system, wanted)[0]
            return np.asarray((c * (used @ solved).T)[:, c > 0])

        return Shares(pairs.by_user(shares_of))


def _encoder(weights: AlsWeights, threads: int) -> RowEncoder:
    return RowEncoder.of(weights.item_vectors, threads)


def _gram(weights: AlsWeights, threads: int) -> Floats:
    return kernels.gram(weights.item_vectors, threads)


def _user_gram(weights: AlsWeights, threads: int) -> Floats:
    return kernels.gram(weights.user_vectors, threads)
