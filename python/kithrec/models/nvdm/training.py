"""Training NVDM with PyTorch, which only this module imports."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from kithrec._util.arrays import Array, Floats
from kithrec._util.forks import openmp_may_hang
from kithrec._util.messages import printable, quoted
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError
from kithrec.models.common.weighting import Weighting
from kithrec.models.nvdm.weights import LOG_VARIANCE_RANGE, NvdmWeights, decoder_targets, encoder_inputs, layer_shapes
from kithrec.ranking.user_batch import UserBatch
from kithrec.training.algorithm import Trainer
from kithrec.training.weights import Params


def _first_weights(params: dict[str, Any], targets: SparseRows) -> dict[str, Array]:
    """Return the weights before training. The decoder starts as the best model that ignores z."""
    rng = np.random.default_rng(params["random_state"])
    n_items = targets.n_columns
    shapes = layer_shapes(params, n_items) | {"item_vectors": (n_items, params["factors"])}
    weights = {
        name: rng.normal(0, math.sqrt(2 / sum(shape)), shape) if len(shape) == 2 else np.zeros(shape)
        for name, shape in shapes.items()
    }
    weights[f"bias_{params['hidden_layers']}"][params["factors"] :] = -3  # Noise would drown the first small means.
    means = (np.bincount(targets.indices, targets.values, n_items) + 0.1) / (targets.n_rows + 0.2)
    if params["likelihood"] == "gaussian":
        variance = np.square(targets.values, dtype=np.float64).sum() / targets.n_rows / n_items
        weights["log_noise_variance"][:] = np.log(variance)
        weights["item_vectors"] *= np.sqrt(variance)
        return weights | {"item_bias": means}
    return weights | {"item_bias": np.log(means / (1 - means if params["likelihood"] == "bernoulli" else means.sum()))}


def _with_warm_start(first: dict[str, Array], old: NvdmWeights) -> dict[str, Array]:
    """Return the `old` weights, with the `first` ones for the new items."""
    last = old.arrays()
    new = ~old.item_vectors.any(axis=1)
    for name in ("weights_0", "item_vectors", "item_bias"):
        last[name][new] = first[name][new]
    return {name: last[name] for name in first}


class NvdmTrainer(Trainer[NvdmWeights]):
    def __init__(self, params: Params, everyone: UserBatch, has_counts: bool, old: NvdmWeights | None) -> None:
        self.params = params
        self._everyone = everyone
        self._has_counts = has_counts
        likes = everyone.history.likes()
        filled = likes.take(np.flatnonzero(likes.lengths()))
        self._weighting = Weighting.fit(params["weighting"], filled)
        self._inputs = encoder_inputs(filled, self._weighting)
        self._targets = decoder_targets(filled, params["likelihood"], has_counts)
        self._device = params["device"]
        if openmp_may_hang():
            torch.set_num_threads(1)
        try:
            torch.zeros(1, device=self._device)
        except (RuntimeError, AssertionError, ImportError) as error:
            cause = printable(str(error).partition("\n")[0][:120]).rstrip(".")
            raise InputError(f'PyTorch cannot use the device {quoted(self._device)}: {cause}. Use "cpu".') from None
        first = _first_weights(params, self._targets)
        self._tensors = {
            name: torch.tensor(array, dtype=torch.float32, device=self._device, requires_grad=True)
            for name, array in (first if old is None else _with_warm_start(first, old)).items()
        }
        groups = [
            {"params": [array for array in self._tensors.values() if array.ndim == ndim], "weight_decay": decay}
            for ndim, decay in ((2, params["weight_decay"]), (1, 0))
        ]
        self._optimiser = torch.optim.AdamW(groups, params["learning_rate"], fused=True)
        self._last_epoch: tuple[int, dict[str, Floats]] = 0, {}  # As it was after that many epochs.

    @property
    def epochs_done(self) -> int:
        return self._last_epoch[0]

    def run_epoch(self) -> None:
        params = self.params
        epoch = self.epochs_done
        rng = np.random.default_rng([params["random_state"], epoch + 1])
        order = rng.permutation(self._inputs.n_rows)
        batches = np.array_split(order, math.ceil(len(order) / params["batch_size"]))
        threads = torch.get_num_threads()
        torch.set_num_threads(1 if openmp_may_hang() else params["threads"])
        try:
            with torch.enable_grad():
                for step, batch in enumerate(batches, 1):
                    annealed = (epoch + step / len(batches)) / params["anneal_epochs"] if params["anneal_epochs"] else 1
                    self._optimiser.zero_grad()
                    self._differentiate(batch, params["beta"] * min(annealed, 1), rng)
                    self._optimiser.step()
        finally:
            torch.set_num_threads(threads)
        arrays = {name: array.detach().cpu().numpy().copy() for name, array in self._tensors.items()}
        if not all(np.abs(array).max() < 1e15 for array in arrays.values()):
            raise FloatingPointError
        self._last_epoch = epoch + 1, arrays

    def _differentiate(self, batch: Array, beta: float, rng: np.random.Generator) -> None:
        """Compute the gradient of the batch's Σ −E_q log p(x | z) + beta·KL(q ‖ N(0, I)), from one draw of each z."""
        params = self.params
        weights = self._tensors
        rows = self._inputs.take(batch)
        real = self._targets.take(batch)
        owners = self._on_device(rows.row_numbers())
        columns = self._on_device(rows.indices)

        kept = (rng.random(rows.nnz, np.float32) >= params["dropout"]) / np.float32(1 - params["dropout"])
        starts = self._on_device(rows.indptr[:-1].astype(np.int32))
        dropped = self._on_device(rows.values * kept)
        values = functional.embedding_bag(columns, weights["weights_0"], starts, mode="sum", per_sample_weights=dropped)
        values = values + weights["bias_0"]
        for layer in range(1, params["hidden_layers"] + 1):
            values = torch.addmm(weights[f"bias_{layer}"], values.tanh(), weights[f"weights_{layer}"])
        mean, log_variance = values.chunk(2, dim=1)
        log_variance = log_variance.clamp(*LOG_VARIANCE_RANGE)
        noise = self._on_device(rng.standard_normal((len(batch), params["factors"]), np.float32))
        scores = functional.linear(
            mean + noise * (log_variance / 2).exp(), weights["item_vectors"], weights["item_bias"]
        )
        penalty = beta * (mean**2 + log_variance.exp() - log_variance - 1).sum() / 2

        # For each likelihood, the slope in the scores is the expected row less the real one. Written out, it takes
        # half as many passes over the dense batch as autograd would.
        with torch.no_grad():
            if params["likelihood"] == "multinomial":
                lengths = self._on_device(real.row_sums().astype(np.float32))
                slope = scores.softmax(dim=1).mul_(lengths[:, None])
            else:
                slope = scores.sigmoid() if params["likelihood"] == "bernoulli" else scores.clone()
            slope[owners, columns] -= self._on_device(real.values)
        if params["likelihood"] == "gaussian":
            log_noise = weights["log_noise_variance"][0].clamp(min=LOG_VARIANCE_RANGE[0])
            penalty = penalty + (slope.ravel().dot(slope.ravel()) / log_noise.exp() + slope.numel() * log_noise) / 2
            slope /= log_noise.detach().exp()
        torch.autograd.backward([scores, penalty], [slope, None])

    def _on_device(self, array: Array) -> Any:
        return torch.from_numpy(array).to(self._device)

    def checkpoint_arrays(self) -> dict[str, Array]:
        arrays: dict[str, Array] = {"epochs": np.array([self.epochs_done]), **self._last_epoch[1]}
        for name, tensor in self._tensors.items():
            arrays |= {f"{name}/{part}": array.cpu().numpy() for part, array in self._optimiser.state[tensor].items()}
        return arrays

    def restore(self, arrays: dict[str, Array]) -> None:
        for name, tensor in self._tensors.items():
            tensor.detach().copy_(self._on_device(arrays[name]))
            moments = {key.partition("/")[2]: array for key, array in arrays.items() if key.startswith(f"{name}/")}
            self._optimiser.state[tensor] = {
                part: self._on_device(array.reshape(() if part == "step" else array.shape))
                for part, array in moments.items()
            }
        self._last_epoch = int(arrays["epochs"][0]), {name: arrays[name] for name in self._tensors}

    def weights(self, in_a_hurry: bool) -> NvdmWeights:
        others = {
            "user_vectors": np.empty(0, np.float32),  # The encoder gives them.
            "has_counts": np.array([self._has_counts], np.float32),
            "idf": self._weighting.idf,
            "mean_length": self._weighting.mean_length,
        }
        weights = NvdmWeights.from_arrays(self.params, self._last_epoch[1] | others)
        return replace(weights, user_vectors=weights.encode(self._everyone, self.params["threads"]))
