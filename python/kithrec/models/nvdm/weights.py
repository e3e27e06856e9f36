"""A fitted NVDM as plain arrays: what it reads of a row, and its encoder. Nothing here needs PyTorch."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats
from kithrec._util.resources import require_memory
from kithrec.data.sparse import SparseRows
from kithrec.models.common.weighting import Weighting
from kithrec.models.nvdm.likelihood import Decoder
from kithrec.ranking.user_batch import UserBatch
from kithrec.training.array_specs import ITEMS, DenseSpec, Specs
from kithrec.training.weights import Factors, Params

LOG_VARIANCE_RANGE = -16.0, 8.0  # Without the KL term, nothing else keeps the variance from zero.

_BATCH_CELLS = 1 << 21  # Draws × rows × items in memory at once.


def layer_shapes(params: Params, n_items: Any) -> dict[str, tuple[Any, ...]]:
    """Return the encoder's shapes by name. Its last layer gives the mean, and then the log of the variance."""
    widths = [n_items, *[params["hidden_size"]] * params["hidden_layers"], 2 * params["factors"]]
    shapes: dict[str, tuple[Any, ...]] = {"log_noise_variance": (1,)}
    for layer, (n_inputs, n_outputs) in enumerate(pairwise(widths)):
        shapes |= {f"weights_{layer}": (n_inputs, n_outputs), f"bias_{layer}": (n_outputs,)}
    return shapes


def encoder_inputs(likes: SparseRows, weighting: Weighting) -> SparseRows:
    """Return each row weighted, and scaled to unit length."""
    weights = weighting.weights(likes).astype(np.float64)
    owners = likes.row_numbers()
    norms = np.sqrt(np.bincount(owners, weights**2, likes.n_rows))
    return likes.with_values(weights / np.maximum(norms, 1e-300)[owners])


def decoder_targets(likes: SparseRows, likelihood: str, has_counts: bool) -> SparseRows:
    """Return what the decoder is to predict. Raw counts would let a few repeated words rule a Gaussian."""
    if likelihood == "bernoulli" or not has_counts:
        return likes.with_values(np.ones(likes.nnz))
    return likes if likelihood == "multinomial" else likes.with_values(np.log2(1 + likes.values))


class Layer(NamedTuple):
    weights: Floats  # Inputs × outputs.
    bias: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class NvdmWeights(Factors):
    """A fitted NVDM. Its decoder is the item vectors and the item bias."""

    scores_are_log_odds: ClassVar[bool] = True

    encoder: tuple[Layer, ...]  # Stored as weights_0, bias_0, weights_1, ...
    log_noise_variance: Floats
    has_counts: Floats  # [1] for a model of documents, and otherwise [0].
    idf: Floats | None = None
    mean_length: Floats | None = None

    @classmethod
    def specs(cls, params: Params) -> Specs:
        layers = {name: DenseSpec(shape) for name, shape in layer_shapes(params, ITEMS).items()}
        return super().specs(params) | layers | Weighting.specs(params["weighting"]) | {"has_counts": DenseSpec((1,))}

    def arrays(self) -> dict[str, Any]:
        layers = {
            f"{part}_{number}": array
            for number, layer in enumerate(self.encoder)
            for part, array in layer._asdict().items()
        }
        return {name: layers[name] if name in layers else getattr(self, name) for name in self.specs(self.params)}

    @classmethod
    def from_arrays(cls, params: Params, arrays: Mapping[str, Any]) -> Self:
        rest = dict(arrays)
        numbers = range(params["hidden_layers"] + 1)
        encoder = tuple(Layer(rest.pop(f"weights_{number}"), rest.pop(f"bias_{number}")) for number in numbers)
        return cls(params=params, encoder=encoder, **rest)

    def posterior(self, likes: SparseRows, threads: int) -> tuple[Array, Array]:
        """Return the mean and the log of the variance of q(z | row)."""
        first, *others = self.encoder
        inputs = encoder_inputs(likes, Weighting(self.params["weighting"], self.idf, self.mean_length))
        values = np.empty((likes.n_rows, len(first.bias)), np.float32)
        kernels.sparse_multiply(inputs, first.weights, values, threads)
        values += first.bias
        for layer in others:
            hidden = np.tanh(values)
            values = np.empty((len(hidden), len(layer.bias)), np.float32)
            kernels.multiply(hidden, layer.weights, values, threads)
            values += layer.bias
        factors = self.params["factors"]
        return values[:, :factors], values[:, factors:].clip(*LOG_VARIANCE_RANGE)

    def encode(self, rows: UserBatch, threads: int) -> Floats:
        likes = rows.history.likes()
        means: Floats = np.ascontiguousarray(self.posterior(likes, threads)[0])
        means[likes.lengths() == 0] = 0
        return means

    def targets(self, rows: SparseRows) -> SparseRows:
        return decoder_targets(rows.likes(), self.params["likelihood"], bool(self.has_counts[0]))

    def estimate(self, estimator: Callable[..., Array], rows: SparseRows, draws: int, seed: int, threads: int) -> Array:
        """Return each row's log-likelihood, by an `estimator` from `likelihood` that takes so many `draws` at once."""
        require_memory(24 * draws * rows.n_columns, f"Estimating from {draws:,} draws", "Use fewer.")
        rng = np.random.default_rng(seed)
        targets = self.targets(rows)
        noise = math.exp(max(self.log_noise_variance[0], LOG_VARIANCE_RANGE[0]))
        decoder = Decoder(self.params["likelihood"], self.item_vectors, self.item_bias, noise)
        mean, log_variance = self.posterior(rows.likes(), threads)
        estimates = np.empty(rows.n_rows)
        size = max(_BATCH_CELLS // draws // rows.n_columns, 1)
        for start in range(0, rows.n_rows, size):
            batch = np.arange(start, min(start + size, rows.n_rows))
            x = targets.take(batch).to_scipy().toarray()
            estimates[batch] = estimator(decoder, x, mean[batch], log_variance[batch], rng=rng)
        return estimates
