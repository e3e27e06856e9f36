"""The ALS of models/als/solver.py, with both sides' factors on the workers. Only Gram matrices leave them."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._native.padding import Layout
from kithrec._util.array_files import Streamed
from kithrec._util.arrays import Array, Floats
from kithrec._util.resources import require_memory
from kithrec.data.sparse import SparseRows
from kithrec.distributed.cluster import Future
from kithrec.distributed.factors import Factors, Routes
from kithrec.distributed.matrix import DistributedMatrix
from kithrec.distributed.shard_store import ShardStore, read_shards
from kithrec.distributed.streams import streamed
from kithrec.errors import InputError
from kithrec.models.als import solver
from kithrec.models.als.training import AlsSettings, checkpointed_factors
from kithrec.models.als.weights import AlsWeights, confidences, ridges, total_confidence
from kithrec.training.algorithm import Problem, Trainer
from kithrec.training.shards import SHARD_KEY, Shards
from kithrec.training.weights import Params, require_bounded

_EPOCHS_BETWEEN_SHARDS = 2


def _random_rows(layout: Layout, seed: int, size: float, start: int, stop: int) -> Array:
    """Return rows `start` to `stop` of the random factors that one machine would draw."""
    rows = layout.empty(stop)
    kernels.fill_uniform(rows, seed, 1, layout.factors, size)
    return rows[start:, : None if layout.is_packed else layout.factors].copy()


def _times_likes(rows: SparseRows, fixed: Floats, out: Floats, threads: int) -> None:
    kernels.sparse_multiply(rows.likes(), fixed, out, threads)


def _solve(
    spectrum: Floats,
    options: solver.SolverOptions,
    rows: SparseRows,
    fixed: Floats,
    out: Floats,
    threads: int,
    ridge: Floats,
) -> None:
    basis = solver.OrthogonalFactors.of(fixed, spectrum)
    solver.solve(solver.LeastSquaresProblem(rows, ridge), basis, out, options, threads)
    if options == solver.CONVERGED:
        require_bounded(out)


def _ridges(mean: float, params: Params, totals: Array) -> Floats:
    return ridges(totals / mean, params)


class _Side(NamedTuple):
    routes: Routes
    ridges: list[Future]


class _State(NamedTuple):
    users: Factors | None  # None for zeros.
    items: Factors  # Their columns are orthogonal.
    spectrum: Floats
    epochs: int
    shards: Shards | None = None  # Where it is written, if it is.

    def small_arrays(self) -> dict[str, Array]:
        """Return all but the stored factors. Their changes stay pending, so that a saved fit rounds as any other."""
        sides = {"users_change": None if self.users is None else self.users.change, "items_change": self.items.change}
        changes = {name: change for name, change in sides.items() if change is not None}
        return {"spectrum": self.spectrum, "epochs": np.array([self.epochs])} | changes


class ClusterAlsTrainer(Trainer[AlsWeights]):
    """Trains on all of `matrix`. The problem's data is a sample of the users, and `weights` has their vectors alone."""

    def __init__(self, problem: Problem[AlsWeights], matrix: DistributedMatrix, store: ShardStore | None) -> None:
        self._cluster = cluster = matrix.cluster
        self._problem = problem
        self._store = store
        self._settings = settings = AlsSettings(matrix, problem.params, is_text=False)
        self._width = width = settings.chosen["factors"]
        require_memory(12 * width * matrix.shape[1], f"Holding the items' {width:,} factors", "Use fewer factors.")

        by_user = matrix.mapped(partial(confidences, settings.weighting, settings.chosen["alpha"]))
        by_item = by_user.transposed(matrix.column_bounds(len(matrix.blocks)))
        self._bounds = {"users": by_user.bounds, "items": by_item.bounds}
        self._layout = solver.training_layout(matrix.shape, width, bool(by_user.total(solver.is_sensitive)))
        energy = by_user.total(solver.likes_energy)
        totals = [side.tasks(total_confidence) for side in (by_user, by_item)]
        routes = Routes(by_user, by_item.bounds), Routes(by_item, by_user.bounds)
        del by_user, by_item  # The routes have narrower copies.

        start, singular_values = self._spectral_start(*routes, energy)
        self.params = settings.completed(singular_values)
        means = [
            sum(map(float, cluster.results(cluster.submit(np.sum, one) for one in side))) / count
            for side, count in zip(totals, matrix.shape, strict=True)
        ]
        self._mean_confidence = np.array(means[:1], np.float32)
        self._users, self._items = (
            _Side(route, [cluster.submit(partial(_ridges, mean, settings.chosen), one) for one in side])
            for route, mean, side in zip(routes, means, totals, strict=True)
        )
        ridge = self.params["regularization"]
        assert start.change is not None
        self._state = _State(
            None, start._replace(change=start.change * np.float32(np.sqrt(ridge))), np.full(width, ridge, np.float32), 0
        )
        self._checkpointed: list[Shards] = []  # The last two, since the file names the newer only once it is written.
        self._written_shards: list[Shards] = []

    def _spectral_start(self, of_users: Routes, of_items: Routes, energy: float) -> tuple[Factors, Array]:
        layout = self._layout
        draw = partial(_random_rows, layout, self._problem.params["random_state"], 1 / energy)
        spans = enumerate(pairwise(of_items.bounds.tolist()))
        items = Factors(
            [self._cluster.submit(partial(draw, *span), home=b) for b, span in spans], None, layout.is_packed
        )
        for remaining in reversed(range(solver.POWER_ITERATIONS)):
            items, gram = of_items.run(_times_likes, layout, of_users.run(_times_likes, layout, items)[0])
            change, singular_values = solver.orthonormalising(gram, energy, not remaining)
            items = items.times(change)
        return items, singular_values

    @property
    def epochs_done(self) -> int:
        return self._state.epochs

    def run_epoch(self) -> None:
        self._cluster.notice_workers()
        start, fixed, spectrum, epochs, _ = self._state
        has_one_ridge = self._settings.chosen["regularization_exponent"] == 0
        options = solver.options_of_epoch(epochs)
        for side in (self._users, self._items):
            fixed = fixed.applied(self._cluster, self._layout)
            solved, gram = side.routes.run(partial(_solve, spectrum, options), self._layout, fixed, start, side.ridges)
            for_solved, for_fixed, new_spectrum = solver.change_of_basis(gram, spectrum, has_one_ridge)
            spectrum = new_spectrum.astype(np.float32)
            start = fixed.times(for_fixed)
            fixed = solved.times(for_solved)
        state = _State(start, fixed, spectrum, epochs + 1)
        is_due = state.epochs % _EPOCHS_BETWEEN_SHARDS == 0
        self._state = self._write_shards(state) if is_due else state

    def _write_shards(self, state: _State) -> _State:
        if self._store is None or state.users is None or state.shards is not None:
            return state
        shards = self._store.written(self._stored(state), self._bounds)
        # The last before these stays, since an interrupt may keep this state from being taken up.
        needed = {one.key for one in (*self._checkpointed, *self._written_shards[-1:])}
        for one in self._written_shards:
            if one.key not in needed:
                one.remove()
        self._written_shards = [*(one for one in self._written_shards if one.key in needed), shards]
        return self._read_state(shards, state.small_arrays())

    def _stored(self, state: _State) -> dict[str, Factors]:
        """Return both sides without their pending changes."""
        assert state.users is not None
        none = np.eye(self._width, dtype=np.float32)
        return {"users": state.users._replace(change=none), "items": state.items._replace(change=none)}

    def _read_state(self, shards: Shards, arrays: dict[str, Array]) -> _State:
        none = np.eye(self._width)
        users, items = (
            read_shards(self._cluster, shards, side, bounds).times(np.array(arrays.get(f"{side}_change", none)))
            for side, bounds in self._bounds.items()
        )
        return _State(users, items, arrays["spectrum"], int(arrays["epochs"][0]), shards)

    def checkpoint_arrays(self) -> dict[str, Array]:
        """Return the state to save. The factors are in it only where the workers cannot reach the checkpoint."""
        state = self._state
        arrays = state.small_arrays()
        if self._store is None or not self._store.is_checkpoints:
            return arrays | {side: self._gather(factors, side) for side, factors in self._stored(state).items()}
        self._state = self._write_shards(state)
        assert self._state.shards is not None
        self._checkpointed = [*self._checkpointed[-1:], self._state.shards]
        return arrays | self._state.shards.arrays()

    def restore(self, arrays: dict[str, Array]) -> None:
        epochs = int(arrays["epochs"][0])
        if SHARD_KEY in arrays:
            if self._store is None or not self._store.is_checkpoints:
                raise InputError(
                    "The workers cannot reach this checkpoint's shards. Put it where every machine has it."
                )
            self._checkpointed = [shards := self._store.named_in(arrays)]
            self._written_shards = [shards]
            self._state = self._read_state(shards, arrays)
        else:
            users, items = (
                self._scatter(own.stored, side).times(own.change) for side, own in checkpointed_factors(arrays).items()
            )
            self._state = _State(users, items, arrays["spectrum"], epochs)

    def _scatter(self, factors: Floats, side: str) -> Factors:
        spans = pairwise(self._bounds[side].tolist())
        return Factors([self._cluster.constant(factors[start:stop]) for start, stop in spans])

    def _gather(self, factors: Factors, side: str) -> Floats:
        return self._streamed(factors.applied(self._cluster), side).whole()

    def _streamed(self, factors: Factors, side: str) -> Streamed:
        return streamed(self._cluster, factors.blocks, np.diff(self._bounds[side]), np.float32, (self._width,))

    def weights(self, in_a_hurry: bool) -> AlsWeights:
        items = self._gather(self._state.items, "items")
        require_bounded(items)
        weights = self._settings.weights(items[:0], items, self._mean_confidence)
        sample = weights.encode(self._problem.all_users(), self._problem.threads)
        return replace(weights, user_vectors=sample, params=self.params)

    def user_vectors(self, item_vectors: Floats, epochs: int) -> Streamed:
        """Solve every user's vector against the `item_vectors` that were kept after so many `epochs`."""
        users, items, spectrum, done, _ = self._state
        if epochs != done:  # An earlier one did best on the validation data.
            users = None
            items = self._scatter(item_vectors, "items")
            spectrum = np.einsum("ij,ij->j", item_vectors, item_vectors, dtype=np.float64).astype(np.float32)
        kernel = partial(_solve, spectrum, solver.CONVERGED)
        return self._streamed(
            self._users.routes.run(kernel, Layout(self._width), items, users, self._users.ridges)[0], "users"
        )
