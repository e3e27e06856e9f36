"""One fit on a cluster, under the same epoch loop as any other. The loop sees a sample of the users."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kithrec._util.array_files import Streamed
from kithrec._util.arrays import Array
from kithrec._util.messages import option, quoted
from kithrec._util.resources import require_memory
from kithrec.data.dataset import Dataset
from kithrec.distributed.blend import ClusterBackend
from kithrec.distributed.dataset import ClusterDataset
from kithrec.distributed.shard_store import ShardStore
from kithrec.errors import InputError
from kithrec.evaluation.holdout import MOST_SCORED_USERS
from kithrec.models.als.wmf import MF, WMF
from kithrec.models.base import Model
from kithrec.models.blend.model import Blend
from kithrec.models.blend.training import Blending
from kithrec.models.blend.weights import BlendWeights
from kithrec.models.internals import FitOptions, OnCluster, algorithm_of, train
from kithrec.training.algorithm import Iterative, Problem, Trainer
from kithrec.training.loop import divergence
from kithrec.training.state import FittedState

_SAMPLED_USERS = 100_000
_SAMPLED_EVENTS = 2_000_000


def require_supported(model: object) -> None:
    if isinstance(model, Blend):
        base = algorithm_of(model).checked(model.get_params())["base"] or {"model": "WMF"}
        if base["model"] not in ("MF", "WMF"):
            raise InputError(f"On a cluster, Blend's base is MF or WMF, not {base['model']}. Fit that on one machine.")
    elif not isinstance(model, MF | WMF):
        raise InputError(f"A cluster fits MF, WMF and Blend, not {quoted(model)}. Fit other models on one machine.")
    algorithm_of(model).checked(model.get_params())


def sample_scored_users(held_out: Dataset) -> Dataset:
    """Return the held-out data of at most `MOST_SCORED_USERS` random users."""
    active = np.flatnonzero(held_out.targets().lengths())
    chosen = np.zeros(held_out.shape[0], bool)
    chosen[np.random.default_rng(0).permutation(active)[:MOST_SCORED_USERS]] = True
    return held_out.select(chosen, np.ones(held_out.shape[1], bool))


class ClusterFit:
    def __init__(self, model: Model, dataset: ClusterDataset, store: ShardStore | None, scored: Dataset | None) -> None:
        """Draw the sample of users that the epoch loop sees. It includes those of `scored`."""
        self._model = model
        self._algorithm = algorithm_of(model)
        self._parts = dataset.parts
        is_blend = isinstance(self._algorithm, Blending)
        self._histories = dataset.histories()
        rows = self._random_users() if is_blend else np.zeros(1, np.int64)
        if scored is not None:
            found = dataset.outline.users.find(scored.users.values)
            rows = np.union1d(rows, found[found >= 0])
        self._sample = self._histories.sample(rows)
        self._backend = ClusterBackend(self._histories, dataset if is_blend else None, rows, store)

    def _random_users(self) -> Array:
        n_users = len(self._histories.data.users)
        events = max(map(self._histories.count, ("pairs.indices", "log.items")))
        count = min(n_users, _SAMPLED_USERS, max(n_users * _SAMPLED_EVENTS // events, min(n_users, 5000)))
        return np.sort(np.random.default_rng(0).choice(n_users, count, replace=False, shuffle=False))

    @property
    def sampled_pairs(self) -> Dataset:
        sample = self._sample
        events = sample.log.events() if sample.log and sample.kinds else None
        return Dataset(sample.rows, sample.users, sample.items, events=events, reading=sample.reading)

    def run(self, options: FitOptions, finish: Callable[[Streamed], Any] | None, histories: bool = True) -> None:
        """Train. The model gets the arrays that `finish` makes of everyone's; with no `finish`, only the sample's."""
        whole = self._histories.data
        if (log := self._sample.log) is not None:  # A checkpoint must be of the same times too.
            options = replace(options, validation_digest=f"{options.validation_digest} {log.checksum()}")
        everyone = partial(self._with_everyone, finish, histories)
        train(self._model, self._sample, replace(options, on_cluster=OnCluster(self._start, whole, everyone)))

    def _start(self, problem: Problem[Any]) -> Trainer[Any]:
        algorithm = self._algorithm
        assert isinstance(algorithm, Iterative)
        return (
            algorithm.start_on(self._backend, problem)
            if isinstance(algorithm, Blending)
            else self._backend.start(algorithm, problem)
        )

    def _with_everyone(
        self, finish: Callable[[Streamed], Any] | None, histories: bool, state: FittedState[Any], is_over: bool
    ) -> FittedState[Any]:
        if is_over:
            for part in {os.fspath(part.file): part for part in self._parts}.values():
                part.require_unchanged()
        if finish is None or (finish is not Streamed.whole and not is_over):
            return state
        users = self._histories.data.users
        epochs = state.params["epochs"]
        keeps_histories = histories and (is_over or state.weights.has_sparse_term)
        if finish is Streamed.whole:
            needed = 4 * len(users) * state.params["factors"]
            needed += keeps_histories * (
                8 * self._histories.count("pairs.indices") + 16 * self._histories.count("log.items")
            )
            require_memory(needed, "Holding the model", f"Use fit_to_file, or pass {option('histories', False)}.")
        try:
            vectors = finish(self._backend.trainer.user_vectors(state.item_vectors, epochs))
        except FloatingPointError:
            assert isinstance(self._algorithm, Iterative)
            raise divergence(self._algorithm.name, epochs, self._algorithm.divergence_remedy) from None
        arrays = state.weights.arrays() | {"user_vectors": vectors}
        if isinstance(state.weights, BlendWeights):
            arrays["profiles"] = np.empty((len(users), 0), np.float32)
        everyone = self._histories.everyone(finish) if keeps_histories else None
        return replace(state, weights=state.weights.from_arrays(state.params, arrays), users=users, histories=everyone)
