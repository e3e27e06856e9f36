"""The columns that an E-step visits: a priority sample, calibrated to the Gram matrix G = Σ p⁰·y yᵀ.

The E-step's terms vanish at a score of 0, so long vectors carry most of each sum. A column's importance is p⁰·|y|²,
its part in the trace of G.
"""

from typing import NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._native.padding import multiply, plain_product
from kithrec._util.arrays import Array, Floats, Mask
from kithrec.data.sparse import SparseRows
from kithrec.training.weights import Params

_LEAST_COLUMNS_PER_FACTOR = 8  # Fewer give too rough an estimate of a matrix of factors × factors.
_SPECTRUM_FLOOR = 1e-3  # Directions with less than this share of G's mean eigenvalue are hardly calibrated.


class Sampling(NamedTuple):
    size: int
    seed: int

    @classmethod
    def of(cls, params: Params, seed: int = 0) -> "Sampling":
        return cls(max(params["sample_size"], _LEAST_COLUMNS_PER_FACTOR * params["factors"]), seed)


class ColumnSample(NamedTuple):
    """Some columns, with weights that make a sum over them an unbiased estimate of the sum over all."""

    kept: Mask  # For each column. The next three hold the kept ones alone.
    vectors: Floats
    odds: Floats
    weights: Floats
    calibration: Floats

    @classmethod
    def of(cls, vectors: Floats, odds: Floats, spectrum: Array, sampling: Sampling, threads: int) -> "ColumnSample":
        """Keep the columns of highest priority, which is importance over a uniform draw. G is diag(`spectrum`).

        A column's draw depends on its number and the seed alone, so a small change of the vectors changes few members.
        """
        count, factors = vectors.shape
        if count <= sampling.size:
            return cls(
                np.ones(count, bool), vectors, odds, np.ones(count, np.float32), np.eye(factors, dtype=np.float32)
            )
        neutral = odds / (odds + 1)
        importance = neutral * np.einsum("ik,ik->i", vectors, vectors).astype(np.float64)
        draws = np.empty((count, 1), np.float32)
        kernels.fill_uniform(draws, sampling.seed, threads)  # From [−1, 1).
        priority = importance / ((1 - draws[:, 0]) / 2)
        threshold = np.partition(priority, -sampling.size - 1)[-sampling.size - 1]
        kept = priority > threshold  # With probability min(1, importance / threshold), given the others' priorities.
        weights = np.maximum(threshold / importance[kept], 1).astype(np.float32)
        weighted = vectors[kept] * np.sqrt(weights * neutral[kept])[:, None]
        return cls(kept, vectors[kept], odds[kept], weights, _calibration(weighted, spectrum[:factors], threads))

    def e_step(
        self, likes: SparseRows, rows: Floats, row_odds: Floats, precision: float, threads: int
    ) -> tuple[Floats, Array]:
        """Estimate Σ (p⁰ − p)(x·y) y and Σ (p⁰ − p) over each row's unstored pairs. The first is padded like `rows`."""
        factors = len(self.calibration)
        likes = likes.where(self.kept.take(likes.indices)).compact_columns(self.kept)
        pull = np.zeros_like(rows)
        shortfall = kernels.exposure_step(
            likes,
            rows[:, :factors],
            self.vectors,
            row_odds,
            self.odds,
            self.weights,
            precision,
            pull[:, :factors],
            threads,
        )
        multiply(pull, self.calibration, pull, threads)
        return pull, shortfall


def _calibration(weighted: Floats, spectrum: Array, threads: int) -> Floats:
    """Return Ĝ⁻¹·G, where Ĝ is the Gram matrix of `weighted`, the sample's estimate of G.

    The pull is a part of G·x that the step gives back, and its estimate is a part of Ĝ·x. Where Ĝ is the larger, that
    could be more than the whole, and under a weak ridge the vectors would grow without end.
    """
    floor = _SPECTRUM_FLOOR * float(spectrum.mean(dtype=np.float64)) + 1e-30
    scale = np.sqrt(spectrum + floor)  # In these units Ĝ is near the identity, so float32 can invert it.
    values, basis = kernels.eigenbasis(kernels.gram(weighted / scale, threads) + np.diag(floor / scale**2))
    return plain_product(basis / values / scale[:, None], basis.T * scale, threads)
