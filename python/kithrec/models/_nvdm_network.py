"""A fitted NVDM as plain arrays: what it reads of a row, and its encoder. Nothing here needs PyTorch."""

from itertools import pairwise
from typing import Any

import numpy as np

from .._arrays import Array, Floats
from .._native import kernels
from ..data._sparse import SparseRows
from . import _weighting


def layer_shapes(params: dict[str, Any], n_items: int) -> dict[str, tuple[int, ...]]:
    """The encoder's last layer gives the mean, and then the log of the variance."""
    widths = [n_items, *[params["hidden_size"]] * params["hidden_layers"], 2 * params["factors"]]
    shapes: dict[str, tuple[int, ...]] = {"log_noise_variance": (1,)}
    for layer, (inputs, outputs) in enumerate(pairwise(widths)):
        shapes |= {f"weights_{layer}": (inputs, outputs), f"bias_{layer}": (outputs,)}
    return shapes


def inputs(likes: SparseRows, weighting: str, statistics: dict[str, Floats]) -> SparseRows:
    """Each row weighted, and scaled to unit length."""
    weights = _weighting.weights(weighting, likes, statistics).astype(np.float64)
    owners = likes.row_numbers()
    norms = np.sqrt(np.bincount(owners, weights**2, likes.n_rows))
    return likes.with_values(weights / np.maximum(norms, 1e-300)[owners])


def targets(likes: SparseRows, likelihood: str, has_counts: bool) -> SparseRows:
    """What the decoder is to predict. Raw counts would let a few repeated words rule a Gaussian."""
    if likelihood == "bernoulli" or not has_counts:
        return likes.with_values(np.ones(likes.nnz))
    return likes if likelihood == "multinomial" else likes.with_values(np.log2(1 + likes.values))


def posterior(likes: SparseRows, extra: dict[str, Floats], params: dict[str, Any], threads: int) -> tuple[Array, Array]:
    """The mean and the log of the variance of q(z | row)."""
    values = np.empty((likes.n_rows, len(extra["bias_0"])), np.float32)
    kernels.sparse_multiply(inputs(likes, params["weighting"], extra), extra["weights_0"], values, threads)
    values += extra["bias_0"]
    for layer in range(1, params["hidden_layers"] + 1):
        hidden, values = np.tanh(values), np.empty((len(values), len(extra[f"bias_{layer}"])), np.float32)
        kernels.multiply(hidden, extra[f"weights_{layer}"], values, threads)
        values += extra[f"bias_{layer}"]
    return values[:, : params["factors"]], values[:, params["factors"] :].clip(*LOG_VARIANCE_RANGE)


LOG_VARIANCE_RANGE = -16.0, 8.0  # Without the KL term, nothing else keeps the variance from zero.
