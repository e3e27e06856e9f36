"""Training the RBMs: the arrays that the kernels update in place, and the stages that they go through."""

import math
from collections.abc import Iterator
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._native.padding import padded, padded_copy
from kithrec._util.arrays import Array, Floats, Offsets
from kithrec.models.rbm.weights import Layers, RbmWeights, sigmoid, weighted_sums
from kithrec.ranking.user_batch import UserBatch
from kithrec.training.algorithm import Trainer
from kithrec.training.weights import Params

_DEEP_STAGES = 3  # The lower layer, the upper, and both.
_SHORT_EPOCH = 0.2  # Seconds. A shorter epoch is let finish on Ctrl-C, which spares a copy of the weights before each.


class _Layer(NamedTuple):
    """The fields of Weights in cpp/rbm/lazy_rows.hpp."""

    rows: Floats
    scalars: Floats
    steps: Offsets

    @classmethod
    def of(cls, weights: Floats, bias: Array) -> "_Layer":
        """Return a layer at step 0, with no velocity."""
        rows = padded(len(weights), 2 * padded(0, weights.shape[1]).shape[1])
        rows[:, : weights.shape[1]] = weights
        scalars = np.zeros((len(weights), 3), np.float32)
        scalars[:, 0] = bias
        return cls(rows, scalars, np.zeros(len(weights), np.int64))

    def arrays(self, factors: int) -> dict[str, Array]:
        return self._asdict() | {"rows": self.rows.reshape(len(self.rows), 2, -1)[..., :factors]}


class _Stage:
    """A run of epochs with one clock and one stream of random numbers."""

    def __init__(self, number: int, users: Array, hidden_bias: Array, params: dict[str, Any]) -> None:
        self._params = params
        self._users = users.astype(np.int32)
        self._seed = int(np.random.SeedSequence([params["random_state"], number]).generate_state(1, np.uint64)[0])
        self._schedule = params["learning_rate"], params["momentum"], params["weight_decay"]
        self._bias = padded_copy(np.stack([hidden_bias, np.zeros_like(hidden_bias)]).astype(np.float32))
        self._step = np.zeros(1, np.int64)
        self.middle = params["factors"], self._bias, (params["sparsity_target"], params["sparsity_penalty"])

    @property
    def hidden_bias(self) -> Floats:
        return self._bias[0, : self._params["factors"]].copy()

    @property
    def epochs_done(self) -> int:
        return int(self._step[0]) // math.ceil(len(self._users) / int(self._params["batch_size"]))

    def arrays(self) -> dict[str, Array]:
        return {"bias": self._bias[:, : self._params["factors"]], "step": self._step}

    def next_epoch(self) -> Any:
        order = np.random.default_rng([self._seed, self.epochs_done]).permutation(self._users)
        return order, self._params["batch_size"], self._schedule, self._params["gibbs_steps"], self._seed, self._step

    def read(self, layer: _Layer) -> tuple[Floats, Floats]:
        weights, bias = kernels.rbm_read_out(layer, self._schedule, int(self._step[0]), self._params["threads"])
        return np.ascontiguousarray(weights[:, : self._params["factors"]]), bias


def _with_warm_start(weights: Floats, bias: Array, old: Any) -> tuple[Floats, Array]:
    """Return `weights` and `bias`, with the last fit's values for the units that it had."""
    if old is not None:
        known = old[0].any(axis=1)
        weights[known] = old[0][known]
        bias[known] = old[1][known]
    return weights, bias


