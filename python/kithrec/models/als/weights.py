"""A fitted MF or WMF, and the terms of its objective."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats
from kithrec.data.sparse import SparseRows
from kithrec.models.als.solver import LeastSquaresProblem, RowEncoder
from kithrec.models.common.weighting import Weighting
from kithrec.training.array_specs import DenseSpec, Specs
from kithrec.training.user_rows import UserRows
from kithrec.training.weights import Factors, Params, Shares

# The values of the parameters that MF lacks.
UNWEIGHTED: dict[str, Any] = {"alpha": 0.0, "weighting": "binary", "regularization_exponent": 0.0}


def confidences(weighting: Weighting, alpha: float, rows: SparseRows) -> SparseRows:
    """±(1 + alpha·v), with each value's sign. An overflow is found later, as vectors that are not finite."""
    weights = weighting.weights(rows)
    with np.errstate(over="ignore"):
        weights *= np.float32(alpha)
    weights += 1
    return rows.with_values(np.copysign(weights, rows.values, out=weights))


def total_confidence(confidence: SparseRows) -> Array:
    """Σ c over all of a row's pairs, stored or not."""
    totals: Array = confidence.with_values(np.abs(confidence.values)).row_sums() - confidence.lengths()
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

    def encode(self, rows: UserRows, threads: int) -> Floats:
        return self.cache.get_or_build(_encoder, self, threads).encode(self.user_problem(rows.history), threads)

    def exact_shares(self, row: UserRows, item: int, threads: int) -> Shares:
        """x = A⁻¹ Σ c_j y_j over the likes, so item j has the share c_j y_j·A⁻¹y (Hu et al., section 5)."""
        confidence, ridge = self.user_problem(row.history)
        used = self.item_vectors[confidence.indices].astype(np.float64)
        c = confidence.values.astype(np.float64)
        gram = self.cache.get_or_build(_gram, self, threads)
        system = gram + (used.T * (np.abs(c) - 1)) @ used + ridge[0] * np.eye(len(gram))
        if not np.isfinite(system).all():
            raise FloatingPointError
        return Shares((c * (used @ np.linalg.lstsq(system, self.item_vectors[item])[0]))[c > 0])


def _encoder(weights: AlsWeights, threads: int) -> RowEncoder:
    return RowEncoder.of(weights.item_vectors, threads)


def _gram(weights: AlsWeights, threads: int) -> Floats:
    return kernels.gram(weights.item_vectors, threads)