class RbmTrainer(Trainer[RbmWeights]):
    def __init__(
        self, weights_type: type[RbmWeights], params: Params, everyone: UserBatch, warm_start: RbmWeights | None
    ) -> None:
        self.params = params
        self._weights_type = weights_type
        self._everyone = everyone
        self._data, self._top_units = weights_type.units(everyone, params)
        # A user with no likes is missing data, not someone who likes nothing, and is left out of training.
        self._users = np.flatnonzero(everyone.history.likes().lengths())
        old = None if warm_start is None else warm_start.layers()

        frequencies = (self._data.take(self._users).column_counts() + 0.1) / (len(self._users) + 0.2)
        lower = self._random_weights(self._data.n_columns, 0), np.log(frequencies / (1 - frequencies))
        self._visible = _Layer.of(*_with_warm_start(*lower, old and old[:2]))
        self._top = None
        if self._top_units is not None:
            upper = self._random_weights(self._top_units.n_columns, 1), np.zeros(self._top_units.n_columns)
            self._top = _Layer.of(*_with_warm_start(*upper, old and old[3:]))
        self._stages = [_Stage(0, self._users, np.zeros(params["factors"]) if old is None else old.hidden_bias, params)]
        self._before_epoch: tuple[int, Layers] | None = None  # As they were after that many epochs.
        self._epoch_seconds = np.inf
        self._has_pretraining = old is None and bool(params.get("pretraining_epochs"))

    @property
    def _stage(self) -> _Stage:
        return self._stages[-1]

    def _random_weights(self, units: int, layer: int) -> Floats:
        weights = np.empty((units, self.params["factors"]), np.float32)
        kernels.fill_uniform(weights, self.params["random_state"] ^ layer << 63, self.params["threads"])
        weights *= np.float32(self.params["initial_scale"] * np.sqrt(3))
        return weights

    def _top_part(self) -> Any:
        sparsity = self.params["top_sparsity_target"], self.params["top_sparsity_penalty"]
        return self._top, self._top_units, sparsity, self.params["mean_field_steps"]

    @property
    def _is_pretraining(self) -> bool:
        return self._has_pretraining and len(self._stages) < _DEEP_STAGES

    @property
    def pretraining_epochs_left(self) -> int:
        if not self._is_pretraining:
            return 0
        return int(2 * self.params["pretraining_epochs"] - sum(stage.epochs_done for stage in self._stages))

    def pretrain(self) -> Iterator[None]:
        """Train each layer as an RBM, with its input to the middle layer doubled for want of the other's."""
        if not self._is_pretraining:
            return
        assert self._top is not None
        params = self.params
        lower = self._stages[0]
        threads = self.params["threads"]
        for _ in range(lower.epochs_done, params["pretraining_epochs"]):
            kernels.rbm_train(self._data, self._visible, 2, lower.middle, None, lower.next_epoch(), True, threads)
            yield
        weights, visible_bias = lower.read(self._visible)
        activations = weighted_sums(self._data, weights, threads)
        activations[:, : params["factors"]] = sigmoid(2 * activations[:, : params["factors"]] + lower.hidden_bias)
        means = activations[self._users, : params["factors"]].mean(axis=0, dtype=np.float64).clip(1e-4, 1 - 1e-4)

        if len(self._stages) == 1:
            self._stages.append(_Stage(1, self._users, np.log(means / (1 - means)), params))
        upper = self._stages[1]
        for _ in range(upper.epochs_done, params["pretraining_epochs"]):
            kernels.rbm_pretrain_top(activations, upper.middle, self._top_part(), upper.next_epoch(), threads)
            yield
        # The middle layer's input is then the mean of the two that it had.
        self._visible = _Layer.of(weights, visible_bias)
        self._top = _Layer.of(*upper.read(self._top))
        self._stages.append(_Stage(2, self._users, (lower.hidden_bias + upper.hidden_bias) / 2, params))

    @property
    def epochs_done(self) -> int:
        return 0 if self._is_pretraining else self._stage.epochs_done

    def run_epoch(self) -> None:
        stage = self._stage
        started = perf_counter()
        interruptible = self._epoch_seconds > _SHORT_EPOCH
        self._before_epoch = (stage.epochs_done, self._layers()) if interruptible and stage.epochs_done else None
        top = None if self._top is None else self._top_part()
        kernels.rbm_train(
            self._data, self._visible, 1, stage.middle, top, stage.next_epoch(), interruptible, self.params["threads"]
        )
        self._epoch_seconds = perf_counter() - started
        if not np.isfinite(stage.hidden_bias).all():
            raise FloatingPointError

    def checkpoint_arrays(self) -> dict[str, Array]:
        """Return views of the very arrays that the kernels update."""
        layers = {"visible": self._visible, "top": self._top}
        parts = {name: layer.arrays(self.params["factors"]) for name, layer in layers.items() if layer is not None}
        parts |= {f"stage {number}": stage.arrays() for number, stage in enumerate(self._stages)}
        return {f"{part}/{name}": array for part, named in parts.items() for name, array in named.items()}

    def restore(self, arrays: dict[str, Array]) -> None:
        while f"stage {len(self._stages)}/step" in arrays:
            self._stages.append(_Stage(len(self._stages), self._users, np.zeros(self.params["factors"]), self.params))
        for name, array in self.checkpoint_arrays().items():
            array[...] = arrays[name]

    def _layers(self) -> Layers:
        top = () if self._top is None else self._stage.read(self._top)
        return Layers(*self._stage.read(self._visible), self._stage.hidden_bias, *top)

    def weights(self, in_a_hurry: bool) -> RbmWeights:
        kept = self._before_epoch
        layers = kept[1] if kept is not None and kept[0] == self.epochs_done else self._layers()  # Cut short, or whole.
        if not all(part is None or np.abs(part).max() < 1e30 for part in layers):
            raise FloatingPointError
        return self._weights_type.from_layers(layers, self.params, self._everyone)
